"""The clusters that run in step, and the two ways in which they stop doing so."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from ttlit.devices.emulator.lanes import Array

if TYPE_CHECKING:
    from ttlit.devices.emulator.batches.ownership import History


class Unbatchable(Exception):
    """Something may be wrong, or depends on the order of CTAs. Only a run of one at a time can tell."""


class Diverged(Exception):
    """The members differ in a value that steers a step."""

    def __init__(self, values: Array, is_guard: bool = False) -> None:
        self.values = values  # a row for each member
        self.is_guard = is_guard  # so the step has not begun

    def parts(self) -> list[Array]:
        """The places of the members that agree, in the order of their first."""
        places: dict[bytes, list[int]] = {}
        for place, row in enumerate(self.values):
            places.setdefault(row.tobytes(), []).append(place)
        return [np.array(each) for each in places.values()]


class Batch:
    def __init__(self, numbers: Array) -> None:
        self.numbers = numbers  # of its clusters, ascending
        self.size = len(numbers)
        self.active: Array | None = None  # [member, lane]: where the running step counts, if not everywhere
        self.histories: dict[int, History] = {}  # by buffer
        # Marks of undefined bits are kept once, for all members. If they differ, a mark excuses nothing, and
        # its origin may hide a graver one.
        self.marks_are_exact = True
        self.gravest_mark = 0

    def __deepcopy__(self, memo: dict[int, object]) -> Batch:
        twin = copy(self)
        twin.histories = {base: copy(history) for base, history in self.histories.items()}
        return twin

    def narrow(self, places: Array) -> None:
        self.numbers, self.size = self.numbers[places], len(places)

    def widened(self, values: Array, axes: int = 1) -> Array:
        """With an axis for the members. The value of one member has `axes` axes."""
        if values.ndim > axes:
            return values
        wide = np.empty((self.size, *values.shape), values.dtype)
        wide[:] = values
        return wide

    def merged(self, marks: Array, axes: int = 1) -> Array:
        marks = settled(marks, axes)
        self.marks_are_exact &= marks.ndim <= axes
        return in_any(marks, axes)

    @contextmanager
    def only(self, active: Array) -> Iterator[None]:
        self.active = active
        try:
            yield
        finally:
            self.active = None


def settled(values: Array, axes: int = 1) -> Array:
    """Without the members' axis, if they all agree."""
    if values.ndim <= axes or values[0].tobytes() != values[-1].tobytes():
        return values
    first: Array = values[0]
    return first if (values == first).all() else values


def common(values: Array) -> Array:
    """The value of each lane, on which the members must agree."""
    values = settled(values)
    if values.ndim > 1:
        raise Diverged(values)
    return values


def in_any(bits: Array, axes: int = 1) -> Array:
    """The bits or flags that are set for any member."""
    merged: Array = bits if bits.ndim <= axes else np.bitwise_or.reduce(bits, axis=0)
    return merged
