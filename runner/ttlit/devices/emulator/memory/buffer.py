"""One allocation in global memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.memory.access_log import Mode
from ttlit.devices.emulator.memory.scratchpad import VERBS
from ttlit.devices.emulator.memory.shadow import Clash, Shadow
from ttlit.devices.emulator.order.clocks import Actor
from ttlit.devices.emulator.registers import Origin, Undefined
from ttlit.devices.emulator.reports import Side
from ttlit.launch.memory import Allocation

if TYPE_CHECKING:
    from ttlit.devices.emulator.machine import Machine


class Buffer:
    """Accesses are lists of runs of `size` bytes: run `n` starts at byte `n * size`."""

    def __init__(self, machine: Machine, allocation: Allocation, base: int) -> None:
        self.machine = machine
        self.name = allocation.name
        self.data = allocation.data
        self.base = base
        self.end = base + len(self.data)
        self.writable = allocation.writable
        self._unwritten = None if allocation.initialized else np.full(len(self.data), 0xFF, np.uint8)
        # What no one may change cannot race.
        checked = allocation.writable and "race" not in machine.settings.allow
        self._shadow = Shadow(machine.stamps, len(self.data)) if checked else None

    def name_cell(self, offset: int) -> str:
        return f"`{self.name}` in global memory (byte {offset})"

    def read(
        self, actor: Actor, runs: Array, size: int, warp_of: Array, mode: Mode
    ) -> tuple[Array, Undefined | None]:
        undefined = self._check_read(actor, runs, size, warp_of, mode) if self._shadow else None
        values = _in_runs(self.data, size).take(runs, axis=0)
        if self._unwritten is None:
            return values, undefined
        bits = _in_runs(self._unwritten, size).take(runs, axis=0)
        if not np.count_nonzero(bits):
            return values, undefined
        if undefined is not None:
            return values, Undefined(bits | undefined.bits, undefined.origin)
        run, byte = np.argwhere(bits)[0]
        where = self.name_cell(runs[run] * size + byte)
        origin = Origin.unwritten(actor, where)
        return values, Undefined(bits, origin)

    def write(self, actor: Actor, runs: Array, values: Array, warp_of: Array, mode: Mode) -> None:
        size = values.shape[1]
        memory = _in_runs(self.data, size)
        if not self.writable:
            differing = np.argwhere(memory.take(runs, axis=0) != values)
            if len(differing):
                offset = runs[differing[0, 0]] * size + differing[0, 1]
                message = f"changes byte {offset} of `{self.name}`, an input that must come back unchanged"
                actor.cta.fail("mismatch", message, actor.lanes)
            return
        if self._shadow:
            changed = memory.take(runs, axis=0) != values if mode == "write" else None
            if changed is not None and self._unwritten is not None:
                changed |= _in_runs(self._unwritten, size).take(runs, axis=0) != 0
            self._check_write(actor, runs, size, warp_of, mode, changed)
        memory[runs] = values
        self.machine.stores += mode == "write"
        if self._unwritten is not None:
            _in_runs(self._unwritten, size)[runs] = 0
        if self._shadow and mode == "write" and memory.take(runs, axis=0).tobytes() != values.tobytes():
            run, byte = np.argwhere(memory[runs] != values)[0]
            where = self.name_cell(runs[run] * size + byte)
            reports.disagreement(actor, where, warp_of[runs == runs[run]].tolist())

    def _check_read(
        self, actor: Actor, runs: Array, size: int, warp_of: Array, mode: Mode
    ) -> Undefined | None:
        """What races within a cluster is undefined, and is reported only if it is used."""
        assert self._shadow is not None
        races = []
        for clash in self._shadow.access(actor, runs, size, warp_of, mode):
            if not (clash.is_nearby and mode == "read" and actor.stream is None):
                self._report(actor, clash, runs * size, warp_of, mode)
            flags = np.zeros((len(runs), size), np.bool_)
            flags[clash.runs] = clash.cells.repeat(size // clash.cells.shape[1], axis=1)
            races.append((clash.earlier, flags))
        past = len(races)
        if mode == "read":
            races += self.machine.overtakers.of_read(self.base, actor, runs, size, warp_of)
        if not races:
            return None
        write, flags = races[0]
        run, byte = np.argwhere(flags)[0]
        read = Side.of(actor, "read", warp_of[flags.any(axis=1)].tolist())
        sides = (write, read) if past else (read, write)
        message = reports.race_message(self.machine, self.name_cell(runs[run] * size + byte), *sides)
        bits = -np.logical_or.reduce([flags for _, flags in races]).astype(np.uint8)
        return Undefined(bits, Origin(message, "race", sides[1].pc))

    def _check_write(
        self, actor: Actor, runs: Array, size: int, warp_of: Array, mode: Mode, changed: Array | None
    ) -> None:
        assert self._shadow is not None
        for clash in self._shadow.access(actor, runs, size, warp_of, mode, changed):
            if not (clash.is_nearby and clash.mode == "read"):
                self._report(actor, clash, runs * size, warp_of, mode)
            side = Side.of(actor, VERBS[mode], warp_of[clash.runs].tolist())
            self.machine.overtakers.add(
                self.base, actor, side, runs[clash.runs, None] * size + np.arange(size)
            )

    def _report(self, actor: Actor, clash: Clash, offsets: Array, warp_of: Array, mode: Mode) -> None:
        later = Side.of(actor, VERBS[mode], warp_of[clash.runs].tolist())
        reports.race(actor.cta, self.name_cell(offsets[clash.runs[0]]), clash.earlier, later)


def _in_runs(data: Array, size: int) -> Array:
    return data[: len(data) - len(data) % size].reshape(-1, size)
