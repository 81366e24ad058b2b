"""Reductions and scans whose combiner is more than one operation. A few bracketings stand for all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ttlit.base.formats import Array
from ttlit.devices.interpreter.bounds import Interval, either, plus, roundoff
from ttlit.devices.interpreter.doubts import UNDETERMINED, Cause, some
from ttlit.devices.interpreter.operations.lanes import on_lanes
from ttlit.devices.interpreter.table import Site
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Element, Tensor
from ttlit.ir.model import Operation, Value

_BRACKETING = Cause(UNDETERMINED, "the order in which a combiner is applied")
_ADDING = ("arith.addf", "arith.subf", "math.fma")
_APPROXIMATING = ("arith.divf", "tt.approx_divf", "tt.precise", "tt.extern", "math.")
_APPROXIMATION_ROUNDINGS = 5
# Covers the curvature of a combiner, across the small errors of its arguments.
_CURVATURE = 1.125

_Combine = Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]


@functools.cache
def _orders(size: int) -> Array:
    """Orders in which combining halves gives each bracketing: neighbours, those swapped, and halves."""
    neighbours = np.arange(size).reshape((2,) * (size.bit_length() - 1)).T.reshape(-1)
    return np.stack([neighbours, size - 1 - neighbours, np.arange(size)])


def _reductions(combine: _Combine, tensors: Sequence[Tensor]) -> list[Sequence[Tensor]]:
    """One for each bracketing. They are taken side by side, since most of the cost is in the calls."""
    orders = _orders(tensors[0].data.shape[-1])
    tensors = [each.moved(lambda array: array.take(orders, -1)) for each in tensors]
    while half := tensors[0].data.shape[-1] // 2:
        tensors = combine([each[..., :half] for each in tensors], [each[..., half:] for each in tensors])
    return [[each[..., at, :] for each in tensors] for at in range(len(orders))]


def _scan_by(pairing: str, combine: _Combine, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    places, span = np.arange(tensors[0].data.shape[-1]), 1
    while span < places.size:
        later = places[span:] if pairing == "sliding" else places[places & span != 0]
        earlier = later - span if pairing == "sliding" else later // span * span - 1
        made = combine([each[..., earlier] for each in tensors], [each[..., later] for each in tensors])
        tensors = [each.replaced((..., later), part) for each, part in zip(tensors, made, strict=True)]
        span *= 2
    return tensors


def _roundings_of(operation: Operation) -> int:
    if operation.name in (*_ADDING, "arith.mulf", "arith.truncf"):
        return 1
    is_approximate = operation.name.startswith(_APPROXIMATING) and "abs" not in operation.name
    return _APPROXIMATION_ROUNDINGS * is_approximate


def _disturbed(x: Tensor, element: Element, roundings: int) -> Tensor:
    """Sums and products in any order give what exact ones would, of operands that are off by this much."""
    if not roundings or not element.type.is_float:
        return x
    size = np.abs(element.format.values(x.data))
    share = np.expm1(roundings * roundoff(element.format))
    return Tensor(x.data, plus(x.error, some(np.where(np.isfinite(size), size * share, 0))), x.doubt)


class Combiner:
    def __init__(self, site: Site) -> None:
        self._site, (block,) = site, site.operation.blocks
        self._elements = [site.result(index) for index in range(len(site.operation.results))]
        self._makers = {result: operation for operation in block.operations for result in operation.results}
        self._history = functools.cache(self._history_of)
        self._histories = list(map(self._history, block.operations[-1].operands))
        inside = list(self._within(site.operation))
        self._may_cancel = any(each.name == "arith.subf" for each in inside) and not any(
            map(self._compares_two, inside)
        )

    def _within(self, operation: Operation, callers: tuple[str, ...] = ()) -> Iterator[Operation]:
        """With the operations of the functions that it calls."""
        for each in operation.walk():
            yield each
            name = each.attribute("callee") if each.name == "tt.call" else None
            if name and name not in callers and (callee := self._site.code.module.function(name)):
                yield from self._within(callee, (*callers, name))

    def _compares_two(self, operation: Operation) -> bool:
        makers = map(self._site.code.definitions.get, set(operation.operands))
        variables = sum(not made or made.name != "arith.constant" for made in makers)
        return operation.name == "arith.cmpf" and variables > 1

    def _history_of(self, value: Value) -> tuple[int, bool]:
        """The most roundings on a way to it through the combiner, and whether all are of products."""
        made = self._makers.get(value)
        if not made or made.name == "arith.cmpf":
            return 0, True
        own = [each for each in self._within(made) if _roundings_of(each)]
        earlier = [(0, True), *map(self._history, made.used_values())]
        is_product = all(each.name == "arith.mulf" for each in own) and all(flag for _, flag in earlier)
        return sum(map(_roundings_of, own)) + max(earlier)[0], is_product

    def apply(self, task: Task, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Along the last axis. What differs between bracketings is undetermined, as an unbroken tie is."""
        site, elements, depth = self._site, self._elements, tensors[0].data.shape[-1] - 1
        # A term can go through every addition. A factor is charged only for its own multiplication.
        given = [
            _disturbed(x, element, roundings * (min(depth, 1) if is_product else depth))
            for x, element, (roundings, is_product) in zip(tensors, elements, self._histories, strict=True)
        ]
        combine = functools.partial(self._combine, task)
        if site.name == "tt.scan":
            results, *others = (_scan_by(each, combine, given) for each in ("sliding", "blocks"))
        elif depth & (depth + 1):
            raise site.lacks("along an axis whose size is no power of two")
        else:
            results, *others = _reductions(combine, given)
        for other in others:
            samples = zip(results, other, elements, strict=True)
            results = [either(a, b, e, _BRACKETING.at(site.line), only_these=False) for a, b, e in samples]
        return results

    def _combine(self, task: Task, left: Sequence[Tensor], right: Sequence[Tensor]) -> list[Tensor]:
        arguments = [*left, *right]
        results = on_lanes(task, self._site, arguments, self._elements)
        if not self._may_cancel or all(each.error is None for each in arguments):
            return results
        samples = zip(results, self._probed(task, arguments), self._elements, strict=True)
        return [_tightened(result, probes, element) for result, probes, element in samples]

    def _probed(self, task: Task, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Along a new first axis: its results as they are, then with each inexact argument at each end."""
        inexact = [at for at, each in enumerate(arguments) if each.error is not None]
        trials = [each.data[None].repeat(1 + 2 * len(inexact), 0) for each in arguments]
        for turn, at in enumerate(inexact):
            format_ = self._elements[at % len(self._elements)].format
            for side, end in enumerate(Interval.of(arguments[at], format_).ends()):
                trials[at][1 + 2 * turn + side] = format_.round(end)
        given = [Tensor(data, None, each.doubt) for data, each in zip(trials, arguments, strict=True)]
        return on_lanes(task, self._site, given, self._elements)


def _tightened(result: Tensor, probes: Tensor, element: Element) -> Tensor:
    """Intervals count the error of `a` twice in `a + (b - a) * w`, and so double it at each level."""
    if result.error is None:
        return result
    values = element.format.values(probes.data)
    moved = np.abs(values[1:] - values[0]).reshape(-1, 2, *values.shape[1:]).max(1).sum(0)
    own = 4 * roundoff(element.format) * np.abs(values[0]) + (
        0 if probes.error is None else probes.error.max(0)
    )
    bound = _CURVATURE * moved + own
    if probes.doubt is not None:
        bound[probes.doubt.any(0)] = np.inf
    return Tensor(result.data, some(np.fmin(result.error, bound)), result.doubt)
