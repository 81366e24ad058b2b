"""Reductions, scans and mapped functions. The compiler may bracket a combiner in any way."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ttlit.base.formats import F64, Array, Float
from ttlit.devices.interpreter.bounds import Interval, either, image, largest, plus, rounded, roundoff
from ttlit.devices.interpreter.doubts import UNDETERMINED, Cause, Undecided, some
from ttlit.devices.interpreter.operations.floats import EXTREMES
from ttlit.devices.interpreter.operations.integers import FUNCTIONS
from ttlit.devices.interpreter.sums import any_order, grain
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Divergent, Task
from ttlit.devices.interpreter.values import Element, Tensor, combined, wrapped
from ttlit.ir.model import Operation, Value

_BRACKETING = Cause(UNDETERMINED, "the order in which a combiner is applied")
_COMMUTING = [
    f"arith.{name}" for name in ["addi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
]
_ROUNDING = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "math.fma")

# Applies a ufunc along the last axis, and keeps either every partial result or only the last.
Fold = Callable[[Any, Array], Array]


def _total(function: Any, array: Array) -> Array:
    return np.asarray(function.reduce(array, -1, dtype=array.dtype, keepdims=True))


def _running(function: Any, array: Array) -> Array:
    return np.asarray(function.accumulate(array, -1, dtype=array.dtype))


def _sum(fold: Fold, terms: Interval, format_: Float) -> Interval:
    numbers, radius = terms
    counts = fold(np.add, ((numbers != 0) | (radius is not None and radius > 0)).astype(np.float64))
    total = Interval(fold(np.add, numbers), None if radius is None else fold(np.add, radius))
    size, finest = fold(np.add, np.abs(numbers)), fold(np.minimum, grain(numbers))
    # The last rounding is left to the caller, so a sum of two is exact.
    return any_order(total, size, finest, (counts - 2).clip(0), roundoff(format_), format_)


def _product(fold: Fold, factors: Interval, format_: Float) -> Interval:
    numbers, radius = factors
    total, sizes = fold(np.multiply, numbers), np.abs(numbers)
    widest = sizes if radius is None else sizes + radius
    roundings = (fold(np.add, np.ones_like(numbers)) - 2).clip(0) * (2 if format_ is F64 else 1)
    lost = fold(np.multiply, widest) * np.exp(roundings * roundoff(format_)) - np.abs(total)
    if radius is None:  # a product of few enough bits in all is exact
        lost[fold(np.multiply, np.fmax(sizes / grain(numbers), 1)) * roundoff(format_) < 1] = 0
    most = fold(np.multiply, np.fmax(widest, 1))
    least = fold(np.multiply, np.where(sizes == 0, 1, np.fmin(sizes, 1)))
    # What underflows on the way is off by up to the least subnormal, times all that it is multiplied by.
    underflow = np.where(
        least < 2.0**format_.min_exponent, 2.0**format_.min_exponent * 2 * roundoff(format_), 0
    )
    lost = np.where(most > largest(format_), np.inf, lost + underflow * most * roundings)
    return Interval(total, some(np.where(roundings + (radius is not None) > 0, lost, 0)))


def folded(name: str, fold: Fold, x: Tensor, element: Element, line: int | None) -> Tensor:
    """For a combiner that is the one operation of this name."""
    doubt = None if x.doubt is None else some(fold(np.maximum, x.doubt))
    if name in _COMMUTING:
        read, function = FUNCTIONS[name]
        data = fold(function, read(x.data))
        return Tensor(data if data.dtype == element.dtype else wrapped(data, element.dtype), None, doubt)
    format_ = element.format
    numbers = Interval.of(x, format_)
    if name in EXTREMES:
        exact = image(functools.partial(fold, EXTREMES[name]), [numbers])
    else:
        exact = (_sum if name == "arith.addf" else _product)(fold, numbers, format_)
    return rounded(exact, format_, doubt, line)


def _lone_operations(site: Site) -> list[str | None]:
    """For each result, the operation that makes it, if that takes its own two arguments and nothing else."""
    count, (block, *others) = len(site.operation.results), site.operation.blocks
    names: list[str | None] = []
    for index, result in enumerate(() if others else block.operations[-1].operands):
        made = site.code.definitions.get(result)
        is_lone = made and set(made.operands) == set(block.arguments[index::count])
        is_plain = made and all(text.endswith("<none>") for text in made.properties.values())
        is_known = made and made.name in (*_COMMUTING, *EXTREMES, "arith.addf", "arith.mulf")
        names.append(made.name if made and is_lone and is_plain and is_known else None)
    return names or [None] * count


def on_lanes(
    task: Task, site: Site, arguments: Sequence[Tensor], elements: Sequence[Element]
) -> list[Tensor]:
    """Runs a scalar region for all elements at once, or for each group of them that takes one path."""
    shape = arguments[0].data.shape
    flat = [each.reshaped((-1,)) for each in arguments]
    outer, task.in_lanes, lanes = task.in_lanes, True, (flat[0].data.size,)
    results, pending = [element.filled(lanes) for element in elements], [np.arange(lanes[0])]
    try:
        while pending:
            chosen = pending.pop()
            is_all = chosen.size == lanes[0]
            try:
                next(site.body().run(task, flat if is_all else [each[chosen] for each in flat]))
                raise task.lacks("waiting inside a combiner or a mapped function")
            except StopIteration as end:
                made = end.value
            except Undecided as undecided:
                made = [element.filled((1,), 0, undecided.code) for element in elements]
            except Divergent as split:
                pending += [chosen[split.mask], chosen[~split.mask]]
                continue
            pairs = zip(results, made, strict=True)
            results = [
                part.spread(lanes) if is_all else whole.replaced(chosen, part) for whole, part in pairs
            ]
    finally:
        task.in_lanes, task.operation = outer, site.operation
    return [each.reshaped(shape) for each in results]


def _roundings(site: Site) -> list[int]:
    """For each operand, how many of the combiner's operations round something that comes from it."""

    def onwards(user: Operation, _: Value) -> tuple[Value, ...]:
        return () if user.name == "arith.cmpf" else user.results

    flow, arguments, count = site.code.flow, site.operation.blocks[0].arguments, len(site.operation.results)
    outside = set(site.operation.results)
    counts = []
    for index in range(count):
        reached = flow.reach(
            arguments[index::count], lambda user, value: () if value in outside else onwards(user, value)
        )
        users = {user for value in reached - outside for user in flow.users.get(value, ())}
        counts.append(sum(user.name in _ROUNDING for user in users))
    return counts


