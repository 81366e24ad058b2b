"""torch's operators that programs use as references, where a card's differ from the CPU's.

Products of half precision go through f32, as a GPU accumulates: most CPUs are many times slower without.
So do layer norms, whose saved mean and deviation the CPU would round, and losses, whose sums it would.
"""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable
from typing import Any

import torch

from ttlit.capture.ledger import Ledger
from ttlit.capture.modes import for_card, holding
from ttlit.capture.pretend.operators import Kernel, stack
from ttlit.capture.refusal import refuse

_HALVES = (torch.float16, torch.bfloat16)
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")
_SMALL = 1e10  # operations, which need no estimate
_SAMPLE_SIZE = 512
# Sums in order are four times slower. One ulp of f16 is within most tolerances, but one of bf16 is not.
_MOST_TERMS_IN_ORDER = {torch.float16: 1 << 32, torch.bfloat16: 1 << 36}
_MMA_DEPTH, _TILE = 16, 256

_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


@functools.cache
def _operations_a_second() -> float:
    sample, times = torch.ones(_SAMPLE_SIZE, _SAMPLE_SIZE, dtype=torch.float32), []
    for _ in range(3):
        started = time.perf_counter()
        torch.mm(sample, sample)
        times.append(time.perf_counter() - started)
    return 2 * _SAMPLE_SIZE**3 / min(times)


def _require_time(ledger: Ledger, left: torch.Tensor, right: torch.Tensor) -> None:
    operations, timeout = 2 * left.numel() * math.prod(right.shape[-1:]), ledger.plan.timeout
    if operations > _SMALL and (seconds := operations / _operations_a_second()) > timeout:
        raise refuse(
            ledger,
            f"torch's product of {list(left.shape)} and {list(right.shape)} would take about "
            f"{math.ceil(seconds)} s on this CPU, and the timeout is {timeout:g} s; "
            "make the problem smaller, raise --timeout, or run it on a GPU",
        )


def _can_be_in_order(left: torch.Tensor, right: torch.Tensor) -> bool:
    fits = left.ndim == right.ndim == 2 and left.shape[1] == len(right)
    return fits and 0 < left.numel() * right.shape[1] <= _MOST_TERMS_IN_ORDER[left.dtype]


def _in_order(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """As the emulator sums. On a card, cuBLAS's sums often equal a kernel's, and tests rely on that."""
    result, width = left.new_empty(len(left), right.shape[1]), _TILE**2 // min(len(left), _TILE)
    by_rows = [torch.split(rows.double(), _MMA_DEPTH, 1) for rows in torch.split(left, _TILE)]
    for columns, results in zip(torch.split(right, width, 1), torch.split(result, width, 1), strict=True):
        steps = torch.split(columns.double(), _MMA_DEPTH)
        for rows, tile in zip(by_rows, torch.split(results, _TILE), strict=True):
            exact, sums = (tile.new_zeros(tile.shape, dtype=each) for each in (torch.float64, torch.float32))
            for a, b in zip(rows, steps, strict=True):
                exact.copy_(sums.copy_(exact.addmm_(a, b)))
            tile.copy_(sums)
    return result


def _through_f32(operator: Callable[..., Any], dtype: torch.dtype, *arguments: Any, **keywords: Any) -> Any:
    out = keywords.pop("out", None)
    wide = [
        each.float() if torch.is_tensor(each) and each.is_floating_point() else each for each in arguments
    ]
    result = operator(*wide, **keywords)
    if out is not None:
        return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)
    if operator is torch.ops.aten.native_layer_norm.default:
        return result[0].to(dtype), *result[1:]
    if isinstance(result, tuple):
        return tuple(None if each is None else each.to(dtype) for each in result)
    return result.to(dtype)


def _on_card(ledger: Ledger, name: str, hidden: Kernel) -> Kernel:
    operator = getattr(torch.ops.aten, name).default

    def run(keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if for_card.get():
            dtype, *others = {
                e.dtype for e in (*arguments, *keywords.values()) if isinstance(e, torch.Tensor)
            }
            with holding(for_card, None), torch.autocast("cpu", enabled=False):
                if name in _PRODUCTS:
                    _require_time(ledger, *arguments[-2:])
                if dtype in _HALVES and not others:
                    if name == "mm" and not keywords and _can_be_in_order(*arguments):
                        return _in_order(*arguments)
                    return _through_f32(operator, dtype, *arguments, **keywords)
        return hidden(keys, *arguments, **keywords)

    return run


def _summing_on_card(name: str, hidden: Kernel) -> Kernel:
    def run(keys: Any, /, *arguments: Any) -> Any:
        if not for_card.get() or arguments[0].dtype not in _HALVES:
            return hidden(keys, *arguments)
        with holding(for_card, None):
            return _through_f32(getattr(torch.ops.aten, name).default, arguments[0].dtype, *arguments)

    return run


def _quotient_on_card(hidden: Kernel) -> Kernel:
    """A GPU divides by a number through its reciprocal, and exact references rely on that."""

    def run(keys: Any, /, dividend: Any, divisor: Any) -> Any:
        is_float = isinstance(dividend, torch.Tensor) and dividend.is_floating_point()
        if not (for_card.get() and is_float and isinstance(divisor, int | float) and divisor):
            return hidden(keys, dividend, divisor)
        with holding(for_card, None):
            return dividend * (1 / divisor)

    return run


def _histogram_on_card(hidden: Kernel) -> Kernel:
    def run(keys: Any, /, values: torch.Tensor, *arguments: Any) -> Any:
        if not for_card.get() or values.is_floating_point():
            return hidden(keys, values, *arguments)
        return hidden(keys, values.double(), *arguments).to(values.dtype)  # the CPU takes no integers

    return run


def _with_out_dtype(name: str, hidden: Kernel) -> Kernel:
    def run(keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if not for_card.get():
            return hidden(keys, *arguments, **keywords)
        *operands, dtype = arguments
        with torch.autocast("cpu", enabled=False):
            return _through_f32(getattr(torch.ops.aten, name).default, dtype, *operands, **keywords)

    return run


def install(ledger: Ledger) -> None:
    for name in (*_PRODUCTS, "convolution", "convolution_backward"):
        stack(_library, name, "CPU", functools.partial(_on_card, ledger, name))
    for name in ("native_layer_norm", "native_layer_norm_backward", "nll_loss_forward"):
        stack(_library, name, "CPU", functools.partial(_summing_on_card, name))
    stack(_library, "div.Tensor", "CPU", _quotient_on_card)
    stack(_library, "histc", "CPU", _histogram_on_card)
    for name in _PRODUCTS:
        stack(_library, f"{name}.out", "CPU", functools.partial(_on_card, ledger, name))
        for overload in ("dtype", "dtype_out"):
            stack(_library, f"{name}.{overload}", "CPU", functools.partial(_with_out_dtype, name))
