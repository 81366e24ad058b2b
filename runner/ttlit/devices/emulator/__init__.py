"""Runs PTX on the CPU, and checks what a GPU would let pass. Importing this loads no NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ttlit.base.errors import CannotJudge
from ttlit.devices.device import Conditions, Outcome

if TYPE_CHECKING:
    from ttlit.launch.ptx_launch import PtxLaunch


def emulate(launch: PtxLaunch, conditions: Conditions) -> Outcome:
    """Updates the launch's allocations in place."""
    from ttlit.devices.emulator.reruns import Emulation

    return Emulation(launch).run(conditions)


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
