"""Finds races in shared and tensor memory.

Accesses are logged by who made them, newest last. A new one is compared only with those that its
warps are not yet ordered after, which in a correct kernel are few.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ttlit.emulator.memory.footprint import Footprint
from ttlit.emulator.order.clocks import Actor

# An "update" is atomic, as are the operations on an mbarrier, which its "setup" makes or ends.
Mode = Literal["read", "write", "update", "setup", "poll"]
_CONFLICTS: dict[Mode, tuple[Mode, ...]] = {
    "read": ("write", "update", "setup"),
    "write": ("write", "update", "setup", "read", "poll"),
    "setup": ("write", "update", "setup", "read", "poll"),
    "update": ("write", "setup", "read"),
    "poll": ("write", "setup"),
}
_FOLD_AT = 2048


class Conflict(NamedTuple):
    earlier: Actor
    mode: Mode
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


class AccessLog:
    def __init__(self) -> None:
        self._logs: dict[Mode, dict[object, _Log]] = {mode: {} for mode in _CONFLICTS}

    def conflict(
        self, actor: Actor, footprint: Footprint, mode: Mode, changed: Callable[[], int] | None = None
    ) -> Conflict | None:
        """`changed` gives the cells whose value a write changes: writes that agree do not race."""
        mask, low, high = actor.party.mask, footprint.low, footprint.high
        stream = actor.stream
        by_proxy = stream is not None and stream.async_proxy and mode == "read"
        for other_mode in _CONFLICTS[mode]:
            for log in self._logs[other_mode].values():
                if log.high <= low or high <= log.low:
                    continue
                needs_fence = by_proxy and not log.is_async and other_mode != "setup"
                if not (needs_fence or log.unseen & mask):
                    continue
                if stream is not None and stream.in_order and log.columns == actor.columns:
                    continue
                clocks = actor.cta.clocks
                shift = clocks.columns.warps if needs_fence else 0
                floor = clocks.floor(actor.party)
                known = min([floor[column + shift] for column in log.columns])
                if known >= log.latest:
                    log.unseen &= ~mask
                    continue
                if other_mode == "write" and known >= log.since and not log.recent & footprint.bits:
                    continue
                for touched, earlier in reversed(log.entries.items()):
                    if earlier.time <= known:
                        break
                    if touched.low < high and low < touched.high and touched.bits & footprint.bits:
                        agreeing = changed if other_mode == "write" else None
                        found = _compare(
                            earlier, touched, other_mode, actor, footprint, mode, shift, agreeing
                        )
                        if found:
                            return found
        return None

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
            _fold(log)

    def newest(self) -> Iterator[tuple[Actor, Footprint, Mode]]:
        """The last access of each log."""
        for mode, logs in self._logs.items():
            for log in logs.values():
                footprint, actor = next(reversed(log.entries.items()))
                yield actor, footprint, mode


def _fold(log: _Log) -> None:
    """Folds the older half into one access, which bounds the log when addresses depend on data.

    The fold takes the oldest time among them, so that it can hide a race but never invent one.
    """
    older = list(log.entries.items())[: len(log.entries) // 2]
    folded = Footprint.union([footprint for footprint, _ in older], older[0][1].lanes.warps)
    for footprint, _ in older:
        del log.entries[footprint]
    log.entries = {folded: older[0][1], **log.entries}


def _compare(
    earlier: Actor,
    touched: Footprint,
    earlier_mode: Mode,
    later: Actor,
    footprint: Footprint,
    mode: Mode,
    shift: int,
    changed: Callable[[], int] | None,
) -> Conflict | None:
    """Looks at two accesses that overlap, warp by warp."""
    cluster = later.cta.cluster
    in_order = later.stream is not None and later.stream.in_order
    racing: list[tuple[int, int, bool]] = []
    cells, differing = 0, None
    for warp, row, own in zip(later.lanes.warps, later.party.rows, later.columns, strict=True):
        mine = footprint.of_warp(warp) & touched.bits
        if mine and mode == "read" and earlier_mode == "write" and not shift and row in earlier.columns:
            mine &= ~touched.of_warp(warp)  # it wrote these itself, and the others wrote the same
        if not mine:
            continue
        for other, column in zip(earlier.lanes.warps, earlier.columns, strict=True):
            if cluster.clocks.known[row, column + shift] >= earlier.time or (in_order and column == own):
                continue
            common = mine & touched.of_warp(other)
            if common and changed is not None:
                differing = changed() if differing is None else differing
                common &= differing
            if common and not cluster.releases.orders(row, cluster.number, column + shift, earlier.time):
                ordered = bool(shift) and cluster.releases.orders(row, cluster.number, column, earlier.time)
                racing.append((other, warp, ordered))
                cells = cells or common
    if not racing:
        return None
    others, warps, unfenced = zip(*racing, strict=True)
    cell = (cells & -cells).bit_length() - 1
    return Conflict(earlier, earlier_mode, list(others), list(warps), cell, all(unfenced))
