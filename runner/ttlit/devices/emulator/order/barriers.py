"""Named barriers, and the barrier of a cluster. Both count warps, as the hardware does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ttlit.devices.emulator.decoder import Blocked
from ttlit.devices.emulator.lanes import WARP, Array, Lanes, lanes_of, members
from ttlit.devices.emulator.order.actors import Issuer
from ttlit.devices.emulator.order.clocks import join, party_of


class _Barrier:
    """One use of a named barrier, from the first arrival to the last."""

    def __init__(self, number: int, threads: int | None) -> None:
        self.number = number
        self.threads = threads  # None for all that have not ended
        self.arrivals = 0  # in warps
        self.waiting = 0  # a bit per warp
        self.clock: Array | None = None
        self.votes = self.voters = 0

    def expected(self, cta: Issuer) -> int:
        return self.threads // WARP if self.threads else len(lanes_of(cta.live).warps) if cta.live else 0


class NamedBarriers:
    """The named barriers of a CTA."""

    def __init__(self) -> None:
        self.open: dict[int, _Barrier] = {}
        self.waiting = 0  # a bit per warp
        self.tallies: dict[int, tuple[int, int]] = {}  # by warp: the votes and voters of its last `bar.red`

    def arrive(
        self, cta: Issuer, lanes: Lanes, number: int, threads: int | None, waits: bool, votes: Array | None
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

    def complete(self, cta: Issuer, barrier: _Barrier) -> None:
        del self.open[barrier.number]
        self.waiting &= ~barrier.waiting
        if barrier.waiting and barrier.clock is not None:
            cta.clocks.acquire(party_of(cta.first_row, barrier.waiting), barrier.clock)
        if barrier.voters:
            self.tallies.update(dict.fromkeys(members(barrier.waiting), (barrier.votes, barrier.voters)))

    def wait(self, cta: Issuer, lanes: Lanes) -> None:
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

    def complete_if_full(self, cta: Issuer) -> None:
        """Threads have ended, and no barrier waits for those."""
        for barrier in list(self.open.values()):
            if barrier.arrivals >= barrier.expected(cta):
                self.complete(cta, barrier)


class ClusterBarrier:
    """Masks have a bit per warp of the cluster."""

    def __init__(self, ctas: Sequence[Issuer]) -> None:
        self.ctas = ctas
        self.arrived = 0
        self.may_pass = 0  # those that have yet to wait for the phase that is complete
        self.gathered: Array | None = None
        self.completed: Array | None = None

    def missing(self) -> int:
        return sum(cta.party(lanes_of(cta.live)).mask for cta in self.ctas if cta.live) & ~self.arrived

    def complete_if_full(self) -> None:
        if self.arrived and not self.missing():
            self.may_pass, self.arrived, self.completed = self.arrived, 0, self.gathered
