"""Matrices in registers and in shared memory."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ttlit.base.formats import Format
from ttlit.devices.emulator.batches.varying import Deferred
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.operands import Vector, check_readable, check_writable
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.clocks import Stream
from ttlit.devices.emulator.registers import Data, rearranged
from ttlit.devices.emulator.tensor.faults import Invalid
from ttlit.devices.emulator.tensor.fragments import Fragments
from ttlit.devices.emulator.tensor.matrix import Matrix
from ttlit.devices.emulator.tensor.shared_tiles import CHUNK, Descriptor, k_major_chunks, mn_major_chunks

_ROW_CHUNKS = 2  # every instruction multiplies 32 bytes of each row


def _codes_in(words: Data, element: Format, layout: Fragments, bytewise: bool = False) -> Data:
    return rearranged(
        words, lambda each: layout.matrices(element.split(np.ascontiguousarray(each), bytewise))
    )


def from_registers(words: Data, element: Format, layout: Fragments, bytewise: bool = False) -> Matrix:
    codes, undefined = _codes_in(words, element, layout, bytewise)
    return Matrix(element.values(codes), element, undefined)


def read_factor(
    cta: Cta, lanes: Lanes, registers: Vector, element: Format, layout: Fragments, bytewise: bool
) -> Matrix:
    """Each fragment goes into several products in a row, so a batch decodes it once."""

    def read() -> Matrix:
        return from_registers(registers.read(cta, lanes), element, layout, bytewise)

    varying = cta.registers.varying
    if varying is None or not cta.registers.watched.isdisjoint(registers.numbers):
        return read()
    return varying.derived(registers.in_order, lanes, (element, layout, bytewise), read)


def read_sums(
    cta: Cta, lanes: Lanes, registers: Vector, element: Format, layout: Fragments, by: Stream | None = None
) -> Data:
    """The codes of an accumulator, as a matrix."""
    varying = cta.registers.varying
    deferred = varying.deferred.get((registers.in_order, lanes)) if varying else None
    if deferred is None or deferred.layout is not layout or not _is_defined(cta, registers):
        return _codes_in(registers.read(cta, lanes, by), element, layout)
    check_readable(cta, lanes, registers.numbers, by)
    return deferred.matrix, None


def write_sums(
    cta: Cta, lanes: Lanes, registers: Vector, codes: Data, layout: Fragments, by: Stream | None = None
) -> None:
    varying, (matrix, undefined) = cta.registers.varying, codes
    if varying and matrix.ndim > layout.positions.ndim and not undefined and _is_defined(cta, registers):
        check_writable(cta, lanes, registers.numbers, by)
        varying.defer(registers.in_order, lanes, Deferred(layout, matrix))
    else:
        registers.write(cta, lanes, *rearranged(codes, layout.words), by=by)


def _is_defined(cta: Cta, registers: Vector) -> bool:
    return cta.registers.undefined.keys().isdisjoint(registers.numbers)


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
    owner: Cta,
    actor: Actor,
    tile: Descriptor,
    element: Format,
    shape: tuple[int, int],
    transposed: bool,
    is_b: bool,
) -> Matrix:
    """A tile as [rows, K]. Narrow elements come 16 to a chunk, followed by padding, unless K is 64."""
    rows, depth = shape
    used_bytes = depth * element.bits // (8 * _ROW_CHUNKS)
    footprint = _footprint(tile, rows, depth, transposed, 8 if used_bytes == 8 else CHUNK)

    def codes(chunks: Array) -> Array:
        elements = element.split(chunks[..., :used_bytes])
        matrix = elements.reshape(*chunks.shape[:-3], *((depth, rows) if transposed else (rows, depth)))
        return matrix.swapaxes(-1, -2) if transposed else matrix

    def decode(chunks: Data) -> Matrix:
        return Matrix.of(chunks, element, codes, is_b)

    return owner.shared.read_as(actor, footprint, (element, shape, transposed, is_b), decode)
