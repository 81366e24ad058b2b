"""Vector clocks for the warps of one cluster.

Time is one counter for the whole launch, which ticks whenever something is published. A clock has a
column for each source of accesses, and holds the time up to which these are known to be over:

- one per warp, for its ordinary accesses;
- one more per warp, for those of its accesses that a proxy fence has covered since;
- where the kernel has weak barriers, a third per warp, which those do not advance;
- some for each stream of asynchronous operations. They advance only through the stream's own wait.
  Those of `cp.async` come in pairs, of which the second is for proxy fences.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ttlit.devices.emulator.lanes import Array, Immutable, as_index, members

ALWAYS = 1 << 62  # what a warp knows of itself
_COLUMN_STEP = 64


@dataclass(frozen=True, eq=False)
class Stream(Immutable):
    """A kind of asynchronous operation. Make one for each kind, as a constant of its module."""

    wait: str  # what completes it, for reports: "wgmma.wait_group"
    async_proxy: bool = False  # ordinary writes to shared memory reach it only through a proxy fence
    in_order: bool = False  # one issuer's operations never race with each other
    warps: int = 1  # how many warps issue as one: a wait by any of them speaks for all
    must_finish: bool = False  # its accesses to shared memory must be over before the CTA ends


# The one asynchronous operation whose writes need a proxy fence, as ordinary ones do.
CP_ASYNC = Stream("cp.async.wait_group")


class Party(Immutable):
    """Some warps of one CTA, as rows of their cluster's clocks."""

    def __init__(self, first_row: int, warp_mask: int) -> None:
        self.rows = tuple(first_row + warp for warp in members(warp_mask))
        self.mask = warp_mask << first_row
        self.array = np.array(self.rows)
        self.index = as_index(self.array)


party_of = lru_cache(maxsize=4096)(Party)


class Columns:
    """Which column stands for what. All clusters of a launch agree on it."""

    def __init__(self, ctas: int, warps_per_cta: int, has_weak_barriers: bool) -> None:
        self.warps_per_cta = warps_per_cta
        self.warps = ctas * warps_per_cta
        self.strong = 2 * self.warps if has_weak_barriers else 0  # where each warp's third column starts
        self.count = (3 if has_weak_barriers else 2) * self.warps
        self.paired: list[int] = []  # the first of each pair
        self._first: dict[Hashable, int] = {}
        self._known: dict[Hashable, tuple[int, ...]] = {}

    def of(self, stream: Stream, party: Party, barrier: int | None = None) -> tuple[int, ...]:
        """A column for each warp of the party. Operations that signal an mbarrier share its column."""
        key = (stream, party.mask, barrier)
        if key not in self._known:
            self._known[key] = tuple(self._one(stream, row, barrier) for row in party.rows)
        return self._known[key]

    def _one(self, stream: Stream, row: int, barrier: int | None) -> int:
        issuer = row - row % self.warps_per_cta % stream.warps
        key = (stream, issuer, None) if barrier is None else (stream, None, barrier)
        if key not in self._first:
            self._first[key] = self.count
            if stream is CP_ASYNC:
                self.paired.append(self.count)
            self.count += 2 if stream is CP_ASYNC else 1
        return self._first[key]


def join(first: Array | None, second: Array) -> Array:
    """What either clock knows. One that was taken earlier may lack the newest columns."""
    if first is None:
        return second
    if len(first) != len(second):
        first, second = sorted((first, second), key=len)
        first = np.pad(first, (0, len(second) - len(first)))
    latest: Array = np.maximum(first, second)
    return latest


class Timeline:
    """The counters that all clusters of a launch share."""

    time = 1
    global_proxy_fence = 0  # the time of the last, whoever ran it
    stores = 0  # changes to global memory, which may end another CTA's spin

    def tick(self) -> int:
        self.time += 1
        return self.time - 1


class Clocks:
    def __init__(self, timeline: Timeline, columns: Columns) -> None:
        self.timeline = timeline
        self.columns = columns
        self.known: Array = np.zeros((columns.warps, columns.count), np.int64)
        np.fill_diagonal(self.known, ALWAYS)
        np.fill_diagonal(self.known[:, columns.strong :], ALWAYS)
        self.met: Array = np.zeros(columns.warps, np.int64)  # when each warp's lanes last synchronized
        self.doubtful_wait: int | None = None  # the last step that may have waited for the wrong phase
        self._floors: dict[Party, list[int]] = {}
        self._commits: dict[tuple[Stream, int], list[int]] = {}

    def columns_of(self, stream: Stream, party: Party, barrier: int | None = None) -> tuple[int, ...]:
        columns = self.columns.of(stream, party, barrier)
        if self.columns.count > self.known.shape[1]:
            wider = np.zeros((len(self.known), self.columns.count + _COLUMN_STEP), np.int64)
            wider[:, : self.known.shape[1]] = self.known
            self.known = wider
            self._floors.clear()
        return columns

    def floor(self, party: Party) -> list[int]:
        """What every warp of the party knows."""
        floor = self._floors.get(party)
        if floor is None:
            rows = party.rows
            common = self.known[rows[0]] if len(rows) == 1 else np.minimum.reduce(self.known[party.index])
            floor = self._floors[party] = common.tolist()
        return floor

    def release(self, party: Party) -> Array:
        """A clock that covers all that these warps have done or know of."""
        clock: Array = np.maximum.reduce(self.known[party.index])
        clock[party.index] = self.met[party.index] = now = self.timeline.tick()
        if self.columns.strong:
            clock[party.array + self.columns.strong] = now
        return clock

    def weakened(self, clock: Array) -> Array:
        """What a weak barrier passes on of it."""
        clock = clock.copy()
        clock[self.columns.strong : self.columns.strong + self.columns.warps] = 0
        return clock

    def release_with(self, party: Party, columns: tuple[int, ...]) -> Array:
        """The same, and the operations issued so far in these columns."""
        clock = self.release(party)
        for column in columns:
            clock[column] = self.timeline.time - 1
        return clock

    def acquire(self, party: Party, clock: Array) -> None:
        if isinstance(party.index, slice):
            known = self.known[party.index, : len(clock)]
            np.maximum(known, clock, out=known)
        else:
            self.known[party.index, : len(clock)] = np.maximum(self.known[party.index, : len(clock)], clock)
        self._floors.clear()

    def fence_proxy(self, party: Party) -> None:
        warps = self.columns.warps
        now = self.timeline.tick()
        self.known[party.index, warps : 2 * warps] = np.minimum(self.known[party.index, :warps], now)
        for column in self.columns.paired:
            if column + 1 < self.known.shape[1]:
                self.known[party.index, column + 1] = self.known[party.index, column]
        self._floors.clear()

    def commit(self, party: Party, stream: Stream) -> None:
        now = self.timeline.tick()
        for row in party.rows:
            self._commits.setdefault((stream, row), []).append(now)

    def wait(self, party: Party, stream: Stream, pending: int) -> None:
        """Completes all but the newest `pending` committed groups of each warp."""
        for row, column in zip(party.rows, self.columns_of(stream, party), strict=True):
            groups = self._commits.get((stream, row), [])
            done = len(groups) - pending
            if done > 0:
                self.known[row, column] = max(self.known[row, column], groups[done - 1])
                del groups[:done]
        self._floors.clear()
