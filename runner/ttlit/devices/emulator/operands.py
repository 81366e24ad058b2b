"""Decoded operands: how a running instruction reads and writes registers.

Values are raw bits, as unsigned integers of the operand's width (bool for predicates), one per lane.
What `read` returns may be a view of the register: do not write to it, or keep it. In a batch, data may have
an axis for the members in front. An operand that steers has none, unless its reader says that it `may_vary`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.batches.batch import Diverged, settled
from ttlit.devices.emulator.lanes import Array, Lanes, is_uniform
from ttlit.devices.emulator.registers import DTYPES, Data, Slot, Undefined

if TYPE_CHECKING:
    from ttlit.devices.emulator.machine import Cta
    from ttlit.devices.emulator.order.actors import Actor
    from ttlit.devices.emulator.order.clocks import Stream


def check_readable(cta: Cta, lanes: Lanes, numbers: Collection[int], by: Stream | None = None) -> None:
    for hold in cta.registers.holding(numbers, lanes):
        if hold.actor.stream is not by:
            reports.register_in_flight(cta, lanes, hold, "read")


def check_writable(cta: Cta, lanes: Lanes, numbers: Collection[int], by: Stream | None = None) -> None:
    for hold in cta.registers.holds:
        if hold.warps & lanes.warp_mask:
            hold.copies.difference_update(numbers)
            if hold.actor.stream is not by and not hold.numbers.isdisjoint(numbers):
                reports.register_in_flight(cta, lanes, hold, "write")


def _may_steer(cta: Cta, lanes: Lanes, undefined: Undefined) -> bool:
    if cta.batch and not cta.batch.marks_are_exact and cta.batch.gravest_mark > undefined.origin.gravity:
        return False
    if undefined.origin.kind == "race":  # on a detour, whose results will all count as racing
        return any(each.lanes & lanes.mask for each in cta.detours)
    return undefined.origin.may_steer


class Scalar:
    """One register or literal, seen as a given type. A wider register is truncated or extended."""

    __slots__ = ("dtype", "is_plain", "literal", "negated", "number", "signed", "slot")

    def __init__(
        self, slot: Slot, width: int, signed: bool = False, negated: bool = False, literal: int | None = None
    ) -> None:
        self.slot = slot
        self.number = slot.number
        self.dtype = DTYPES[width]
        self.signed = signed
        self.negated = negated
        self.literal = literal  # its value, where that is known before the launch
        self.is_plain = slot.width == width and not negated

    def peek(self, cta: Cta, lanes: Lanes) -> Array:
        """The value, with no checks."""
        registers = cta.registers
        varying = registers.varying
        values = varying.get(self.number, lanes) if varying else registers.rows[self.number][lanes.index]
        if self.is_plain:
            return values
        return ~values if self.negated else values.astype(self.dtype)

    def undefined(self, cta: Cta, lanes: Lanes) -> Undefined | None:
        found = cta.registers.undefined_in(self.number, lanes)
        if found is None or found.bits.dtype == self.dtype:
            return found
        bits = found.bits.astype(self.dtype)
        return Undefined(bits, found.origin) if bits.any() else None

    def read(self, cta: Cta, lanes: Lanes, use: str = "an operand", may_vary: bool = False) -> Array:
        """The value of an operand that steers the instruction, and so must be defined."""
        if self.number in cta.registers.watched:
            check_readable(cta, lanes, (self.number,))
            if (undefined := self.undefined(cta, lanes)) and not _may_steer(cta, lanes, undefined):
                reports.undefined_use(cta, lanes, undefined, use)
        values = self.peek(cta, lanes)
        if values.ndim == 1:
            return values
        values = settled(values)
        if values.ndim > 1 and not may_vary:
            raise Diverged(values)
        if values.ndim == 1 and self.is_plain and cta.registers.varying:
            cta.registers.varying.keep(self.number, lanes, values)
        return values

    def read_data(self, cta: Cta, lanes: Lanes) -> Data:
        """The value of an operand that is only passed on."""
        if self.number not in cta.registers.watched:
            return self.peek(cta, lanes), None
        check_readable(cta, lanes, (self.number,))
        return self.peek(cta, lanes), self.undefined(cta, lanes)

    def uniform(self, cta: Cta, lanes: Lanes) -> int:
        """The value of an operand on which all the lanes must agree."""
        if self.literal is not None:
            return self.literal
        values = self.read(cta, lanes)
        if not is_uniform(values):
            cta.fail("fault", "has an operand that must be the same in all its threads, but differs", lanes)
        return int(values[0])

    def by_member(self, cta: Cta, lanes: Lanes) -> int | Array:
        """As `uniform`, but if the members of a batch differ, a column with the value of each."""
        values = None if cta.batch is None else self.read(cta, lanes, may_vary=True)
        if values is None or values.ndim == 1:
            return self.uniform(cta, lanes)
        if lanes.count > 1 and (values != values[:, :1]).any():
            raise Diverged(values)
        return values[:, :1].astype(np.int64)

    def extend(self, values: Array) -> Array:
        if self.signed and not self.is_plain:
            values = values.view(f"i{values.itemsize}")
        return values.astype(DTYPES[self.slot.width], copy=False)

    def write(
        self,
        cta: Cta,
        lanes: Lanes,
        values: Array,
        undefined: Undefined | None = None,
        by: Stream | None = None,
    ) -> None:
        registers = cta.registers
        if undefined is not None or self.number in registers.watched:
            check_writable(cta, lanes, (self.number,), by)
            if undefined is not None:
                undefined = Undefined(self.extend(undefined.bits), undefined.origin)
            registers.mark(self.number, lanes, undefined)
        registers.put(self.number, lanes, values if self.is_plain else self.extend(values))


class Vector:
    """`{a, b, ...}` as data: arrays have a row per register, and may be undefined in part."""

    def __init__(self, items: Sequence[Scalar]) -> None:
        self.items = tuple(items)
        self.in_order = tuple(item.number for item in items)
        self.numbers = frozenset(self.in_order)
        self.dtype = items[0].dtype
        self._width = items[0].slot.width
        self._is_plain = all(item.is_plain for item in items)
        rows = [item.slot.row for item in items]
        in_a_row = rows == list(range(rows[0], rows[0] + len(rows)))
        self._run = slice(rows[0], rows[-1] + 1) if in_a_row else None
        self._rows = np.array(rows)

    def __len__(self) -> int:
        return len(self.items)

    def _index(self, lanes: Lanes) -> tuple[slice | Array, slice | Array]:
        if self._run is not None:
            return self._run, lanes.index
        return self._rows if isinstance(lanes.index, slice) else self._rows[:, None], lanes.index

    def read(self, cta: Cta, lanes: Lanes, by: Stream | None = None) -> Data:
        """`by` names a stream whose own earlier instructions may still hold these registers."""
        registers = cta.registers
        varying = registers.varying
        if varying is not None and varying.has_any(self.numbers):
            rows = [varying.batch.widened(item.peek(cta, lanes)) for item in self.items]
            values = (rows[0][None] if len(rows) == 1 else np.array(rows)).swapaxes(0, 1)
        elif self._is_plain:
            values = registers.banks[self._width][self._index(lanes)]
        else:
            values = np.array([item.peek(cta, lanes) for item in self.items])
        if registers.watched.isdisjoint(self.numbers):
            return values, None
        check_readable(cta, lanes, self.numbers, by)
        if self.numbers.isdisjoint(registers.undefined):
            return values, None
        bits, origin = np.zeros(values.shape[-2:], values.dtype), None
        for row, item in zip(bits, self.items, strict=True):
            if undefined := item.undefined(cta, lanes):
                row[:], origin = undefined
        return values, Undefined(bits, origin) if origin else None

    def write(
        self,
        cta: Cta,
        lanes: Lanes,
        values: Array,
        undefined: Undefined | None = None,
        by: Stream | None = None,
    ) -> None:
        registers = cta.registers
        if undefined is not None or not registers.watched.isdisjoint(self.numbers):
            check_writable(cta, lanes, self.numbers, by)
            if undefined is not None:
                for item, bits in zip(self.items, undefined.bits.swapaxes(0, -2), strict=True):
                    registers.mark(item.number, lanes, Undefined(item.extend(bits), undefined.origin))
            else:
                for number in self.numbers.intersection(registers.undefined):
                    registers.mark(number, lanes, None)
        if self._is_plain and registers.varying is None:
            registers.banks[self._width][self._index(lanes)] = values
        else:
            for item, row in zip(self.items, np.ascontiguousarray(values.swapaxes(0, -2)), strict=True):
                registers.put(item.number, lanes, row if item.is_plain else item.extend(row))

    def hold(self, cta: Cta, actor: Actor, written: bool) -> None:
        """Gives the registers to an asynchronous instruction, until its warps have waited for it."""
        cta.registers.hold(self.numbers.intersection(cta.registers.layout.names), actor, written)


class Address:
    """`[base + offset]`"""

    __slots__ = ("base", "offset")

    def __init__(self, base: Scalar, offset: int) -> None:
        self.base = base
        self.offset = offset

    def read(self, cta: Cta, lanes: Lanes, may_vary: bool = False) -> Array:
        """As int64, in a new array."""
        base = self.base.read(cta, lanes, "an address", may_vary)
        if base.itemsize == 8:
            return base.view(np.int64) + self.offset
        wrapped: Array = base + self.offset % (1 << 8 * base.itemsize)
        return wrapped.astype(np.int64)

    def uniform(self, cta: Cta, lanes: Lanes) -> int:
        return (self.base.uniform(cta, lanes) + self.offset) % (1 << 8 * self.base.dtype.itemsize)

    def by_member(self, cta: Cta, lanes: Lanes) -> int | Array:
        base = self.base.by_member(cta, lanes)
        if isinstance(base, int) or self.base.dtype.itemsize < 8:
            return (base + self.offset) % (1 << 8 * self.base.dtype.itemsize)
        return base + self.offset
