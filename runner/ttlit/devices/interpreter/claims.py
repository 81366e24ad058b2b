"""Checks `tt.divisibility`, `tt.contiguity` and `tt.constancy`. A false claim poisons its value."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ttlit.base.formats import Array
from ttlit.devices.interpreter.doubts import POISON, Cause, Mask, gravest, is_known
from ttlit.devices.interpreter.reuse import reusing
from ttlit.devices.interpreter.values import Tensor, element_of
from ttlit.ir.model import Operation
from ttlit.ir.types import Dense, Type

_CAUSES = {
    name: Cause(POISON, f"a value with a false `{name}`")
    for name in ("tt.contiguity", "tt.constancy", "tt.divisibility")
}


def of_results(operation: Operation) -> Callable[..., Any] | None:
    if _CAUSES.keys().isdisjoint(operation.attributes) or len(operation.results) != 1:
        return None
    claimed = {name: operation.attribute(name) for name in _CAUSES if name in operation.attributes}
    return reusing(lambda task, value: checked(claimed, operation.results[0].type, operation.line, value))


def checked(attributes: Mapping[str, Any], type_: Type, line: int | None, value: Any) -> Any:
    if not isinstance(value, Tensor) or value.data.dtype == bool:
        return value
    data, pointee = value.data, type_.element.pointee
    step = element_of(pointee).size if pointee else 1
    known = np.broadcast_to(is_known(value.doubt), data.shape)
    doubt = None
    for name, cause in _CAUSES.items():
        is_false = np.zeros(data.shape, bool)
        for axis, claim in enumerate(_by_axis(attributes.get(name, 1), data.ndim)):
            if claim <= 1 or (name != "tt.divisibility" and not type_.shape):
                continue
            if name == "tt.constancy":
                is_false |= breaks(data, known, axis, claim, 0)
            elif name == "tt.contiguity" and not type_.element.is_float:
                is_false |= breaks(data, known, axis, claim, step)
            elif not type_.element.is_float:
                starts = _starts(data, known, step) if type_.shape else known
                is_false |= starts & (data.astype(np.int64) % claim != 0)
        doubt = gravest(doubt, cause.where(is_false, line))
    return value.doubting(doubt)


def _by_axis(claim: Any, rank: int) -> list[int]:
    listed: Any = claim.elements if isinstance(claim, Dense) else (claim,)
    return list(listed) * rank if len(listed) == 1 else list(listed)[:rank]


def breaks(data: Array, known: Mask, axis: int, length: int, step: int) -> Mask:
    """The elements that are not where the first of their group says."""
    size = data.shape[axis]
    within = np.arange(size) % min(length, size)
    first = np.arange(size) - within
    expected = data.take(first, axis) + (within * step).astype(data.dtype).reshape(
        -1, *[1] * (data.ndim - 1 - axis)
    )
    return np.asarray((data != expected) & known & known.take(first, axis))


def _starts(data: Array, known: Mask, step: int) -> Mask:
    """Divisibility is only of the first of each contiguous group, however long the compiler finds those."""
    starts = known.copy()
    for axis, size in enumerate(data.shape):
        length = 1
        while length < size and not breaks(data, known, axis, 2 * length, step).any():
            length *= 2
        starts &= (np.arange(size) % length == 0).reshape(-1, *[1] * (data.ndim - 1 - axis))
    return starts
