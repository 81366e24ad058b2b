"""Runs a launch, and runs it again where only hindsight can tell a race from something else."""

from __future__ import annotations

import gc
import time
from dataclasses import replace
from functools import lru_cache

from ttlit.base.errors import CannotJudge, Failure, Problem
from ttlit.devices.device import Conditions, Outcome
from ttlit.devices.emulator.batches.batch import Unbatchable
from ttlit.devices.emulator.batches.ownership import SpareReads
from ttlit.devices.emulator.batches.waves import Hindsight, Waves, widest_wave
from ttlit.devices.emulator.grid import Grid, TooBig
from ttlit.devices.emulator.loader import load
from ttlit.devices.emulator.machine import Machine
from ttlit.devices.emulator.memory.overtaken import Overtakers
from ttlit.devices.emulator.program import Program
from ttlit.devices.emulator.ptx.parser import parse
from ttlit.devices.emulator.table import INSTRUCTIONS
from ttlit.launch.ptx_launch import PtxLaunch

_PRINTED_LINES_IN_FAILURE = 20
_SECONDS_FOR_HINDSIGHT = 10
_TRIES_IN_BATCHES = 4


@lru_cache(maxsize=16)
def _decoded(ptx: str, entry: str) -> Program:
    """A program launches the same kernels again and again."""
    was_collecting = gc.isenabled()
    gc.disable()  # all that decoding makes stays alive, so collections would only slow it
    try:
        return Program(parse(ptx), entry, INSTRUCTIONS)
    finally:
        if was_collecting:
            gc.enable()


class Emulation:
    machine: Machine  # of the latest run

    def __init__(self, launch: PtxLaunch) -> None:
        self.started = time.monotonic()
        self.launch = launch
        self.program = _decoded(launch.ptx, launch.entry)
        self.initial = [(each.data, each.data.copy()) for each in launch.allocations if each.writable]
        self.suspects: list[int] = []  # the clusters at which batches stopped
        self.only: list[int] = []  # the clusters to run, if not all

    def run(self, conditions: Conditions) -> Outcome:
        try:
            if not self._passes_in_batches(conditions):
                self._run_in_turn(conditions)
        except Failure as failure:
            machine = self.machine
            found = self._race_behind(machine, conditions) or failure
            lines = "".join(machine.printed).splitlines()[-_PRINTED_LINES_IN_FAILURE:]
            printed = "".join(f"\n    {line}" for line in lines)
            message = found.message + (f"\n  The last that the kernel printed:{printed}" if lines else "")
            raise Failure(found.kind, message, found.line) from None
        for buffer in self.machine.buffers.values():
            buffer.hand_on()
        return Outcome("".join(self.machine.printed), self.machine.reporter.notes_by_line())

    def _passes_in_batches(self, conditions: Conditions) -> bool:
        """False leaves the verdict, and the whole timeout, to a run of one cluster at a time."""
        width = 1 if conditions.schedule is not None else widest_wave(self.launch, self.program)
        if width == 1:
            return False
        spare = SpareReads(matter="race" not in conditions.allow)
        # A mark that is waived could hide that of a race.
        for _ in range(1 if "uninitialized" in conditions.allow else _TRIES_IN_BATCHES):
            self._load(conditions, Overtakers(), spare)
            waves = Waves(self.machine, self.started, width)
            try:
                waves.run()
                return True
            except Hindsight:
                spare.has_news = False
            except TooBig:
                raise
            except (Unbatchable, Problem):
                self.suspects = waves.suspects if waves.finished else []
                break
        self.started = time.monotonic()
        return False

    def _run_in_turn(self, conditions: Conditions) -> None:
        """If that takes too long, it may still show a fault that batches have come near to."""
        try:
            self._run_checked(conditions)
        except TooBig:
            if self.suspects:  # a GPU may well start these first
                self.only, self.started = self.suspects, time.monotonic()
                try:
                    self._run_checked(conditions)
                except Problem as problem:
                    if isinstance(problem, Failure) and problem.kind not in ("deadlock", "timeout"):
                        raise
            raise

    def _run_checked(self, conditions: Conditions) -> None:
        overtakers = Overtakers()
        self._run_once(conditions, overtakers)
        if overtakers:
            overtakers.replaying = True
            self._run_once(conditions, overtakers)

    def _load(self, conditions: Conditions, overtakers: Overtakers, spare: SpareReads | None = None) -> None:
        for data, start in self.initial:
            data[:] = start
        self.machine = Machine(self.launch, conditions, self.program, overtakers, spare)
        load(self.machine)

    def _run_once(self, conditions: Conditions, overtakers: Overtakers) -> None:
        self._load(conditions, overtakers)
        Grid(self.machine, self.started, self.only).run()

    def _race_behind(self, failed: Machine, conditions: Conditions) -> Failure | None:
        """A read that finds nothing written may just have come before the write that it races with."""
        if failed.reporter.early_read is None or "race" in conditions.allow:
            return None
        timeout = min(conditions.timeout, 3 * (time.monotonic() - self.started) + _SECONDS_FOR_HINDSIGHT)
        try:
            self._run_checked(
                replace(conditions, timeout=timeout, allow=conditions.allow | {"uninitialized"})
            )
        except Failure as failure:
            if failure.kind == "race" and failed.reporter.early_read in self.machine.reporter.racing:
                return failure
        except CannotJudge:
            pass
        return None
