"""Finds the tensor behind a pointer. Triton takes anything with `data_ptr()`, and plain addresses too."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from typing import Any

import torch


def address_of(pointer: Any) -> int:
    return pointer or 0 if pointer is None or isinstance(pointer, int) else int(pointer.data_ptr())


def owner_of(pointer: Any) -> torch.Tensor | None:
    if isinstance(pointer, torch.Tensor):
        return pointer
    address = address_of(pointer)
    return next((tensor for tensor in _candidates(pointer) if _holds(tensor, address)), None)


def _candidates(pointer: Any) -> Iterator[torch.Tensor]:
    """A wrapper nearly always keeps its tensor, which saves the search."""
    yield from filter(_has_memory, getattr(pointer, "__dict__", {}).values())
    yield from live_tensors()


def _holds(tensor: torch.Tensor, address: int) -> bool:
    storage = tensor.untyped_storage()
    return 0 <= address - storage.data_ptr() < storage.nbytes()


def _has_memory(value: Any) -> bool:
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.is_meta:
        return False
    try:
        return bool(value.data_ptr())
    except RuntimeError:  # sparse tensors have none
        return False


def live_tensors() -> list[torch.Tensor]:
    return list(filter(_has_memory, gc.get_objects()))
