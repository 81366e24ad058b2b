"""Importing this module enters every tensor instruction into the emulator's table."""

from ttlit.devices.emulator.tensor import bulk, map_updates, mma_sync, tcgen05, tma, tmem, wgmma  # noqa: F401
