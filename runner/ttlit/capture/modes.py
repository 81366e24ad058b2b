"""Steps out of torch's modes, for which it has no public call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

without_function_modes = torch._C.DisableTorchFunction


@contextmanager
def outside_the_program() -> Iterator[None]:
    """Our own use of torch must not meet the program's modes, nor its default device."""
    with without_function_modes(), torch._C._DisableTorchDispatch(), torch.no_grad():
        yield
