"""Finds races in one buffer of global memory.

Each cell keeps stamps: of its last write, of two reads and of two atomic updates by different warps.
A stamp packs a time, a column of the clocks and a site, so nothing grows with the number of CTAs.
Cells are as wide as the narrowest access so far.

A write that leaves a cell as it was is a "rewrite". No read can tell whether it came first, so it races
only with what changes the cell.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.memory.access_log import Mode
from ttlit.devices.emulator.memory.scratchpad import VERBS
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.clocks import Stream, Timeline
from ttlit.devices.emulator.reports import Partitions, Position, Side

_SITE_BITS, _COLUMN_BITS = 18, 12
_TIME_SHIFT = _SITE_BITS + _COLUMN_BITS
_COLUMN_FIELD = (1 << _COLUMN_BITS) - 1 << _SITE_BITS
_Layer = Mode | Literal["rewrite"]
_CONFLICTS: dict[Mode, tuple[_Layer, ...]] = {
    "read": ("write", "update"),
    "write": ("write", "update", "read", "rewrite"),
    "update": ("write", "read", "rewrite"),
    "poll": ("write",),
}


class _Site(NamedTuple):
    pc: int
    rank: int
    stream: Stream | None
    partitions: Partitions
    warp: int


class Stamps:
    """Makes stamps and reads them back, for a whole launch."""

    def __init__(self, timeline: Timeline, position_of: Callable[[int, int], Position]) -> None:
        self._timeline = timeline
        self._position_of = position_of  # by cluster and rank
        self._sites: list[_Site] = []
        self._patterns: dict[Hashable, Array] = {}
        self._turn_starts: list[int] = []
        self._turn_clusters: list[int] = []

    def begin_turn(self, cluster: int) -> None:
        """One cluster runs at a time, so a stamp's time tells whose it is."""
        self._timeline.tick()
        self._turn_starts.append(self._timeline.time)
        self._turn_clusters.append(cluster)

    @property
    def turn_start(self) -> int:
        return self._turn_starts[-1]

    def cluster_at(self, time: int) -> int:
        return self._turn_clusters[bisect_right(self._turn_starts, time) - 1]

    def make(self, actor: Actor) -> Array:
        """The actor's stamps, by warp of its CTA."""
        key = (actor.pc, actor.columns, actor.party.mask, actor.partitions)
        pattern = self._patterns.get(key)
        if pattern is None:
            pattern = self._patterns[key] = np.zeros(actor.lanes.warps[-1] + 1, np.int64)
            for warp, column in zip(actor.lanes.warps, actor.columns, strict=True):
                if len(self._sites) >> _SITE_BITS or column >> _COLUMN_BITS:
                    raise CannotJudge("the kernel has too many accesses to global memory for the race check")
                pattern[warp] = column << _SITE_BITS | len(self._sites)
                self._sites.append(_Site(actor.pc, actor.cta.rank, actor.stream, actor.partitions, warp))
        return pattern + (actor.time << _TIME_SHIFT)

    def side(self, stamp: int, mode: Mode) -> Side:
        site = self._sites[stamp & (1 << _SITE_BITS) - 1]
        position = self._position_of(self.cluster_at(stamp >> _TIME_SHIFT), site.rank)
        return Side(VERBS[mode], site.pc, position, [site.warp], site.partitions, site.stream)


class Clash(NamedTuple):
    earlier: Side
    mode: Mode  # of the earlier access
    runs: Array  # which of the later access's runs take part, as indices
    cells: Array  # a flag for each cell of those runs
    is_nearby: bool  # the earlier access is an ordinary one, by the same cluster


