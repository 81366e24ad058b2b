"""A CTA's tensor memory: 512 columns of 128 lanes. Cell `column * 128 + lane` holds 32 bits."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ttlit.devices.emulator.decoder import Blocked
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.memory.scratchpad import Scratchpad
from ttlit.devices.emulator.order.actors import Actor, Issuer

LANES = 128
COLUMNS = 512


@lru_cache(maxsize=1024)
def whole_columns(first: int, count: int) -> Footprint:
    return Footprint(np.arange(first, first + count) * LANES, LANES)


def _column_bits(first: int, count: int) -> int:
    return (1 << count) - 1 << first


class TensorMemory(Scratchpad):
    def __init__(self, checks_races: bool) -> None:
        super().__init__(COLUMNS * LANES, np.uint32, checks_races)
        self.allocations: dict[int, tuple[int, Actor]] = {}  # by first column: how many, and who asked
        self.may_allocate = True  # until the permit is given up
        self._taken = 0

    def name_cell(self, cell: int) -> str:
        return f"tensor memory (lane {cell % LANES}, column {cell // LANES})"

    def check_bounds(self, actor: Actor, footprint: Footprint) -> None:
        first, last = footprint.low // LANES, (footprint.high - 1) // LANES
        if first < 0 or _column_bits(first, last - first + 1) & ~self._taken:
            owned = ", ".join(f"{at} to {at + n - 1}" for at, (n, _) in sorted(self.allocations.items()))
            message = f"reaches columns {first} to {last} of tensor memory; allocated are: {owned or 'none'}"
            if first < 0 or last >= COLUMNS:
                actor.cta.fail("out of bounds", message, actor.lanes)
            actor.cta.report("out of bounds", message, actor.lanes)

    def _free_place(self, count: int) -> int | None:
        places = range(0, COLUMNS - count + 1, count)
        return next((first for first in places if not self._taken & _column_bits(first, count)), None)

    def allocate(self, cta: Issuer, lanes: Lanes, count: int) -> int:
        """The first of `count` columns. Blocks until they are free."""
        if count not in (32, 64, 128, 256, 512):
            cta.fail("fault", f"asks for {count} columns, which is no power of two from 32 to 512", lanes)
        if not self.may_allocate:
            cta.fail("fault", "allocates tensor memory after the CTA gave up its permit", lanes)
        first = self._free_place(count)
        if first is None:
            raise Blocked(
                lanes.warp_mask,
                lambda: self._free_place(count) is not None,
                lambda: f"{count} columns of tensor memory ({self._taken.bit_count()} of 512 are taken)",
            )
        self._taken |= _column_bits(first, count)
        self.allocations[first] = count, Actor(cta, lanes)
        self.forget(whole_columns(first, count))
        return first

    def free(self, cta: Issuer, lanes: Lanes, first: int, count: int) -> None:
        if self.allocations.get(first, (None,))[0] != count:
            cta.fail("fault", f"frees {count} columns from {first} on, which are no allocation", lanes)
        self.note(Actor(cta, lanes), whole_columns(first, count), "write")
        del self.allocations[first]
        self._taken &= ~_column_bits(first, count)
