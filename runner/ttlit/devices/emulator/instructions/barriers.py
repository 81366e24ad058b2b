"""Named barriers, and the barrier of a cluster. Both count warps, as the hardware does."""

from __future__ import annotations

import numpy as np

from ttlit.devices.emulator.decoder import Blocked, Decoder, Step, instruction
from ttlit.devices.emulator.lanes import WARP, Array, Lanes, lanes_of, members
from ttlit.devices.emulator.machine import Cluster, Cta
from ttlit.devices.emulator.operands import is_uniform
from ttlit.devices.emulator.order.clocks import join, party_of

_BARRIERS = 16


class _Barrier:
    """One use of a named barrier, from the first arrival to the last."""

    def __init__(self, number: int, threads: int | None) -> None:
        self.number = number
        self.threads = threads  # None for all that have not ended
        self.arrivals = 0  # in warps
        self.waiting = 0  # a bit per warp
        self.clock: Array | None = None
        self.votes = self.voters = 0

    def expected(self, cta: Cta) -> int:
        return self.threads // WARP if self.threads else len(lanes_of(cta.live).warps) if cta.live else 0


class _Barriers:
    """The named barriers of a CTA."""

    def __init__(self) -> None:
        self.open: dict[int, _Barrier] = {}
        self.waiting = 0  # a bit per warp
        self.tallies: dict[int, tuple[int, int]] = {}  # by warp: the votes and voters of its last `bar.red`

    @staticmethod
    def of(cta: Cta) -> _Barriers:
        barriers: _Barriers = cta.state.get(_Barriers) or cta.state.setdefault(_Barriers, _Barriers())
        return barriers

    def arrive(
        self, cta: Cta, lanes: Lanes, number: int, threads: int | None, waits: bool, votes: Array | None
    ) -> None:
        barrier = self.open.get(number) or _Barrier(number, threads)
        everyone = cta.everyone.count
        if (barrier.threads or everyone) != (threads or everyone):
            problem = f"expects {threads or everyone} threads at barrier {number}, while other warps expect"
            cta.fail("fault", f"{problem} {barrier.threads or everyone}", lanes)
        missing = barrier.expected(cta) - barrier.arrivals
        if len(lanes.warps) > missing:
            for warp in lanes.split(WARP):
                own = None if votes is None else votes[lanes.warp_of == warp.warps[0]]
                self.arrive(cta, warp, number, threads, waits, own)
            return
        self.open[number] = barrier
        barrier.arrivals += len(lanes.warps)
        barrier.clock = join(barrier.clock, cta.clocks.release(cta.party(lanes)))
        if votes is not None:
            barrier.votes += int(np.count_nonzero(votes))
            barrier.voters += lanes.count
        if waits:
            barrier.waiting |= lanes.warp_mask
            self.waiting |= lanes.warp_mask
        if len(lanes.warps) == missing:
            self.complete(cta, barrier)

    def complete(self, cta: Cta, barrier: _Barrier) -> None:
        del self.open[barrier.number]
        self.waiting &= ~barrier.waiting
        if barrier.waiting and barrier.clock is not None:
            cta.clocks.acquire(party_of(cta.first_row, barrier.waiting), barrier.clock)
        if barrier.voters:
            self.tallies.update(dict.fromkeys(members(barrier.waiting), (barrier.votes, barrier.voters)))

    def wait(self, cta: Cta, lanes: Lanes) -> None:
        if self.waiting & lanes.warp_mask:
            barrier = next(each for each in self.open.values() if each.waiting & lanes.warp_mask)
            raise Blocked(
                barrier.waiting,
                lambda: self.open.get(barrier.number) is not barrier,
                lambda: (
                    f"barrier {barrier.number} ({barrier.arrivals * WARP} of "
                    f"{barrier.expected(cta) * WARP} threads have arrived)"
                ),
            )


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
            _Barriers.of(cta).arrive(cta, part, number, threads, kind != "arrive", votes)

    def wait(cta: Cta, lanes: Lanes) -> None:
        barriers = _Barriers.of(cta)
        barriers.wait(cta, lanes)
        if result is not None:
            for warp in lanes.split(WARP):
                votes, voters = barriers.tallies[warp.warps[0]]
                value = votes if reduction == "popc" else votes == voters if reduction == "and" else votes > 0
                result.write(cta, warp, np.full(warp.count, value, result.dtype))

    return (arrive,) if kind == "arrive" else (arrive, wait)


class _ClusterBarrier:
    """Masks have a bit per warp of the cluster."""

    def __init__(self) -> None:
        self.arrived = 0
        self.may_pass = 0  # those that have yet to wait for the phase that is complete
        self.gathered: Array | None = None
        self.completed: Array | None = None

    @staticmethod
    def of(cluster: Cluster) -> _ClusterBarrier:
        barrier: _ClusterBarrier = cluster.state.setdefault(_ClusterBarrier, _ClusterBarrier())
        return barrier

    def missing(self, cluster: Cluster) -> int:
        live = sum(lanes_of(cta.live).warp_mask << cta.first_row for cta in cluster.ctas if cta.live)
        return live & ~self.arrived

    def complete_if_full(self, cluster: Cluster) -> None:
        if self.arrived and not self.missing(cluster):
            self.may_pass, self.arrived, self.completed = self.arrived, 0, self.gathered


@instruction("barrier.cluster.arrive")
def arrive_in_cluster(op: Decoder) -> Step:
    is_relaxed = op.take("release", "relaxed") == "relaxed"
    op.take("aligned")

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge(lanes)
        barrier, party = _ClusterBarrier.of(cta.cluster), cta.party(lanes)
        if barrier.arrived & party.mask:
            cta.fail("fault", "arrives at the cluster's barrier twice in one phase", lanes)
        for each in cta.shared.mbarriers.values():
            each.is_fenced |= not is_relaxed
            each.is_hidden = not each.is_fenced
        barrier.arrived |= party.mask
        barrier.may_pass &= ~party.mask
        barrier.gathered = join(barrier.gathered, cta.clocks.release(party))
        barrier.complete_if_full(cta.cluster)

    return step


@instruction("barrier.cluster.wait")
def wait_for_cluster(op: Decoder) -> Step:
    op.take("acquire")
    op.take("aligned")

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge(lanes)
        barrier, party = _ClusterBarrier.of(cta.cluster), cta.party(lanes)
        if stopped := party.mask & ~barrier.may_pass:
            raise Blocked(
                stopped >> cta.first_row,
                lambda: bool(barrier.may_pass & stopped),
                lambda: (
                    f"barrier.cluster ({barrier.arrived.bit_count()} warps have arrived, and "
                    f"{barrier.missing(cta.cluster).bit_count()} have not)"
                ),
            )
        assert barrier.completed is not None
        barrier.may_pass &= ~party.mask
        cta.clocks.acquire(party, barrier.completed)

    return step


def release_barriers(cta: Cta) -> None:
    """Threads have ended, and no barrier waits for those."""
    barriers = _Barriers.of(cta)
    for barrier in list(barriers.open.values()):
        if barrier.arrivals >= barrier.expected(cta):
            barriers.complete(cta, barrier)
    if _ClusterBarrier in cta.cluster.state:
        _ClusterBarrier.of(cta.cluster).complete_if_full(cta.cluster)
