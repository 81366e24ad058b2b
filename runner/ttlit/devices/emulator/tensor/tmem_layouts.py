"""Which cell of tensor memory a register or a row of a copy belongs to."""

from __future__ import annotations

from functools import cache

import numpy as np

from ttlit.devices.emulator.tensor.shared_tiles import Indices, frozen

QUARTER = 32  # the lanes that one warp can reach

REGISTERS_PER_REPEAT = {"32x32b": 1, "16x32bx2": 1, "16x64b": 1, "16x128b": 2, "16x256b": 4}


def split_address(address: int) -> tuple[int, int]:
    """The lane and the column."""
    return address >> 16, address & 0xFFFF


@cache
def register_cells(shape: str, registers: int, packed: bool, split: int) -> tuple[Indices, Indices]:
    """The lanes and columns that `tcgen05.ld` and `st` reach, from the address on.

    Both are [register, thread, half]. There are two halves if a register packs two columns.
    """
    register, thread = np.arange(registers)[:, None, None], np.arange(32)[:, None]
    if shape == "32x32b":
        lanes, columns = thread, register
    elif shape == "16x32bx2":
        lanes, columns = thread % 16, register
    elif shape == "16x64b":
        lanes, columns = thread // 4 + thread % 2 * 8, register * 2 + thread // 2 % 2
    elif shape == "16x128b":
        lanes, columns = thread // 4 + register % 2 * 8, register // 2 * 4 + thread % 4
    else:
        lanes = thread // 4 + register // 2 % 2 * 8
        columns = register // 4 * 8 + thread % 4 * 2 + register % 2
    if packed:
        columns = columns * 2 + np.arange(2)
    lanes, columns = np.broadcast_arrays(lanes, columns + thread // 16 * split)
    return frozen(lanes.copy()), frozen(columns.copy())


@cache
def copied_rows(multicast: str | None) -> Indices:
    """For each lane, the row of shared memory that `tcgen05.cp` writes to it."""
    blocks = {
        None: (0, 1, 2, 3),
        "warpx4": (0, 0, 0, 0),
        "warpx2::02_13": (0, 1, 0, 1),
        "warpx2::01_23": (0, 0, 1, 1),
    }
    return frozen((np.array(blocks[multicast])[:, None] * QUARTER + np.arange(QUARTER)).ravel())
