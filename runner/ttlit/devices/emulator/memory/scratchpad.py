"""What shared memory and tensor memory have in common: a small array of cells that belongs to a CTA."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.lanes import Array, flags_of
from ttlit.devices.emulator.memory.access_log import AccessLog, Mode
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

    def overwritten(self, actor: Actor, footprint: Footprint) -> None:  # noqa: B027
        """Called for every write."""

    def read(self, actor: Actor, footprint: Footprint, mode: Mode = "read") -> Data:
        self.note(actor, footprint, mode)
        values = self.data.reshape(-1, footprint.size).take(footprint.runs, axis=0)
        missing = self._undefined & footprint.bits
        if not missing:
            return values, None
        if missing & self._copied:
            origin = self._copied_origin
        else:
            where = self.name_cell((missing & -missing).bit_length() - 1)
            origin = Origin.unwritten(actor, where)
        flags = flags_of(missing >> footprint.low, footprint.high - footprint.low)
        flags = flags.reshape(-1, footprint.size)[footprint.runs - footprint.low // footprint.size]
        return values, Undefined(-flags.astype(self.data.dtype), origin)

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
            return footprint.bits_where(runs[footprint.runs] != values)

        self.note(actor, footprint, mode, changed)
        self.overwritten(actor, footprint)
        if filled := self._undefined & footprint.bits:
            self._undefined ^= filled
            self._copied &= self._undefined
        if undefined is not None:
            copied = footprint.bits_where(undefined.bits != 0)
            self._undefined |= copied
            self._copied |= copied
            self._copied_origin = undefined.origin
        runs[footprint.runs] = values
        if footprint.repeats and self._checks_races and mode == "write":
            lost = runs[footprint.runs] != values
            if undefined is not None:
                lost &= ~flags_of(self._undefined, len(self.data)).reshape(runs.shape)[footprint.runs]
            if lost.any():
                self._report_disagreement(actor, footprint, lost)

    def forget(self, footprint: Footprint) -> None:
        """Makes the cells undefined again."""
        self._undefined |= footprint.bits
        self._copied &= ~footprint.bits

    def note(
        self, actor: Actor, footprint: Footprint, mode: Mode, changed: Callable[[], int] | None = None
    ) -> None:
        """Checks an access's bounds, and its order with all others."""
        self.check_bounds(actor, footprint)
        if not self._checks_races:
            return
        if found := self.log.conflict(actor, footprint, mode, changed):
            earlier = Side.of(found.earlier.actor, VERBS[found.earlier.mode], found.earlier_warps)
            later = Side.of(actor, VERBS[mode], found.later_warps)
            reports.race(actor.cta, self.name_cell(found.cell), earlier, later, found.unfenced)
        self.log.add(actor, footprint, mode)

    def _report_disagreement(self, actor: Actor, footprint: Footprint, lost: Array) -> None:
        *run, offset = np.argwhere(lost)[0]
        start = footprint.runs[tuple(run)]
        warp_of = footprint.warp_of
        warps = actor.lanes.warps if warp_of is None else warp_of[footprint.runs == start].tolist()
        reports.disagreement(actor, self.name_cell(int(start * footprint.size + offset)), warps)
