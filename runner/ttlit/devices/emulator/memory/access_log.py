"""Finds races in shared and tensor memory.

Accesses are logged by who made them, newest last. A new one is compared only with those that its
warps are not yet ordered after, which in a correct kernel are few.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.order.actors import Actor

# An "update" is an atomic or a strong store. A "poll" is a strong load, or any use of an mbarrier
# between the two "setup"s that make and end it.
Mode = Literal["read", "write", "update", "setup", "poll"]
_CONFLICTS: dict[Mode, tuple[Mode, ...]] = {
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
    unfenced: bool  # they are ordered, but for the proxy fence


class _Log:
    """The accesses in one mode by one set of columns. A footprint's newest access stands for the older."""

    __slots__ = ("columns", "entries", "high", "is_async", "latest", "low", "recent", "since", "unseen")

    def __init__(self, actor: Actor, footprint: Footprint) -> None:
        self.columns = actor.columns
        self.is_async = actor.stream is not None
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
        self._logs: dict[Mode, dict[object, _Log]] = {mode: {} for mode in _CONFLICTS}
        self._ordinary = 0  # the cells whose last write was not asynchronous

    def conflict(
        self, actor: Actor, footprint: Footprint, mode: Mode, changed: Callable[[], int] | None = None
    ) -> Conflict | None:
        """`changed` gives the cells whose value a write changes: writes that agree do not race."""
        mask, low, high = actor.party.mask, footprint.low, footprint.high
        stream, clocks = actor.stream, actor.cta.clocks
        by_proxy = stream is not None and stream.async_proxy and mode == "read"
        unfenced = footprint.bits & self._ordinary if by_proxy else 0
        for other_mode in _CONFLICTS[mode]:
            for log in self._logs[other_mode].values():
                if log.high <= low or high <= log.low:
                    continue
                needs_fence = unfenced and not log.is_async and other_mode != "setup"
                if not (needs_fence or log.unseen & mask):
                    continue
                if stream is not None and stream.in_order and log.columns == actor.columns:
                    continue
                shift = clocks.columns.warps if needs_fence else 0
                floor = clocks.floor(actor.party)
                known = min([floor[column + shift] for column in log.columns])
                if known >= log.latest:
                    log.unseen &= ~mask
                    continue
                cells = unfenced if needs_fence else footprint.bits
                if other_mode == "write" and known >= log.since and not log.recent & cells:
                    continue
                for touched, other in reversed(log.entries.items()):
                    if other.time <= known:
                        break
                    if touched.low < high and low < touched.high and (common := touched.bits & cells):
                        earlier, later = Access(other, touched, other_mode), Access(actor, footprint, mode)
                        if found := self._compare(earlier, later, common, shift, changed):
                            return found
        return None

    def _compare(
        self, earlier: Access, later: Access, cells: int, shift: int, changed: Callable[[], int] | None
    ) -> Conflict | None:
        """Looks at two accesses that share these cells, warp by warp."""
        old, new = earlier.actor, later.actor
        releases = new.cta.releases
        in_order = new.stream is not None and new.stream.in_order
        differing = None
        racing: list[tuple[int, int, bool]] = []
        first = 0
        for warp, row, own in zip(new.lanes.warps, new.party.rows, new.columns, strict=True):
            mine = later.footprint.of_warp(warp) & cells
            if not mine:
                continue
            known = releases.clocks.known[row].tolist()
            for other, other_row, column in zip(old.lanes.warps, old.party.rows, old.columns, strict=True):
                if known[column + shift] >= old.time or (in_order and column == own):
                    continue
                common = mine & earlier.footprint.of_warp(other)
                if not common or releases.orders(row, column + shift, old.time):
                    continue
                if changed is not None and earlier.mode in ("write", "read"):
                    differing = differing or cache(changed)
                    excused = (
                        -1 if earlier.mode == "write" else self._also_written(new, row, other, other_row)
                    )
                    common &= differing() | ~excused
                elif (earlier.mode, later.mode) == ("write", "read") and not shift:
                    common &= ~self._also_written(old, other_row, warp, row)
                if common:
                    ordered = bool(shift) and releases.orders(row, column, old.time)
                    racing.append((other, warp, ordered))
                    first = first or common
        if not racing:
            return None
        others, warps, unfenced = zip(*racing, strict=True)
        return Conflict(earlier, list(others), list(warps), (first & -first).bit_length() - 1, all(unfenced))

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
        if mode == "write" or mode == "update":
            if actor.stream is None:
                self._ordinary |= footprint.bits
            elif replaced := self._ordinary & footprint.bits:
                self._ordinary ^= replaced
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
