"""TMA: copies between a box of a tensor in global memory and a tile in shared memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import itemgetter

import numpy as np

from ttlit.base.errors import CannotJudge
from ttlit.base.formats import F32, TF32
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.operands import Scalar
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import Data, Undefined, rearranged
from ttlit.devices.emulator.tensor.boxes import Box, four_rows, pixel_column, shared_chunks, tiled_box
from ttlit.devices.emulator.tensor.bulk import (
    SPACES,
    STORE_READS,
    STORE_WRITES,
    Delivery,
    load_rows,
    own_cell,
    reshaped,
    store_rows,
    take_cache_hint,
)
from ttlit.devices.emulator.tensor.faults import Invalid, for_each
from ttlit.devices.emulator.tensor.map_updates import read_map
from ttlit.devices.emulator.tensor.reductions import OPERATIONS, reduction
from ttlit.devices.emulator.tensor.shared_tiles import CHUNK
from ttlit.devices.emulator.tensor.tensor_map import Tensor

_FILL_NAN = 0x7FF7  # repeated to the element's width

Locate = Callable[[Cta, Lanes], tuple[Tensor, Box]]


def _take_box(op: Decoder, operand: int, rows_mode: str | None, shifts: Sequence[Scalar] = ()) -> Locate:
    if lacking := op.match(r"im2col.*"):
        op.refuse(f"`.{lacking[0]}`")
    rank = int((op.match(r"([1-5])d") or op.refuse())[1])
    by_rows = op.take("tile", rows_mode or "tile") not in ("tile", None)
    address, coordinates = op.address(operand), [op.source(each, "b32") for each in op.coordinates(operand)]
    if (rank, len(coordinates)) != ((2, 5) if by_rows else (rank, rank)):
        op.refuse("this number of coordinates")

    def locate(cta: Cta, thread: Lanes) -> tuple[Tensor, Box]:
        tensor = read_map(cta, thread, address.by_member(cta, thread))
        if len(tensor.shape) != rank:
            raise Invalid("fault", f"its tensor map has rank {len(tensor.shape)}")
        if bool(tensor.pixels) != bool(shifts):
            raise Invalid("fault", f"its tensor map is {'' if tensor.pixels else 'not '}for im2col mode")
        if tensor.element_bits == 6:
            raise CannotJudge("the emulator lacks tensor maps of 6-bit elements")
        corner = [(each.by_member(cta, thread) ^ 2**31) - 2**31 for each in coordinates]
        if shifts:
            return tensor, pixel_column(tensor, corner, [each.by_member(cta, thread) for each in shifts])
        return tensor, four_rows(tensor, corner) if by_rows else tiled_box(tensor, corner)

    return locate


@lru_cache(maxsize=4096)
def _cached_tile(cell: int, rows: int, row_bytes: int, swizzle: int, atom: int, used: int) -> Footprint:
    return Footprint(shared_chunks(cell, rows, row_bytes, swizzle, atom) * CHUNK, used)


def _tile(tensor: Tensor, box: Box, cell: int) -> Footprint:
    used = 2 * tensor.element_bits if tensor.padded else CHUNK
    return _cached_tile(cell, box.rows, tensor.shared_row_bytes, tensor.swizzle, tensor.atom, used)


def _read_box(actor: Actor, tensor: Tensor, box: Box) -> Data:
    """[rows, bytes], filled where the box is outside the tensor."""
    shape, loaded = (*box.shape, tensor.row_bytes), []
    for part in box.parts:
        inside, undefined = load_rows(actor, part.addresses, part.inside, part.span.stop - part.span.start)
        if tensor.element.startswith("tf32"):
            inside = TF32.round(F32.values(inside.view(np.uint32))).view(np.uint8)
        if inside.size == math.prod(shape):
            return reshaped((inside, undefined), 2, *shape)
        loaded.append((part, inside, undefined))
    rows = np.full((*box.shape, shape[-1] // 2), _FILL_NAN if tensor.nan_fill else 0, np.uint16).view(
        np.uint8
    )
    bits, origin = np.zeros_like(rows), None
    for part, inside, undefined in loaded:
        rows[part.inside, part.span] = inside
        if undefined is not None:
            bits[part.inside, part.span], origin = undefined
    return rows, Undefined(bits, origin) if origin else None


def _load(op: Decoder, space: str) -> Step:
    shifts = [op.source(each, "b16") for each in op.items(3)] if op.take("im2col") else []
    if shifts and len(shifts) != len(op.coordinates(1)) - 2:
        op.refuse("this number of im2col offsets")
    locate = _take_box(op, 1, "tile::gather4", shifts)
    delivery = Delivery(op, space, barrier=2, between=bool(shifts))

    def run(cta: Cta, thread: Lanes) -> None:
        tensor, box = locate(cta, thread)
        for actor, owner, cell in delivery.copies(cta, thread, box.rows * tensor.row_bytes):
            tile = _tile(tensor, box, cell)
            owner.shared.write(
                actor, tile, *reshaped(_read_box(actor, tensor, box), 2, box.rows, -1, tile.size)
            )

    return for_each(1, run)


def _store(op: Decoder, operation: str | None) -> Step:
    locate, source = _take_box(op, 0, None if operation else "tile::scatter4"), op.address(1)
    op.need("bulk_group")
    take_cache_hint(op, 2)

    def run(cta: Cta, thread: Lanes) -> None:
        tensor, box = locate(cta, thread)
        if tensor.padded:
            raise Invalid("fault", f"a tensor of {tensor.element} can only be loaded")
        if box.starts_before:
            raise Invalid("out of bounds", "a box that is stored must not have negative coordinates")
        combine = reduction(operation, tensor.element) if operation else None
        tile = _tile(tensor, box, own_cell(cta, thread, source.uniform(cta, thread)))
        data = reshaped(cta.shared.read(Actor(cta, thread, STORE_READS), tile), 2, -1)
        for addresses, inside, span in box.parts:
            # The hardware writes whole chunks, also where a row of the tensor ends within one.
            rows = rearranged(data, itemgetter((..., slice(-(-span.stop // CHUNK) * CHUNK))))
            store_rows(Actor(cta, thread, STORE_WRITES), addresses, inside, rows, combine)

    return for_each(1, run)


@instruction("cp.async.bulk.tensor", "cp.reduce.async.bulk.tensor")
def _copy(op: Decoder) -> Step:
    to_space, from_space = op.need(*SPACES), op.need(*SPACES)
    reduces = "reduce" in op.name
    if (to_space, from_space) == ("global", "shared::cta"):
        return _store(op, op.need(*OPERATIONS) if reduces else None)
    if to_space == "global" or from_space != "global" or reduces:
        op.refuse()
    return _load(op, to_space)
