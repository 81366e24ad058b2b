"""The geometry of a TMA copy: the rows of a box in global memory, and their chunks in shared memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ttlit.devices.emulator.tensor.faults import Invalid
from ttlit.devices.emulator.tensor.shared_tiles import CHUNK, Indices, swizzled
from ttlit.devices.emulator.tensor.tensor_map import Tensor


@dataclass(frozen=True, eq=False)
class Box:
    """The part of a box that lies inside its tensor."""

    rows: int  # of the whole box
    inside: NDArray[np.bool_]  # for each row
    addresses: NDArray[np.int64]  # where the part of each row that is inside begins
    span: slice  # the bytes of a row that are inside
    starts_before: bool  # a coordinate is negative


def tiled_box(tensor: Tensor, corner: list[int]) -> Box:
    offsets, inside = np.zeros(1, np.int64), np.ones(1, bool)
    for axis in range(1, len(tensor.shape)):
        index = np.arange(corner[axis], corner[axis] + tensor.box[axis], tensor.steps[axis])[:, None]
        offsets = (index * tensor.strides[axis - 1] + offsets).ravel()
        inside = ((index >= 0) & (index < tensor.shape[axis]) & inside).ravel()
    return _box(tensor, corner, offsets, inside)


def four_rows(tensor: Tensor, coordinates: list[int]) -> Box:
    """The box of a gather or a scatter, from a column and four rows."""
    if tensor.box[1] != 1:
        raise Invalid(
            "fault", f"a gather or scatter needs a box of one row, but the map's has {tensor.box[1]}"
        )
    rows = np.array(coordinates[1:], np.int64)
    return _box(tensor, coordinates, rows * tensor.strides[0], (rows >= 0) & (rows < tensor.shape[1]))


def _box(tensor: Tensor, corner: list[int], offsets: NDArray[np.int64], inside: NDArray[np.bool_]) -> Box:
    bits, column, starts_before = tensor.element_bits, corner[0], min(corner) < 0
    granule = 128 if tensor.padded else 128 // bits
    if column % granule:
        raise Invalid(
            "misaligned",
            f"a box of {tensor.element} must start at a multiple of {granule} elements in its innermost "
            f"dimension, but starts at {column}",
        )
    first, end = max(column, 0), min(column + tensor.box[0], tensor.shape[0])
    if end <= first:
        return Box(len(offsets), np.zeros_like(inside), offsets[:0], slice(0, 0), starts_before)
    addresses = offsets[inside] + (tensor.address + first * bits // 8)
    span = slice((first - column) * bits // 8, (end - column) * bits // 8)
    return Box(len(offsets), inside, addresses, span, starts_before)


def shared_chunks(offset: int, rows: int, row_bytes: int, swizzle: int, atom: int) -> Indices:
    """The chunks of a box at `offset` in shared memory, as [rows, chunks of a row]."""
    if offset % 128:
        raise Invalid(
            "misaligned", f"a box in shared memory must be aligned to 128 bytes, but is at {offset:#x}"
        )
    pitch = swizzle or row_bytes  # a row narrower than its swizzle is padded
    chunks = (offset + np.arange(rows)[:, None] * pitch) // CHUNK + np.arange(row_bytes // CHUNK)
    return swizzled(chunks, swizzle // CHUNK, atom // CHUNK) if swizzle else chunks
