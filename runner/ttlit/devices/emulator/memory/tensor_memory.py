"""A CTA's tensor memory: columns of 128 lanes. Cell `column * 128 + lane` holds 32 bits."""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.decoder import Blocked
from ttlit.devices.emulator.lanes import Lanes, lowest
from ttlit.devices.emulator.memory.access_log import Access, Conflict, Mode
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.memory.scratchpad import Scratchpad
from ttlit.devices.emulator.order.actors import Actor, Issuer

LANES = 128


@lru_cache(maxsize=1024)
def whole_columns(first: int, count: int) -> Footprint:
    return Footprint(np.arange(first, first + count) * LANES, LANES)


def _column_bits(first: int, count: int) -> int:
    return (1 << count) - 1 << first


class TensorMemory(Scratchpad):
    def __init__(self, columns: int, checks_races: bool) -> None:
        super().__init__(columns * LANES, np.uint32, checks_races)
        self.columns = columns
        self.allocations: dict[int, tuple[int, Actor]] = {}  # by first column: how many, and who asked
        self.may_allocate = True  # until the permit is given up
        self.product: Hashable | None = None  # the accumulator and shape of the MMA that is being issued
        self._in_pipeline: dict[tuple[Hashable, Footprint, Mode], Access] = {}  # by MMAs not yet waited for
        self._taken = 0
        self._is_exclusive = False  # of the allocation that it has
        self._smallest = columns  # of all allocations so far

    def name_cell(self, cell: int) -> str:
        return f"tensor memory (lane {cell % LANES}, column {cell // LANES})"

    def check_bounds(self, actor: Actor, footprint: Footprint) -> None:
        first, last = footprint.low // LANES, (footprint.high - 1) // LANES
        if first < 0 or _column_bits(first, last - first + 1) & ~self._taken:
            owned = ", ".join(f"{at} to {at + n - 1}" for at, (n, _) in sorted(self.allocations.items()))
            message = f"reaches columns {first} to {last} of tensor memory; allocated are: {owned or 'none'}"
            if first < 0 or last >= self.columns:
                actor.cta.fail("out of bounds", message, actor.lanes)
            actor.cta.report("out of bounds", message, actor.lanes)
            self.reach(self.cells)

    def check_hazards(self, actor: Actor, footprint: Footprint, mode: Mode) -> None:
        """One thread's MMAs are not all in order. A copy after an MMA passes, as Triton relies on it."""
        if self.product is None or actor.stream is None or not actor.stream.async_proxy:
            return
        product, known = self.product, actor.cta.clocks.known[actor.party.rows[0]]
        for key, earlier in list(self._in_pipeline.items()):
            if known[earlier.actor.columns[0]] >= earlier.actor.time:
                del self._in_pipeline[key]
            elif key[0] != product and "write" in (mode, earlier.mode):
                self._check_apart(earlier, Access(actor, footprint, mode))
        self._in_pipeline[product, footprint, mode] = Access(actor, footprint, mode)

    def _check_apart(self, earlier: Access, later: Access) -> None:
        if common := earlier.footprint.bits & later.footprint.bits:
            warps = list(later.actor.lanes.warps)
            found = Conflict(earlier, list(earlier.actor.lanes.warps), warps, lowest(common))
            reports.breach(later.actor.cta, "tcgen05 order", *self.sides(found, later.actor, later.mode))

    def _free_place(self, count: int, exclusive: bool) -> int | None:
        if self._taken and (exclusive or self._is_exclusive):
            return None
        places = range(0, self.columns - count + 1, count)
        return next((first for first in places if not self._taken & _column_bits(first, count)), None)

    def allocate(self, cta: Issuer, lanes: Lanes, count: int, exclusive: bool) -> int:
        """The first of `count` columns. Blocks until they are free."""
        if exclusive and count not in range(32, self.columns + 1, 32):
            cta.fail("fault", f"asks for {count} columns, not a multiple of 32 up to {self.columns}", lanes)
        if not exclusive and count not in (32, 64, 128, 256, 512):
            cta.fail("fault", f"asks for {count} columns, which is no power of two from 32 to 512", lanes)
        if not self.may_allocate:
            cta.fail("fault", "allocates tensor memory after the CTA gave up its permit", lanes)
        if count > self._smallest:
            problem = (
                f"asks for {count} columns after an allocation of {self._smallest}, but they must not grow"
            )
            cta.breach("tmem growth", problem, lanes)
        first = self._free_place(count, exclusive)
        if first is None:
            raise Blocked(
                lanes.warp_mask,
                lambda: self._free_place(count, exclusive) is not None,
                lambda: f"{count} columns of tensor memory ({self._taken.bit_count()} are taken)",
            )
        self._is_exclusive, self._smallest = exclusive, min(self._smallest, count)
        self._taken |= _column_bits(first, count)
        self.allocations[first] = count, Actor(cta, lanes)
        self.reach((first + count) * LANES)
        self.forget(whole_columns(first, count))
        return first

    def free(self, cta: Issuer, lanes: Lanes, first: int, count: int) -> None:
        if self.allocations.get(first, (None,))[0] != count:
            cta.fail("fault", f"frees {count} columns from {first} on, which are no allocation", lanes)
        self.note(Actor(cta, lanes), whole_columns(first, count), "write")
        del self.allocations[first]
        self._taken &= ~_column_bits(first, count)
