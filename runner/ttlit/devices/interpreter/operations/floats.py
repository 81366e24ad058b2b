"""The float operations that IEEE 754 defines. On exact operands each is exact, unless it may be fused."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from ttlit.base.formats import F64, Array, Float, Values
from ttlit.devices.interpreter import doubts, liberties
from ttlit.devices.interpreter.bounds import (
    Interval,
    bits_of,
    distance,
    image,
    plus,
    rounded,
    roundoff,
    times,
)
from ttlit.devices.interpreter.doubts import gravest, some
from ttlit.devices.interpreter.operations import dots
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor
from ttlit.ir.model import Operation, Value


def float_format(site: Site) -> Float:
    """Of the first operand. Fusing is the only liberty that `fastmath` may add, as it is taken anyway."""
    site.flags("fastmath", ("contract",))
    return site.operand().format


def correctly_rounded(
    site: Site, function: Callable[..., Any], mode: str = "rn", *, flushes: bool = False
) -> Compute:
    """For a `function` that is monotonic in each operand, and close enough in float64 to round right."""
    format_ = float_format(site)

    def compute(task: Task, *operands: Tensor) -> Tensor:
        numbers = [Interval.of(each, format_) for each in operands]
        exact = image(function, [each.flushable(format_) for each in numbers] if flushes else numbers)
        doubt = gravest(*(each.doubt for each in operands))
        return rounded(exact.flushable(format_) if flushes else exact, format_, doubt, site.line, mode)

    return compute


def _rival(site: Site) -> Value | None:
    """The `new` of `old - max(old, new)`, by which a running maximum rescales what it has summed."""
    old, highest = site.operation.operands
    made = site.code.definitions.get(highest)
    if site.name != "arith.subf" or old in site.code.definitions or not made or old not in made.operands:
        return None
    return (
        made.operands[made.operands[0] is old] if made.name in ("arith.maxnumf", "arith.maximumf") else None
    )


def _running_total(site: Site, reduction: Operation) -> Compute:
    """Each trip may round a total for each element, so it is charged for the sizes of all terms so far."""
    format_, memo = float_format(site), Value(site.operation.results[0].type)
    (made,) = set(site.operation.operands).intersection(reduction.results)
    source, axis = reduction.operands[reduction.results.index(made)], reduction.attribute("axis")

    def compute(task: Task, a: Tensor, b: Tensor) -> Tensor:
        x, y = format_.values(a.data), format_.values(b.data)
        size = np.abs(format_.values(task.frame[source].data)).sum(axis)
        last, earlier = task.frame.get(memo, (None, 0))
        size = size + (earlier if last is a or last is b else 0)
        radius = plus(a.error, b.error)
        lost = plus(radius, distance(format_.values(format_.round(x + y)), x + y))
        charge = np.where(np.isfinite(x + y) & (lost != 0), roundoff(format_) * (size + np.abs(x + y)), 0)
        result = rounded(
            Interval(x + y, plus(radius, some(charge))), format_, gravest(a.doubt, b.doubt), site.line
        )
        task.frame[memo] = result, size
        return result

    return compute


@means("arith.addf", "arith.subf")
def _add(site: Site) -> Compute:
    format_, function = float_format(site), np.add if site.name == "arith.addf" else np.subtract
    if site.name == "arith.addf" and (into_dot := dots.with_other_accumulator(site)):
        return into_dot
    if reduction := liberties.joinable_reduction(site.code, site.operation):
        return _running_total(site, reduction)
    rival = _rival(site)

    def compute(task: Task, a: Tensor, b: Tensor) -> Tensor:
        x = format_.values(a.data)
        centre, radius = function(x, format_.values(b.data)), plus(a.error, b.error)
        if rival and radius is not None and a.error is not None:
            # Where the maximum is surely the old one, the two errors are the same, and cancel.
            radius = radius * ~(x - a.error > Interval.of(task.frame[rival], format_).ends()[-1])
        return rounded(Interval(centre, radius), format_, gravest(a.doubt, b.doubt), site.line)

    return compute


@means("arith.mulf")
def _multiply(site: Site) -> Compute:
    format_, may_be_fused = float_format(site), liberties.may_be_fused(site.code, site.operation)

    def compute(task: Task, a: Tensor, b: Tensor) -> Tensor:
        exact = times(Interval.of(a, format_), Interval.of(b, format_))
        result = rounded(exact, format_, gravest(a.doubt, b.doubt), site.line)
        if not may_be_fused:
            return result
        value = format_.values(result.data)
        lost = distance(exact.centre, value)
        if format_ is F64:
            lost = np.where(np.isfinite(value), np.abs(value) * roundoff(F64), 0)
        unrounded = lost if exact.radius is None else lost + exact.radius
        doubt = result.doubt
        if not unrounded.max() < np.inf:
            is_bounded = np.isfinite(unrounded)
            doubt = gravest(doubt, doubts.UNBOUNDED.where(~is_bounded, site.line))
            unrounded = np.where(is_bounded, unrounded, 0)
        error = some(unrounded) if result.error is None else np.maximum(unrounded, result.error)
        return Tensor(result.data, error, doubt)

    return compute


def odd_sum(a: Values, b: Values) -> Values:
    """With its last bit set if it is inexact, so that rounding it to a narrower type rounds only once."""
    total = a + b
    share = total - a
    lost = (a - (total - share)) + (b - share)
    is_even = (total.view(np.int64) & 1 == 0) & (np.abs(lost) > 0)
    return np.where(is_even, np.nextafter(total, lost * np.inf), total)


def _fused_double(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def fused(format_: Float) -> Callable[..., Array]:
    return np.vectorize(_fused_double, [np.float64]) if format_ is F64 else lambda a, b, c: odd_sum(a * b, c)


@means("math.fma")
def _fma(site: Site) -> Compute:
    return correctly_rounded(site, fused(site.result().format))


def _extreme(choose: Any, zeros: Any) -> Callable[[Values, Values], Values]:
    """With -0 below +0."""
    return lambda a, b: np.where(
        a == b, zeros(a.view(np.int64), b.view(np.int64)).view(np.float64), choose(a, b)
    )


EXTREMES = {
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
}


@means(*EXTREMES)
def _choose(site: Site) -> Compute:
    zeros = np.bitwise_and if "max" in site.name else np.bitwise_or
    return correctly_rounded(site, _extreme(EXTREMES[site.name], zeros))


_EMPTY_RANGE = doubts.Cause(doubts.UNDETERMINED, "a clamp whose limits are NaN or in the wrong order")


@means("tt.clampf", "math.clampf")
def _clamp(site: Site) -> Compute:
    choices = {0: (np.fmax, np.fmin), 0xFFFF: (np.maximum, np.minimum)}
    above, below = site.choice("propagateNan", choices, 0xFFFF)
    clamp, format_ = (
        correctly_rounded(site, lambda x, low, high: below(above(x, low), high)),
        float_format(site),
    )

    def compute(task: Task, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        is_open = ~(format_.values(low.data) <= format_.values(high.data))
        if above is np.fmax:  # a NaN may become either limit
            is_open = is_open | np.isnan(format_.values(x.data))
        result: Tensor = clamp(task, x, low, high)
        return result.doubting(_EMPTY_RANGE.where(is_open, site.line))

    return compute


@means("arith.negf", "math.absf")
def change_sign(site: Site) -> Compute:
    site.flags("fastmath", ("contract",))
    sign = 1 << site.result().type.bits - 1
    if "FNUZ" in site.result().type.text:  # where zero and NaN differ only in that bit
        return correctly_rounded(site, np.negative if site.name == "arith.negf" else np.abs)
    if site.name == "arith.negf":
        return lambda task, x: Tensor(x.data ^ sign, x.error, x.doubt)
    return lambda task, x: Tensor(x.data & (sign - 1), x.error, x.doubt)


def sign_bit(site: Site, x: Tensor) -> Tensor:
    """It is open for an inexact value near zero, and for a NaN that arithmetic made."""
    format_ = float_format(site)
    doubt = bits_of(Tensor(x.data, None, x.doubt), site.operand(), site.line).doubt
    if x.error is not None:
        is_near = (x.error > 0) & (x.error >= np.abs(format_.values(x.data)))
        doubt = gravest(doubt, doubts.NEAR_TIE.where(is_near, site.line))
    return Tensor(x.data >= format_.sign, None, doubt)


@means("math.copysign")
def copy_sign(site: Site) -> Compute:
    format_ = float_format(site)

    def compute(task: Task, x: Tensor, y: Tensor) -> Tensor:
        sign, size = sign_bit(site, y), x.data & (format_.sign - 1)
        return Tensor(np.where(sign.data, size | format_.sign, size), x.error, gravest(x.doubt, sign.doubt))

    return compute


# Whether each holds when the first operand is below, equal to, above, or unordered with the second.
_PREDICATES = "0000 0100 0010 0110 1000 1100 1010 1110 0101 0011 0111 1001 1101 1011 0001 1111"


@means("arith.cmpf")
def _compare(site: Site) -> Compute:
    format_, outcomes = float_format(site), site.choice("predicate", dict(enumerate(_PREDICATES.split())))
    # A test that holds for unordered operands is the opposite of one that does not.
    is_opposite = outcomes[3] == "1"
    relations = zip((np.less, np.equal, np.greater), outcomes, strict=False)
    tests = [relation for relation, outcome in relations if outcome != outcomes[3]]
    is_with_itself = len(set(site.operation.operands)) == 1

    def test(a: Values, b: Values) -> Array:
        found = [relation(a, b) for relation in tests] or [np.zeros(np.broadcast(a, b).shape, bool)]
        holds: Array = functools.reduce(np.logical_or, found)
        return ~holds if is_opposite else holds

    def compute(task: Task, a: Tensor, b: Tensor) -> Tensor:
        x, y, doubt = format_.values(a.data), format_.values(b.data), gravest(a.doubt, b.doubt)
        slack = plus(a.error, b.error)
        if slack is not None and not is_with_itself and len(set(outcomes[:3])) > 1:
            doubt = gravest(doubt, doubts.NEAR_TIE.where((slack > 0) & (np.abs(x - y) <= slack), site.line))
        return Tensor(test(x, y), None, doubt)

    return compute


@means("math.isnan", "math.isinf", "math.isfinite")
def _classify(site: Site) -> Compute:
    format_, test = float_format(site), getattr(np, site.name.removeprefix("math."))
    return lambda task, x: Tensor(test(format_.values(x.data)), None, x.doubt)
