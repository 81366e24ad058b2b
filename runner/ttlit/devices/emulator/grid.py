"""Runs a launch's clusters one after another, and switches to the next when one spins."""

from __future__ import annotations

import math
import random
import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator.machine import Machine
from ttlit.devices.emulator.meter import Meter
from ttlit.devices.emulator.progress import Progress
from ttlit.devices.emulator.scheduler import Scheduler

_MAX_RESIDENT_CTAS = 4224  # as many as an H100 can hold
_MAX_RESIDENT_BYTES = 2 << 30
_PATIENT_ROUNDS = 3  # of spinning with nothing stored, before states are compared
_SAMPLE_SECONDS = 1.0
_SAMPLE_CLUSTERS = 3
_SAMPLE_TURNS = 3  # of a loop
_MARGIN = 1.5  # later CTAs may have less to do than the first
_LOOP_MARGIN = 1.1  # turns are more alike, once enough have been seen


class TooBig(CannotJudge):
    """The launch is getting on, but would not end in time."""


class Grid:
    def __init__(self, machine: Machine, started: float, only: Sequence[int] = ()) -> None:
        """With `only`, the other clusters are left out."""
        self.machine = machine
        self.total = len(only) or math.prod(machine.cluster_grid)
        if only:
            machine.unstarted = iter(only)
        self.meter = Meter(machine.launch.entry, self.total * machine.launch.cluster, started)
        self.finished = 0
        self.width = 1  # how many end together
        self.started = started  # when the launch did, which may have been run before
        self.deadline = started + machine.conditions.timeout
        self.watch_from = started + machine.conditions.timeout / 4
        self.progress: Progress | None = None
        self.cancelled_before = 0  # when the watch began
        self.resident: deque[Scheduler] = deque()  # but for the one that is running
        self.first_start = self.last_finish = self.last_estimate = time.monotonic()
        seed = machine.conditions.schedule
        self.chance = None if seed is None else random.Random(seed)

    def run(self) -> None:
        try:
            with np.errstate(all="ignore"):
                self._run_all()
        finally:
            self.meter.erase()

    def _run_all(self) -> None:
        machine = self.machine
        cta_bytes = machine.program.bytes_per_cta(machine.launch)
        capacity = max(min(_MAX_RESIDENT_CTAS, _MAX_RESIDENT_BYTES // cta_bytes) // machine.launch.cluster, 1)
        if self.chance and self.total <= capacity:
            machine.unstarted = iter(self.chance.sample(range(self.total), self.total))
        resident = self.resident
        idle_rounds, states = 0, None
        while True:
            while len(resident) < capacity and (number := next(machine.unstarted, None)) is not None:
                self._give_turn(Scheduler(machine, number, self.chance))
            if not resident:
                return
            before = machine.timeline.stores, self.finished
            for _ in range(len(resident)):
                self._give_turn(resident.popleft())
            idle_rounds = idle_rounds + 1 if before == (machine.timeline.stores, self.finished) else 0
            previous, states = states, None
            if idle_rounds and idle_rounds % 64 in (_PATIENT_ROUNDS, _PATIENT_ROUNDS + 1):
                states = [scheduler.fingerprint() for scheduler in resident]
                if states == previous:
                    self._report_spin()

    def _give_turn(self, scheduler: Scheduler) -> None:
        if not scheduler.run(self._check_time):
            self.resident.append(scheduler)
            return
        self._retire(scheduler)
        self._count_finished(1)

    def _retire(self, scheduler: Scheduler) -> None:
        for cta in scheduler.cluster.ctas:
            cta.registers.varying = None
            self.machine.spare_registers.append(cta.registers)
            vars(cta).clear()  # breaks the cycles that would keep its memories alive

    def _count_finished(self, count: int) -> None:
        self.finished += count
        self.last_finish = time.monotonic()
        sampled = self.finished >= _SAMPLE_CLUSTERS and self.last_finish - self.first_start >= _SAMPLE_SECONDS
        if sampled and self._time_left_to_run() > _MARGIN * max(self.deadline - self.last_finish, 0):
            raise self._too_big(self._time_left_to_run())

    def _time_left_to_run(self) -> float:
        left = self.total - self.finished - self.machine.cancelled
        return (self.last_finish - self.first_start) / (self.finished + self.machine.cancelled) * left

    def _check_time(self, scheduler: Scheduler) -> None:
        now = time.monotonic()
        self.meter.show(now, self.finished * self.machine.launch.cluster)
        if now < min(self.watch_from, self.last_finish + _SAMPLE_SECONDS):
            return
        timeout = self.machine.conditions.timeout
        if self.progress is None:
            self.progress, self.cancelled_before = Progress(self.machine), self.machine.cancelled
        if now < max(self.deadline, self.progress.started + timeout / 2):
            # A persistent kernel ends no CTA until it is done, so only its loops can show that it is too big.
            if now > max(self.progress.started, self.last_estimate) + _SAMPLE_SECONDS:
                self.last_estimate = now
                left = self._time_left_in_loops(self.progress, scheduler, _SAMPLE_TURNS) or 0
                margin = _MARGIN if now < self.progress.started + timeout / 10 else _LOOP_MARGIN
                if left > margin * max(self.deadline - now, timeout / 4):
                    raise self._too_big(left)
            return
        usual = (self.last_finish - self.first_start) / max(self.finished, 1) * self.width
        if self.finished and now - self.last_finish < max(3 * usual, timeout / 10):
            raise self._too_big(self._time_left_to_run())  # CTAs are still ending at their usual pace
        done = self.finished + self.machine.cancelled
        if self.machine.cancelled > self.cancelled_before and done + 1 < self.total:
            raise self._too_big((now - self.first_start) / done * (self.total - done))
        if (needed := self._time_left_in_loops(self.progress, scheduler)) is not None:
            raise self._too_big(needed)
        raise scheduler.failure("timeout", f"the kernel is still running after {timeout:g} s in the emulator")

    def _time_left_in_loops(self, progress: Progress, scheduler: Scheduler, turns: int = 0) -> float | None:
        running = {cta.position for each in (scheduler, *self.resident) for cta in each.cluster.ctas}
        if (left := progress.seconds_left(running, turns)) is None:
            return None
        begun = self.finished + self.machine.cancelled + len(self.resident) + self.width
        return left + max(self.total - begun, 0) / self.width * (time.monotonic() - self.last_finish + left)

    def _too_big(self, seconds_left: float) -> TooBig:
        cluster = self.machine.launch.cluster
        needed = time.monotonic() - self.started + seconds_left
        return TooBig(
            f"this launch would take about {math.ceil(needed)} s to emulate, and the timeout is "
            f"{self.machine.conditions.timeout:g} s ({self.finished * cluster} of {self.total * cluster} "
            "CTAs were run); make the grid or the problem smaller, raise --timeout, or run it on a GPU"
        )

    def _report_spin(self) -> None:
        cluster, resident = self.machine.launch.cluster, self.resident
        headline = "the kernel spins on memory that nothing will change"
        if unstarted := self.total - self.finished - self.machine.cancelled - len(resident):
            headline += f" while {unstarted * cluster} CTAs cannot start"
        failure = resident[0].failure("deadlock", headline)
        if len(resident) > 1:
            failure.message += f"\n  {(len(resident) - 1) * cluster} more CTA(s) are stuck too."
        raise failure
