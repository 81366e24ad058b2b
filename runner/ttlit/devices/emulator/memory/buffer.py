"""One allocation in global memory."""

from __future__ import annotations

from functools import cache

import numpy as np

from ttlit.base.waivers import Hazard
from ttlit.devices.emulator import reports
from ttlit.devices.emulator.lanes import Array, as_items
from ttlit.devices.emulator.memory.access_log import Mode
from ttlit.devices.emulator.memory.overtaken import Overtakers
from ttlit.devices.emulator.memory.scratchpad import VERBS
from ttlit.devices.emulator.memory.shadow import Clash, Shadow, Stamps
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import Data, Origin, Undefined
from ttlit.devices.emulator.reports import Side
from ttlit.launch.memory import Allocation

_Breach = tuple[Hazard, int, Side]  # with the byte, and the earlier access


class Buffer:
    """Accesses are lists of runs of `size` bytes: run `n` starts at byte `n * size`."""

    def __init__(self, allocation: Allocation, base: int, stamps: Stamps | None, overtakers: Overtakers):
        """Without `stamps`, races are not looked for."""
        self.name = allocation.name
        self.data = allocation.data
        self.base = base
        self.end = base + len(self.data)
        self.writable = allocation.writable
        self._unwritten = None if allocation.initialized else np.full(len(self.data), 0xFF, np.uint8)
        self._handed_on = allocation.unwritten
        if allocation.unwritten is not None:
            self._unwritten = allocation.unwritten.copy()
        # What no one may change cannot race.
        self._shadow = Shadow(stamps, len(self.data)) if stamps and self.writable else None
        self._overtakers = overtakers
        self._has_narrow_atomics = False

    def name_cell(self, offset: int) -> str:
        return f"`{self.name}` in global memory (byte {offset})"

    def hand_on(self) -> None:
        """To the next launch."""
        if self._handed_on is not None and self._unwritten is not None:
            self._handed_on[:] = self._unwritten

    def has_unwritten(self, runs: Array, size: int) -> bool:
        return self._unwritten is not None and bool(in_runs(self._unwritten, size).take(runs, axis=0).any())

    def read(self, actor: Actor, runs: Array, size: int, warp_of: Array, mode: Mode) -> Data:
        undefined = self._check_read(actor, runs, size, warp_of, mode) if self._shadow else None
        values = in_runs(self.data, size).take(runs, axis=0)
        if self._unwritten is None:
            return values, undefined
        bits = in_runs(self._unwritten, size).take(runs, axis=0)
        if not np.count_nonzero(bits):
            return values, undefined
        if undefined is not None:
            return values, Undefined(bits | undefined.bits, undefined.origin)
        run, byte = np.argwhere(bits)[0]
        return values, Undefined(bits, Origin.unwritten(actor, self.name_cell(runs[run] * size + byte)))

    def write(self, actor: Actor, runs: Array, values: Array, warp_of: Array, mode: Mode) -> None:
        size = values.shape[1]
        memory = in_runs(self.data, size)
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
                changed |= in_runs(self._unwritten, size).take(runs, axis=0) != 0
            self._check_write(actor, runs, size, warp_of, mode, changed)
        as_items(memory)[runs] = as_items(values)
        actor.cta.clocks.timeline.stores += mode == "write"
        if self._unwritten is not None:
            as_items(in_runs(self._unwritten, size))[runs] = bytes(size)
        if self._shadow and mode == "write" and memory.take(runs, axis=0).tobytes() != values.tobytes():
            run, byte = np.argwhere(memory[runs] != values)[0]
            where = self.name_cell(runs[run] * size + byte)
            reports.disagreement(actor, where, warp_of[runs == runs[run]].tolist())

    def _check_read(
        self, actor: Actor, runs: Array, size: int, warp_of: Array, mode: Mode
    ) -> Undefined | None:
        """What races within a cluster is undefined, and is reported only if it is used."""
        assert self._shadow is not None
        races, breaches = [], self._breaches(actor, runs, size, warp_of, mode)
        for clash in self._shadow.access(actor, runs, size, warp_of, mode):
            if not (clash.is_nearby and mode == "read" and actor.stream is None):
                self._report(actor, clash, runs * size, warp_of, mode)
            flags = np.zeros((len(runs), size), np.bool_)
            flags[clash.runs] = clash.cells.repeat(size // clash.cells.shape[1], axis=1)
            races.append((clash.earlier, flags))
        self._report_breaches(actor, breaches, mode)
        past = len(races)
        if mode == "read":
            races += self._overtakers.of_read(self.base, actor, runs, size, warp_of)
        if not races:
            return None
        write, flags = races[0]
        run, byte = np.argwhere(flags)[0]
        read = Side.of(actor, "read", warp_of[flags.any(axis=1)].tolist())
        sides = (write, read) if past else (read, write)
        message = reports.race_message(actor.cta.reporter, self.name_cell(runs[run] * size + byte), *sides)
        bits = -np.logical_or.reduce([flags for _, flags in races]).astype(np.uint8)
        return Undefined(bits, Origin(message, "race", sides[1].pc))

    def _check_write(
        self, actor: Actor, runs: Array, size: int, warp_of: Array, mode: Mode, changed: Array | None
    ) -> None:
        assert self._shadow is not None
        breaches = self._breaches(actor, runs, size, warp_of, mode)
        for clash in self._shadow.access(actor, runs, size, warp_of, mode, changed):
            if not (clash.is_nearby and clash.mode == "read"):
                self._report(actor, clash, runs * size, warp_of, mode)
            side = Side.of(actor, VERBS[mode], warp_of[clash.runs].tolist())
            self._overtakers.add(self.base, actor, side, runs[clash.runs, None] * size + np.arange(size))
        self._report_breaches(actor, breaches, mode)

    def _breaches(self, actor: Actor, runs: Array, size: int, warp_of: Array, mode: Mode) -> list[_Breach]:
        """They are found before an access is recorded, and reported if it is no race."""
        assert self._shadow is not None
        cta = actor.cta
        if actor.stream is not None and actor.stream.async_proxy:
            found = self._shadow.ordinary_write_since(cta.clocks.timeline.global_proxy_fence, runs, size)
            return [("global proxy fence", runs[found[0]] * size, found[1])] if found else []
        if mode != "update":
            return []
        own = _scope(cta.reporter.instructions[actor.pc].name)
        self._has_narrow_atomics |= own != "gpu"
        if self._has_narrow_atomics and cta.reporter.watches("atomic scope", actor.pc):
            for clash in self._shadow.unordered_updates(actor, runs, size, warp_of):
                scopes = own, _scope(cta.reporter.instructions[clash.earlier.pc].name)
                in_other_cta = clash.earlier.position != cta.position
                if ("cta" in scopes and in_other_cta) or ("cluster" in scopes and not clash.is_nearby):
                    return [("atomic scope", runs[clash.runs[0]] * size, clash.earlier)]
        return []

    def _report_breaches(self, actor: Actor, breaches: list[_Breach], mode: Mode) -> None:
        for hazard, offset, earlier in breaches:
            later = Side.of(actor, VERBS[mode], actor.lanes.warps)
            reports.breach(actor.cta, hazard, self.name_cell(offset), earlier, later)

    def _report(self, actor: Actor, clash: Clash, offsets: Array, warp_of: Array, mode: Mode) -> None:
        later = Side.of(actor, VERBS[mode], warp_of[clash.runs].tolist())
        reports.race(actor.cta, self.name_cell(offsets[clash.runs[0]]), clash.earlier, later)


@cache
def _scope(spelling: str) -> str:
    return next((word for word in spelling.split(".") if word in ("cta", "cluster")), "gpu")


def in_runs(data: Array, size: int) -> Array:
    return data[: len(data) - len(data) % size].reshape(-1, size)


def span_of(addresses: Array, size: int) -> tuple[int, int] | None:
    """The lowest address and the end of the highest, if all are aligned."""
    if size > 1 and int(np.bitwise_or.reduce(addresses)) % size:
        return None
    return int(addresses[addresses.argmin()]), int(addresses[addresses.argmax()]) + size
