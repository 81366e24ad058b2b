"""Tensors that live on the CPU and say that they are on "cuda".

A storage is marked when it is made for "cuda", or computed from one that is marked.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
import torch.utils._device as default_device
from torch.overrides import TorchFunctionMode

from ttlit.base.patching import around
from ttlit.capture.modes import without_function_modes

_RealGenerator = torch.Generator
_MARK = "_pretends_cuda"
_CUDA, _CPU = torch.device("cuda", 0), torch.device("cpu")
_ANSWERS = {"device": _CUDA, "is_cuda": True, "is_cpu": False, "get_device": 0}
_BEFORE_TORCHS_OWN = 15  # the priority of a way to load storages
_ONLY_DESCRIBE_DEVICES = (torch.device, torch._C._nn._parse_to)


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, torch.Tensor | list | tuple):
                yield from _tensors(item)


def _storage(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    try:
        return tensor.untyped_storage() if tensor.is_cpu else None
    except (RuntimeError, NotImplementedError):  # sparse tensors have none
        return None


def _is_marked(tensor: torch.Tensor) -> bool:
    return hasattr(_storage(tensor), _MARK)


def _mark(value: Any, but: Sequence[torch.Tensor] = ()) -> Any:
    """`cpu_tensor.copy_(cuda_tensor)` returns a tensor that was given, and that must stay where it is."""
    given = [_storage(tensor) for tensor in but]
    for storage in map(_storage, _tensors(value)):
        if storage is not None and not any(storage is each for each in given):
            setattr(storage, _MARK, True)
    return value


def _means_cuda(device: Any) -> bool:
    return type(device) is int or (
        isinstance(device, str | torch.device) and torch.device(device).type == "cuda"
    )


class _Mode(TorchFunctionMode):
    def __init__(self, *, in_backward: bool = False) -> None:
        super().__init__()
        self._in_backward = in_backward  # where torch makes the gradients out of this mode's sight

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        arguments: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> Any:
        keywords = dict(keywords or {})
        if function in _ONLY_DESCRIBE_DEVICES:
            return function(*arguments, **keywords)
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(getattr(function, "__self__", None), "__name__", "")
        given = list(_tensors([*arguments, *keywords.values()]))
        with without_function_modes():
            on_cuda = any(map(_is_marked, given)) or (self._in_backward and any(t.is_cpu for t in given))
        if arguments and isinstance(arguments[0], torch.Tensor):
            if name in _ANSWERS and on_cuda:
                return _ANSWERS[name]
            if name in ("to", "type_as", "cuda", "cpu"):
                return self._move("to" if name == "type_as" else name, arguments, keywords)
            if name in ("pin_memory", "record_stream"):
                return arguments[0] if name == "pin_memory" else None

        keywords.pop("pin_memory", None)
        device = keywords.get("device")
        if (
            device is None
            and default_device.CURRENT_DEVICE
            and function in default_device._device_constructors()
        ):
            device = default_device.CURRENT_DEVICE
        if device is not None and (on_cuda := _means_cuda(device)):
            keywords["device"] = _CPU
        result = function(*arguments, **keywords)
        with without_function_modes():
            if on_cuda and name in ("as_tensor", "asarray") and not any(map(_is_marked, given)):
                result = result.clone()
            return _mark(result, but=given) if on_cuda else result

    def _move(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> torch.Tensor:
        """A tensor that changes sides is copied, as it would be."""
        tensor, rest = arguments[0], list(arguments[1:])
        with without_function_modes():
            was_on_cuda = _is_marked(tensor)
            model = next(_tensors(rest), None)
            to_cuda = name == "cuda" or (
                name == "to" and (was_on_cuda if model is None else _is_marked(model))
            )
        if name != "to":
            rest, keywords = [], {key: value for key, value in keywords.items() if key == "memory_format"}
        elif rest and isinstance(rest[0], str | int | torch.device):
            to_cuda = _means_cuda(rest[0])
            rest[0] = _CPU if to_cuda else rest[0]
        elif keywords.get("device") is not None:
            to_cuda = _means_cuda(keywords["device"])
            keywords["device"] = _CPU if to_cuda else keywords["device"]
        moved: torch.Tensor = tensor.to(*rest, **keywords)
        if moved is tensor and to_cuda != was_on_cuda:
            moved = tensor.clone()
        with without_function_modes():
            return _mark(moved) if to_cuda else moved


def _start_under_mode(start: Callable[..., None], thread: threading.Thread) -> None:
    @around(thread, "run")
    def run(original: Callable[[], None]) -> None:
        with _Mode():
            original()

    start(thread)


def _backward_under_mode(run: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    with _Mode(in_backward=True):
        return run(*arguments, **keywords)


class _GeneratorType(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _RealGenerator)


class _Generator(torch.Generator, metaclass=_GeneratorType):
    def __new__(cls, device: Any = "cpu") -> Any:
        return _RealGenerator("cpu" if _means_cuda(device) else device)


def _restore(storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    if not location.startswith("cuda"):
        return None
    setattr(storage, _MARK, True)
    return storage


def install() -> None:
    torch.serialization.register_package(_BEFORE_TORCHS_OWN, lambda storage: None, _restore)  # type: ignore[arg-type]
    _Mode().__enter__()  # type: ignore[no-untyped-call]
    # A mode holds for one thread, and is off within the calls that it handles, such as `backward`.
    around(threading.Thread, "start")(_start_under_mode)
    around(torch.autograd, "_engine_run_backward")(_backward_under_mode)
    vars(torch)["Generator"] = _Generator
