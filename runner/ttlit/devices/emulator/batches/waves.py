"""Runs a launch in waves of consecutive clusters. A wave starts as one batch, and ends before the next."""

from __future__ import annotations

import math
import time
from functools import cache, partial

import numpy as np

from ttlit.devices.emulator.batches import forks
from ttlit.devices.emulator.batches.batch import Batch, Diverged, Unbatchable
from ttlit.devices.emulator.batches.ownership import MAX_CLUSTERS
from ttlit.devices.emulator.grid import Grid
from ttlit.devices.emulator.machine import Machine
from ttlit.devices.emulator.memory.tensor_memory import LANES
from ttlit.devices.emulator.program import Program
from ttlit.devices.emulator.scheduler import Scheduler
from ttlit.launch.ptx_launch import PtxLaunch

_FEWEST_CLUSTERS = 4  # below this, the members' axis costs more than it saves
_THREADS = 1 << 14  # with more, a step's arrays no longer fit the cache
_BYTES = 128 << 20
_STEPS_IN_A_FORK = 1000  # that take as long
_FREE_FORKS = 3


class Hindsight(Exception):
    """The wave has found reads whose values should have been followed from its start."""


def widest_wave(launch: PtxLaunch, program: Program) -> int:
    """How many clusters may run in step; 1 if that is not worth it."""
    total = math.prod(launch.grid) // launch.cluster
    if not _FEWEST_CLUSTERS <= total <= MAX_CLUSTERS:
        return 1
    has_tmem = any(each.name.startswith("tcgen05.alloc") for each in program.instructions)
    size = program.bytes_per_cta(launch) + has_tmem * 4 * LANES * program.tensor_memory_columns
    threads = min(launch.threads, 256) if program.dispatches else launch.threads  # in one partition
    most = min(_THREADS // threads, _BYTES // size // launch.cluster, total)
    return most if most >= _FEWEST_CLUSTERS else 1


@cache
def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it stops handing smaller ones back to the kernel at once.

    Faulting them in again would take a third of the time.
    """
    np.empty(30 << 20, np.uint8)


class Waves(Grid):
    def __init__(self, machine: Machine, started: float, width: int) -> None:
        super().__init__(machine, started)
        assert machine.batched is not None
        self.memory = machine.batched
        machine.steps = list(machine.program.liveness.steps)
        self.width = math.ceil(self.total / math.ceil(self.total / width))
        self.credit = _FREE_FORKS * _STEPS_IN_A_FORK  # the steps that batches have saved, less their forks
        self.last_sign_of_life = self.first_start

    @property
    def suspects(self) -> list[int]:
        """The clusters of the latest wave, and of the two that it most likely races with."""
        firsts = {0, max(self.finished - self.width, 0), self.finished}
        return [n for first in sorted(firsts) for n in range(first, min(first + self.width, self.total))]

    def _run_all(self) -> None:
        _keep_freed_memory()
        for first in range(0, self.total, self.width):
            numbers = np.arange(first, min(first + self.width, self.total), dtype=np.int32)
            self.resident.append(Scheduler(self.machine, first, None, Batch(numbers)))
            while self.resident:
                # Lowest first, so that a fault that they share is met in the CTA that would report it.
                scheduler = min(self.resident, key=lambda each: each.cluster.number)
                self.resident.remove(scheduler)
                self._run_batch(scheduler)
            if self.memory.spare.has_news:
                raise Hindsight
            self.memory.end_wave()
            self._count_finished(len(numbers))

    def _check_time(self, scheduler: Scheduler) -> None:
        """The run that reports a hang takes the whole timeout, so this one gives up well before."""
        now, timeout = time.monotonic(), self.machine.conditions.timeout
        if self.progress and now > max(self.last_sign_of_life, self.progress.started) + timeout / 4:
            if self._time_left_in_loops(self.progress, scheduler) is None:
                raise Unbatchable("it may hang")
            self.last_sign_of_life = now
        super()._check_time(scheduler)

    def _run_batch(self, scheduler: Scheduler) -> None:
        batch = scheduler.cluster.batch
        assert batch is not None
        self.machine.reporter.cluster = scheduler.cluster.number
        self.machine.check_time = partial(self._check_time, scheduler)
        try:
            has_ended, parts = scheduler.run(self._check_time), []
        except Diverged as diverged:
            has_ended, parts = False, forks.parts_of(scheduler, diverged)
        self.credit += scheduler.steps_taken * (batch.size - 1) - len(parts[1:]) * _STEPS_IN_A_FORK
        scheduler.steps_taken = 0
        if has_ended:
            self._retire(scheduler)
            del self.machine.spare_registers[self.machine.launch.cluster :]  # each split has made more
            self.last_sign_of_life = time.monotonic()
        elif not parts:
            raise Unbatchable("a cluster waits for another")
        elif self.credit < 0:
            raise Unbatchable("the clusters have too little in common")
        else:
            self.resident += forks.split(scheduler, parts)
