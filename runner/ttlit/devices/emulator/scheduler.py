"""Runs the threads of one cluster.

Threads at the same step form a group, which runs until it blocks. A branch splits a group, and groups
that reach the same step merge. With a seed, warps stay apart and take random turns instead.
"""

from __future__ import annotations

import hashlib
import random
from collections.abc import Callable
from dataclasses import dataclass

from ttlit.base.errors import Failure, Kind
from ttlit.devices.emulator.batches.batch import Batch, Diverged
from ttlit.devices.emulator.decoder import Blocked
from ttlit.devices.emulator.lanes import WARP, Lanes, lanes_of, threads_of
from ttlit.devices.emulator.machine import Cluster, Cta, Machine
from ttlit.devices.emulator.program import EXIT
from ttlit.devices.emulator.teardown import check_end_of_cta

_TURN = 4096  # steps, after which the other groups and the clock get a look in
_POLLS = 2048  # after which a cluster counts as spinning, even if what it reads keeps changing
_RANDOM_TURNS = (1, 4, 16, 64, 256, _TURN)


@dataclass(eq=False, slots=True)
class Group:
    cta: Cta
    lanes: Lanes
    pc: int
    blocked: Blocked | None = None


class Scheduler:
    def __init__(
        self, machine: Machine, number: int, chance: random.Random | None, batch: Batch | None = None
    ) -> None:
        self.machine = machine
        self.cluster = Cluster(machine, number, batch)
        self.chance = chance
        self.steps_taken = 0
        self.runnable: list[Group] = []
        self.waiting: list[Group] = []
        self.resting: list[Group] = []  # they spin or have had a long turn, so all others go first
        for cta in self.cluster.ctas:
            self._add(cta, cta.everyone, 0)

    def run(self, check_time: Callable[[Scheduler], None]) -> bool:
        """True when the cluster has ended; False when it can only spin until another one acts."""
        cluster = self.cluster
        self.machine.stamps.begin_turn(cluster.number)
        cluster.has_news, cluster.polls = True, 0
        while True:
            for group in [group for group in self.waiting if group.blocked and group.blocked.ready()]:
                self.waiting.remove(group)
                self._add(group.cta, group.lanes, group.pc)
            if self.runnable:
                self._take_turn(self._choose())
                check_time(self)
            elif self.resting:
                if not cluster.has_news or cluster.polls > _POLLS:
                    return False
                cluster.has_news = False
                resting, self.resting = self.resting, []
                for group in resting:
                    self._add(group.cta, group.lanes, group.pc)
            elif self.waiting:
                raise self.failure("deadlock", "no warp can go on")
            else:
                return True

    def _add(self, cta: Cta, lanes: Lanes, pc: int) -> None:
        if pc == EXIT:
            cta.live ^= lanes.mask
            cta.barriers.complete_if_full(cta)
            self.cluster.barrier.complete_if_full()
            if not cta.live:
                check_end_of_cta(cta)
            return
        for part in lanes.split(WARP) if self.chance else (lanes,):
            for group in self.runnable:
                meets = group.pc == pc and group.cta is cta
                if meets and (not self.chance or group.lanes.warp_mask & part.warp_mask):
                    group.lanes = lanes_of(group.lanes.mask | part.mask)
                    break
            else:
                self.runnable.append(Group(cta, part, pc))

    def _choose(self) -> Group:
        candidates = self.runnable
        if self.chance:
            drawn = self.chance.choice(candidates)
            candidates = [
                each
                for each in candidates
                if each.cta is drawn.cta and each.lanes.warp_mask & drawn.lanes.warp_mask
            ]
        group = candidates[0]
        if len(candidates) > 1:
            ranks = self.machine.program.ranks
            group = min(candidates, key=lambda each: ranks[each.pc])
        self.runnable.remove(group)
        return group

    def _take_turn(self, group: Group) -> None:
        cta, lanes, pc = group.cta, group.lanes, group.pc
        steps = self.machine.steps
        # Past this rank, other lanes of the CTA are behind these and may yet meet them.
        rivals = [each.pc for each in self.runnable if each.cta is cta]
        ranks = self.machine.program.ranks if rivals else []
        limit = min([ranks[rival] for rival in rivals], default=None)
        taken = 0
        try:
            for taken in range(self.chance.choice(_RANDOM_TURNS) if self.chance else _TURN):  # noqa: B007
                cta.pc = pc
                jump = steps[pc](cta, lanes)
                if jump is None:
                    pc += 1
                    continue
                if isinstance(jump, list):
                    self._scatter(cta, jump)
                    return
                pc = jump
                if pc == EXIT or cta.spinning or (limit is not None and ranks[pc] >= limit):
                    self._scatter(cta, [(lanes, pc)])
                    return
        except Blocked as blocked:
            self._block(cta, lanes, pc, blocked)
            return
        except Diverged:
            self.runnable.insert(0, Group(cta, lanes, pc))
            raise
        finally:
            self.steps_taken += taken
        if self.chance:
            self._scatter(cta, [(lanes, pc)])
        else:
            self.cluster.has_news = True
            self.resting.append(Group(cta, lanes, pc))

    def _scatter(self, cta: Cta, parts: list[tuple[Lanes, int]]) -> None:
        spinning, cta.spinning = cta.spinning, False
        for lanes, pc in parts:
            if spinning and pc != EXIT:
                self.resting.append(Group(cta, lanes, pc))
            else:
                self._add(cta, lanes, pc)

    def _block(self, cta: Cta, lanes: Lanes, pc: int, blocked: Blocked) -> None:
        blocked.__traceback__ = None
        if cta.spinning:  # the others must not take this group's spin for their own
            cta.spinning = False
            self.resting.append(Group(cta, lanes, pc))
            return
        stopped = lanes.mask & threads_of(blocked.warps)
        if stopped != lanes.mask:
            self._add(cta, lanes_of(lanes.mask ^ stopped), pc)
        if blocked.for_lanes:
            for other in self.waiting:
                if other.cta is cta and other.pc == pc and other.blocked and other.blocked.for_lanes:
                    self.waiting.remove(other)
                    self.runnable.append(Group(cta, lanes_of(stopped | other.lanes.mask), pc))
                    return
        self.waiting.append(Group(cta, lanes_of(stopped), pc, blocked))

    def fingerprint(self) -> bytes:
        """Equal at two moments only if the cluster's state is."""
        digest = hashlib.sha1(usedforsecurity=False)
        groups = self.waiting + self.resting
        digest.update(repr(sorted((each.cta.rank, each.pc, each.lanes.mask) for each in groups)).encode())
        for cta in self.cluster.ctas:
            for array in (*cta.registers.banks.values(), cta.shared.data, cta.memories.local):
                digest.update(array.tobytes())
            digest.update("".join(each.describe() for each in cta.shared.mbarriers.values()).encode())
        return digest.digest()

    def failure(self, kind: Kind, headline: str) -> Failure:
        """Says what each warp is doing."""
        reporter = self.machine.reporter
        merged: dict[tuple[int, int, str], list[int]] = {}
        for group in (*self.resting, *self.runnable, *self.waiting):
            pc, doing = group.pc, "running"
            if group.blocked:
                doing = f"waiting for {group.blocked.reason()}"
            elif group in self.resting and (polled := group.cta.last_poll(group.lanes)) is not None:
                pc, doing = polled, "spinning on a value that does not change"
            merged.setdefault((group.cta.rank, pc, doing), []).extend(group.lanes.warps)
        # A warp at a plain barrier is only held up by the others, so they come first.
        order = sorted(merged, key=lambda key: "waiting for barrier" in key[2])
        lines = []
        for rank, pc, doing in order:
            cta = self.cluster.ctas[rank]
            who = reporter.name_warps(cta.position, merged[rank, pc, doing], cta.partitions)
            lines.append(f"  {reporter.place(pc)}: {who}, in `{reporter.instructions[pc].name}`: {doing}")
        for cta in self.cluster.ctas:
            if ended := [warp for warp in cta.everyone.warps if not cta.live & threads_of(1 << warp)]:
                lines.append(f"  Ended: {reporter.name_warps(cta.position, ended, cta.partitions)}")
        if not order:
            return Failure(kind, headline)
        return Failure(kind, "\n".join([headline, *lines]), reporter.instructions[order[0][1]].line)
