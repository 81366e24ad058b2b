"""Matrices in registers and in shared memory."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ttlit.base.formats import Format
from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import Data, rearranged
from ttlit.devices.emulator.tensor.faults import Invalid
from ttlit.devices.emulator.tensor.fragments import Fragments
from ttlit.devices.emulator.tensor.matrix import Matrix
from ttlit.devices.emulator.tensor.shared_tiles import CHUNK, Descriptor, k_major_chunks, mn_major_chunks

_ROW_CHUNKS = 2  # every instruction multiplies 32 bytes of each row


def from_registers(words: Data, element: Format, layout: Fragments, bytewise: bool = False) -> Matrix:
    return Matrix.of(
        words, element, lambda each: layout.matrices(element.split(np.ascontiguousarray(each), bytewise))
    )


def to_registers(codes: Data, layout: Fragments) -> Data:
    word = np.uint64 if codes[0].itemsize == 8 else np.uint32
    return rearranged(codes, lambda each: layout.registers(each).view(word))


@lru_cache(maxsize=4096)
def _footprint(tile: Descriptor, rows: int, depth: int, transposed: bool, used_bytes: int) -> Footprint:
    if (tile.atom > 1) != (transposed and depth == 8):
        raise Invalid(
            "fault", "a transposed tf32 operand needs a swizzle of 32-byte atoms, which no other may use"
        )
    if transposed:
        chunks = mn_major_chunks(tile, depth, rows * _ROW_CHUNKS // depth)
    else:
        chunks = k_major_chunks(tile, rows, _ROW_CHUNKS)
    return Footprint(chunks * CHUNK, used_bytes)


def from_shared(
    owner: Cta, actor: Actor, tile: Descriptor, element: Format, shape: tuple[int, int], transposed: bool
) -> Matrix:
    """A tile as [rows, K]. Narrow elements come 16 to a chunk, followed by padding, unless K is 64."""
    rows, depth = shape
    used_bytes = depth * element.bits // (8 * _ROW_CHUNKS)
    footprint = _footprint(tile, rows, depth, transposed, 8 if used_bytes == 8 else CHUNK)

    def codes(chunks: Array) -> Array:
        elements = element.split(chunks[..., :used_bytes])
        matrix = elements.reshape(*chunks.shape[:-3], *((depth, rows) if transposed else (rows, depth)))
        return matrix.swapaxes(-1, -2) if transposed else matrix

    return Matrix.of(owner.shared.read(actor, footprint), element, codes)
