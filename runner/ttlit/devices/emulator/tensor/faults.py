"""Faults that are found far from the running instruction, as in a descriptor's bits."""

from __future__ import annotations

from collections.abc import Callable

from ttlit.base.errors import CannotJudge, Failure
from ttlit.devices.emulator.batches.batch import Diverged
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.machine import Cta


class Invalid(Failure):
    """An operand that the hardware does not accept. It does not say yet whose operand."""


def for_each(threads: int, run: Callable[[Cta, Lanes], None]) -> Callable[[Cta, Lanes], None]:
    """The step that runs once per thread (1), warp (32) or warpgroup (128), and says where its faults are."""

    def step(cta: Cta, lanes: Lanes) -> None:
        if threads > 1:
            cta.converge(lanes, threads)
        for issuer in lanes.split(threads):
            try:
                run(cta, issuer)
            except Diverged:
                if issuer.first != lanes.first:  # the others have run, so it is too late to split the batch
                    cta.needs_own_turn()
                raise
            except Invalid as fault:
                cta.fail(fault.kind, f"cannot run: {fault.message}", issuer)
            except CannotJudge as gap:
                raise CannotJudge(gap.message, cta.line) from None

    return step
