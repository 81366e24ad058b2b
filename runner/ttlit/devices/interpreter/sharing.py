"""Who has read and written each element of a buffer, to tell where the order of programs matters."""

from __future__ import annotations

import numpy as np

from ttlit.base.formats import Array
from ttlit.devices.interpreter.memory import Index, overlapping

# A user is a program's number. One that acts through an atomic has a negative number instead.
_SEVERAL = np.iinfo(np.int32).min


class Users:
    def __init__(self, length: int) -> None:
        """Of a buffer of so many bytes."""
        self._length, self._unit = length, 8
        self._tables: dict[str, Array] = {}

    def _places(self, index: Index, size: int) -> Index:
        """With a last axis, for the parts of each element."""
        if size < self._unit:
            self._tables = {name: table.repeat(self._unit // size) for name, table in self._tables.items()}
            self._unit = size
        return index[..., None] if size == self._unit else overlapping(index, size, self._unit)

    def _table(self, name: str) -> Array:
        if name not in self._tables:
            self._tables[name] = np.zeros(self._length // self._unit + 1, np.int32)
        return self._tables[name]

    def _others(self, name: str, places: Index, user: int) -> Array | None:
        if name not in self._tables or not (found := self._tables[name][places]).any():
            return None
        found[found == user] = 0
        return found if found.any() else None

    def note(self, index: Index, size: int, user: int, *, writes: bool) -> tuple[bool, Array | None]:
        """Whether the order of this access and another user's matters.

        Also, for each element, the other program whose plain store it holds, or 0. None if all are 0.
        """
        places = self._places(index, size)
        readers, writers = (self._others(name, places, user) for name in ("readers", "writers"))
        if writes:
            self._table("writers")[places] = user
        else:
            self._table("readers")[places] = user if readers is None else np.where(readers, _SEVERAL, user)
        if writers is None:
            return writes and readers is not None, None
        return True, writers.max(-1).clip(0)
