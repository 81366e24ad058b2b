"""What shared memory and tensor memory have in common: a small array of cells that belongs to a CTA."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.batches.batch import Batch, in_any
from ttlit.devices.emulator.lanes import Array, as_items, flags_of, lowest
from ttlit.devices.emulator.memory import replicas
from ttlit.devices.emulator.memory.access_log import AccessLog, Conflict, Mode
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import Data, Origin, Undefined
from ttlit.devices.emulator.reports import Side

T = TypeVar("T")
_KEPT_TILES = 16

VERBS: dict[Mode, str] = {
    "read": "read",
    "write": "write",
    "update": "atomic update",
    "setup": "mbarrier set-up",
    "poll": "synchronizing access",
}


class Scratchpad(ABC):
    """Values have the shape of the footprint's starts, with one more axis for the cells of a run.

    In a batch, only the data differs between the members. It gets an axis for them when it first has to.
    """

    def __init__(self, cells: int, dtype: type[np.generic], checks_races: bool) -> None:
        self.cells = cells
        self.data: Array = np.empty(0, dtype)
        self.log = AccessLog()
        self._checks_races = checks_races
        self._undefined = (1 << cells) - 1
        self._copied = 0  # the undefined cells that were written, with undefined values
        self._copied_origin = Origin("")
        self._decoded: dict[tuple[Footprint, Hashable], Any] = {}

    def reach(self, end: int) -> None:
        """Makes room for the cells up to there."""
        if (held := self.data.shape[-1]) < end:
            before, self.data = self.data, np.empty((*self.data.shape[:-1], end), self.data.dtype)
            self.data[..., :held] = before
            # All ones is NaN in the float formats, so what is unwritten shows even where the check is waived.
            self.data[..., held:] = ~before.dtype.type(0)

    @abstractmethod
    def name_cell(self, cell: int) -> str: ...

    @abstractmethod
    def check_bounds(self, actor: Actor, footprint: Footprint) -> None: ...

    @abstractmethod
    def check_hazards(self, actor: Actor, footprint: Footprint, mode: Mode) -> None:
        """Called for every access that is no race, before it is logged."""

    def contested(self, actor: Actor, footprint: Footprint, mode: Mode) -> int:
        """The cells in which an access can race."""
        return footprint.bits

    def overwritten(self, actor: Actor, footprint: Footprint) -> None:  # noqa: B027
        """Called for every write."""

    def contents(self) -> list[object]:
        """What `narrow` replaces, so that a copy of the memory need not copy it."""
        return [self.data, self._decoded]

    def narrow(self, places: Array) -> None:
        self._decoded = {}
        self.data = self.data[places] if self.data.ndim > 1 else self.data.copy()

    def _in_runs(self, size: int) -> Array:
        return self.data.reshape(*self.data.shape[:-1], -1, size)

    def _held(self, footprint: Footprint) -> Array:
        return self._in_runs(footprint.size).take(footprint.runs, axis=-2)

    def _put(self, footprint: Footprint, values: Array) -> None:
        self._decoded.clear()
        if values.ndim == footprint.runs.ndim + 1:
            as_items(self._in_runs(footprint.size))[..., footprint.runs] = as_items(values)
            return
        blocks, members = footprint.blocks, len(values)
        if blocks.order is not None:
            values = values.reshape(members, -1, footprint.size).take(blocks.order, axis=1)
        if blocks.is_dense:
            self.data[:, footprint.low : footprint.high] = values.reshape(members, -1)
        else:
            items = as_items(self._in_runs(blocks.size))
            places = np.arange(0, items.size, items.shape[1])[:, None] + blocks.numbers
            items.reshape(-1)[places] = as_items(values.reshape(members, -1, blocks.size))

    def read(self, actor: Actor, footprint: Footprint, mode: Mode = "read", borrows: bool = False) -> Data:
        """With `borrows`, the values may be a view of the memory."""
        self.note(actor, footprint, mode)
        return self._contents(actor, footprint, borrows)

    def read_as(self, actor: Actor, footprint: Footprint, form: Hashable, decode: Callable[[Data], T]) -> T:
        """A tile often goes into several products, so it is decoded once until anything is written."""
        self.note(actor, footprint, "read")
        if self._undefined & footprint.bits:
            return decode(self._contents(actor, footprint))
        if (footprint, form) not in self._decoded:
            if len(self._decoded) >= _KEPT_TILES:
                self._decoded.clear()
            self._decoded[footprint, form] = decode(self._contents(actor, footprint))
        decoded: T = self._decoded[footprint, form]
        return decoded

    def _contents(self, actor: Actor, footprint: Footprint, borrows: bool = False) -> Data:
        if borrows and footprint.blocks.is_dense and footprint.blocks.order is None:
            cells = self.data[..., footprint.low : footprint.high]
            values = cells.reshape(*cells.shape[:-1], *footprint.runs.shape, footprint.size)
        else:
            values = self._held(footprint)
        missing = self._undefined & footprint.bits
        if not missing:
            return values, None
        flags = flags_of(missing >> footprint.low, footprint.high - footprint.low)
        flags = flags.reshape(-1, footprint.size)[footprint.runs - footprint.low // footprint.size]
        bits = -flags.astype(self.data.dtype)
        if not missing & self._copied:
            return values, Undefined(bits, Origin.unwritten(actor, self.name_cell(lowest(missing))))
        bits &= self._undefined_bits.reshape(-1, footprint.size)[footprint.runs]
        return values, Undefined(bits, self._copied_origin)

    @cached_property
    def _undefined_bits(self) -> Array:
        """Of an undefined cell: all, unless it was written with a value that is defined in part."""
        return ~np.zeros(self.cells, self.data.dtype)

    def write(
        self,
        actor: Actor,
        footprint: Footprint,
        values: Array,
        undefined: Undefined | None = None,
        mode: Mode = "write",
        is_in_place: bool = False,
    ) -> None:
        """If the values were computed in place, the old ones are gone, and all count as changed."""
        batch, axes = actor.cta.batch, footprint.runs.ndim + 1
        if batch and values.ndim > axes:
            self.data = batch.widened(self.data)
        if batch and undefined:
            undefined = Undefined(batch.merged(undefined.bits, axes), undefined.origin)

        def changed() -> int:
            return footprint.bits_where(self._held(footprint) != agreed())

        def agreed() -> Array:
            if footprint.threads is None:
                return values
            return replicas.agreed(actor, footprint.runs, footprint.threads, values)

        self.note(actor, footprint, mode, None if is_in_place else changed)
        self.overwritten(actor, footprint)
        if filled := self._undefined & footprint.bits:
            self._undefined ^= filled
            self._copied &= self._undefined
        if undefined is not None:
            spoilt = undefined.bits != 0
            copied = footprint.bits_where(spoilt)
            self._undefined |= copied
            self._copied |= copied
            self._copied_origin = undefined.origin
            self._undefined_bits[footprint.cells()[spoilt]] = undefined.bits[spoilt]
        self._put(footprint, values)
        if (
            footprint.repeats
            and self._checks_races
            and mode == "write"
            and (self._held(footprint) != values).any()
        ):
            lost = in_any(self._held(footprint) != agreed(), axes)
            if undefined is not None and (batch is None or batch.marks_are_exact):
                flags = flags_of(self._undefined, self.cells)
                lost &= ~flags.reshape(-1, footprint.size)[footprint.runs]
            if lost.any():
                self._report_disagreement(actor, footprint, lost)

    def is_defined(self, footprint: Footprint) -> bool:
        return not self._undefined & footprint.bits

    def lend(self, actor: Actor, batch: Batch, footprint: Footprint, mode: Mode) -> Array:
        """The data of each member, for the caller to read or update within a footprint that is defined."""
        self.note(actor, footprint, mode)
        if mode != "read":
            self._decoded.clear()
        self.data = batch.widened(self.data)
        return self.data

    def forget(self, footprint: Footprint) -> None:
        """Makes the cells undefined again."""
        self._undefined |= footprint.bits
        self._copied &= ~footprint.bits
        if self._copied_origin.text:
            self._undefined_bits[footprint.cells()] = ~self.data.dtype.type(0)

    def note(
        self, actor: Actor, footprint: Footprint, mode: Mode, changed: Callable[[], int] | None = None
    ) -> None:
        """Checks an access's bounds, and its order with all others."""
        self.check_bounds(actor, footprint)
        if not self._checks_races:
            return
        cells = self.contested(actor, footprint, mode)
        if found := self.log.conflict(actor, footprint, mode, cells, changed):
            reports.race(actor.cta, *self.sides(found, actor, mode))
        self.check_hazards(actor, footprint, mode)
        self.log.add(actor, footprint, mode)

    def sides(self, found: Conflict, actor: Actor, mode: Mode) -> tuple[str, Side, Side]:
        """Where two accesses meet, and who made them."""
        earlier = Side.of(found.earlier.actor, VERBS[found.earlier.mode], found.earlier_warps)
        return self.name_cell(found.cell), earlier, Side.of(actor, VERBS[mode], found.later_warps)

    def _report_disagreement(self, actor: Actor, footprint: Footprint, lost: Array) -> None:
        *run, offset = np.argwhere(lost)[0]
        start = footprint.runs[tuple(run)]
        warp_of = footprint.warp_of
        warps = actor.lanes.warps if warp_of is None else warp_of[footprint.runs == start].tolist()
        reports.disagreement(actor, self.name_cell(int(start * footprint.size + offset)), warps)
