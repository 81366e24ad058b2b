"""The torch function mode under which tensors live on the CPU and say that they are on "cuda"."""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Literal

import torch
import torch.utils._device as default_device
from torch._guards import active_fake_mode
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from ttlit.base.patching import around
from ttlit.capture.modes import for_card, holding, without_function_modes
from ttlit.capture.pretend import autocast, randomness, sides
from ttlit.capture.pretend.sides import CPU, CUDA, mark, means_cuda, sides_of, tensors_in, traced_on

_ANSWERS = {"device": CUDA, "is_cuda": True, "is_cpu": False, "get_device": 0}
_MOVES = ("to", "type_as", "cuda", "cpu")
_COPIES_FROM_DATA = ("tensor", "as_tensor", "asarray")
_NEED_ONE_DEVICE = ("mm", "bmm", "addmm", "matmul", "linear", "einsum", "cat", "stack", "equal", "allclose")
_BEFORE_TORCHS_OWN = 15  # the priority of a way to load storages
_ONLY_DESCRIBE_DEVICES = (torch.device, torch._C._nn._parse_to)

# The tensors that count as being on the card, besides those that are marked so.
Assumed = Literal["none", "unmarked", "all"]
_assumed: ContextVar[Assumed] = ContextVar("assumed", default="none")


