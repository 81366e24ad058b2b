"""A CTA's registers, and the two things that can be wrong with one: it is undefined, or in flight."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ttlit.base.errors import Kind
from ttlit.devices.emulator.batches.batch import Batch
from ttlit.devices.emulator.batches.varying import Varying
from ttlit.devices.emulator.lanes import Array, Lanes

if TYPE_CHECKING:
    from ttlit.devices.emulator.order.actors import Actor

DTYPES: dict[int, np.dtype[Any]] = {
    1: np.dtype(np.bool_),
    **{bits: np.dtype(f"u{bits // 8}") for bits in (8, 16, 32, 64)},
}


class Origin(NamedTuple):
    """Why a value is undefined, as the end of a sentence that starts "The value"; or a race's report."""

    text: str
    kind: Kind = "uninitialized"
    pc: int | None = None  # the step that read it from memory; of a race, the step to report
    may_steer: bool = False  # it counts only as data, and not in an address or a branch

    @property
    def gravity(self) -> int:
        """Higher if the value may be used in fewer ways."""
        return 0 if self.may_steer else 1 if self.kind == "race" else 2

    @staticmethod
    def unwritten(reader: Actor, where: str) -> Origin:
        place = reader.cta.reporter.place(reader.pc)
        return Origin(f"was read at {place} from {where}, which nothing wrote", pc=reader.pc)


class Undefined(NamedTuple):
    """Goes with an array of values: `bits` has its shape and type, and is set where they are undefined.

    In a batch, `bits` may lack the members' axis.
    """

    bits: Array
    origin: Origin


Data = tuple[Array, Undefined | None]  # bits, as memories and registers give and take them


def rearranged(data: Data, move: Callable[[Array], Array]) -> Data:
    """Moves the bits, and with them the marks of those that are undefined."""
    values, undefined = data
    return move(values), undefined and Undefined(move(undefined.bits), undefined.origin)


class Slot(NamedTuple):
    number: int
    width: int
    row: int  # in the bank of that width


class RegisterLayout:
    """Gives out registers while a program is decoded. Literals and special registers get one too."""

    def __init__(self) -> None:
        self.slots: dict[Hashable, Slot] = {}
        self.counts = dict.fromkeys(DTYPES, 0)
        self.literals: dict[Slot, int] = {}
        self.specials: dict[Slot, str] = {}
        self.shared_addresses: dict[Slot, int] = {}  # these differ between the CTAs of a cluster
        self.names: dict[int, str] = {}  # of the registers that the PTX declares
        self.declared: dict[Hashable, Slot] = {}  # the same, by scope and name
        self.assigned: set[int] = set()  # by an instruction that has no guard
        self.padded: set[int] = set()  # loaded from shared memory in some lanes only

    def slot(self, key: Hashable, width: int) -> Slot:
        slot = self.slots.get(key)
        if slot is None:
            slot = self.slots[key] = Slot(len(self.slots), width, self.counts[width])
            self.counts[width] += 1
        return slot

    def literal(self, value: int, width: int) -> Slot:
        value = int(value != 0) if width == 1 else value & (1 << width) - 1
        slot = self.slot((value, width), width)
        self.literals[slot] = value
        return slot


@dataclass(eq=False)
class Hold:
    """Registers that an asynchronous instruction owns until its wait."""

    numbers: frozenset[int]
    actor: Actor
    written: bool  # else it only reads them
    warps: int  # those that have not waited yet
    copies: set[int] = field(default_factory=set)  # made by `mov`, which ptxas folds away


