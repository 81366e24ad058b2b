"""The registers whose values differ between the members of a batch."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ttlit.devices.emulator.batches.batch import Batch
from ttlit.devices.emulator.lanes import Array, Lanes, as_index, lanes_of


@lru_cache(maxsize=1024)
def _places(outer: Lanes, inner: Lanes) -> slice | Array:
    return as_index(np.searchsorted(outer.ids, inner.ids))


class Varying:
    """They lie over the rows that all members share, in a piece for each set of lanes that wrote them.

    A piece is [member, lane], and is never changed: a write replaces it, so nothing is copied in or out.
    """

    def __init__(self, batch: Batch, rows: list[Array]) -> None:
        self.batch = batch
        self.rows = rows
        self.pieces: dict[int, dict[Lanes, Array]] = {}

    def get(self, number: int, lanes: Lanes) -> Array:
        pieces = self.pieces.get(number)
        if pieces is None:
            return self.rows[number][lanes.index]
        values = pieces.get(lanes)
        return self._assembled(number, lanes) if values is None else values

    def alike(self, numbers: tuple[int, ...], values: list[Array]) -> list[Array]:
        """The values of these registers, all in one shape."""
        for each in values:
            if each.ndim > 1:
                return [self.batch.widened(each) for each in values]
        return values

    def put(self, number: int, lanes: Lanes, values: Array) -> None:
        if self.batch.active is not None:
            values = np.where(self.batch.active, values, self.get(number, lanes))
        self.keep(number, lanes, values)

    def keep(self, number: int, lanes: Lanes, values: Array) -> None:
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
        before, self.pieces = self.pieces, {}
        for number, pieces in before.items():
            for lanes, piece in pieces.items():
                self.keep(number, lanes, piece.take(places, axis=0))


def _cut(pieces: dict[Lanes, Array], lanes: Lanes) -> None:
    for own in [own for own in pieces if own.mask & lanes.mask]:
        piece = pieces.pop(own)
        if own.mask & ~lanes.mask:
            rest = lanes_of(own.mask & ~lanes.mask)
            pieces[rest] = np.ascontiguousarray(piece[:, _places(own, rest)])
