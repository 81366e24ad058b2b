"""The cells that one access to shared or tensor memory touches."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ttlit.devices.emulator.batches.batch import in_any
from ttlit.devices.emulator.lanes import WARP, Array, Immutable, bits_of, flags_of


class Blocks(NamedTuple):
    """A footprint's cells in ascending order, in which they are quicker to write."""

    order: Array | None  # of its runs, with the last of any that repeat; None if they are in order already
    numbers: Array
    size: int  # in cells
    is_dense: bool  # they follow each other with no gaps


class Footprint(Immutable):
    """Runs of `size` cells, each starting at a multiple of `size`. Costly to make: keep and reuse it.

    A cell is a byte of shared memory, or 32 bits of tensor memory. `threads` says which thread
    touches each run; without it, all the warps that make the access count as touching all of it.
    """

    def __init__(self, starts: Array, size: int, threads: Array | None = None) -> None:
        self.size = size
        self.runs: Array = np.asarray(starts, np.intp) // size
        self.threads = threads
        self.warp_of = None if threads is None else threads // WARP
        self.low = int(self.runs.min()) * size
        self.high = int(self.runs.max()) * size + size
        self._of_warp: dict[int, int] = {}

    @staticmethod
    def union(footprints: Sequence[Footprint], warps: Sequence[int]) -> Footprint:
        """Of accesses that were all made by these warps."""
        high = max(footprint.high for footprint in footprints)
        cells = [
            np.flatnonzero(flags_of(reduce(or_, (each.of_warp(warp) for each in footprints)), high))
            for warp in warps
        ]
        return Footprint(np.concatenate(cells), 1, WARP * np.repeat(warps, [len(each) for each in cells]))

    def _bits(self, runs: Array) -> int:
        flags = np.zeros(((self.high - self.low) // self.size, self.size), np.bool_)
        flags[runs - self.low // self.size] = True
        return bits_of(flags) << self.low

    @cached_property
    def bits(self) -> int:
        """A bit per cell. Python's integers intersect such sets faster than NumPy starts a call."""
        return self._bits(self.runs)

    @cached_property
    def repeats(self) -> bool:
        return self.bits.bit_count() < self.runs.size * self.size

    @cached_property
    def blocks(self) -> Blocks:
        ascending, from_end = np.unique(self.runs.ravel()[::-1], return_index=True)
        order = self.runs.size - 1 - from_end
        gaps = np.flatnonzero(np.diff(ascending) != 1)
        edges = int(
            np.bitwise_or.reduce(
                [ascending[0], ascending[-1] + 1, *ascending[gaps] + 1, *ascending[gaps + 1]]
            )
        )
        length = min(edges & -edges, max(128 // self.size, 1))
        is_sorted = np.array_equal(order, np.arange(self.runs.size))
        return Blocks(
            None if is_sorted else order, ascending[::length] // length, length * self.size, not len(gaps)
        )

    def of_warp(self, warp: int) -> int:
        if self.warp_of is None:
            return self.bits
        if warp not in self._of_warp:
            self._of_warp[warp] = self._bits(self.runs[self.warp_of == warp])
        return self._of_warp[warp]

    def cells(self) -> Array:
        """In the shape of the values."""
        cells: Array = self.runs[..., None] * self.size + np.arange(self.size)
        return cells

    def bits_where(self, flags: Array) -> int:
        """The cells whose flag is set; `flags` has the shape of the values."""
        cells = self.cells() - self.low
        chosen = np.zeros(self.high - self.low, np.bool_)
        chosen[cells[in_any(flags, cells.ndim)]] = True
        return bits_of(chosen) << self.low
