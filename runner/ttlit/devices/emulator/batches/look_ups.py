"""Loads and atomics at shared addresses that depend on data, as in gathers and histograms.

Each member has its own data, but all share one log. There, every warp counts as touching all the bytes from
the lowest address to the highest.
"""

from __future__ import annotations

import numpy as np

from ttlit.devices.emulator.batches.batch import Batch, Diverged, Unbatchable
from ttlit.devices.emulator.lanes import Array, as_items
from ttlit.devices.emulator.memory.access_log import Mode
from ttlit.devices.emulator.memory.addresses import RANK_SHIFT
from ttlit.devices.emulator.memory.buffer import span_of
from ttlit.devices.emulator.memory.shared import span
from ttlit.devices.emulator.memory.updates import Update
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import Data, Undefined


class LookUps:
    """In the CTA's own shared memory. Values are [member, lane, byte]."""

    def __init__(self, actor: Actor, batch: Batch, addresses: Array, size: int) -> None:
        self._actor, self._batch, self._size = actor, batch, size
        self._addresses = batch.widened(addresses)
        self._memory = actor.cta.memories.shared[actor.cta.rank]
        self._active = np.ones(self._addresses.shape, np.bool_) if batch.active is None else batch.active

    def _runs(self, mode: Mode) -> tuple[Array, Array]:
        """The memories of all members as one list of runs, and the run of each active lane."""
        memory, cells = self._memory, self._addresses[self._active] - (self._actor.cta.rank << RANK_SHIFT)
        ends = span_of(cells, self._size)
        if not ends or ends[0] < memory.start or ends[1] > memory.end:
            raise Unbatchable("a shared address is wrong")
        whole = span(ends[0], ends[1] - ends[0])
        if not memory.is_defined(whole) or (
            mode == "read" and memory.hazards.may_be_among_lanes(self._actor)
        ):
            raise Diverged(np.where(self._active, self._addresses, 0))
        self._actor.cta.reporter.is_vague = True
        data = memory.lend(self._actor, self._batch, whole, mode)
        starts = np.nonzero(self._active)[0] * data.shape[1]
        return data.reshape(-1, self._size), (starts + cells) // self._size

    def _spread(self, rows: Array) -> Array:
        values = np.zeros((*self._active.shape, self._size), np.uint8)
        as_items(values)[self._active] = as_items(rows)
        return values

    def read(self, actor: Actor, mode: Mode) -> Data:
        memory, runs = self._runs(mode)
        return self._spread(memory.take(runs, axis=0)), None

    def write(self, actor: Actor, values: Array, undefined: Undefined | None, mode: Mode) -> None:
        raise Diverged(self._addresses)  # which bytes are defined would differ

    def update(self, update: Update, inputs: list[Array], is_used: bool) -> Array:
        memory, runs = self._runs("update")
        operands = [self._batch.widened(each, 2)[self._active] for each in inputs]
        old, new = update.in_turn(runs, memory.take(runs, axis=0), operands)
        as_items(memory)[runs] = as_items(new)
        return self._spread(old)
