"""Finds races in shared and tensor memory.

Accesses are logged by who made them, newest last. A new one is compared only with those that its
warps are not yet ordered after, which in a correct kernel are few.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from ttlit.devices.emulator.lanes import lowest
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.clocks import Stream

# An "update" is an atomic or a strong store. A "poll" is a strong load, or any use of an mbarrier
# between the two "setup"s that make and end it.
Mode = Literal["read", "write", "update", "setup", "poll"]
CONFLICTS: dict[Mode, tuple[Mode, ...]] = {
    "read": ("write", "update", "setup"),
    "write": ("write", "update", "setup", "read", "poll"),
    "setup": ("write", "update", "setup", "read", "poll"),
    "update": ("write", "setup", "read"),
    "poll": ("write", "setup"),
}
_FOLD_AT = 2048


class Access(NamedTuple):
    actor: Actor
    footprint: Footprint
    mode: Mode


class Conflict(NamedTuple):
    earlier: Access
    earlier_warps: list[int]
    later_warps: list[int]
    cell: int


class _Log:
    """The accesses in one mode by one set of columns. A footprint's newest access stands for the older."""

    __slots__ = ("columns", "entries", "high", "latest", "low", "recent", "since", "stream", "unseen")

    def __init__(self, actor: Actor, footprint: Footprint) -> None:
        self.columns = actor.columns
        self.stream = actor.stream
        self.entries: dict[Footprint, Actor] = {}
        self.low, self.high = footprint.low, footprint.high
        self.latest = 0
        self.unseen = -1  # a bit for each row that may not be ordered after all of it
        self.recent = 0  # of writes: the cells touched after the time `since`
        self.since = 0

    def fold(self) -> None:
        """Makes one access of the older half, which bounds the log when addresses depend on data.

        It takes the oldest time among them, so that it can hide a race but never invent one.
        """
        older = list(self.entries)[: len(self.entries) // 2]
        oldest = self.entries[older[0]]
        for footprint in older:
            del self.entries[footprint]
        self.entries = {Footprint.union(older, oldest.lanes.warps): oldest, **self.entries}


class AccessLog:
    def __init__(self) -> None:
        self._logs: dict[Mode, dict[object, _Log]] = {mode: {} for mode in CONFLICTS}

    def conflict(
        self, actor: Actor, footprint: Footprint, mode: Mode, cells: int, changed: Callable[[], int] | None
    ) -> Conflict | None:
        """Looks at these cells only. Writes that agree do not race: `changed` gives those that differ."""
        mask, low, high = actor.party.mask, footprint.low, footprint.high
        stream, clocks = actor.stream, actor.cta.clocks
        for other_mode in CONFLICTS[mode]:
            for log in self._logs[other_mode].values():
                if log.high <= low or high <= log.low or not log.unseen & mask:
                    continue
                if stream is not None and stream.in_order and log.columns == actor.columns:
                    continue
                floor = clocks.floor(actor.party)
                known = min([floor[column] for column in log.columns])
                if known >= log.latest:
                    log.unseen &= ~mask
                    continue
                if other_mode == "write" and known >= log.since and not log.recent & cells:
                    continue
                for touched, other in reversed(log.entries.items()):
                    if other.time <= known:
                        break
                    if touched.low < high and low < touched.high and (common := touched.bits & cells):
                        earlier, later = Access(other, touched, other_mode), Access(actor, footprint, mode)
                        if found := self._compare(earlier, later, common, changed):
                            return found
        return None

    def uncovered(
        self, later: Access, modes: Sequence[Mode], cells: int, stream: Stream | None, shift: int
    ) -> Conflict | None:
        """An access of that stream that is ordered before this one, but not in the column `shift` on."""
        actor, footprint, _ = later
        for earlier_mode in modes:
            for log in self._logs[earlier_mode].values():
                if log.stream is not stream or log.high <= footprint.low or footprint.high <= log.low:
                    continue
                floor = actor.cta.clocks.floor(actor.party)
                known = min([floor[column + shift] for column in log.columns])
                for touched, other in reversed(log.entries.items()):
                    if other.time <= known:
                        break
                    if touched.high <= footprint.low or footprint.high <= touched.low:
                        continue
                    earlier = Access(other, touched, earlier_mode)
                    if earlier_mode == "read" and _builds_tensor_map(other):
                        continue
                    if touched.bits & cells and (found := _uncovered(earlier, later, cells, shift)):
                        return found
        return None

    def writes_since(self, actor: Actor, time: int) -> Iterator[Access]:
        """The ordinary writes in which any of its warps took part."""
        for log in self._logs["write"].values():
            if log.latest > time and log.stream is None and not set(log.columns).isdisjoint(actor.party.rows):
                for footprint, other in reversed(log.entries.items()):
                    if other.time <= time:
                        break
                    yield Access(other, footprint, "write")

    def _compare(
        self, earlier: Access, later: Access, cells: int, changed: Callable[[], int] | None
    ) -> Conflict | None:
        """Looks at two accesses that share these cells, warp by warp."""
        old, new = earlier.actor, later.actor
        releases = new.cta.releases
        in_order = new.stream is not None and new.stream.in_order
        by_proxy = new.stream is not None and new.stream.async_proxy
        differing = None
        racing: list[tuple[int, int]] = []
        first = 0
        for warp, row, own in zip(new.lanes.warps, new.party.rows, new.columns, strict=True):
            mine = later.footprint.of_warp(warp) & cells
            if not mine:
                continue
            known = releases.clocks.known[row].tolist()
            for other, other_row, column in zip(old.lanes.warps, old.party.rows, old.columns, strict=True):
                if known[column] >= old.time or (in_order and column == own):
                    continue
                common = mine & earlier.footprint.of_warp(other)
                if not common or releases.orders(row, column, old.time):
                    continue
                if changed is not None and earlier.mode in ("write", "read"):
                    differing = differing or cache(changed)
                    excused = (
                        -1 if earlier.mode == "write" else self._also_written(new, row, other, other_row)
                    )
                    common &= differing() | ~excused
                elif (earlier.mode, later.mode) == ("write", "read") and not by_proxy:
                    common &= ~self._also_written(old, other_row, warp, row)
                if common:
                    racing.append((other, warp))
                    first = first or common
        if not racing:
            return None
        others, warps = zip(*racing, strict=True)
        return Conflict(earlier, list(others), list(warps), lowest(first))

    def _also_written(self, writer: Actor, writer_row: int, reader: int, reader_row: int) -> int:
        """The cells that the reader wrote too, in the same instruction and at the same time.

        Such writes were checked to agree, so it reads the same whichever comes last.
        """
        since, cells = writer.cta.clocks.known[writer_row, reader_row], 0
        for log in self._logs["write"].values():
            if reader_row in log.columns:
                for footprint, actor in reversed(log.entries.items()):
                    if actor.time <= since:
                        break
                    if actor.pc == writer.pc:
                        cells |= footprint.of_warp(reader)
        return cells

    def add(self, actor: Actor, footprint: Footprint, mode: Mode) -> None:
        logs = self._logs[mode]
        key = actor.columns if actor.stream is None else (actor.columns, actor.party.mask)
        log = logs.get(key)
        if log is None:
            log = logs[key] = _Log(actor, footprint)
        if mode == "write":
            if log.unseen & actor.party.mask:
                log.recent |= footprint.bits
            else:
                log.recent, log.since = footprint.bits, log.latest
        log.entries.pop(footprint, None)
        log.entries[footprint] = actor
        log.latest = actor.time
        log.unseen = -1
        if footprint.low < log.low:
            log.low = footprint.low
        if footprint.high > log.high:
            log.high = footprint.high
        if len(log.entries) > _FOLD_AT:
            log.fold()

    def newest(self) -> Iterator[Access]:
        """The last access of each log."""
        for mode, logs in self._logs.items():
            for log in logs.values():
                footprint, actor = next(reversed(log.entries.items()))
                yield Access(actor, footprint, mode)


def _builds_tensor_map(actor: Actor) -> bool:
    """It counts as a write of its bytes, and as no load."""
    return actor.cta.reporter.instructions[actor.pc].name.startswith("tensormap")


def _uncovered(earlier: Access, later: Access, cells: int, shift: int) -> Conflict | None:
    old, new = earlier.actor, later.actor
    orders = new.cta.releases.orders
    pairs = [
        (other, warp, common)
        for warp, row in zip(new.lanes.warps, new.party.rows, strict=True)
        for other, column in zip(old.lanes.warps, old.columns, strict=True)
        if not orders(row, column + shift, old.time)
        and orders(row, column, old.time)
        and (common := later.footprint.of_warp(warp) & earlier.footprint.of_warp(other) & cells)
    ]
    if not pairs:
        return None
    others, warps, commons = zip(*pairs, strict=True)
    return Conflict(earlier, list(others), list(warps), lowest(commons[0]))
