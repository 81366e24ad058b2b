"""Bytes that remember the error and the doubt of what was stored in them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ttlit.base.formats import Array, Values
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.doubts import Doubts, gravest, some
from ttlit.devices.interpreter.values import Element, Tensor
from ttlit.launch.memory import Bytes

Index = NDArray[np.int64]


class Clock:
    """Counts changes to anything that a task can wait for."""

    ticks = 0


@dataclass
class _Shadow:
    error: Values | None = None
    doubt: Doubts | None = None


def overlapping(index: Index, size: int, other: int) -> Index:
    """Along a new last axis, the elements of the `other` size that share bytes with these."""
    return (index * size // other)[..., None] + np.arange(max(size // other, 1))


class Buffer:
    """An index counts elements of the type that is asked for, and must be within the buffer."""

    unwritten_cause = doubts.UNWRITTEN

    def __init__(self, name: str, data: Bytes, clock: Clock, *, initialized: bool = True) -> None:
        """`data` is copied before it is first changed."""
        self.name, self.data, self._clock = name, data, clock
        self.spoiled: np.uint32 | None = None  # a doubt on all of it, which no store clears
        self._is_own = False
        self._unwritten = None if initialized else np.ones(data.size, np.uint8)
        self._shadows: dict[Element, _Shadow] = {}

    @property
    def worst_doubt(self) -> int:
        return max((int(s.doubt.max()) for s in self._shadows.values() if s.doubt is not None), default=0)

    @staticmethod
    def _as(data: Bytes, size: int) -> Array:
        return data[: data.size - data.size % size].view(f"u{size}")

    def is_unwritten(self, index: Index, element: Element) -> doubts.Mask:
        if self._unwritten is None:
            return np.zeros(index.shape, bool)
        return np.asarray(self._as(self._unwritten, element.size)[index] != 0)

    def read(self, index: Index, element: Element, line: int | None) -> Tensor:
        bits = self._as(self.data, element.size)[index]
        error, doubt = None, self.spoiled
        if self._unwritten is not None:
            doubt = gravest(doubt, self.unwritten_cause.where(self.is_unwritten(index, element), line))
        for stored, shadow in self._shadows.items():
            if stored is element:
                error = None if shadow.error is None else some(shadow.error[index])
                doubt = gravest(doubt, None if shadow.doubt is None else some(shadow.doubt[index]))
                continue
            places = overlapping(index, element.size, stored.size)
            if shadow.doubt is not None:
                doubt = gravest(doubt, some(shadow.doubt[places].max(-1)))
            if shadow.error is not None:
                doubt = gravest(doubt, doubts.INEXACT_BITS.where(shadow.error[places].any(-1), line))
        return Tensor(bits != 0 if element.dtype == bool else bits.view(element.dtype), error, doubt)

    def _break_up(self, index: Index, element: Element, wider: Element, line: int | None) -> None:
        """Before a part of a wider element is replaced: the doubt on it passes to each of its parts."""
        shadow, places = self._shadows[wider], (index * element.size // wider.size).reshape(-1)
        inexact = None if shadow.error is None else doubts.INEXACT_BITS.where(shadow.error[places] > 0, line)
        doubt = gravest(inexact, None if shadow.doubt is None else some(shadow.doubt[places]))
        if doubt is None:
            return
        for array in (shadow.error, shadow.doubt):
            if array is not None:
                array[places] = 0
        own, parts = (
            self._shadows.setdefault(element, _Shadow()),
            overlapping(places, wider.size, element.size),
        )
        own.doubt = (
            np.zeros(self.data.size // element.size + 8, np.uint32) if own.doubt is None else own.doubt
        )
        own.doubt[parts] = np.maximum(own.doubt[parts], doubt[:, None])

    def write(self, index: Index, value: Tensor, element: Element, line: int | None) -> None:
        """Elements of `value` that share an index leave it undetermined, unless they are equal."""
        if not self._is_own:
            self.data, self._is_own = self.data.copy(), True
        self._clock.ticks += 1
        for wider in [stored for stored in self._shadows if stored.size > element.size]:
            self._break_up(index, element, wider, line)
        memory, bits = self._as(self.data, element.size), value.data.view(f"u{element.size}")
        memory[index] = bits
        if self._unwritten is not None:
            self._as(self._unwritten, element.size)[index] = 0
        doubt = gravest(value.doubt, doubts.COLLISION.where(memory[index] != bits, line))
        for stored, shadow in self._shadows.items():
            for array in (shadow.error, shadow.doubt) if stored.size <= element.size else ():
                if array is not None:
                    array[index if stored is element else overlapping(index, element.size, stored.size)] = 0
        if value.error is None and doubt is None:
            return
        shadow, length = self._shadows.setdefault(element, _Shadow()), self.data.size // element.size + 8
        if value.error is not None:
            shadow.error = np.zeros(length) if shadow.error is None else shadow.error
            np.maximum.at(shadow.error, index.reshape(-1), value.error.reshape(-1))
        if doubt is not None:
            shadow.doubt = np.zeros(length, np.uint32) if shadow.doubt is None else shadow.doubt
            np.maximum.at(shadow.doubt, index.reshape(-1), doubt.reshape(-1))
