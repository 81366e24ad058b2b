"""A CTA's registers, and the two things that can be wrong with one: it is undefined, or in flight."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ttlit.base.errors import Kind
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

    @staticmethod
    def unwritten(reader: Actor, where: str) -> Origin:
        place = reader.cta.reporter.place(reader.pc)
        return Origin(f"was read at {place} from {where}, which nothing wrote", pc=reader.pc)


class Undefined(NamedTuple):
    """Goes with an array of values: `bits` has its shape and type, and is set where they are undefined."""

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
        self.rows: list[Array] = [self.banks[slot.width][slot.row] for slot in layout.slots.values()]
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

    def reset(self) -> None:
        self.undefined = dict(self._unassigned)
        self.holds = []
        self.watched = set(self.undefined)

    def undefined_in(self, number: int, lanes: Lanes) -> Undefined | None:
        whole = self.undefined.get(number)
        if whole is None:
            return None
        bits = whole.bits[lanes.index]
        return Undefined(bits, whole.origin) if np.count_nonzero(bits) else None

    def mark(self, number: int, lanes: Lanes, undefined: Undefined | None) -> None:
        """Notes which bits of a register that was just written are undefined."""
        before = self.undefined.get(number)
        if before is None and undefined is None:
            return
        bits = np.zeros_like(self.rows[number]) if before is None else before.bits.copy()
        bits[lanes.index] = 0 if undefined is None else undefined.bits
        latest = undefined or before
        if latest is not None and np.count_nonzero(bits):
            self.undefined[number] = Undefined(bits, latest.origin)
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
