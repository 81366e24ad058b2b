"""Runs PTX on the CPU, and checks what a GPU would let pass."""

from __future__ import annotations

import time

from ttlit.devices.launch import Launch
from ttlit.emulator.settings import Settings
from ttlit.errors import CannotJudge, Failure

__all__ = ["Settings", "emulate", "gaps"]

_PRINTED_LINES_IN_FAILURE = 20


def emulate(launch: Launch, settings: Settings) -> str:
    """Updates the launch's allocations in place, and returns what the kernel printed."""
    # Imported here, so that asking for `Settings` alone stays cheap.
    import numpy as np

    from ttlit.emulator.grid import Grid
    from ttlit.emulator.loader import load
    from ttlit.emulator.machine import Machine
    from ttlit.emulator.program import Program
    from ttlit.emulator.ptx.parser import parse

    started = time.monotonic()
    machine = Machine(launch, settings, Program(parse(launch.ptx), launch.entry))
    load(machine)
    try:
        with np.errstate(all="ignore"):
            Grid(machine, started).run()
    except Failure as failure:
        lines = "".join(machine.printed).splitlines()[-_PRINTED_LINES_IN_FAILURE:]
        printed = "".join(f"\n    {line}" for line in lines)
        message = failure.message + (f"\n  The last that the kernel printed:{printed}" if lines else "")
        raise Failure(failure.kind, message, failure.line) from None
    return "".join(machine.printed)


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
