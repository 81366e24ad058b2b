"""Atomics. Those that commute are exact, or bounded for any order. What they return depends on the order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ttlit.base.formats import F32, Array
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.bounds import Interval, bits_of, rounded, roundoff
from ttlit.devices.interpreter.doubts import UNDETERMINED, Cause, gravest, some
from ttlit.devices.interpreter.memory import Buffer, Index
from ttlit.devices.interpreter.operations.integers import FUNCTIONS
from ttlit.devices.interpreter.sums import any_order, finite_size, grain
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Steps, Task, Wait
from ttlit.devices.interpreter.values import Element, Tensor, unsigned, where

_TIMED_OUT = Cause(UNDETERMINED, "a poll that may time out")
KINDS = dict(enumerate(("and", "or", "xor", "add", "add", "max", "min", "umax", "umin", "exch"), 1))
_COMMUTING = {"and": "andi", "or": "ori", "xor": "xori", "add": "addi"}
_COMMUTING |= {"max": "maxsi", "min": "minsi", "umax": "maxui", "umin": "minui"}
# Updates of one commuting kind count as one user of an element, whose number no program has.
_USERS = {kind: -(2**30) - index for index, kind in enumerate(_COMMUTING)}
_IN_TURN: dict[str, Callable[..., Array]] = {
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


class _Sums:
    """For each float of a buffer, the terms that atomics have added since anything else wrote it."""

    def __init__(self, length: int) -> None:
        self.total, self.size, self.finest, self.count, self.carried = np.zeros((5, length))
        self.left, self.left_error = np.zeros((2, length))  # what the last of them left in memory

    def add(
        self, index: Index, old: Tensor, at: Index, terms: Tensor, element: Element, line: int | None
    ) -> Tensor:
        """`index` has no repeats, and `old` is what is there. Each term goes to `index[at]`."""
        format_ = element.format
        start, added = Interval.of(old, format_), Interval.of(terms, format_)
        error = np.zeros(index.size) if old.error is None else old.error
        is_new = (
            (self.count[index] == 0) | (self.left[index] != start.centre) | (self.left_error[index] != error)
        )
        fresh = index[is_new]
        self.total[fresh] = self.size[fresh] = self.count[fresh] = self.carried[fresh] = 0
        self.finest[fresh] = np.inf
        for places, part in ((fresh, Interval(start.centre[is_new], error[is_new])), (index[at], added)):
            numbers, radius = part.flushable(format_) if format_ is F32 else part
            np.add.at(self.total, places, numbers)
            np.add.at(self.size, places, finite_size(numbers))
            np.add.at(self.count, places, (numbers != 0) | (radius is not None and radius > 0))
            np.add.at(self.carried, places, 0 if radius is None else radius)
            np.minimum.at(self.finest, places, grain(numbers))
        total, roundings = (
            Interval(self.total[index], some(self.carried[index])),
            (self.count[index] - 2).clip(0),
        )
        total = any_order(total, self.size[index], self.finest[index], roundings, roundoff(format_), format_)
        result = rounded(total.flushable(format_) if format_ is F32 else total, format_, None, line)
        self.left[index] = format_.values(result.data)
        self.left_error[index] = 0 if result.error is None else result.error
        return result


_SUMS: WeakKeyDictionary[Buffer, dict[Element, _Sums]] = WeakKeyDictionary()


def _commuted(
    kind: str,
    buffer: Buffer,
    index: Index,
    old: Tensor,
    at: Index,
    value: Tensor,
    element: Element,
    line: int | None,
) -> Tensor:
    if not element.type.is_float:
        read, function = FUNCTIONS[f"arith.{_COMMUTING[kind]}"]
        numbers = read(old.data).copy()
        function.at(numbers, at, read(value.data))
        return Tensor(numbers.astype(element.dtype))
    if kind == "add":
        sums = _SUMS.setdefault(buffer, {})
        if element not in sums:
            sums[element] = _Sums(buffer.data.size // element.size)
        return sums[element].add(index, old, at, value, element, line)
    format_, error = element.format, np.zeros(index.size) if old.error is None else old.error.copy()
    numbers = format_.values(old.data)
    (np.fmax if kind == "max" else np.fmin).at(numbers, at, format_.values(value.data))
    np.maximum.at(error, at, 0 if value.error is None else value.error)
    return rounded(Interval(numbers, some(error)), format_, None, line)


def updated(
    kind: str,
    buffer: Buffer,
    index: Index,
    old: Tensor,
    at: Index,
    operands: Sequence[Tensor],
    element: Element,
    line: int | None,
) -> Tensor:
    value = operands[-1]
    if kind == "exch":
        return value
    if kind == "cas":
        found, expected = bits_of(old, element, line), bits_of(operands[0], element, line)
        new = where(found.data == expected.data, value, old)
        return new.doubting(gravest(found.doubt, expected.doubt))
    if kind in _IN_TURN:
        data = _IN_TURN[kind](unsigned(old.data), unsigned(value.data)).astype(element.dtype)
        return Tensor(data, None, gravest(old.doubt, value.doubt))
    doubt = np.zeros(index.size, np.uint32)
    np.maximum.at(doubt, at, 0 if value.doubt is None else value.doubt)
    return _commuted(kind, buffer, index, old, at, value, element, line).doubting(
        gravest(old.doubt, some(doubt))
    )


def _distinct(index: Index) -> tuple[Index, Index]:
    """The distinct ones, and where among them each is."""
    if (index[1:] > index[:-1]).all():
        return index, np.arange(index.size)
    return np.unique(index, return_inverse=True)


def _rounds(task: Task, index: Index) -> Iterator[Index]:
    """The lanes, parted so that no two of a round have one index."""
    waiting = np.fromiter(task.run.turns(index.size), np.int64)
    while waiting.size > 1:
        first = np.unique(index[waiting], return_index=True)[1]
        yield waiting[first]
        waiting = np.delete(waiting, first)
        task.run.depends_on_order |= bool(waiting.size)
    if waiting.size:
        yield waiting


def update(
    task: Task,
    kind: str,
    pointers: Tensor,
    mask: Tensor | None,
    operands: Sequence[Tensor],
    element: Element,
    *,
    is_used: bool,
) -> Tensor:
    """Returns what was there before, which means nothing unless it `is_used`."""
    if element.type.is_float and kind not in ("add", "max", "min", "exch", "cas"):
        raise task.lacks(f"an atomic `{kind}` of floats")
    run, line, at_once = task.run, task.line, kind in _COMMUTING and not is_used
    parts, doubt = run.memory.locate(task, pointers, mask, element, writes=True)
    result = element.filled(pointers.data.shape, 0, doubts.MASKED.at(line))
    if is_used:
        task.note_poll()
    for buffer, lanes, index in parts:
        run.note_access(
            buffer, index, element, _USERS[kind] if at_once else -task.program.number, writes=True
        )
        shape, index = index.shape, index.reshape(-1)
        given = [each.doubting(doubt)[lanes].reshaped((-1,)) for each in operands]
        before = element.filled(index.shape)
        for chosen in [slice(None)] if at_once else _rounds(task, index):
            distinct, at = _distinct(index[chosen])
            old = buffer.read(distinct, element, line)
            new = updated(kind, buffer, distinct, old, at, [each[chosen] for each in given], element, line)
            ticks = run.clock.ticks
            buffer.write(distinct, new, element, line)
            if np.array_equal(new.data, old.data):  # a failed try wakes nobody
                run.clock.ticks = ticks
            before = before.replaced(chosen, old) if is_used else before
        result = result.replaced(lanes, before.reshaped(shape)) if is_used else result
    result = Tensor(result.data, result.error, some(result.doubt)).doubting(doubt)
    return result.doubting(doubts.ATOMIC_ORDER.at(line)) if run.is_rerun else result


@means("tt.atomic_rmw", ignoring="sem scope")
def _read_modify_write(site: Site) -> Compute:
    kind, element, is_used = (
        site.choice("atomic_rmw_op", KINDS),
        site.result(),
        site.operation.results[0] in site.code.used,
    )
    return lambda task, pointers, value, mask=None: update(
        task, kind, pointers, mask, [value], element, is_used=is_used
    )


@means("tt.atomic_cas", ignoring="sem scope")
def _compare_and_swap(site: Site) -> Compute:
    element = site.result()
    return lambda task, pointers, expected, value, mask=None: update(
        task, "cas", pointers, mask, [expected, value], element, is_used=True
    )


@means("tt.atomic_poll", ignoring="sem scope")
def _poll(site: Site) -> Compute:
    element = site.operand(1)

    def compute(task: Task, pointers: Tensor, expected: Tensor, timeout: Any = None) -> Steps:
        clock, seen = task.run.clock, np.zeros(pointers.data.shape, bool)
        task.note_poll()
        while True:
            found = task.run.memory.load(task, pointers, None, expected, element)
            if (doubt := gravest(found.doubt, expected.doubt)) is not None:
                task.number(Tensor(np.zeros(1, bool), None, doubt.max()))
            seen = seen | (found.data == expected.data)
            if timeout is not None:
                return Tensor(seen, None, _TIMED_OUT.at(site.line) if task.run.is_rerun else None)
            if seen.all():
                return Tensor(seen)
            yield Wait(lambda ticks=clock.ticks: clock.ticks != ticks, lambda: "the value that it polls")  # type: ignore[misc]

    return compute
