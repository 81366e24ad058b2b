"""`tcgen05.alloc`, `dealloc` and `relinquish_alloc_permit`. With `.cta_group::2`, a pair runs each as one."""

from __future__ import annotations

import numpy as np

from ttlit.devices.emulator.decoder import Blocked, Decoder, Step, instruction
from ttlit.devices.emulator.lanes import WARP, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.addresses import OFFSET_MASK
from ttlit.devices.emulator.memory.shared import span
from ttlit.devices.emulator.memory.spaces import GENERIC, SHARED
from ttlit.devices.emulator.operands import Scalar
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.tensor.clusters import cta_group, take_cta_group
from ttlit.devices.emulator.tensor.faults import for_each


def _take_meeting(op: Decoder, operands: int, count: Scalar | None) -> tuple[Step, ...]:
    """The steps in which a warp waits for its peer's. A GPU may wait, so a kernel must allow for it."""
    op.need("sync"), op.need("aligned")
    op.expect_operands(operands)
    if take_cta_group(op) == 1:
        return ()

    def peer_of(cta: Cta, lanes: Lanes) -> Cta:
        return cta_group(cta, lanes, 2)[1 - cta.rank % 2]

    def arrive(cta: Cta, warp: Lanes) -> None:
        request = f"`{op.name}`" + (f" of {count.uniform(cta, warp)} columns" if count else "")
        own, others = cta.pair_requests, peer_of(cta, warp).pair_requests
        if len(others) > len(own) and others[len(own)] != request:
            cta.fail(
                "fault", f"is a {request}, but the other CTA of its pair runs a {others[len(own)]}", warp
            )
        own.append(request)

    def wait(cta: Cta, lanes: Lanes) -> None:
        others, needed = peer_of(cta, lanes).pair_requests, len(cta.pair_requests)
        if len(others) < needed:
            reason = f"the other CTA of its pair to run its {cta.pair_requests[len(others)]}"
            raise Blocked(lanes.warp_mask, lambda: len(others) >= needed, lambda: reason)

    return for_each(WARP, arrive), wait


@instruction("tcgen05.alloc")
def _alloc(op: Decoder) -> tuple[Step, ...]:
    space, exclusive = SHARED if op.take("shared::cta") else GENERIC, bool(op.take("exclusive"))
    op.need("b32")
    slot, count = op.address(0), op.source(1, "b32")

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge(lanes)
        granted: dict[Lanes, int] = {}
        try:
            for warp in lanes.split(WARP):
                granted[warp] = cta.tmem.allocate(cta, warp, count.uniform(cta, warp), exclusive)
        except Blocked:
            for warp, first in granted.items():  # these warps run the step again
                cta.tmem.free(cta, warp, first, count.uniform(cta, warp))
            raise
        for warp, first in granted.items():
            address = slot.uniform(cta, warp)
            space.store(Actor(cta, warp), np.array([address]), np.array([[first]], np.uint32).view(np.uint8))
            cta.shared.hazards.add_slot(span(address & OFFSET_MASK, 4))

    return step, *_take_meeting(op, 2, count)  # so that a warp which goes on finds both allocated


@instruction("tcgen05.dealloc")
def _dealloc(op: Decoder) -> tuple[Step, ...]:
    op.need("b32"), op.take("exclusive")
    address, count = op.source(0, "b32"), op.source(1, "b32")

    def run(cta: Cta, warp: Lanes) -> None:
        cta.tmem.free(cta, warp, address.uniform(cta, warp), count.uniform(cta, warp))

    return *_take_meeting(op, 2, count), for_each(WARP, run)


@instruction("tcgen05.relinquish_alloc_permit")
def _relinquish(op: Decoder) -> tuple[Step, ...]:
    def run(cta: Cta, warp: Lanes) -> None:
        cta.tmem.may_allocate = False

    return *_take_meeting(op, 0, None), for_each(WARP, run)
