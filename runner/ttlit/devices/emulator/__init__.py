"""Runs PTX on the CPU, and checks what a GPU would let pass."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator.settings import Settings

if TYPE_CHECKING:
    from ttlit.launch.ptx_launch import PtxLaunch

__all__ = ["Settings", "emulate", "gaps"]


def emulate(launch: PtxLaunch, settings: Settings) -> str:
    """Updates the launch's allocations in place, and returns what the kernel printed."""
    # Imported here, so that asking for `Settings` alone stays cheap.
    from ttlit.devices.emulator.reruns import Emulation

    return Emulation(launch).run(settings)


def gaps(ptx: str) -> list[str]:
    """All that the emulator lacks for the kernels in this PTX, found without running them."""
    from ttlit.devices.emulator.program import Program
    from ttlit.devices.emulator.ptx.parser import parse
    from ttlit.devices.emulator.table import INSTRUCTIONS

    refusals: list[CannotJudge] = []
    try:
        module = parse(ptx)
        for function in module.functions.values():
            if function.is_entry:
                Program(module, function.name, INSTRUCTIONS, refusals)
    except CannotJudge as refusal:
        refusals.append(refusal)
    return list(dict.fromkeys(refusal.message for refusal in refusals))
