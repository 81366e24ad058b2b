"""Steps out of torch's modes, for which it has no public call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch

_Value = TypeVar("_Value")

without_function_modes = torch._C.DisableTorchFunction

# While torch is at work for the program, whether that is on the pretended card. None at other times.
for_card: ContextVar[bool | None] = ContextVar("for_card", default=None)


@contextmanager
def outside_the_program() -> Iterator[None]:
    """Our own use of torch must not meet the program's modes, its operators or its default device."""
    with without_function_modes(), torch._C._DisableTorchDispatch(), torch.no_grad(), holding(for_card, None):
        yield


@contextmanager
def holding(variable: ContextVar[_Value], value: _Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
