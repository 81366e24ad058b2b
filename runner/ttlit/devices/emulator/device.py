"""`--device emu`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ttlit.devices.device import Conditions, Device, Outcome
from ttlit.devices.emulator import emulate

if TYPE_CHECKING:
    from ttlit.launch.launch import Launch
    from ttlit.launch.ptx_launch import PtxLaunch


class Emulator(Device):
    name, place = "emu", "in the emulator"

    def run(self, launch: Launch, conditions: Conditions) -> Outcome:
        from ttlit.launch.abi import lower

        return self.run_ptx(lower(launch), conditions)

    def run_ptx(self, launch: PtxLaunch, conditions: Conditions) -> Outcome:
        return emulate(launch, conditions)
