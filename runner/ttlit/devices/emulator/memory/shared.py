"""A CTA's shared memory. Its cells are bytes, numbered by the low 24 bits of their address."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.memory.access_log import Access, Mode
from ttlit.devices.emulator.memory.addresses import SHARED_START
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.memory.hazards import SharedHazards
from ttlit.devices.emulator.memory.scratchpad import Scratchpad
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.mbarrier import Mbarrier
from ttlit.devices.emulator.reports import Position


@lru_cache(maxsize=4096)
def span(start: int, size: int) -> Footprint:
    """The bytes from `start` on, in runs as long as their alignment allows."""
    run = min((start | size) & -(start | size), 1024)
    return Footprint(np.arange(start, start + size, run), run)


class SharedMemory(Scratchpad):
    def __init__(
        self, end: int, checks_races: bool, position: Position, in_cluster: bool, has_tmem: bool
    ) -> None:
        super().__init__(-(-end // 1024) * 1024, np.uint8, checks_races)
        self.reach(self.cells)
        self.start: int = SHARED_START
        self.end: int = end
        self.has_ended = False  # of its CTA
        self.position = position
        self._in_cluster = in_cluster
        self.mbarriers: dict[int, Mbarrier] = {}
        self._mbarrier_bits = 0
        self.hazards = SharedHazards(self.log, has_tmem)

    def name_cell(self, cell: int) -> str:
        owner = f" of CTA {self.position}" if self._in_cluster else ""
        return f"shared memory{owner} (byte {cell - self.start})"

    def set_mbarrier(self, cell: int, barrier: Mbarrier | None) -> None:
        if barrier is not None:
            self.mbarriers[cell] = barrier
            self._mbarrier_bits |= 0xFF << cell
            self.forget(span(cell, 8))
        elif self.mbarriers.pop(cell, None):
            self._mbarrier_bits ^= 0xFF << cell

    def overwritten(self, actor: Actor, footprint: Footprint) -> None:
        """Until `mbarrier.inval`, a GPU may write an mbarrier back over its bytes, even an unused one."""
        if hit := self._mbarrier_bits & footprint.bits:
            for cell in [cell for cell in self.mbarriers if hit >> cell & 0xFF]:
                message = (
                    f"overwrites the mbarrier initialized at {self.mbarriers[cell].made_at}, which was never "
                    "invalidated; a GPU can write that mbarrier back over the data at any time"
                )
                actor.cta.breach("live mbarrier", message, actor.lanes, harmful=True)
                self.set_mbarrier(cell, None)

    def contested(self, actor: Actor, footprint: Footprint, mode: Mode) -> int:
        """To a tile, the address that `tcgen05.alloc` left is as good as unwritten, whenever it came."""
        if actor.stream is not None and mode == "read":
            return self.hazards.but_for_addresses(footprint.bits)
        return footprint.bits

    def check_hazards(self, actor: Actor, footprint: Footprint, mode: Mode) -> None:
        for hazard, found, harmful in self.hazards.check(Access(actor, footprint, mode)):
            reports.breach(actor.cta, hazard, *self.sides(found, actor, mode), harmful)

    def check_bounds(self, actor: Actor, footprint: Footprint) -> None:
        if footprint.low < self.start or footprint.high > self.end:
            touched = f"bytes {footprint.low - self.start} to {footprint.high - self.start - 1}"
            message = f"reaches {touched} of shared memory, which has {self.end - self.start} bytes"
            actor.cta.fail("out of bounds", message, actor.lanes)
        if self.has_ended:
            message = f"reaches the shared memory of CTA {self.position}, which has ended"
            actor.cta.report("race", message, actor.lanes)
