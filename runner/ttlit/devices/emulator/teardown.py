"""What must hold when a CTA's last thread has ended."""

from __future__ import annotations

from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.scratchpad import VERBS
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.reports import Side


def check_end_of_cta(cta: Cta) -> None:
    cta.shared.has_ended = True
    if "tmem" in vars(cta):  # it comes into being when it is first used
        _check_freed(cta)
    _check_finished(cta)


def _check_freed(cta: Cta) -> None:
    for count, actor in cta.tmem.allocations.values():
        side = cta.reporter.describe(Side.of(actor, "allocation", actor.lanes.warps))
        cta.reporter.report("leak", f"{count} columns of tensor memory are never freed\n{side}", actor.pc)


def _check_finished(cta: Cta) -> None:
    """Its shared memory goes to the next CTA, so nothing may still be using it."""
    known = cta.clocks.known
    for actor, footprint, mode in cta.shared.log.newest():
        if actor.stream is not None and actor.stream.must_finish and not _seen(actor, known):
            advice = f"It is in flight until {actor.stream.wait}."
        elif (
            actor.cta is not cta and mode != "poll" and not _seen(actor, known[cta.party(cta.everyone).index])
        ):
            advice = "No barrier of the cluster comes between the two."
        else:
            continue
        side = Side.of(actor, VERBS[mode], actor.lanes.warps)
        where = cta.shared.name_cell(footprint.low)
        headline = (
            f"the CTA can end before the {side.verb} of {where} at {cta.reporter.line(actor.pc)} is over"
        )
        cta.reporter.report("race", f"{headline}\n{cta.reporter.describe(side)}\n  {advice}", actor.pc)


def _seen(actor: Actor, clocks: Array) -> bool:
    return all(clocks[:, column].max() >= actor.time for column in actor.columns)