def _disturbed(x: Tensor, element: Element, roundings: int) -> Tensor:
    """Sums and products in any order give what exact ones would, of operands that are off by this much."""
    if not roundings or not element.type.is_float:
        return x
    size = np.abs(element.format.values(x.data))
    share = np.expm1(roundings * roundoff(element.format))
    return Tensor(x.data, plus(x.error, some(np.where(np.isfinite(size), size * share, 0))), x.doubt)


_Combine = Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]


def _reduce_by(pairing: str, combine: _Combine, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    while (size := tensors[0].data.shape[-1]) > 1:
        half = size // 2
        sides = [slice(0, 2 * half, 2), slice(1, 2 * half, 2)]
        sides = {"forwards": sides, "backwards": sides[::-1], "halves": [slice(half), slice(half, 2 * half)]}[
            pairing
        ]
        made = combine(*([each[..., side] for each in tensors] for side in sides))
        if size % 2:
            pairs = zip(made, tensors, strict=True)
            made = [combined(lambda a, b: np.concatenate([a, b[..., -1:]], -1), *pair) for pair in pairs]
        tensors = made
    return tensors


def _scan_by(pairing: str, combine: _Combine, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    places, span = np.arange(tensors[0].data.shape[-1]), 1
    while span < places.size:
        later = places[span:] if pairing == "sliding" else places[places & span != 0]
        earlier = later - span if pairing == "sliding" else later // span * span - 1
        made = combine([each[..., earlier] for each in tensors], [each[..., later] for each in tensors])
        tensors = [each.replaced((..., later), part) for each, part in zip(tensors, made, strict=True)]
        span *= 2
    return tensors


@means("tt.reduce", "tt.scan")
def _combine(site: Site) -> Compute:
    axis, is_scan, names = site.attribute("axis"), site.name == "tt.scan", _lone_operations(site)
    direction = slice(None, None, -1 if site.attribute("reverse") else 1)
    elements = [site.result(index) for index in range(len(names))]
    roundings = [] if all(names) else _roundings(site)
    bracket = _scan_by if is_scan else _reduce_by
    pairings = ("sliding", "blocks") if is_scan else ("forwards", "backwards", "halves")

    def general(task: Task, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """What differs between a few bracketings is undetermined, as a tie is that nothing breaks."""
        depth = tensors[0].data.shape[-1] - 1
        given = [_disturbed(x, e, n * depth) for x, e, n in zip(tensors, elements, roundings, strict=True)]
        results, *others = (
            bracket(each, lambda a, b: on_lanes(task, site, [*a, *b], elements), given) for each in pairings
        )
        for other in others:
            samples = zip(results, other, elements, strict=True)
            results = [either(a, b, e, _BRACKETING.at(site.line), only_these=False) for a, b, e in samples]
        return results

    def compute(task: Task, *operands: Tensor) -> list[Tensor]:
        tensors = [
            each.moved(lambda array: np.moveaxis(array, axis, -1)[..., direction]) for each in operands
        ]
        results = list(tensors if all(names) else general(task, tensors))
        for index, name in enumerate(names):
            if name:
                results[index] = folded(
                    name, _running if is_scan else _total, tensors[index], elements[index], site.line
                )
        if is_scan:
            return [
                each.moved(lambda array: np.moveaxis(array[..., direction], -1, axis)) for each in results
            ]
        return [each.reshaped(site.shape) for each in results]

    return compute


@means("tt.map_elementwise")
def _map(site: Site) -> Compute:
    pack, count = site.attribute("pack"), len(site.operation.results)
    elements = [site.result(index) for index in range(count) for _ in range(pack)]

    def compute(task: Task, *operands: Tensor) -> list[Tensor]:
        arguments = [each.reshaped((-1, pack))[:, at] for each in operands for at in range(pack)]
        made = on_lanes(task, site, arguments, elements)
        groups = (made[index * pack : (index + 1) * pack] for index in range(count))
        return [combined(lambda *parts: np.stack(parts, -1), *group).reshaped(site.shape) for group in groups]

    return compute
