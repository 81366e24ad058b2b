"""`bar` and `barrier`, within a CTA and across a cluster."""

from __future__ import annotations

import numpy as np

from ttlit.devices.emulator.decoder import Blocked, Decoder, Step, instruction
from ttlit.devices.emulator.lanes import WARP, Lanes, is_uniform
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.order.clocks import join

_BARRIERS = 16


@instruction("bar", "barrier")
def named_barrier(op: Decoder) -> tuple[Step, ...]:
    op.take("cta")
    op.take("aligned")
    kind = op.need("sync", "arrive", "red")
    reduction = op.need("popc", "and", "or") if kind == "red" else None
    first = int(kind == "red")
    op.expect_operands(1 + 2 * first + (kind == "arrive"), 2 + 2 * first)
    numbers = op.source(first, "u32")
    counts = op.source(first + 1, "u32") if len(op.operands) == 2 + 2 * first else None
    vote = op.source(len(op.operands) - 1, "pred") if reduction else None
    result = op.result(0, op.need("u32" if reduction == "popc" else "pred")) if reduction else None

    def arrive(cta: Cta, lanes: Lanes) -> None:
        cta.converge(lanes)
        same = numbers.literal is not None or is_uniform(numbers.read(cta, lanes))
        same = same and (counts is None or counts.literal is not None)
        for part in (lanes,) if same else lanes.split(WARP):
            number, threads = numbers.uniform(cta, part), counts.uniform(cta, part) if counts else None
            if number >= _BARRIERS:
                cta.fail("fault", f"uses barrier {number}, but a CTA has only {_BARRIERS}", part)
            if threads is not None and (threads % WARP or not threads):
                cta.fail("fault", f"counts {threads} threads, which is no positive multiple of {WARP}", part)
            votes = vote.read(cta, part) if vote else None
            cta.barriers.arrive(cta, part, number, threads, kind != "arrive", votes)

    def wait(cta: Cta, lanes: Lanes) -> None:
        cta.barriers.wait(cta, lanes)
        if result is not None:
            for warp in lanes.split(WARP):
                votes, voters = cta.barriers.tallies[warp.warps[0]]
                value = votes if reduction == "popc" else votes == voters if reduction == "and" else votes > 0
                result.write(cta, warp, np.full(warp.count, value, result.dtype))

    return (arrive,) if kind == "arrive" else (arrive, wait)


@instruction("barrier.cluster.arrive")
def arrive_in_cluster(op: Decoder) -> Step:
    is_relaxed = op.take("release", "relaxed") == "relaxed"
    is_weak = is_relaxed and op.program.weak_barrier()
    op.take("aligned")

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge(lanes)
        barrier, party = cta.cluster.barrier, cta.party(lanes)
        if barrier.arrived & party.mask:
            cta.fail("fault", "arrives at the cluster's barrier twice in one phase", lanes)
        for each in cta.shared.mbarriers.values():
            each.is_fenced |= not is_relaxed
            each.is_hidden = not each.is_fenced
        barrier.arrived |= party.mask
        barrier.may_pass &= ~party.mask
        clock = cta.clocks.release(party)
        barrier.gathered = join(barrier.gathered, cta.clocks.weakened(clock) if is_weak else clock)
        barrier.complete_if_full()

    return step


@instruction("barrier.cluster.wait")
def wait_for_cluster(op: Decoder) -> Step:
    op.take("acquire")
    op.take("aligned")

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge(lanes)
        barrier, party = cta.cluster.barrier, cta.party(lanes)
        if stopped := party.mask & ~barrier.may_pass:
            raise Blocked(
                stopped >> cta.first_row,
                lambda: bool(barrier.may_pass & stopped),
                lambda: (
                    f"barrier.cluster ({barrier.arrived.bit_count()} warps have arrived, and "
                    f"{barrier.missing().bit_count()} have not)"
                ),
            )
        assert barrier.completed is not None
        barrier.may_pass &= ~party.mask
        cta.clocks.acquire(party, barrier.completed)

    return step
