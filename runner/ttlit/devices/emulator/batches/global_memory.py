"""A batch's accesses to global memory: those of all members go as one list."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.batches.batch import Batch, Diverged, Unbatchable
from ttlit.devices.emulator.batches.ownership import Access, History, Ownership, SpareReads
from ttlit.devices.emulator.lanes import Array, as_items, flags_of
from ttlit.devices.emulator.memory.access_log import Mode
from ttlit.devices.emulator.memory.addresses import REGION_BITS
from ttlit.devices.emulator.memory.buffer import Buffer, in_runs, span_of
from ttlit.devices.emulator.memory.updates import Update
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import Data, Origin, Undefined

_MAX_QUEUED_BYTES = 256 << 20


class _Queued(NamedTuple):
    access: Access
    update: Update
    inputs: list[Array]


@dataclass(eq=False)
class _Tracked:
    """What is known of a buffer that can be written."""

    ownership: Ownership
    queues: bool | None = None  # whether its atomics wait for the end of the wave, once it has had any
    queue: list[_Queued] = field(default_factory=list)


class GlobalMemory:
    def __init__(self, buffers: dict[int, Buffer], spare: SpareReads) -> None:
        self.buffers = buffers
        self.spare = spare
        self._tracked: dict[Buffer, _Tracked] = {}
        self._queued_bytes = 0

    def listed(
        self, actor: Actor, addresses: Array, size: int, warp_of: Array, members: Array | None
    ) -> Listed:
        """`members` gives the place in the batch of each address's CTA. Without it, each CTA has them all."""
        batch, span = actor.cta.batch, span_of(addresses, size)
        assert batch is not None
        buffer = span and self.buffers.get(span[0] >> REGION_BITS)
        if not span or not buffer or span[0] < buffer.base or span[1] > buffer.end:
            if members is None:
                raise Unbatchable("an address is wrong")
            regions = np.zeros((batch.size, 1), np.int64)
            regions[members, 0] = addresses >> REGION_BITS
            raise Diverged(regions)  # they may have a buffer each
        runs = addresses - buffer.base >> size.bit_length() - 1
        if not buffer.writable:
            return Listed(self, buffer, Access(actor, runs, size, warp_of, None), None, History())
        if buffer not in self._tracked:
            self._tracked[buffer] = _Tracked(Ownership(len(buffer.data), self.spare))
        if members is None and batch.size == 1:
            members = np.zeros(len(runs), np.intp)
        clusters = None if members is None else batch.numbers.take(members)
        access = Access(actor, runs, size, warp_of.astype(np.int32), clusters)
        history = batch.histories.get(buffer.base) or batch.histories.setdefault(buffer.base, History())
        return Listed(self, buffer, access, self._tracked[buffer], history)

    def queue(self, tracked: _Tracked, entry: _Queued) -> None:
        tracked.queue.append(entry)
        self._queued_bytes += len(entry.access.runs) * (entry.access.size + 16)
        if self._queued_bytes > _MAX_QUEUED_BYTES:
            raise Unbatchable("too many atomics wait for their turn")

    def end_wave(self) -> None:
        """Applies the atomics in the order of their CTAs, on which a sum of floats depends."""
        self._queued_bytes = 0
        for buffer, tracked in self._tracked.items():
            queue, tracked.queue = tracked.queue, []
            if len({(each.update, each.access.size) for each in queue}) > 1:
                _apply_one_by_one(buffer, queue)
            elif queue:
                order = np.argsort(np.concatenate([_clusters(each) for each in queue]), kind="stable")
                columns = zip(*((each.access.runs, *each.inputs) for each in queue), strict=True)
                runs, *inputs = (np.concatenate(column).take(order, axis=0) for column in columns)
                _apply(buffer, queue[0].access._replace(runs=runs), queue[0].update, inputs)


def _clusters(entry: _Queued) -> Array:
    assert entry.access.clusters is not None
    return entry.access.clusters


def _apply_one_by_one(buffer: Buffer, queue: list[_Queued]) -> None:
    for cluster in np.unique(np.concatenate([_clusters(each) for each in queue])):
        for entry in queue:
            own = slice(*np.searchsorted(_clusters(entry), (cluster, cluster + 1)))
            if own.start < own.stop:
                access = entry.access._replace(runs=entry.access.runs[own])
                _apply(buffer, access, entry.update, [each[own] for each in entry.inputs])


def _apply(buffer: Buffer, access: Access, update: Update, inputs: list[Array]) -> Array:
    if buffer.has_unwritten(access.runs, access.size):
        raise Unbatchable("an atomic finds nothing written")
    memory = in_runs(buffer.data, access.size)
    old, new = update.in_turn(access.runs, memory.take(access.runs, axis=0), inputs)
    as_items(memory)[access.runs] = as_items(new)
    return old


