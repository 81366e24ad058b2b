"""Bounds on sums that may be taken in any order."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ttlit.base.formats import F64, Float, Values
from ttlit.devices.interpreter.bounds import Interval, largest, plus, rounded, roundoff
from ttlit.devices.interpreter.doubts import Doubts, gravest, some
from ttlit.devices.interpreter.values import Tensor

TF32_STEP = 2.0**-10
_GLANCE = 8


def grain(numbers: Values) -> Values:
    """No more than the largest power of two that divides each. Infinite for zero."""
    sizes = np.abs(numbers)
    bits = sizes.view(np.int64)
    return np.where(bits, sizes - (bits & (bits - 1)).view(np.float64), np.inf)


def finite_size(numbers: Values) -> Values:
    return np.where(np.isfinite(numbers), np.abs(numbers), 0)


def _grain_of_products(left: Values, right: Values) -> Values:
    return np.asarray(grain(left).min(-1, keepdims=True) * grain(right).min(-2, keepdims=True))


def any_order(
    total: Interval, size: Values, finest: Values | None, roundings: Any, unit: float, format_: Float
) -> Interval:
    """Widens an exact sum by what so many `roundings` of partial sums can lose, each `unit` of one.

    `size` is the sum of the finite terms' magnitudes. `finest` is their least grain: if every partial sum
    is a small enough multiple of that, nothing is rounded.
    """
    # No partial sum passes that of all the positive terms, or of all the negative ones.
    peak = (size + np.abs(total.centre)) / 2
    if total.radius is not None:
        peak += total.radius
    lost = np.expm1(roundings * (2 * unit if format_ is F64 else unit)) * peak  # ours are in f64 too
    if finest is not None:
        is_exact = peak * unit < finest
        lost[is_exact if total.radius is None else is_exact & (total.radius == 0)] = 0
    if not (peak + lost).max() <= (limit := largest(format_)):
        # An infinite sum is a NaN if its finite terms first overflow the other way.
        is_finite, widest = np.isfinite(total.centre), size * np.exp(roundings * unit)
        may_overflow = np.where(is_finite, peak + lost > limit, np.isinf(total.centre) & (widest > limit))
        lost = np.where(may_overflow & (np.asarray(roundings) > 0), np.inf, np.where(is_finite, lost, 0))
    return total.widened(some(lost))


@dataclass(frozen=True, eq=False)
class Factor:
    """A matrix, or a batch of them, on its way into a product."""

    numbers: Interval
    size: Values  # magnitudes, as an adder lines them up
    doubt: Doubts | None
    # What cutting it to tf32 adds to it, for each way to do that along the first axis.
    cuts: Values | None = None

    @classmethod
    def of(cls, tensor: Tensor, format_: Float) -> Factor:
        numbers = Interval.of(tensor, format_)
        size, normal = np.abs(numbers.centre), 2.0**format_.min_exponent
        # A tensor core goes by the exponent field, which overstates a subnormal.
        return cls(numbers, np.maximum(size, normal * (size != 0)), tensor.doubt)

    def widened(self, radius: Values | None) -> Factor:
        return replace(self, numbers=self.numbers.widened(radius))


def product_doubt(a: Doubts | None, b: Doubts | None, c: Doubts | None) -> Doubts | None:
    rows = None if a is None else a.max(-1, keepdims=True)
    doubt: Doubts | None = gravest(rows, None if b is None else b.max(-2, keepdims=True), c)
    return doubt


def multiply_add(
    a: Factor, b: Factor, c: Tensor, format_: Float, line: int | None, kept_bits: int = 23, passes: int = 1
) -> Tensor:
    """`a @ b + c`, by fused multiply-adds or by an adder that cuts each term to `kept_bits`.

    Each product is taken in so many `passes`, where the factors are split into shorter numbers.
    """
    (left, left_error), (right, right_error), start = a.numbers, b.numbers, format_.values(c.data)
    carried, size = None, a.size @ b.size
    if left_error is not None:
        carried = left_error @ (b.size if right_error is None else b.size + right_error)
    if right_error is not None:
        carried = plus(carried, a.size @ right_error)
    if a.cuts is not None or b.cuts is not None:
        # A whole operand is cut in one way, so the cuts partly cancel. First come the terms of second order.
        carried = TF32_STEP**2 * size + (0 if carried is None else (1 + TF32_STEP) * carried)
        carried += 0 if a.cuts is None else np.abs(a.cuts @ right).max(0)
        carried += 0 if b.cuts is None else np.abs(left @ b.cuts).max(0)
    carried = plus(carried, c.error)
    total, size = Interval(left @ right + start, carried), size + np.abs(start)
    if not size.max() < np.inf:
        size = finite_size(a.size) @ finite_size(b.size) + finite_size(start)

    unit = roundoff(format_) if format_ is F64 else max(2.0**-kept_bits, roundoff(format_))
    finest, depth, normal = None, left.shape[-1], 2.0**format_.min_exponent
    if carried is None:
        finest = _grain_of_products(left[..., :_GLANCE], right[..., :_GLANCE, :])
        if (size * (unit / 2) < finest).any():  # else no sum is exact, whatever the other terms are
            finest = _grain_of_products(left, right)
            finest = np.minimum(np.where(finest < normal * roundoff(format_) * 4, 0, finest), grain(start))
    total = any_order(total, size, finest, (depth + 1) * passes, unit, format_)
    if total.radius is not None:  # products may underflow
        total = total.widened(np.fmin(total.radius / unit, depth * normal * roundoff(format_) * 2))
    return rounded(total, format_, product_doubt(a.doubt, b.doubt, c.doubt), line)
