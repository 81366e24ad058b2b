"""Reductions and scans. The compiler may bracket a combiner in any way."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ttlit.base.formats import F64, Array, Float
from ttlit.devices.interpreter.bounds import Interval, image, largest, rounded, roundoff
from ttlit.devices.interpreter.doubts import some
from ttlit.devices.interpreter.operations.combiners import Combiner
from ttlit.devices.interpreter.operations.floats import EXTREMES
from ttlit.devices.interpreter.operations.integers import FUNCTIONS
from ttlit.devices.interpreter.sums import any_order, finite_size, grain
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Element, Tensor, wrapped

_COMMUTING = [
    f"arith.{name}" for name in ["addi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
]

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
    size = fold(np.add, finite_size(numbers))
    finest = fold(np.minimum, grain(numbers)) if total.radius is None or not total.radius.all() else None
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
    result = rounded(exact, format_, doubt, line)
    if x.error is None or result.data.shape != x.data.shape:
        return result
    # The first result of a scan, or a lone term, is not rounded: a product there may still be fused.
    error = np.zeros(x.data.shape) + (0 if result.error is None else result.error)
    error[..., 0] = np.broadcast_to(x.error, error.shape)[..., 0]
    return Tensor(result.data, some(error), result.doubt)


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


@means("tt.reduce", "tt.scan")
def _combine(site: Site) -> Compute:
    axis, is_scan, names = site.attribute("axis"), site.name == "tt.scan", _lone_operations(site)
    direction = slice(None, None, -1 if site.attribute("reverse") else 1)
    elements = [site.result(index) for index in range(len(names))]
    order = [*(each for each in range(len(site.operation.operands[0].type.shape)) if each != axis), axis]
    general = None if all(names) else Combiner(site)

    def compute(task: Task, *operands: Tensor) -> list[Tensor]:
        tensors = [each.moved(lambda array: array.transpose(order)[..., direction]) for each in operands]
        results = list(general.apply(task, tensors) if general else tensors)
        for index, name in enumerate(names):
            if name:
                results[index] = folded(
                    name, _running if is_scan else _total, tensors[index], elements[index], site.line
                )
        if is_scan:
            return [
                each.moved(lambda array: array[..., direction].transpose(np.argsort(order)))
                for each in results
            ]
        return [each.reshaped(site.shape) for each in results]

    return compute