@dataclass(slots=True)
class Listed:
    """Where a list of addresses leads. Values have a row for each."""

    memory: GlobalMemory
    buffer: Buffer
    access: Access
    tracked: _Tracked | None
    history: History

    def read(self, actor: Actor, mode: Mode) -> Data:
        _, runs, size, warp_of, _ = self.access
        if self.tracked:
            self.tracked.ownership.read(self.access, self.history, mode)
        values, undefined = self.buffer.read(actor, runs, size, warp_of, mode)
        if (spare := self.memory.spare.of(actor)) and self.tracked and actor.cta.batch:
            actor.cta.batch.marks_are_exact = False
            bits = np.zeros_like(values) if undefined is None else undefined.bits
            bits[flags_of(spare, 32).take(warp_of)] = 0xFF
            return values, Undefined(bits, undefined.origin if undefined else Origin("", "race", actor.pc))
        return values, undefined

    def write(self, actor: Actor, values: Array, undefined: Undefined | None, mode: Mode) -> None:
        _, runs, size, warp_of, _ = self.access
        if undefined is not None:
            reports.undefined_use(actor.cta, actor.lanes, undefined, "data")
        if mode != "write":
            raise Unbatchable("a strong store may be a signal")
        memory = in_runs(self.buffer.data, size)
        if self.tracked:
            self.tracked.ownership.write(self.access, self.history, memory, values)
        self.buffer.write(actor, runs, values, warp_of, mode)
        if self.tracked and memory.take(runs, axis=0).tobytes() != values.tobytes():
            raise Unbatchable("threads write different values to one place")

    def update(self, update: Update, inputs: list[Array], is_used: bool) -> Array | None:
        """The old values of an atomic, if they are used. Inputs and values are bytes."""
        tracked = self.tracked
        if tracked is None or tracked.queues is is_used:
            raise Unbatchable("the order of these atomics cannot be kept")
        tracked.queues = not is_used
        tracked.ownership.update(self.access, self.history, in_order=is_used)
        if is_used:
            return _apply(self.buffer, self.access, update, inputs)
        self.memory.queue(tracked, _Queued(self.access, update, inputs))
        return None


class InLanes:
    """Where the members' addresses lead. Values are [member, address, byte]; inactive lanes read zeros."""

    def __init__(self, memory: GlobalMemory, actor: Actor, batch: Batch, addresses: Array, size: int) -> None:
        self._memory, self._actor, self._batch = memory, actor, batch
        self._addresses, self._size = addresses, size
        count, lanes = addresses.shape[-1], actor.lanes
        self._warp_of = lanes.warp_of if count == lanes.count else np.full(count, lanes.warps[0])
        self._chosen = None if batch.active is None else np.flatnonzero(batch.active)

    def _listed(self) -> Listed:
        addresses = self._pick(self._batch.widened(self._addresses).ravel())
        members, warp_of = map(self._pick, _grid(self._batch.size, self._warp_of.tobytes()))
        return self._memory.listed(self._actor, addresses, self._size, warp_of, members)

    def _pick(self, rows: Array) -> Array:
        return rows if self._chosen is None else rows.take(self._chosen, axis=0)

    def _rows(self, values: Array) -> Array:
        return self._pick(self._batch.widened(values, 2).reshape(-1, self._size))

    def _spread(self, rows: Array) -> Array:
        if self._chosen is not None:
            picked, rows = rows, np.zeros((self._batch.size * len(self._warp_of), self._size), np.uint8)
            as_items(rows)[self._chosen] = as_items(picked)
        return rows.reshape(self._batch.size, -1, self._size)

    def read(self, actor: Actor, mode: Mode) -> Data:
        if self._addresses.ndim == 1 and self._chosen is None:
            return self._memory.listed(actor, self._addresses, self._size, self._warp_of, None).read(
                actor, mode
            )
        rows, undefined = self._listed().read(actor, mode)
        if undefined is not None:
            undefined = Undefined(self._batch.merged(self._spread(undefined.bits), 2), undefined.origin)
        return self._spread(rows), undefined

    def write(self, actor: Actor, values: Array, undefined: Undefined | None, mode: Mode) -> None:
        self._listed().write(actor, self._rows(values), undefined, mode)

    def update(self, update: Update, inputs: list[Array], is_used: bool) -> Array | None:
        old = self._listed().update(update, [self._rows(each) for each in inputs], is_used)
        return None if old is None else self._spread(old)


@lru_cache(maxsize=64)
def _grid(members: int, warps: bytes) -> tuple[Array, Array]:
    """For each address of a whole batch, its member and its warp."""
    warp_of = np.frombuffer(warps, np.intp).astype(np.int32)
    return np.arange(members).repeat(len(warp_of)), np.tile(warp_of, members)
