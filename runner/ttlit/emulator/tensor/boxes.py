"""The geometry of a TMA copy: the rows of a box in global memory, and their chunks in shared memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ttlit.emulator.tensor.shared_tiles import CHUNK, Indices, frozen, swizzled
from ttlit.emulator.tensor.tensor_map import Tensor
from ttlit.errors import Failure


@dataclass(frozen=True, eq=False)
class Box:
    """The part of a box that lies inside its tensor."""

    rows: int  # of the whole box
    inside: NDArray[np.bool_]  # for each row
    addresses: NDArray[np.int64]  # where the part of each row that is inside begins
    span: slice  # the bytes of a row that are inside


def tiled_box(tensor: Tensor, corner: list[int]) -> Box:
    offsets, inside = np.zeros(1, np.int64), np.ones(1, bool)
    for axis in range(1, len(tensor.shape)):
        index = np.arange(corner[axis], corner[axis] + tensor.box[axis], tensor.steps[axis])[:, None]
        offsets = (index * tensor.strides[axis - 1] + offsets).ravel()
        inside = ((index >= 0) & (index < tensor.shape[axis]) & inside).ravel()
    return _box(tensor, corner[0], offsets, inside)


def four_rows(tensor: Tensor, coordinates: list[int]) -> Box:
    """The box of a gather or a scatter, from a column and four rows."""
    if tensor.box[1] != 1:
        raise Failure(
            "fault", f"a gather or scatter needs a box of one row, but the map's has {tensor.box[1]}"
        )
    rows = np.array(coordinates[1:], np.int64)
    return _box(tensor, coordinates[0], rows * tensor.strides[0], (rows >= 0) & (rows < tensor.shape[1]))


def _box(tensor: Tensor, column: int, offsets: NDArray[np.int64], inside: NDArray[np.bool_]) -> Box:
    bits = tensor.element_bits
    granule = 128 if tensor.padded else 128 // bits
    if column % granule:
        raise Failure(
            "misaligned",
            f"a box of {tensor.element} must start at a multiple of {granule} elements in its innermost "
            f"dimension, but starts at {column}",
        )
    first, end = max(column, 0), min(column + tensor.box[0], tensor.shape[0])
    if end <= first:
        return Box(len(offsets), np.zeros_like(inside), offsets[:0], slice(0, 0))
    addresses = offsets[inside] + (tensor.address + first * bits // 8)
    return Box(
        len(offsets), inside, addresses, slice((first - column) * bits // 8, (end - column) * bits // 8)
    )


def shared_chunks(tensor: Tensor, offset: int, rows: int) -> Indices:
    """The chunks of a box at `offset` in shared memory, as [rows, chunks of a row]."""
    if offset % 128:
        raise Failure(
            "misaligned", f"a box in shared memory must be aligned to 128 bytes, but is at {offset:#x}"
        )
    return _chunks(offset, rows, tensor.shared_row_bytes, tensor.swizzle, tensor.atom)


@lru_cache(maxsize=4096)
def _chunks(offset: int, rows: int, row_bytes: int, swizzle: int, atom: int) -> Indices:
    pitch = swizzle or row_bytes  # a row narrower than its swizzle is padded
    chunks = (offset + np.arange(rows)[:, None] * pitch) // CHUNK + np.arange(row_bytes // CHUNK)
    return frozen(swizzled(chunks, swizzle // CHUNK, atom // CHUNK) if swizzle else chunks)
