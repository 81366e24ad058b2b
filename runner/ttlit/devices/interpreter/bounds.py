"""How the error of a float's operands becomes that of its result. All arithmetic is in float64."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ttlit.base.formats import F64, Array, Float, Values
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.doubts import Mask, gravest, some
from ttlit.devices.interpreter.values import Element, Tensor

# Covers the roundings of the bounds' own arithmetic.
_MARGIN = 1 + 2.0**-20


class Interval(NamedTuple):
    centre: Values
    radius: Values | None = None

    @classmethod
    def of(cls, tensor: Tensor, format_: Float) -> Interval:
        return cls(format_.values(tensor.data), tensor.error)

    def ends(self) -> tuple[Values, ...]:
        return (
            (self.centre,) if self.radius is None else (self.centre - self.radius, self.centre + self.radius)
        )

    def widened(self, radius: Values | None) -> Interval:
        return Interval(self.centre, plus(self.radius, radius))

    def flushable(self, format_: Float) -> Interval:
        """Also with zero in place of a subnormal."""
        size = np.abs(self.centre)
        is_small = size < 2.0**format_.min_exponent
        return self.widened(some(np.where(is_small, size, 0))) if np.count_nonzero(is_small) else self


def plus(a: Values | None, b: Values | None) -> Values | None:
    return b if a is None else a if b is None else a + b


def roundoff(format_: Float) -> float:
    """The largest relative error of rounding to nearest."""
    return 2.0 ** -(format_.mantissa_bits + 1)


@functools.cache
def largest(format_: Float) -> float:
    return float(format_.values(np.array([format_.largest], format_.raw))[0])


def distance(a: Values, b: Values) -> Values:
    """0 between like infinities and between NaNs. Not finite between one of those and anything else."""
    apart = np.abs(a - b)
    return np.where((a == b) | np.isnan(a) & np.isnan(b), 0, apart) if np.isnan(apart.max()) else apart


def image(function: Callable[..., Values], operands: Sequence[Interval]) -> Interval:
    """Of a function that takes its extremes at the corners, as one does that is monotonic in each operand."""
    centre, radius = function(*(each.centre for each in operands)), None
    if any(each.radius is not None for each in operands):
        for corner in itertools.product(*(each.ends() for each in operands)):
            apart = distance(function(*corner), centre)
            radius = apart if radius is None else np.maximum(radius, apart)
    return Interval(centre, radius)


def times(a: Interval, b: Interval) -> Interval:
    """As `image` gives it, in fewer steps."""
    radius = None if b.radius is None else np.abs(a.centre) * b.radius
    if a.radius is not None:
        radius = plus(
            radius, a.radius * (np.abs(b.centre) if b.radius is None else np.abs(b.centre) + b.radius)
        )
    if radius is None or radius.max() < np.inf:
        return Interval(a.centre * b.centre, radius)
    return image(np.multiply, [a, b])


def rounded(
    exact: Interval, format_: Float, doubt: Any, line: int | None, mode: str = "rn", saturate: bool = False
) -> Tensor:
    """Rounding is monotonic, so the result lies between the rounded ends, and is exact if those are equal."""
    centre, radius = exact
    bits = format_.round(centre, mode, saturate)
    if radius is None:
        return Tensor(bits, None, doubt)
    radius = radius * _MARGIN
    if format_ is F64:  # the centre has been rounded already
        radius = radius + np.where((radius > 0) & np.isfinite(centre), np.spacing(np.abs(centre)), 0)
    value = format_.values(bits)
    low, high = (format_.snapped(end, mode, saturate) for end in (centre - radius, centre + radius))
    error = np.maximum(high - value, value - low)
    if not (widest := error.max()) < np.inf:
        is_bounded = np.isfinite(error)
        is_steady = (low == high) | np.isnan(centre) & np.isfinite(radius)
        doubt = gravest(doubt, doubts.UNBOUNDED.where(~is_bounded & ~is_steady, line))
        error = np.where(is_bounded, error, 0)
        widest = error.max()
    return Tensor(bits, error if widest else None, doubt)


def either(a: Tensor, b: Tensor, element: Element, doubt: Any, *, only_these: bool) -> Tensor:
    """`a`, where the result may as well be `b`. It gets the `doubt` where no bound can say that.

    If it can be `only_these` two, a bound covers both. Else they are samples, and must agree.
    """
    differs: Mask = a.data != b.data
    error: Array | None = None
    if element.type.is_float and (a.error is not None or b.error is not None or differs.any()):
        apart = distance(element.format.values(a.data), element.format.values(b.data))
        first, second = (0.0 if each.error is None else each.error for each in (a, b))
        differs = ~np.isfinite(apart) if only_these else ~(apart <= first + second)
        error = some(np.where(differs, 0, np.maximum(first, apart + second)))
    data = np.broadcast_to(a.data, differs.shape)
    return Tensor(data, error, gravest(a.doubt, b.doubt, some(differs * doubt)))


def bits_of(tensor: Tensor, element: Element, line: int | None) -> Tensor:
    """For use as bits. The payload of a NaN that arithmetic made is open."""
    if not element.type.is_float:
        return tensor
    format_ = element.format
    is_open = tensor.data & (format_.sign - 1) == format_.nan & (format_.sign - 1)
    is_open &= format_.has_negative_zero  # or else it has only one NaN
    if tensor.error is not None:
        is_open = is_open | (tensor.error > 0)
    return Tensor(tensor.data, None, gravest(tensor.doubt, doubts.INEXACT_BITS.where(is_open, line)))
