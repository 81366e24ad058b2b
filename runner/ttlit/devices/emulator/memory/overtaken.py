"""Reads of global memory that a later write of the same cluster does not wait for.

Triton loads a small tensor in every warp, and stores it from one. So an update in place races with the
other warps' loads, whose values nobody uses. Such a race counts only if the value does matter. The
write shows the race too late to follow the value, so the launch is run again with these writes known.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.reports import Side


class _Write(NamedTuple):
    time: int
    side: Side
    offsets: Array  # of its bytes, ascending
    known: Array  # for each row of the cluster, up to when all the writers were ordered after it


class Overtakers:
    def __init__(self) -> None:
        self.replaying = False
        self._writes: dict[tuple[int, int], deque[_Write]] = {}  # by buffer and cluster, oldest first

    def __bool__(self) -> bool:
        return bool(self._writes)

    def add(self, buffer: int, actor: Actor, side: Side, offsets: Array) -> None:
        if not self.replaying:
            clocks, rows = actor.cta.clocks, np.unique(side.warps) + actor.cta.first_row
            known = np.min([actor.cta.releases.known(row)[: clocks.columns.warps] for row in rows], axis=0)
            write = _Write(actor.time, side, np.unique(offsets), known)
            self._writes.setdefault((buffer, actor.cta.releases.cluster), deque()).append(write)

    def of_read(
        self, buffer: int, actor: Actor, runs: Array, size: int, warp_of: Array
    ) -> Iterator[tuple[Side, Array]]:
        """The writes that will race with this read, each with a flag for every byte that it reads."""
        writes = self._writes.get((buffer, actor.cta.releases.cluster)) if self.replaying else None
        if not writes:
            return
        while writes and writes[0].time < actor.time:
            writes.popleft()
        offsets = runs[:, None] * size + np.arange(size)
        low, high = offsets.min(), offsets.max()
        for write in writes:
            if write.offsets[0] <= high and low <= write.offsets[-1]:
                unordered = write.known[warp_of + actor.cta.first_row] < actor.time
                flags = np.isin(offsets, write.offsets) & unordered[:, None]
                if flags.any():
                    yield write.side, flags
                    return
