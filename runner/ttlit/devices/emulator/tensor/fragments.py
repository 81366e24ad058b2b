"""Which register of which lane holds which matrix element, for `mma.sync` and `wgmma`.

A warp is eight groups of four lanes. A group holds a row of A or D, or a column of B.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttlit.devices.emulator.tensor.shared_tiles import Indices, frozen


@dataclass(frozen=True, eq=False)
class Fragments:
    """A permutation between [register, lane, element in the register] and [warp, row, column]."""

    positions: Indices  # for each matrix element, its flat place among the registers
    inverse: Indices

    def matrices(self, elements: NDArray[Any]) -> NDArray[Any]:
        return elements.reshape(*elements.shape[:-2], -1).take(self.positions, axis=-1)

    def registers(self, matrices: NDArray[Any]) -> NDArray[Any]:
        return matrices.reshape(*matrices.shape[: -self.positions.ndim], -1).take(self.inverse, axis=-1)

    def words(self, codes: NDArray[Any]) -> NDArray[Any]:
        return self.registers(codes).view(np.uint64 if codes.itemsize == 8 else np.uint32)

    @cached_property
    def joined(self) -> Fragments:
        """With the rows of all warps in one matrix."""
        return Fragments(self.positions.reshape(-1, self.positions.shape[-1]), self.inverse)


def _layout(positions: Indices, registers: int) -> Fragments:
    inverse = np.argsort(positions, axis=None).reshape(registers, -1)
    return Fragments(frozen(np.ascontiguousarray(positions)), frozen(inverse))


@cache
def operand_layout(warps: int, rows: int, depth: int, packed: int) -> Fragments:
    """A, or B transposed, with `packed` elements in a register."""
    steps, halves = depth // (4 * packed), rows // 8
    places = np.arange(warps * rows * depth).reshape(steps, halves, warps, 8, 4, packed)
    return _layout(places.transpose(2, 1, 3, 0, 4, 5).reshape(warps, rows, depth), steps * halves)


@cache
def accumulator_layout(warps: int, rows: int, columns: int, packed: int) -> Fragments:
    """C or D. A lane holds pairs of neighbours: in one register if `packed` is 2, else in two."""
    steps, halves = columns // 8, rows // 8
    places = np.arange(warps * rows * columns).reshape(steps, halves, 2 // packed, warps, 8, 4, packed)
    positions = places.transpose(3, 1, 4, 0, 5, 2, 6).reshape(warps, rows, columns)
    return _layout(positions, steps * halves * 2 // packed)


@cache
def quad_pair_layout(warps: int, role: str) -> Fragments:
    """For the f16 shape m8n8k4, in which lanes 4i to 4i+3 and the four 16 above have a product of their own.

    A lane holds a factor's elements "along" K or "across" it, or an accumulator of "f16" or "f32".
    """
    if role == "f32":
        places = np.arange(warps * 256).reshape(2, 2, 2, warps, 2, 4, 2, 2)
        return _layout(places.transpose(3, 5, 4, 1, 7, 0, 6, 2).reshape(4 * warps, 8, 8), 8)
    registers = 4 if role == "f16" else 2
    places = np.arange(warps * 64 * registers).reshape(registers, warps, 2, 4, 4, 2)
    order = (1, 3, 2, 0, 5, 4) if role == "across" else (1, 3, 2, 4, 0, 5)
    return _layout(places.transpose(order).reshape(4 * warps, 8, -1), registers)
