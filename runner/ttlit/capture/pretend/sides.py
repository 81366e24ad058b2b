"""Which side each tensor is on. All live on the CPU, and a mark on the storage says "card" or "host".

A storage that torch made out of sight, such as a gradient's, has no mark until it is first seen.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, in_kernel_invocation_manager
from torch.utils._pytree import tree_map

from ttlit.capture.modes import without_function_modes

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
_MARK = "_pretends_cuda"


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, torch.Tensor | list | tuple):
                yield from tensors_in(item)


def _storage(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # as under `vmap`
        tensor = torch._C._functorch.get_unwrapped(tensor)
    try:
        storage = tensor.untyped_storage()
    except (RuntimeError, NotImplementedError):  # sparse tensors have none
        return None
    return storage if storage.device == CPU else None


def sides_of(tensors: Sequence[torch.Tensor], unmarked: bool | None = None) -> list[bool | None]:
    """True for the card. None for a tensor with no memory of its own, such as a fake one."""
    with without_function_modes():
        return [None if each is None else getattr(each, _MARK, unmarked) for each in map(_storage, tensors)]


def mark(value: Any, on_card: bool, but: Sequence[torch.Tensor] = ()) -> Any:
    """Marks what has no mark. `host.copy_(card)` returns a tensor that was given, which stays where it is."""
    with without_function_modes():
        for storage in map(_storage, tensors_in(value)):
            is_new = storage is not None and not hasattr(storage, _MARK)
            if is_new and not any(storage is _storage(each) for each in but):
                setattr(storage, _MARK, on_card)
    return value


def unmark(value: Any) -> Any:
    """Takes it off the card."""
    with without_function_modes():
        for storage in map(_storage, tensors_in(value)):
            if getattr(storage, _MARK, False):
                delattr(storage, _MARK)
    return value


def traced_on(device: torch.device, value: Any) -> Any:
    """The same, with its devices and its fake tensors on that one."""

    def move(item: Any) -> Any:
        if isinstance(item, torch.device):
            return device if item.type in ("cpu", "cuda") else item
        if not isinstance(item, FakeTensor) or move(item.fake_device) == item.fake_device:
            return item
        with without_function_modes(), in_kernel_invocation_manager(item.fake_mode):
            meta = item.detach()  # of the same storage, since Inductor looks for aliases
        return FakeTensor(item.fake_mode, meta, device)

    return tree_map(move, value)


def means_cuda(device: Any) -> bool:
    return type(device) is int or (
        isinstance(device, (str, torch.device)) and torch.device(device).type == "cuda"
    )


def restore(storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    """For `torch.load`."""
    if not location.startswith("cuda"):
        return None
    setattr(storage, _MARK, True)
    return storage