class Registers:
    """One bank per width, with a row per register and a column per thread. Serves one CTA after another."""

    def __init__(self, layout: RegisterLayout, threads: int) -> None:
        self.layout = layout
        self.threads = threads
        self.banks = {width: np.zeros((n, threads), DTYPES[width]) for width, n in layout.counts.items()}
        self.rows = self._rows()
        self.varying: Varying | None = None  # in a batch
        for slot, value in layout.literals.items():
            self.rows[slot.number][:] = value
        self._unassigned = {
            number: Undefined(
                ~np.zeros_like(self.rows[number]),
                Origin(
                    f"comes from the register {name}, which this thread never wrote",
                    may_steer=number in layout.padded,
                ),
            )
            for number, name in layout.names.items()
            if number not in layout.assigned
        }
        self.undefined: dict[int, Undefined] = {}
        self.holds: list[Hold] = []
        self.watched: set[int] = set()  # all that are undefined or held: the others take the fast path

    def _rows(self) -> list[Array]:
        return [self.banks[slot.width][slot.row] for slot in self.layout.slots.values()]

    def __deepcopy__(self, memo: dict[int, Any]) -> Registers:
        assert self.varying is not None
        twin = memo[id(self)] = copy(self)
        twin.banks = {width: bank.copy() for width, bank in self.banks.items()}
        twin.rows, twin.undefined, twin.watched = twin._rows(), dict(self.undefined), set(self.watched)
        twin.holds = [
            replace(hold, actor=deepcopy(hold.actor, memo), copies=set(hold.copies)) for hold in self.holds
        ]
        twin.varying = self.varying.copy(deepcopy(self.varying.batch, memo), twin.rows)
        return twin

    def put(self, number: int, lanes: Lanes, values: Array) -> None:
        if self.varying is None:
            self.rows[number][lanes.index] = values
        else:
            self.varying.put(number, lanes, values)

    def reset(self, batch: Batch | None) -> None:
        self.varying = (
            Varying(batch, self.rows, {slot.number for slot in self.layout.literals}) if batch else None
        )
        self.undefined = dict(self._unassigned)
        self.holds = []
        self.watched = set(self.undefined)

    def undefined_in(self, number: int, lanes: Lanes) -> Undefined | None:
        whole = self.undefined.get(number)
        if whole is None:
            return None
        bits = whole.bits[lanes.index]
        batch = self.varying and self.varying.batch
        if batch and batch.active is not None:
            bits = bits * batch.active.any(axis=0)
        if not np.count_nonzero(bits):
            return None
        if batch:
            batch.gravest_mark = max(batch.gravest_mark, whole.origin.gravity)
        return Undefined(bits, whole.origin)

    def mark(self, number: int, lanes: Lanes, undefined: Undefined | None) -> None:
        """Notes which bits of a register that was just written are undefined."""
        before = self.undefined.get(number)
        if before is None and undefined is None:
            return
        bits = np.zeros_like(self.rows[number]) if before is None else before.bits.copy()
        new = bits.dtype.type(0) if undefined is None else undefined.bits
        if self.varying is not None:
            new = _marks_in_batch(self.varying.batch, bits[lanes.index], new)
        bits[lanes.index] = new
        latest = undefined or before
        if latest is not None and np.count_nonzero(bits):
            self.undefined[number] = Undefined(bits, latest.origin)
            if self.varying and before and before.origin.gravity > latest.origin.gravity:
                self.varying.batch.gravest_mark = max(self.varying.batch.gravest_mark, before.origin.gravity)
            self.watched.add(number)
        elif before is not None:
            del self.undefined[number]
            if not any(number in hold.numbers or number in hold.copies for hold in self.holds):
                self.watched.discard(number)

    def hold(self, numbers: frozenset[int], actor: Actor, written: bool) -> None:
        warps = actor.lanes.warp_mask
        for hold in self.holds:
            if hold.warps == warps and hold.written == written and hold.numbers == numbers:
                if hold.copies:
                    continue
                hold.actor = actor
                return
        self.holds.append(Hold(numbers, actor, written, warps))
        self.watched |= numbers

    def release(self, lanes: Lanes) -> None:
        """Ends the holds whose instructions these warps have now waited for."""
        for hold in self.holds:
            if hold.warps & lanes.warp_mask:
                hold.warps &= ~hold.actor.finished_for()
        if not all(hold.warps for hold in self.holds):
            self.holds = [hold for hold in self.holds if hold.warps]
            self.watched = set(self.undefined).union(
                *(hold.numbers for hold in self.holds), *(hold.copies for hold in self.holds)
            )

    def holding(self, numbers: Iterable[int], lanes: Lanes) -> list[Hold]:
        """The holds whose results, which have not arrived yet, are in any of these registers."""
        return [
            hold
            for hold in self.holds
            if hold.written
            and hold.warps & lanes.warp_mask
            and not (hold.numbers.isdisjoint(numbers) and hold.copies.isdisjoint(numbers))
        ]


def _marks_in_batch(batch: Batch, old: Array, new: Array) -> Array:
    return batch.merged(new if batch.active is None else np.where(batch.active, new, old))
