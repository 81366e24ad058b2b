"""Sets of threads of one CTA. They are immutable and interned, so what is derived from one is kept."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, lru_cache

import numpy as np

from ttlit.base.formats import Array as Array

WARP = 32
FULL_WARP = (1 << WARP) - 1
_KEPT_SUBSETS = 512


class Immutable:
    """A copy of a running cluster shares it."""

    def __deepcopy__(self, memo: dict[int, object]) -> object:
        return self


class Lanes(Immutable):
    """Never empty. Arrays that go with a set have one element per thread, in ascending order."""

    def __init__(self, mask: int) -> None:
        self.mask = mask  # a bit per thread
        self.ids: Array = np.flatnonzero(flags_of(mask, mask.bit_length()))
        self.count = len(self.ids)
        self.first = int(self.ids[0])
        self.index = as_index(self.ids)
        self._subsets: dict[bytes, Lanes | None] = {}

    @cached_property
    def warps(self) -> tuple[int, ...]:
        last = self.mask.bit_length() - 1
        return tuple(w for w in range(self.first // WARP, last // WARP + 1) if self.of_warp(w))

    @cached_property
    def warp_mask(self) -> int:
        return mask_of(self.warps)

    @cached_property
    def warp_of(self) -> Array:
        return self.ids // WARP

    @cached_property
    def whole_warps(self) -> bool:
        return self.count == WARP * len(self.warps)

    def of_warp(self, warp: int) -> int:
        """A bit for each lane of that warp that is in the set."""
        return self.mask >> WARP * warp & FULL_WARP

    def where(self, flags: Array) -> Lanes | None:
        """The threads whose flag is set."""
        key = flags.tobytes()
        try:
            return self._subsets[key]
        except KeyError:
            pass
        chosen = np.zeros(self.mask.bit_length(), np.bool_)
        chosen[self.index] = flags
        mask = bits_of(chosen)
        if len(self._subsets) >= _KEPT_SUBSETS:
            self._subsets.clear()
        subset = self._subsets[key] = self if mask == self.mask else lanes_of(mask) if mask else None
        return subset

    def by_value(self, values: Array) -> list[tuple[Lanes, int]]:
        """The threads that have each value."""
        if is_uniform(values):
            return [(self, int(values[0]))]
        return [(part, int(value)) for value in np.unique(values) if (part := self.where(values == value))]

    def split(self, threads: int) -> tuple[Lanes, ...]:
        """The set by thread (1), by warp (32) or by warpgroup (128)."""
        return _split(self.mask, threads)


@lru_cache(maxsize=4096)
def lanes_of(mask: int) -> Lanes:
    return Lanes(mask)


@lru_cache(maxsize=1024)
def _split(mask: int, threads: int) -> tuple[Lanes, ...]:
    parts = (mask & (1 << threads) - 1 << start for start in range(0, mask.bit_length(), threads))
    return tuple(lanes_of(part) for part in parts if part)


@lru_cache(maxsize=1024)
def threads_of(warp_mask: int) -> int:
    """A bit for every thread of these warps."""
    return sum(FULL_WARP << WARP * warp for warp in members(warp_mask))


def mask_of(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in set(numbers))


def members(mask: int) -> list[int]:
    return [number for number in range(mask.bit_length()) if mask >> number & 1]


def lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def bits_of(flags: Array) -> int:
    return int.from_bytes(np.packbits(flags, axis=None, bitorder="little").tobytes(), "little")


def flags_of(bits: int, count: int) -> Array:
    """The first `count` bits, which must be all that are set."""
    packed = np.frombuffer(bits.to_bytes((count + 7) // 8, "little"), np.uint8)
    return np.unpackbits(packed, count=count, bitorder="little").view(np.bool_)


def as_index(ascending: Array) -> slice | Array:
    """A slice where one will do, since NumPy is several times quicker with it."""
    first, last = int(ascending[0]), int(ascending[-1])
    return slice(first, last + 1) if last - first + 1 == len(ascending) else ascending


def as_items(runs: Array) -> Array:
    """Each run along the last axis as one item, which NumPy scatters several times quicker."""
    runs = runs if runs.strides[-1] == runs.itemsize else np.ascontiguousarray(runs)
    return runs.view(f"V{runs.shape[-1] * runs.itemsize}")[..., 0]


def choose(flags: Array, first: Array, second: Array) -> Array:
    """`np.where` for bits. That branches on each flag, which only pays for a few."""
    if flags.size < 2048:
        return np.where(flags, first, second)
    chosen: Array = (first ^ second) * flags ^ second
    return chosen


def is_uniform(values: Array) -> bool:
    raw = values.tobytes()
    return raw == raw[: values.itemsize] * len(values)
