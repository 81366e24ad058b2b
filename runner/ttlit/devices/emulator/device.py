"""`--device emu`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ttlit.devices.device import Conditions, Outcome, PtxDevice
from ttlit.devices.emulator import emulate

if TYPE_CHECKING:
    from ttlit.launch.ptx_launch import PtxLaunch


class Emulator(PtxDevice):
    name, place = "emu", "in the emulator"

    def run_ptx(self, launch: PtxLaunch, conditions: Conditions) -> Outcome:
        return emulate(launch, conditions)
