"""Every instruction that the emulator has. A new module of instructions is listed here."""

from ttlit.devices.emulator.decoder import Entry, Table
from ttlit.devices.emulator.instructions import (
    arithmetic,
    atomics,
    barriers,
    control,
    copies,
    fences,
    launch_control,
    loads,
    matrices,
    mbarriers,
    moves,
    resources,
    warp,
)
from ttlit.devices.emulator.tensor import allocation, bulk, map_updates, mma_sync, tcgen05, tma, tmem, wgmma

_MODULES = (
    *(arithmetic, moves, warp, control, resources, launch_control),
    *(loads, atomics, copies, matrices, barriers, mbarriers, fences),
    *(bulk, tma, map_updates, mma_sync, wgmma, tcgen05, tmem, allocation),
)
_ENTRIES = [each for module in _MODULES for each in vars(module).values() if isinstance(each, Entry)]
INSTRUCTIONS: Table = {name: entry.decode for entry in _ENTRIES for name in entry.names}
