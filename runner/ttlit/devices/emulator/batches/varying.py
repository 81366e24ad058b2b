"""The registers whose values differ between the members of a batch."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from ttlit.devices.emulator.batches.batch import Batch
from ttlit.devices.emulator.lanes import Array, Lanes, as_index, choose, lanes_of

if TYPE_CHECKING:
    from ttlit.devices.emulator.tensor.fragments import Fragments

T = TypeVar("T")
_KEPT_DERIVED = 32


@lru_cache(maxsize=1024)
def _places(outer: Lanes, inner: Lanes) -> slice | Array:
    return as_index(np.searchsorted(outer.ids, inner.ids))


class Deferred(NamedTuple):
    """An accumulator that stays a matrix from one instruction to the next, until a register is asked for."""

    layout: Fragments
    matrix: Array


_Place = tuple[tuple[int, ...], Lanes]  # the registers of a vector, in some lanes


class Varying:
    """They lie over the rows that all members share, in a piece for each set of lanes that wrote them.

    A piece is [member, lane], and is never changed: a write replaces it, so nothing is copied in or out.
    """

    def __init__(self, batch: Batch, rows: list[Array], literals: Container[int]) -> None:
        self.batch = batch
        self.rows = rows
        self.literals = literals
        self.pieces: dict[int, dict[Lanes, Array]] = {}
        self.deferred: dict[_Place, Deferred] = {}
        self._deferred_places: dict[int, list[_Place]] = {}  # by register
        self._wide_literals: dict[tuple[int, int], Array] = {}
        self._derived: dict[Hashable, tuple[list[Array], Any]] = {}

    def has_any(self, numbers: Collection[int]) -> bool:
        return not (
            self.pieces.keys().isdisjoint(numbers) and self._deferred_places.keys().isdisjoint(numbers)
        )

    def defer(self, numbers: tuple[int, ...], lanes: Lanes, value: Deferred) -> None:
        if (numbers, lanes) not in self.deferred:
            for number in numbers:
                self._settle(number, lanes)
                _cut(self.pieces.get(number, {}), lanes)
            for number in set(numbers):
                self._deferred_places.setdefault(number, []).append((numbers, lanes))
        self.deferred[numbers, lanes] = value

    def _settle(self, wanted: int, lanes: Lanes) -> None:
        for place in [each for each in self._deferred_places.get(wanted, ()) if each[1].mask & lanes.mask]:
            layout, matrix = self._take_deferred(place)
            rows = np.ascontiguousarray(layout.words(matrix).swapaxes(0, 1))
            for number, row in zip(place[0], rows, strict=True):
                self.keep(number, place[1], row)

    def _take_deferred(self, place: _Place) -> Deferred:
        for number in set(place[0]):
            self._deferred_places[number].remove(place)
            if not self._deferred_places[number]:
                del self._deferred_places[number]
        return self.deferred.pop(place)

    def derived(self, numbers: tuple[int, ...], lanes: Lanes, form: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave the last time for these registers, if they have not been written since."""
        pieces = [self.get(number, lanes) for number in numbers]
        key = form, *map(id, pieces)
        if key not in self._derived:
            if len(self._derived) >= _KEPT_DERIVED:
                del self._derived[next(iter(self._derived))]
            self._derived[key] = pieces, make()  # which keeps their ids from being used again
        value: T = self._derived[key][1]
        return value

    def drop(self, numbers: list[int], lanes: Lanes) -> None:
        """These lanes will not read them again."""
        for number in numbers:
            if (pieces := self.pieces.get(number)) and pieces.pop(lanes, None) is not None and not pieces:
                del self.pieces[number]

    def get(self, number: int, lanes: Lanes) -> Array:
        if number in self._deferred_places:
            self._settle(number, lanes)
        pieces = self.pieces.get(number)
        if pieces is None:
            return self.rows[number][lanes.index]
        values = pieces.get(lanes)
        return self._assembled(number, lanes) if values is None else values

    def apply(
        self, compute: Callable[..., Array], sources: tuple[int, ...], result: int, lanes: Lanes
    ) -> None:
        values = [self.get(each, lanes) for each in sources]
        if values[0].ndim != values[-1].ndim or values[0].ndim != values[len(values) // 2].ndim:
            values = self.alike(sources, values)
        (self.keep if self.batch.active is None else self.put)(result, lanes, compute(*values))

    def alike(self, numbers: tuple[int, ...], values: list[Array]) -> list[Array]:
        """The values of these registers, all in one shape."""
        for each in values:
            if each.ndim > 1:
                return list(map(self._widened, numbers, values))
        return values

    def _widened(self, number: int, values: Array) -> Array:
        if values.ndim > 1 or number not in self.literals:
            return self.batch.widened(values)
        key = number, len(values)
        if key not in self._wide_literals:
            self._wide_literals[key] = self.batch.widened(values)
        return self._wide_literals[key]

    def put(self, number: int, lanes: Lanes, values: Array) -> None:
        if self.batch.active is not None:
            values = choose(self.batch.active, values, self.get(number, lanes))
        self.keep(number, lanes, values)

    def keep(self, number: int, lanes: Lanes, values: Array) -> None:
        if number in self._deferred_places:
            self._settle(number, lanes)
        pieces = self.pieces.get(number)
        if values.ndim > 1 and self.batch.size > 1:
            if pieces is None:
                self.pieces[number] = {lanes: values}
                return
            if lanes not in pieces:
                _cut(pieces, lanes)
            pieces[lanes] = values
            return
        self.rows[number][lanes.index] = values
        if pieces is not None:
            _cut(pieces, lanes)
            if not pieces:
                del self.pieces[number]

    def _assembled(self, number: int, lanes: Lanes) -> Array:
        values: Array = self.rows[number][lanes.index]
        for own, piece in self.pieces[number].items():
            shared = own.mask & lanes.mask
            if shared == lanes.mask:
                return np.ascontiguousarray(piece[:, _places(own, lanes)])
            if shared:
                values, part = self.batch.widened(values), lanes_of(shared)
                values[:, _places(lanes, part)] = piece[:, _places(own, part)]
        return values

    def narrow(self, places: Array) -> None:
        """Follows the batch, which has kept only these members."""
        before, deferred = self.pieces, self.deferred
        self.pieces, self.deferred, self._deferred_places = {}, {}, {}
        self._wide_literals, self._derived = {}, {}
        for number, pieces in before.items():
            for lanes, piece in pieces.items():
                self.keep(number, lanes, piece.take(places, axis=0))
        for place, (layout, matrix) in deferred.items():
            self.defer(*place, Deferred(layout, matrix[places]))

    def copy(self, batch: Batch, rows: list[Array]) -> Varying:
        """It must be narrowed before either is used."""
        twin = Varying(batch, rows, self.literals)
        twin.pieces, twin.deferred = self.pieces, self.deferred
        return twin


def _cut(pieces: dict[Lanes, Array], lanes: Lanes) -> None:
    for own in [own for own in pieces if own.mask & lanes.mask]:
        piece = pieces.pop(own)
        if own.mask & ~lanes.mask:
            rest = lanes_of(own.mask & ~lanes.mask)
            pieces[rest] = np.ascontiguousarray(piece[:, _places(own, rest)])