class Shadow:
    def __init__(self, stamps: Stamps, size: int) -> None:
        self._stamps = stamps
        self._size = -(-size // 128) * 128
        self._cell = 128
        self._layers: dict[_Layer, list[Array]] = {}

    def access(
        self, actor: Actor, runs: Array, size: int, warp_of: Array, mode: Mode, changed: Array | None = None
    ) -> list[Clash]:
        """Checks and records runs of `size` bytes. `changed` flags the bytes that a plain write changes."""
        cells = self._cells_in(size)
        kept = None if changed is None else _unchanged_cells(changed, self._cell)
        rewritten = kept
        clashes = []
        for other in _CONFLICTS[mode]:
            for layer in self._layers.get(other, ()):
                found = layer.reshape(-1, cells).take(runs, axis=0)
                if not np.count_nonzero(found):
                    continue
                open_ = self._not_known(actor, found, warp_of)
                if kept is not None and rewritten is not None and other != "update":
                    if other == "write":  # of writes that agree, each warp may go on to read its own
                        rewritten = rewritten & ~open_
                    open_ &= ~kept
                if open_.any():
                    clashes += self._clashes(
                        actor, found, open_, warp_of, "write" if other == "rewrite" else other
                    )
        if mode == "poll":
            return clashes
        stamps = self._stamps.make(actor)[warp_of][:, None]
        if rewritten is None:
            self._record(stamps, runs, cells, mode)
        else:
            parts: dict[_Layer, Array] = {mode: ~rewritten, "rewrite": rewritten}
            for layer_name, flags in parts.items():
                run, cell = np.nonzero(flags)
                self._record(stamps[run], runs[run] * cells + cell, 1, layer_name)
        return clashes

    def _cells_in(self, size: int) -> int:
        if size < self._cell:
            for layers in self._layers.values():
                layers[:] = [np.repeat(layer, self._cell // size) for layer in layers]
            self._cell = size
        return size // self._cell

    def ordinary_write_since(self, time: int, runs: Array, size: int) -> tuple[int, Side] | None:
        """The last write to these runs, with its place among them, if it is that recent and ordinary."""
        cells = self._cells_in(size)
        for layer in self._layers.get("write", ()):
            found = layer.reshape(-1, cells).take(runs, axis=0)
            if (stamp := int(found.max())) >> _TIME_SHIFT > time:
                side = self._stamps.side(stamp, "write")
                return None if side.stream else (int(found.argmax()) // cells, side)
        return None

    def unordered_updates(self, actor: Actor, runs: Array, size: int, warp_of: Array) -> Iterator[Clash]:
        cells = self._cells_in(size)
        for layer in self._layers.get("update", ()):
            found = layer.reshape(-1, cells).take(runs, axis=0)
            yield from self._clashes(actor, found, self._not_known(actor, found, warp_of), warp_of, "update")

    def _record(self, stamps: Array, runs: Array, cells: int, mode: _Layer) -> None:
        if mode not in self._layers:
            count = 1 if mode == "write" else 2
            self._layers[mode] = [np.zeros(self._size // self._cell, np.int64) for _ in range(count)]
        first, *others = (layer.reshape(-1, cells) for layer in self._layers[mode])
        if mode == "write":
            first[runs] = stamps
            for stale in ("read", "update", "rewrite"):
                for layer in self._layers.get(stale, ()):
                    layer.reshape(-1, cells)[runs] = 0
            return
        # The first layer stays with the first warp that came; the second takes any other.
        old = first.take(runs, axis=0)
        this_turn = old >= self._stamps.turn_start << _TIME_SHIFT
        renewed = (old == 0) | (this_turn & ((old ^ stamps) & _COLUMN_FIELD == 0))
        first[runs[::-1]] = np.where(renewed, stamps, old)[::-1]
        displaced = first.take(runs, axis=0) != stamps
        if displaced.any():
            run, cell = np.nonzero(displaced)
            others[0][runs[run], cell] = stamps[run, 0]

    def _not_known(self, actor: Actor, found: Array, warp_of: Array) -> Array:
        """Flags the stamps that the cluster's clocks do not cover."""
        known = actor.cta.clocks.known
        times, columns = found >> _TIME_SHIFT, (found & _COLUMN_FIELD) >> _SITE_BITS
        seen = known[warp_of[:, None] + actor.cta.first_row, columns % known.shape[1]] >= times
        open_: Array = (found != 0) & ~(seen & (times >= self._stamps.turn_start))
        return open_

    def _clashes(self, actor: Actor, found: Array, open_: Array, warp_of: Array, mode: Mode) -> list[Clash]:
        releases, rows = actor.cta.releases, warp_of + actor.cta.first_row
        clashes = []
        height = len(releases.clocks.known)
        distinct, kinds = np.unique(found[open_], return_inverse=True)
        for pair in np.unique(kinds * height + rows[np.nonzero(open_)[0]]).tolist():
            stamp, row = int(distinct[pair // height]), pair % height
            time, column = stamp >> _TIME_SHIFT, (stamp & _COLUMN_FIELD) >> _SITE_BITS
            theirs = self._stamps.cluster_at(time)
            if not releases.orders(row, column, time, theirs):
                side = self._stamps.side(stamp, mode)
                cells = open_ & (found == stamp) & (rows == row)[:, None]
                runs = np.flatnonzero(cells.any(axis=1))
                is_nearby = theirs == releases.cluster and side.stream is None
                clashes.append(Clash(side, mode, runs, cells[runs], is_nearby))
        return clashes


def _unchanged_cells(changed: Array, cell: int) -> Array | None:
    """None if every cell changes."""
    width = min(cell, 8)
    kept: Array = changed.view(f"u{width}") == 0
    if cell > width:
        kept = np.logical_and.reduce(kept.reshape(len(kept), -1, cell // width), axis=2)
    return kept if np.count_nonzero(kept) else None
