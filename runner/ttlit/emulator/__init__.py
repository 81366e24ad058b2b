"""Runs PTX on the CPU, and checks what a GPU would let pass."""

from __future__ import annotations

from ttlit.devices.launch import Launch
from ttlit.emulator.settings import Settings
from ttlit.errors import CannotJudge

__all__ = ["Settings", "emulate", "gaps"]


def emulate(launch: Launch, settings: Settings) -> str:
    """Updates the launch's allocations in place, and returns what the kernel printed."""
    # Imported here, so that asking for `Settings` alone stays cheap.
    from ttlit.emulator.passes import Passes

    return Passes(launch).run(settings)


def gaps(ptx: str) -> list[str]:
    """All that the emulator lacks for the kernels in this PTX, found without running them."""
    from ttlit.emulator.program import Program
    from ttlit.emulator.ptx.parser import parse

    refusals: list[CannotJudge] = []
    try:
        module = parse(ptx)
        for function in module.functions.values():
            if function.is_entry:
                Program(module, function.name, refusals)
    except CannotJudge as refusal:
        refusals.append(refusal)
    return list(dict.fromkeys(refusal.message for refusal in refusals))
