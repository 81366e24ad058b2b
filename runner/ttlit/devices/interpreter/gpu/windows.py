"""The bytes that a memdesc covers. Programs and trips of a loop share these, so each is worked out once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from ttlit.devices.interpreter.gpu.layouts import TENSOR_MEMORY_ROWS, is_in_tensor_memory, placement
from ttlit.devices.interpreter.memory import Index
from ttlit.devices.interpreter.values import Element, element_of
from ttlit.ir.types import Type


@dataclass(frozen=True)
class Space:
    """A kind of memory. Its banks are kept in one buffer, a word of each in turn."""

    name: str
    banks: int
    word: int

    @classmethod
    def of(cls, type_: Type, ctas: int) -> Space:
        if is_in_tensor_memory(type_):
            return cls("tensor memory", ctas * TENSOR_MEMORY_ROWS, 4)
        return cls("shared memory", ctas, 8)

    def length(self, size: int) -> int:
        """Of the buffer, for banks of this size."""
        return -(-size // self.word) * self.word * self.banks


@dataclass(frozen=True, eq=False)
class Window:
    space: Space
    element: Element
    banks: Index
    offsets: Index
    copies: tuple[int, ...]
    spreads_fp4: bool  # so each byte of its type takes two
    _derived: dict[Hashable, Window] = field(default_factory=dict, init=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.offsets.shape

    @functools.cached_property
    def indices(self) -> list[Index]:
        """Of its elements in the buffer, for each copy."""
        words, within = np.divmod(self.offsets, self.space.word)
        starts = ((words * self.space.banks + self.banks + copy) * self.space.word for copy in self.copies)
        return [np.ascontiguousarray((start + within) // self.element.size) for start in starts]

    @functools.cached_property
    def footprint(self) -> int:
        """A bit for each byte of the buffer."""
        covered = np.zeros(
            (max(int(index.max(initial=0)) for index in self.indices) + 1, self.element.size), bool
        )
        for index in self.indices:
            covered[index] = True
        return int.from_bytes(np.packbits(covered, bitorder="little").tobytes(), "little")

    @functools.cached_property
    def origin(self) -> tuple[int, int]:
        """Its first bank, and its first byte there."""
        return int(self.banks.min()), int(self.offsets.min())

    @functools.cached_property
    def bytes_in_a_cta(self) -> int:
        """For shared memory, where a bank is a CTA."""
        return int(np.count_nonzero(self.banks == self.origin[0])) * self.element.size

    def moved(self, move: Callable[[Index], Index]) -> Window:
        return replace(self, banks=move(self.banks), offsets=move(self.offsets))

    def derived(self, key: Hashable, move: Callable[[Index], Index]) -> Window:
        """Like `moved`, for a `move` that the key stands for."""
        if key not in self._derived:
            self._derived[key] = self.moved(move)
        return self._derived[key]


@functools.lru_cache(maxsize=256)
def window_at(type_: Type, space: Space, origin: tuple[int, int]) -> Window:
    placed, spreads_fp4 = placement(type_), is_in_tensor_memory(type_) and "fp4Padded = true" in type_.text
    element = element_of(Type("i16") if spreads_fp4 else type_)
    return Window(
        space, element, placed.banks + origin[0], placed.offsets + origin[1], placed.copies, spreads_fp4
    )
