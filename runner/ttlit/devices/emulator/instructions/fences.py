"""`fence` and `membar`."""

from __future__ import annotations

from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.instructions.access import take_ordering
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.order.actors import Actor


@instruction("fence", "membar")
def fence(op: Decoder) -> Step:
    if op.name == "membar":
        op.take("gl")
    # These order nothing that goes through a flag in memory.
    limited = op.take("mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster")
    ordering = take_ordering(op, "acq_rel")
    if ordering is None:
        op.refuse()

    def step(cta: Cta, lanes: Lanes) -> None:
        for barrier in cta.shared.mbarriers.values():
            barrier.is_fenced = True
        if not limited:
            cta.releases.fence(Actor(cta, lanes), ordering)

    return step


@instruction("fence.proxy", "membar.proxy")
def proxy_fence(op: Decoder) -> Step:
    proxy = op.need("async", "async::generic", "alias")
    space = op.take("global", "shared::cta", "shared::cluster")
    if proxy == "async::generic":
        op.need("sync_restrict::shared::cta", "sync_restrict::shared::cluster")
        take_ordering(op)

    def step(cta: Cta, lanes: Lanes) -> None:
        if proxy != "alias" and space != "global":
            cta.clocks.fence_proxy(cta.party(lanes))
        if proxy == "async" and space in (None, "global"):
            cta.clocks.timeline.global_proxy_fence = cta.clocks.timeline.tick()

    return step
