"""Where a matrix lies in shared memory: swizzles, and the descriptors of `wgmma` and `tcgen05`.

Everything here counts in chunks of 16 bytes, which no swizzle breaks up.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator.tensor.faults import Invalid

CHUNK = 16
Indices = NDArray[np.intp]

_ADDRESS_BITS = 0x3FFF
_WIDE_START = 0x7FFF  # sm_107 has more than 256 KiB
_COMMON_BITS = _ADDRESS_BITS | _ADDRESS_BITS << 16 | _ADDRESS_BITS << 32 | 7 << 49
_WGMMA_SPANS = (1, 8, 4, 2)
_TCGEN05_SWIZZLES = {0: (1, 1), 1: (8, 2), 2: (8, 1), 4: (4, 1), 6: (2, 1)}  # span and atom


def swizzled(chunks: Indices, span: int, atom: int = 1, phase: int = 0) -> Indices:
    """Where chunks land. The pattern follows the absolute address: each 128-byte line has its own XOR."""
    moved: Indices = chunks ^ ((chunks >> 3) - phase) % (span // atom) * atom
    return moved


def frozen(indices: Indices) -> Indices:
    """For arrays that are cached."""
    indices.flags.writeable = False
    return indices


class Descriptor(NamedTuple):
    start: int
    leading: int
    stride: int
    span: int  # 1 for no swizzle
    atom: int
    phase: int  # the "base offset": the line in which the pattern starts


def _decode(bits: int, known: int, span: int, atom: int) -> Descriptor:
    if unknown := bits & ~known:
        raise CannotJudge(
            f"the emulator lacks bit {unknown.bit_length() - 1} of the shared memory descriptor {bits:#018x}"
        )
    leading, stride = (bits >> shift & _ADDRESS_BITS for shift in (16, 32))
    return Descriptor(bits & _WIDE_START, leading, stride, span, atom, bits >> 49 & 7)


@lru_cache(maxsize=4096)
def wgmma_descriptor(bits: int) -> Descriptor:
    return _decode(bits, _COMMON_BITS | 3 << 62, _WGMMA_SPANS[bits >> 62], 1)


@lru_cache(maxsize=4096)
def tcgen05_descriptor(bits: int) -> Descriptor:
    if bits >> 61 not in _TCGEN05_SWIZZLES:
        raise Invalid("fault", f"the shared memory descriptor {bits:#018x} has no valid swizzle mode")
    # Bits 46 to 48 are documented as 1, but the hardware ignores them, and older Tritons leave them 0.
    return _decode(bits, _COMMON_BITS | _WIDE_START | 7 << 46 | 7 << 61, *_TCGEN05_SWIZZLES[bits >> 61])


def k_major_chunks(tile: Descriptor, rows: int, width: int = 2) -> Indices:
    """The chunks of a tile whose rows run along K, as [rows, width]."""
    row, column = np.arange(rows)[:, None], np.arange(width)
    offsets = row % 8 * tile.span + row // 8 * tile.stride + column * (1 if tile.span > 1 else tile.leading)
    return swizzled(tile.start + offsets, tile.span, tile.atom, tile.phase)


def mn_major_chunks(tile: Descriptor, depth: int, width: int) -> Indices:
    """The chunks of a tile whose rows run along M or N, as [depth, width]."""
    k, column = np.arange(depth)[:, None], np.arange(width)
    across, down = (tile.leading, tile.stride) if tile.span > 1 else (tile.stride, tile.leading)
    group = 8 // tile.atom
    offsets = column % tile.span + column // tile.span * across + k % group * tile.span + k // group * down
    return swizzled(tile.start + offsets, tile.span, tile.atom, tile.phase)
