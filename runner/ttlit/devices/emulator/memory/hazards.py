"""Accesses to shared memory that are ordered, but not in the way that the ISA asks for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ttlit.base.waivers import Hazard
from ttlit.devices.emulator.lanes import WARP, Array
from ttlit.devices.emulator.memory.access_log import CONFLICTS, Access, AccessLog, Conflict, Mode
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.clocks import CP_ASYNC, Stream

Breach = tuple[Hazard, Conflict, bool]  # with whether it is harmful
_WRITES: tuple[Mode, ...] = ("write", "update")
_DATA: tuple[Mode, ...] = (*_WRITES, "read")


class SharedHazards:
    def __init__(self, log: AccessLog, has_tmem: bool) -> None:
        self._log = log
        self._has_tmem = has_tmem
        self._ordinary = 0  # the cells whose last write was an ordinary one
        self._copied = 0  # those whose last write was a `cp.async`
        self._slots = 0  # those in which a `tcgen05.alloc` has left its address
        self._last_write = 0  # the time of the last ordinary one

    def add_slot(self, footprint: Footprint) -> None:
        """Every Triton reuses these bytes with no fence, also after handing the address on through them."""
        self._slots |= footprint.bits
        self._ordinary &= ~footprint.bits

    def _but_for_slots(self, cells: int) -> int:
        slots = cells & self._slots
        return cells ^ slots if slots else cells

    def but_for_addresses(self, cells: int) -> int:
        """Leaves out the slots that no ordinary write has turned into data."""
        slots = cells & self._slots
        return cells ^ slots ^ slots & self._ordinary if slots else cells

    def may_be_among_lanes(self, reader: Actor) -> bool:
        """Whether anything was written since its lanes last met."""
        return bool(self._last_write > reader.cta.clocks.met[reader.party.rows[0]])

    def check(self, access: Access) -> list[Breach]:
        actor, footprint, mode = access
        if mode not in _DATA:
            return []
        stream, clocks = actor.stream, actor.cta.clocks
        found: list[Breach] = []
        if stream is not None and stream.async_proxy:
            found = self._unfenced(access)
        elif stream is None and mode == "read" and self.may_be_among_lanes(actor):
            found = self._among_lanes(access)
        if clocks.columns.strong:
            modes = [each for each in CONFLICTS[mode] if each in _DATA]
            cells = self._but_for_slots(footprint.bits)
            found += self._search("barrier order", access, modes, cells, None, clocks.columns.strong)
        if mode != "read":
            self._wrote(stream, footprint.bits)
            self._last_write = actor.time if stream is None else self._last_write
        return found

    def _wrote(self, stream: Stream | None, cells: int) -> None:
        if stream is None:
            self._ordinary |= cells
        else:
            self._ordinary ^= self._ordinary & cells
        if stream is CP_ASYNC:
            self._copied |= cells
        else:
            self._copied ^= self._copied & cells

    def _search(
        self,
        hazard: Hazard,
        access: Access,
        modes: Sequence[Mode],
        cells: int,
        stream: Stream | None,
        shift: int,
    ) -> list[Breach]:
        if not cells or not access.actor.cta.reporter.watches(hazard, access.actor.pc):
            return []
        found = self._log.uncovered(access, modes, cells, stream, shift)
        # What `cp.async` wrote has been misread on a B200, and never yet on an H100.
        harmful = self._has_tmem if hazard == "cp.async fence" else hazard in ("proxy fence", "refill fence")
        return [(hazard, found, harmful)] if found else []

    def _unfenced(self, access: Access) -> list[Breach]:
        cells, shift = access.footprint.bits, access.actor.cta.clocks.columns.warps
        copied = self._search("cp.async fence", access, _WRITES, cells & self._copied, CP_ASYNC, 1)
        if access.mode == "read":
            return self._search("proxy fence", access, _WRITES, cells & self._ordinary, None, shift) + copied
        cells = self._but_for_slots(cells)
        refilled = self._search("refill fence", access, ("read",), cells, None, shift)
        return refilled + copied + self._search("overwrite fence", access, _WRITES, cells, None, shift)

    def _among_lanes(self, read: Access) -> list[Breach]:
        """A lane reads what another lane of its warp wrote since they last met at a barrier."""
        actor, footprint, _ = read
        met = actor.cta.clocks.met[actor.party.index]
        writes = [
            each for each in self._log.writes_since(actor, met.max()) if each.footprint.bits & footprint.bits
        ]
        if not writes or not actor.cta.reporter.watches("warp sync", actor.pc):
            return []
        threads, cells = _by_thread(footprint)
        written = [_by_thread(each.footprint) for each in writes]
        own = np.isin(threads << 32 | cells, np.concatenate([by << 32 | at for by, at in written]))
        for write, (by, at) in zip(writes, written, strict=True):
            passed = np.flatnonzero(~own & np.isin(threads // WARP << 32 | cells, by // WARP << 32 | at))
            if len(passed):
                warps = (threads[passed] // WARP).tolist()
                return [("warp sync", Conflict(write, warps, warps, int(cells[passed[0]])), False)]
        return []


def _by_thread(footprint: Footprint) -> tuple[Array, Array]:
    """Each cell that an ordinary access touches, after the thread that does."""
    assert footprint.threads is not None
    return footprint.threads.repeat(footprint.size), footprint.cells().ravel()
