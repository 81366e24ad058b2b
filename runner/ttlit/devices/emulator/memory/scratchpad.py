"""What shared memory and tensor memory have in common: a small array of cells that belongs to a CTA."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.lanes import Array, flags_of, lowest
from ttlit.devices.emulator.memory import replicas
from ttlit.devices.emulator.memory.access_log import AccessLog, Conflict, Mode
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import Data, Origin, Undefined
from ttlit.devices.emulator.reports import Side

VERBS: dict[Mode, str] = {
    "read": "read",
    "write": "write",
    "update": "atomic update",
    "setup": "mbarrier set-up",
    "poll": "synchronizing access",
}


class Scratchpad(ABC):
    """Values have the shape of the footprint's starts, with one more axis for the cells of a run."""

    def __init__(self, cells: int, dtype: type[np.generic], checks_races: bool) -> None:
        # All ones is NaN in the float formats, so what is unwritten shows even where the check is waived.
        self.data: Array = np.full(cells * np.dtype(dtype).itemsize, 0xFF, np.uint8).view(dtype)
        self.log = AccessLog()
        self._checks_races = checks_races
        self._undefined = (1 << cells) - 1
        self._copied = 0  # the undefined cells that were written, with undefined values
        self._copied_origin = Origin("")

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

    def read(self, actor: Actor, footprint: Footprint, mode: Mode = "read") -> Data:
        self.note(actor, footprint, mode)
        values = self.data.reshape(-1, footprint.size).take(footprint.runs, axis=0)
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
        return ~np.zeros_like(self.data)

    def write(
        self,
        actor: Actor,
        footprint: Footprint,
        values: Array,
        undefined: Undefined | None = None,
        mode: Mode = "write",
    ) -> None:
        runs = self.data.reshape(-1, footprint.size)

        def changed() -> int:
            return footprint.bits_where(runs[footprint.runs] != agreed())

        def agreed() -> Array:
            if footprint.threads is None:
                return values
            return replicas.agreed(actor, footprint.runs, footprint.threads, values)

        self.note(actor, footprint, mode, changed)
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
        runs[footprint.runs] = values
        if (
            footprint.repeats
            and self._checks_races
            and mode == "write"
            and (runs[footprint.runs] != values).any()
        ):
            lost = runs[footprint.runs] != agreed()
            if undefined is not None:
                lost &= ~flags_of(self._undefined, len(self.data)).reshape(runs.shape)[footprint.runs]
            if lost.any():
                self._report_disagreement(actor, footprint, lost)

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