class Mode(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        arguments: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> Any:
        handle = _traced if torch.compiler.is_dynamo_compiling() else _eager
        return handle(function, arguments, dict(keywords or {}))


@contextmanager
def pretending(assumed: Assumed) -> Iterator[None]:
    """A mode holds for one thread, and is off within the calls that it handles. This puts it on again."""
    is_on = any(isinstance(mode, Mode) for mode in _get_current_function_mode_stack())  # type: ignore[no-untyped-call]
    with nullcontext() if is_on else Mode(), holding(_assumed, assumed):
        yield


def _device_asked(function: Callable[..., Any], keywords: dict[str, Any]) -> Any:
    device = keywords.get("device")
    is_default = device is None and default_device.CURRENT_DEVICE is not None
    if is_default and function in default_device._device_constructors():
        return default_device.CURRENT_DEVICE
    return device


def _traced(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """What Dynamo puts in its graph, all of which `compiling.py` takes to be on the card."""
    name = getattr(function, "__name__", "")
    if function in _ONLY_DESCRIBE_DEVICES:
        return function(*arguments, **keywords)
    if name in ("cuda", "pin_memory"):
        return arguments[0]
    if name == "to" and len(arguments) > 1 and means_cuda(arguments[1]):
        arguments = (arguments[0], CPU, *arguments[2:])
    if means_cuda(_device_asked(function, keywords)):
        keywords["device"] = CPU
    arguments = autocast.widened(name, arguments, keywords)
    if name == "layer_norm" and arguments and arguments[0].dtype in (torch.float16, torch.bfloat16):
        wide = [each.float() if isinstance(each, torch.Tensor) else each for each in arguments]
        keywords |= {key: each.float() for key, each in keywords.items() if isinstance(each, torch.Tensor)}
        return function(*wide, **keywords).to(arguments[0].dtype)  # or its saved mean would be rounded
    return function(*arguments, **keywords)


def _lowered(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Inductor asks fake tensors which strides an operator will give. They will be those of the CPU's."""
    if not isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return function(*arguments, **keywords)
    return traced_on(CUDA, function(*traced_on(CPU, arguments), **traced_on(CPU, keywords)))


def _eager(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    assumed = _assumed.get()
    if function in _ONLY_DESCRIBE_DEVICES:
        return function(*arguments, **keywords)
    if torch._C._len_torch_dispatch_stack() and active_fake_mode():  # the first is much quicker
        return (_lowered if assumed == "all" else _traced)(function, arguments, keywords)
    name = getattr(function, "__name__", "")
    if name == "__get__":
        name = getattr(getattr(function, "__self__", None), "__name__", "")
    given = list(tensors_in([*arguments, *keywords.values()]))
    found = sides_of(given, None if assumed == "none" else True)
    on_card = True in found or (assumed == "all" and False in found)
    if arguments and isinstance(arguments[0], torch.Tensor):
        if name in _ANSWERS and on_card:
            return _ANSWERS[name]
        if name in _MOVES:
            return _move(name, arguments, keywords, found)
        if name == "type":
            return _type(arguments, keywords, on_card)
        if name in ("pin_memory", "record_stream"):
            return arguments[0] if name == "pin_memory" else None
    if True in found and False in found and assumed != "all":
        _require_one_device(name, given, found)

    keywords.pop("pin_memory", None)
    device = _device_asked(function, keywords)
    if name in _COPIES_FROM_DATA and arguments and isinstance(arguments[0], list | tuple):
        on_card = False
    if means_cuda(device):
        keywords["device"], on_card = CPU, True
    elif device is not None:
        on_card = False
    on_card |= assumed == "all"
    result = _call(function, name, arguments, keywords, on_card)
    if on_card and name in _COPIES_FROM_DATA[1:] and True not in found:
        result = result.clone()  # or it would share the host's memory
    is_known = on_card or device is not None or None not in found
    return mark(result, on_card, but=given) if is_known else result


def _call(
    function: Callable[..., Any], name: str, arguments: Sequence[Any], keywords: dict[str, Any], on_card: bool
) -> Any:
    with holding(for_card, on_card):
        if not on_card:
            with autocast.off_the_card():
                return function(*arguments, **keywords)
        arguments = autocast.widened(name, arguments, keywords)
        if "generator" in keywords or _has_tag(name, torch.Tag.nondeterministic_seeded):
            with randomness.drawing(keywords.get("generator")):
                return function(*arguments, **keywords)
        return function(*arguments, **keywords)


@functools.cache
def _has_tag(name: str, tag: Any) -> bool:
    operator = getattr(torch.ops.aten, name.partition(".")[0], None) if name[:2] not in ("", "__") else None
    overloads = operator.overloads() if hasattr(operator, "overloads") else ()  # type: ignore[union-attr]
    return any(tag in getattr(operator, overload).tags for overload in overloads)


def _require_one_device(name: str, given: Sequence[torch.Tensor], found: Sequence[bool | None]) -> None:
    """Only for operations that surely refuse a mixture. Indexing and copies take one."""
    name = re.sub(r"^__[ri]?(\w+)__$", r"\1", name)
    has_host = any(
        side is False and each.ndim and each.numel() for each, side in zip(given, found, strict=True)
    )
    if has_host and (name in _NEED_ONE_DEVICE or _has_tag(name, torch.Tag.pointwise)):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
        )


def _move(
    name: str, arguments: Sequence[Any], keywords: dict[str, Any], found: Sequence[bool | None]
) -> torch.Tensor:
    """A tensor that changes sides is copied, as it would be."""
    tensor, rest = arguments[0], list(arguments[1:])
    was, goes = found[0], found[-1]  # the last is that of `x.to(model)`
    if name in ("cuda", "cpu"):
        goes = name == "cuda"
        rest, keywords = [], {key: value for key, value in keywords.items() if key == "memory_format"}
    elif name == "type_as":
        rest, keywords = [*rest, *keywords.values()], {}
    elif rest and isinstance(rest[0], str | int | torch.device):
        goes = means_cuda(rest[0])
        rest[0] = CPU if goes else rest[0]
    elif keywords.get("device") is not None:
        goes = means_cuda(keywords["device"])
        keywords["device"] = CPU if goes else keywords["device"]
    if _assumed.get() == "all":
        was = goes = True
    with holding(for_card, bool(was and goes)):
        moved: torch.Tensor = tensor.to(*rest, **keywords)
        if moved is tensor and bool(goes) != bool(was):
            moved = tensor.clone()
    return moved if goes is None else mark(moved, goes, but=[tensor])


def _type(arguments: Sequence[Any], keywords: dict[str, Any], on_card: bool) -> Any:
    """`x.type()`, whose names such as "torch.cuda.FloatTensor" hold a device."""
    tensor, wanted = arguments[0], arguments[1] if arguments[1:] else keywords.get("dtype")
    if wanted is None:
        return tensor.type().replace("torch.", "torch.cuda.") if on_card else tensor.type()
    if not isinstance(wanted, torch.dtype):
        name = wanted if isinstance(wanted, str) else f"{wanted.__module__}.{wanted.__name__}"
        with without_function_modes():
            dtype = torch.empty(0).type(name.replace(".cuda.", ".")).dtype
        return _move("to", (tensor, "cuda" if ".cuda." in name else "cpu", dtype), {}, [on_card])
    return _eager(torch.Tensor.to, (tensor, wanted), {})


def _start_under_mode(start: Callable[..., None], thread: threading.Thread) -> None:
    @around(thread, "run")
    def run(original: Callable[[], None]) -> None:
        with Mode():
            original()

    start(thread)


def _backward_under_mode(run: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    if active_fake_mode():
        return run(*arguments, **keywords)
    with pretending("unmarked" if for_card.get() is not False else "none"):
        return run(*arguments, **keywords)


def install() -> None:
    torch.serialization.register_package(_BEFORE_TORCHS_OWN, lambda storage: None, sides.restore)  # type: ignore[arg-type]
    Mode().__enter__()  # type: ignore[no-untyped-call]
    around(threading.Thread, "start")(_start_under_mode)
    around(torch.autograd, "_engine_run_backward")(_backward_under_mode)
