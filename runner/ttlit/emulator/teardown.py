"""What must hold when a CTA's last thread has ended."""

from __future__ import annotations

from ttlit.emulator import reports
from ttlit.emulator.lanes import Array
from ttlit.emulator.machine import Cta
from ttlit.emulator.memory.scratchpad import VERBS
from ttlit.emulator.order.clocks import Actor


def check_end_of_cta(cta: Cta) -> None:
    machine = cta.machine
    if "tmem" in vars(cta):
        for count, actor in cta.tmem.allocations.values():
            who = reports.name_warps(machine, cta.position, actor.lanes.warps, actor.partitions)
            headline = (
                f"the {count} columns of tensor memory allocated at {machine.place(actor.pc)} are never freed"
            )
            machine.report("leak", f"{headline}\n  By {who}.", actor.pc)
    if "shared" in vars(cta):
        for actor, footprint, mode in cta.shared.log.newest():
            if actor.stream is not None and actor.stream.must_finish and not _awaited(cta, actor):
                side = reports.Side.of(actor, VERBS[mode], actor.lanes.warps)
                lines = (
                    f"the CTA ends without waiting for the asynchronous {side.verb} of "
                    f"{cta.shared.name_cell(footprint.low)} at {machine.place(actor.pc)}",
                    side.describe(machine),
                    f"  That {side.verb} is in flight until {actor.stream.wait}.",
                )
                machine.report("race", "\n".join(lines), actor.pc)
            elif (
                actor.cta is not cta
                and mode != "poll"
                and not _awaited(cta, actor, cta.party(cta.everyone).index)
            ):
                side = reports.Side.of(actor, VERBS[mode], actor.lanes.warps)
                where = cta.shared.name_cell(footprint.low)
                headline = f"nothing keeps the CTA from ending before the {side.verb} of {where} at {machine.place(actor.pc)}"
                machine.report("race", f"{headline}\n{side.describe(machine)}", actor.pc)


def _awaited(cta: Cta, actor: Actor, rows: slice | Array = slice(None)) -> bool:
    known = cta.clocks.known[rows]
    return all(known[:, column].max() >= actor.time for column in actor.columns)
