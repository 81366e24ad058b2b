"""Shows that a batch's accesses to a buffer give what they would in any order, and that none races.

Each cell has a tag of who has read it, and one of who has written it. That settles nearly every access:
nobody else has touched the cell, or only the same warp, or nobody writes. Other warps of the same cluster are
looked up in the batch's history. Order between clusters is not followed: what relies on it is unbatchable.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ttlit.devices.emulator.batches.batch import Unbatchable
from ttlit.devices.emulator.lanes import Array, mask_of
from ttlit.devices.emulator.memory.access_log import Mode
from ttlit.devices.emulator.order.actors import Actor

# A tag has a cluster's number plus one, a flag, and the row of a warp.
_SEVERAL = 63  # warps, or an asynchronous operation
_CHANGED = 64  # the cell has been written with more than one value
_SHIFT = 7
_MANY = -1 << _SHIFT | _SEVERAL  # clusters
MAX_CLUSTERS = (1 << 31 - _SHIFT) - 1
_REMEMBERED_RUNS = 1 << 20
_REMEMBERED_ACCESSES = 256


class Access(NamedTuple):
    """Runs of `size` bytes: run `n` starts at byte `n * size`."""

    actor: Actor
    runs: Array
    size: int
    warp_of: Array
    clusters: Array | None  # None if every member makes all of it


class _Past(NamedTuple):
    time: int
    access: Access | None  # None stands for any, up to that time


@dataclass
class History:
    """A batch's accesses to one buffer, by whether they write and by their columns, oldest first."""

    logs: dict[tuple[bool, tuple[int, ...]], list[_Past]] = field(default_factory=dict)

    def __copy__(self) -> History:
        return History({key: list(log) for key, log in self.logs.items()})

    def add(self, access: Access, writes: bool) -> None:
        log = self.logs.setdefault((writes, access.actor.columns), [])
        log.append(_Past(access.actor.time, access))
        if len(log) > max(min(_REMEMBERED_RUNS // len(access.runs), _REMEMBERED_ACCESSES), 4):
            log[:2] = [_Past(log[1].time, None)]

    def unordered(self, actor: Actor, writes: bool) -> Iterator[Access]:
        """Those that some warp of the actor is not ordered after."""
        floor = actor.cta.clocks.floor(actor.party)
        for (wrote, columns), log in self.logs.items():
            known = min(floor[column] for column in columns)
            for time, access in reversed(log if wrote == writes else ()):
                if time <= known:
                    break
                if access is None:
                    raise Unbatchable("too many accesses have no barrier between them")
                yield access


@dataclass
class SpareReads:
    """The warps whose reads race with a write of their own cluster, which counts only if the value is used.

    A run that finds more is repeated, with all that these warps read at these steps marked as racing.
    """

    matter: bool  # races are not waived
    warps: dict[tuple[int, int], int] = field(default_factory=dict)  # by step and rank
    has_news: bool = False

    def of(self, reader: Actor) -> int:
        return self.warps.get((reader.pc, reader.cta.rank), 0)

    def add(self, reader: Actor, warps: int) -> None:
        if self.matter and warps & ~self.of(reader):
            self.warps[reader.pc, reader.cta.rank] = warps | self.of(reader)
            self.has_news = True


class Ownership:
    def __init__(self, size: int, spare: SpareReads) -> None:
        self._size = -(-size // 128) * 128
        self._spare = spare
        self._cell = 128  # as wide as the narrowest access so far
        self._layers: dict[str, Array] = {}
        self._proxies: set[bool] = set()  # of the writes: whether they were TMA's

    def read(self, access: Access, history: History, mode: Mode) -> None:
        cells, tags = self._cells(access)
        if self._found("update", cells) is not None:
            raise Unbatchable("a read meets an atomic")
        if (writers := self._found("write", cells)) is not None:
            if _by_proxy(access) and False in self._proxies:
                raise Unbatchable("TMA reads what may be an ordinary write")
            is_plain = mode == "read" and access.actor.stream is None
            for write, _, warp in _meetings(access, _other_warps(writers, tags), history, writes=True):
                if not is_plain or write.stream is not None:
                    raise Unbatchable("a read races with a write")
                self._spare.add(access.actor, 1 << warp)
        self._record("read", cells, tags)
        if access.clusters is not None and access.actor.lanes.warp_mask & ~self._spare.of(access.actor):
            history.add(access, writes=False)

    def write(self, access: Access, history: History, memory: Array, values: Array) -> None:
        """`memory` is in runs, and does not hold the values yet."""
        cells, tags = self._cells(access)
        if self._found("update", cells) is not None:
            raise Unbatchable("a write meets an atomic")
        self._check_readers(access, history, cells, tags)
        self._proxies.add(_by_proxy(access))
        if (writers := self._found("write", cells)) is not None:
            if len(self._proxies) > 1:
                raise Unbatchable("TMA and an ordinary store may write one place")
            # Writes that agree need no order.
            changed = (
                (memory.take(access.runs, axis=0) != values).any(axis=1).repeat(access.size // self._cell)
            )
            changed &= writers != 0
            varied = changed | (writers & _CHANGED != 0)
            others = _other_warps(np.where(varied, writers & ~_CHANGED, 0), tags) & changed
            if any(_meetings(access, others, history, writes=True)):
                raise Unbatchable("two writes race")
            tags = np.where(varied, tags | _CHANGED, tags)
        self._record("write", cells, tags)
        history.add(access, writes=True)

    def update(self, access: Access, history: History, in_order: bool) -> None:
        """With `in_order`, it takes effect now, so no later cluster may have come first."""
        cells, tags = self._cells(access)
        self._check_readers(access, history, cells, tags)
        if (writers := self._found("write", cells)) is not None:
            others = _other_warps(writers, tags)
            if _by_proxy(access) or any(_meetings(access, others, history, writes=True)):
                raise Unbatchable("an atomic races with a write")
        layer = self._layer("update")
        if not in_order:
            layer[cells] = _MANY
        elif (layer.take(cells) >> _SHIFT > tags >> _SHIFT).any():
            raise Unbatchable("atomics come in another order than their CTAs")
        else:
            np.maximum.at(layer, cells, tags)

    def _check_readers(self, access: Access, history: History, cells: Array, tags: Array) -> None:
        if (readers := self._found("read", cells)) is not None:
            for read, warps, _ in _meetings(access, _other_warps(readers, tags), history, writes=False):
                name = read.cta.reporter.instructions[read.pc].name
                if read.stream is not None or not name.startswith("ld") or _is_strong(name):
                    raise Unbatchable("a write races with a read")
                self._spare.add(read, warps)

    def _cells(self, access: Access) -> tuple[Array, Array]:
        """Each cell that it touches, and with which tag."""
        actor, runs, size, warp_of, clusters = access
        if size < self._cell:
            self._layers = {name: layer.repeat(self._cell // size) for name, layer in self._layers.items()}
            self._cell = size
        if clusters is None:
            tags = np.full(len(runs), _MANY, np.int32)
        elif actor.stream is not None or actor.party.rows[-1] >= _SEVERAL:
            tags = (clusters << _SHIFT) + (1 << _SHIFT | _SEVERAL)
        else:
            tags = (clusters << _SHIFT) + (warp_of + (1 << _SHIFT | actor.cta.first_row))
        if size == self._cell:
            return runs, tags
        count = size // self._cell
        return (runs[:, None] * count + np.arange(count)).ravel(), tags.repeat(count)

    def _layer(self, name: str) -> Array:
        if name not in self._layers:
            self._layers[name] = np.zeros(self._size // self._cell, np.int32)
        return self._layers[name]

    def _found(self, name: str, cells: Array) -> Array | None:
        found = self._layers[name].take(cells) if name in self._layers else None
        return found if found is not None and found.any() else None

    def _record(self, name: str, cells: Array, tags: Array) -> None:
        layer = self._layer(name)
        old = layer.take(cells)
        layer[cells] = tags
        now = layer.take(cells)
        mixed = (now != tags) | ((old != 0) & (old | _CHANGED != tags | _CHANGED))
        if mixed.any():
            cells, tags, old, now = cells[mixed], tags[mixed], old[mixed], now[mixed]
            layer[cells] = tags | _SEVERAL
            foreign = ((now ^ tags) >> _SHIFT != 0) | ((old != 0) & ((old ^ tags) >> _SHIFT != 0))
            layer[cells[foreign]] = _MANY


def _by_proxy(access: Access) -> bool:
    return access.actor.stream is not None and access.actor.stream.async_proxy


def _is_strong(name: str) -> bool:
    return not {"volatile", "relaxed", "acquire"}.isdisjoint(name.split("."))


def _other_warps(found: Array, tags: Array) -> Array:
    """Flags the cells that another warp of the cluster may have touched. No other cluster may have."""
    others: Array = (found != 0) & ((found & ~_CHANGED != tags) | (tags & _SEVERAL == _SEVERAL))
    if others.any() and (others & (((found ^ tags) >> _SHIFT != 0) | (found < 0))).any():
        raise Unbatchable("two clusters touch one place, and one writes")
    return others


def _meetings(
    later: Access, cells: Array, history: History, writes: bool
) -> Iterator[tuple[Actor, int, int]]:
    """The unordered earlier accesses to the flagged cells: each with its warps, and the later warp.

    Only one cluster has touched each of those cells, so the members need not be told apart.
    """
    if not cells.any():
        return
    actor, chosen = later.actor, cells.reshape(len(later.runs), -1).any(axis=1)
    runs, warp_of = later.runs[chosen], later.warp_of[chosen]
    for earlier in history.unordered(actor, writes):
        old, size = earlier.actor, max(earlier.size, later.size)
        theirs, ours = earlier.runs // (size // earlier.size), runs // (size // later.size)
        hit = np.isin(theirs, ours)
        if not hit.any():
            continue
        theirs, their_warps = theirs[hit], earlier.warp_of[hit]
        for warp in np.unique(warp_of).tolist():
            known = actor.cta.clocks.known[actor.cta.first_row + warp]
            pairs = zip(old.lanes.warps, old.columns, strict=True)
            met = mask_of(np.unique(their_warps[np.isin(theirs, ours[warp_of == warp])]).tolist())
            if racing := met & mask_of(other for other, column in pairs if known[column] < old.time):
                yield old, racing, warp
