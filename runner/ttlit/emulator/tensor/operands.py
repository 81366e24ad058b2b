"""The matrices that a tensor core reads, and what it means for the result if some are undefined."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ttlit.emulator.api import Actor, Array, Cta, Footprint, Origin, Undefined
from ttlit.emulator.tensor.faults import Invalid
from ttlit.emulator.tensor.formats import Format, Values
from ttlit.emulator.tensor.fragments import Layout
from ttlit.emulator.tensor.shared_tiles import CHUNK, Descriptor, k_major_chunks, mn_major_chunks

ROW_CHUNKS = 2  # every instruction multiplies 32 bytes of each row


class Matrix(NamedTuple):
    """Values, and where they are undefined (nearly always nowhere)."""

    values: Values
    missing: Array | None = None
    origin: Origin | None = None

    def negated(self, negate: bool) -> Matrix:
        return self._replace(values=-self.values) if negate else self

    def arranged(self, rows: Array) -> Matrix:
        return Matrix(self.values[rows], None if self.missing is None else self.missing[rows], self.origin)


def stacked(first: Matrix, second: Matrix) -> Matrix:
    values = np.concatenate([first.values, second.values])
    if not (origin := first.origin or second.origin):
        return Matrix(values)
    flags = [
        np.zeros(each.values.shape, bool) if each.missing is None else each.missing
        for each in (first, second)
    ]
    return Matrix(values, np.concatenate(flags), origin)


def from_registers(registers: tuple[Array, Undefined | None], element: Format, layout: Layout) -> Matrix:
    def codes(words: Array) -> Array:
        return layout.matrices(element.split(np.ascontiguousarray(words)))

    words, undefined = registers
    values = element.values(codes(words))
    return (
        Matrix(values) if undefined is None else Matrix(values, codes(undefined.bits) != 0, undefined.origin)
    )


def to_registers(
    codes: Array, undefined: Undefined | None, layout: Layout, dtype: type
) -> tuple[Array, Undefined | None]:
    if undefined is not None:
        undefined = Undefined(layout.registers(undefined.bits).view(dtype), undefined.origin)
    return layout.registers(codes).view(dtype), undefined


@lru_cache(maxsize=4096)
def _footprint(tile: Descriptor, rows: int, depth: int, transposed: bool, used_bytes: int) -> Footprint:
    if (tile.atom > 1) != (transposed and depth == 8):
        raise Invalid(
            "fault", "a transposed tf32 operand needs a swizzle of 32-byte atoms, which no other may use"
        )
    if transposed:
        chunks = mn_major_chunks(tile, depth, rows * ROW_CHUNKS // depth)
    else:
        chunks = k_major_chunks(tile, rows, ROW_CHUNKS)
    return Footprint(chunks * CHUNK, used_bytes)


def from_shared(
    owner: Cta, actor: Actor, tile: Descriptor, element: Format, shape: tuple[int, int], transposed: bool
) -> Matrix:
    """A tile as [rows, K]. Narrow elements come 16 to a chunk, followed by padding, unless K is 64."""
    rows, depth = shape
    used_bytes = depth * element.bits // (8 * ROW_CHUNKS)
    footprint = _footprint(tile, rows, depth, transposed, 8 if used_bytes == 8 else CHUNK)

    def codes(chunks: Array) -> Array:
        elements = element.split(chunks[..., :used_bytes])
        return elements.reshape(depth, rows).T if transposed else elements.reshape(rows, depth)

    chunks, undefined = owner.shared.read(actor, footprint)
    values = element.values(codes(chunks))
    return (
        Matrix(values) if undefined is None else Matrix(values, codes(undefined.bits) != 0, undefined.origin)
    )


def undefined_in_result(
    codes: Array, rows: list[Matrix], columns: list[Matrix], c: Matrix | None
) -> Undefined | None:
    """An undefined element spoils the whole row or column of the result that it goes into."""
    spoiled = [(each.missing.any(-1)[..., :, None], each.origin) for each in rows if each.missing is not None]
    spoiled += [
        (each.missing.any(-1)[..., None, :], each.origin) for each in columns if each.missing is not None
    ]
    if c is not None and c.missing is not None:
        spoiled.append((c.missing, c.origin))
    bits, found = None, None
    for flags, origin in spoiled:
        if flags.any():
            bits = np.zeros_like(codes) if bits is None else bits
            bits |= -flags.astype(codes.dtype)
            found = origin
    return None if bits is None or found is None else Undefined(bits, found)
