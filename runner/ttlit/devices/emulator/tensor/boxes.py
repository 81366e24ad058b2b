"""The geometry of a TMA copy: the rows of a box in global memory, and their chunks in shared memory.

In a batch, a coordinate, or a tensor's address, shape and strides, may be a column of its members' values.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.tensor.faults import Invalid
from ttlit.devices.emulator.tensor.shared_tiles import CHUNK, Indices, swizzled
from ttlit.devices.emulator.tensor.tensor_map import Tensor


class Part(NamedTuple):
    """The rows of a box that lie inside its tensor. The members of a batch may have different parts."""

    addresses: Array  # for each row, where its bytes that are inside begin
    inside: Array  # for each row
    span: slice  # the bytes of a row that are inside


@dataclass(frozen=True, eq=False)
class Box:
    shape: tuple[int, ...]  # its rows, after the members if they differ
    parts: list[Part]
    starts_before: bool  # a coordinate is negative

    @property
    def rows(self) -> int:
        return self.shape[-1]


def _outer(combine: np.ufunc, slow: Array, fast: Array) -> Array:
    table: Array = combine(slow[..., :, None], fast[..., None, :])
    return table.reshape(*table.shape[:-2], -1)


def tiled_box(tensor: Tensor, corner: list[Any]) -> Box:
    offsets, inside = np.zeros(1, np.int64), np.ones(1, bool)
    for axis in range(1, len(tensor.shape)):
        index = corner[axis] + np.arange(0, tensor.box[axis], tensor.steps[axis])
        steps, within = index * tensor.strides[axis - 1], (index >= 0) & (index < tensor.shape[axis])
        offsets = steps if axis == 1 else _outer(np.add, steps, offsets)
        inside = within if axis == 1 else _outer(np.logical_and, within, inside)
    return _box(tensor, corner, offsets, inside)


def four_rows(tensor: Tensor, coordinates: list[Any]) -> Box:
    """The box of a gather or a scatter, from a column and four rows."""
    if tensor.box[1] != 1:
        raise Invalid(
            "fault", f"a gather or scatter needs a box of one row, but the map's has {tensor.box[1]}"
        )
    rows = np.concatenate(np.broadcast_arrays(*map(np.atleast_1d, coordinates[1:])), axis=-1)
    return _box(tensor, coordinates, rows * tensor.strides[0], (rows >= 0) & (rows < tensor.shape[1]))


def pixel_column(tensor: Tensor, corner: list[Any], shifts: list[Any]) -> Box:
    """For im2col. From `corner`, it walks the map's box of pixels like an odometer, image after image."""
    pixels, advances = tensor.pixels, np.arange(tensor.box[1])
    assert pixels
    places = []
    for axis, (lower, upper, step) in enumerate(
        zip(pixels.lower, pixels.upper, pixels.steps, strict=True), 1
    ):
        start, last = corner[axis], tensor.shape[axis] - 1 + upper
        if _any((start < lower) | (start > last)):
            raise CannotJudge("the emulator lacks im2col copies that start outside their box of pixels")
        beyond, turn = advances - ((last - start) // step + 1), (last - lower) // step + 1
        place = np.where(beyond < 0, start + advances * step, lower + beyond % turn * step)
        places.append(place + shifts[axis - 1])
        advances = np.where(beyond < 0, 0, beyond // turn + 1)
    offsets, inside = np.zeros(1, np.int64), np.ones(1, bool)
    for axis, place in enumerate((*places, corner[-1] + advances), 1):
        offsets = offsets + place * tensor.strides[axis - 1]
        inside = inside & (place >= 0) & (place < tensor.shape[axis])
    return _box(tensor, corner, offsets, inside)


def _any(flags: Any) -> bool:
    return flags if isinstance(flags, bool) else bool(flags.any())


def _box(tensor: Tensor, corner: list[Any], offsets: Array, inside: Array) -> Box:
    bits, column, starts_before = tensor.element_bits, corner[0], any(_any(each < 0) for each in corner)
    granule = 128 if tensor.padded else 128 // bits
    if _any(column % granule != 0):
        raise Invalid(
            "misaligned",
            f"a box of {tensor.element} must start at a multiple of {granule} elements in its innermost "
            f"dimension, but starts at {column}",
        )
    before, beyond = -column * (column < 0), column + tensor.box[0] - tensor.shape[0]
    end = tensor.box[0] - beyond * (beyond > 0)
    addresses = offsets + (tensor.address + (column + before) * bits // 8)
    if addresses.ndim == inside.ndim == 1 and isinstance(end, int):
        spans = [(before, end, inside)]
    else:
        addresses, inside, before, end = np.broadcast_arrays(addresses, inside, before, end)
        pairs = sorted(set(zip(before[:, 0].tolist(), end[:, 0].tolist(), strict=True)))
        spans = [(*pair, inside & (before[:, :1] == pair[0]) & (end[:, :1] == pair[1])) for pair in pairs]
    parts = [
        Part(addresses, rows, slice(start * bits // 8, stop * bits // 8))
        for start, stop, rows in spans
        if start < stop and rows.any()
    ]
    return Box(addresses.shape, parts, starts_before)


def shared_chunks(offset: int, rows: int, row_bytes: int, swizzle: int, atom: int) -> Indices:
    """The chunks of a box at `offset` in shared memory, as [rows, chunks of a row]."""
    if offset % 128:
        raise Invalid(
            "misaligned", f"a box in shared memory must be aligned to 128 bytes, but is at {offset:#x}"
        )
    pitch = swizzle or row_bytes  # a row narrower than its swizzle is padded
    chunks = (offset + np.arange(rows)[:, None] * pitch) // CHUNK + np.arange(row_bytes // CHUNK)
    return swizzled(chunks, swizzle // CHUNK, atom // CHUNK) if swizzle else chunks
