"""Order that arises through memory: a release, and an acquire that reads what it wrote.

Triton's atomics are acq_rel by default, so every CTA of a launch may be ordered after all earlier
ones. Clocks with a column per CTA would then take quadratic time. Instead, releases form a graph,
which is searched only when two accesses would otherwise race.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.order.clocks import Clocks, join, party_of

if TYPE_CHECKING:
    from ttlit.devices.emulator.order.actors import Actor


@dataclass(frozen=True)
class Ordering:
    """The memory order of a strong access."""

    acquires: bool = False
    releases: bool = False
    local: bool = False  # its scope is the CTA or the cluster


@dataclass(eq=False, slots=True)
class History:
    """What the warps of one cluster have acquired: for each row, times and releases, oldest first."""

    cluster: int
    acquired: dict[int, list[tuple[int, tuple[Release, ...]]]] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Release:
    time: int
    history: History
    clock: Array
    local: bool
    earlier: tuple[Release, ...]  # those whose value this read-modify-write carried on

    def __lt__(self, other: Release) -> bool:
        return self.time > other.time


class _Search:
    """One warp's walk back through the graph, newest first. It resumes where it stopped."""

    def __init__(self, home: History) -> None:
        self.home = home
        self.frontier: list[Release] = []
        self.seen: set[Release] = set()
        self.cursors: dict[tuple[History, int], int] = {}
        self.known: dict[int, Array] = {}

    def add(self, releases: Iterable[Release]) -> None:
        for release in releases:
            if release not in self.seen:
                self.seen.add(release)
                heapq.heappush(self.frontier, release)

    def follow(self, history: History, clock: Array) -> None:
        for row, acquired in history.acquired.items():
            cursor = self.cursors.get((history, row), 0)
            while cursor < len(acquired) and acquired[cursor][0] <= clock[row]:
                self.add(acquired[cursor][1])
                cursor += 1
            self.cursors[history, row] = cursor

    def reaches(self, cluster: int, column: int, time: int) -> bool:
        while True:
            clock = self.known.get(cluster)
            if clock is not None and column < len(clock) and clock[column] >= time:
                return True
            if not self.advance(time):
                return False

    def advance(self, earliest: int) -> bool:
        """Takes in one more release, unless none is left from that time on."""
        if not self.frontier or self.frontier[0].time < earliest:
            return False
        release = heapq.heappop(self.frontier)
        self.add(release.earlier)
        if not release.local or release.history is self.home:
            owner = release.history.cluster
            self.known[owner] = join(self.known.get(owner), release.clock)
            self.follow(release.history, release.clock)
        return True


class Releases:
    """One cluster's part in the graph."""

    def __init__(self, cluster: int, clocks: Clocks) -> None:
        self.cluster = cluster
        self.clocks = clocks
        self.history = History(cluster)
        self._started = clocks.timeline.time
        self._fenced: dict[int, tuple[Array, bool]] = {}  # each row's clock at its last fence
        self._observed: dict[int, set[Release]] = {}  # by relaxed reads, for the next fence to acquire
        self._searches: dict[int, _Search] = {}

    def access(
        self,
        actor: Actor,
        latest: dict[int, Release],
        addresses: Array,
        ordering: Ordering,
        reads: bool,
        writes: bool,
    ) -> None:
        """A strong access. `latest` holds the last release at each address of that memory."""
        if not (latest or ordering.releases or self._fenced):
            return
        places, start = addresses.tolist(), 0
        for warp, row in zip(actor.lanes.warps, actor.party.rows, strict=True):
            end = start + actor.lanes.of_warp(warp).bit_count()
            mine, start = places[start:end], end
            earlier = tuple(filter(None, set(map(latest.get, mine)))) if reads else ()
            if ordering.acquires:
                self._acquire(row, earlier, ordering.local)
            elif earlier:
                self._observed.setdefault(row, set()).update(earlier)
            if writes and (ordering.releases or row in self._fenced):
                if ordering.releases:
                    clock, local = self.clocks.release(party_of(row, 1)), ordering.local
                else:
                    clock, local = self._fenced[row]
                release = Release(self.clocks.timeline.tick(), self.history, clock, local, earlier)
                latest.update(dict.fromkeys(mine, release))

    def fence(self, actor: Actor, ordering: Ordering) -> None:
        for row in actor.party.rows:
            if ordering.acquires:
                self._acquire(row, tuple(self._observed.get(row, ())), ordering.local)
                if not ordering.local:
                    self._observed.pop(row, None)
            if ordering.releases:
                self._fenced[row] = self.clocks.release(party_of(row, 1)), ordering.local

    def _acquire(self, row: int, releases: tuple[Release, ...], local: bool) -> None:
        if local:
            releases = tuple(release for release in releases if release.history is self.history)
        if releases:
            self.history.acquired.setdefault(row, []).append((self.clocks.timeline.time, releases))

    def orders(self, row: int, column: int, time: int, cluster: int | None = None) -> bool:
        """Whether the warp in `row` is ordered after what a cluster, or else its own, did in `column`."""
        cluster = self.cluster if cluster is None else cluster
        known = self.clocks.known[row]
        if cluster == self.cluster and known[column] >= time:
            return True
        return bool(self.history.acquired) and self._search(row).reaches(cluster, column, time)

    def known(self, row: int) -> Array:
        """The clock of the warp in `row`, with what it has learnt of its own cluster through memory."""
        search = self._search(row)
        while search.advance(self._started):
            pass
        return join(search.known.get(self.cluster), self.clocks.known[row])

    def _search(self, row: int) -> _Search:
        search = self._searches.get(row)
        if search is None:
            search = self._searches[row] = _Search(self.history)
        search.follow(self.history, self.clocks.known[row])
        return search
