"""An entry of the table of instructions, and what a decoding function is given to work with.

A decoding function runs once per instruction of the program. It takes the modifiers that it
understands, and returns the step that runs. A modifier that nobody took is refused by name.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.operands import Address, Scalar, Vector
from ttlit.devices.emulator.ptx.syntax import (
    WIDTHS,
    Bracketed,
    Function,
    Instruction,
    Name,
    Number,
    Operand,
    Several,
)
from ttlit.devices.emulator.registers import Slot
from ttlit.devices.emulator.special import is_special

if TYPE_CHECKING:
    from ttlit.devices.emulator.machine import Cta
    from ttlit.devices.emulator.program import Program

# Where lanes go next: nowhere special, all to one step, or each part to its own.
Jump = int | list[tuple[Lanes, int]] | None
Step = Callable[["Cta", Lanes], Jump]
Decode = Callable[["Decoder"], Step | tuple[Step, ...]]
Table = Mapping[str, Decode]  # by names such as "cp.async.bulk". The longest match wins, and "" is the last


class Entry(NamedTuple):
    names: tuple[str, ...]
    decode: Decode


def instruction(*names: str) -> Callable[[Decode], Entry]:
    return lambda decode: Entry(names, decode)


@dataclass(eq=False)
class Blocked(Exception):
    """Raised by a step before it has changed anything. The step runs again once `ready()` holds."""

    warps: int  # a bit for each warp that must wait; the others go on
    ready: Callable[[], bool]
    reason: Callable[[], str]  # completes "waits for", in a report of deadlock
    for_lanes: bool = False  # it waits for more lanes to reach this step


class Decoder:
    def __init__(self, program: Program, function: Function, position: int, syntax: Instruction) -> None:
        self.program = program
        self.function = function
        self.position = position  # in the function's body
        self.syntax = syntax
        self.operands = syntax.operands
        if syntax.name not in program.spellings:
            words = syntax.name.split(".")
            length = next((n for n in range(len(words), 0, -1) if ".".join(words[:n]) in program.table), 1)
            program.spellings[syntax.name] = ".".join(words[:length]), words[length:]
        # The part of the instruction's name under which it was found, and the modifiers not taken yet.
        self.name, modifiers = program.spellings[syntax.name]
        self.modifiers = modifiers.copy()
        self.reads: list[int] = []  # the registers of the sources so far
        self.writes: list[int] = []

    def refuse(self, what: str = "") -> NoReturn:
        detail = f"{what} in " if what else "the instruction "
        raise CannotJudge(f"the emulator lacks {detail}`{self.syntax.name}`", self.syntax.line)

    def take(self, *choices: str) -> str | None:
        """Takes the first modifier that is one of these."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def need(self, *choices: str) -> str:
        found = self.take(*choices)
        if found is None:
            self.refuse()
        return found

    def match(self, pattern: str) -> re.Match[str] | None:
        """Takes the first modifier that matches as a whole."""
        for modifier in self.modifiers:
            if found := re.fullmatch(pattern, modifier):
                self.modifiers.remove(modifier)
                return found
        return None

    def take_type(self) -> str:
        for modifier in self.modifiers:
            if modifier in WIDTHS:
                self.modifiers.remove(modifier)
                return modifier
        self.refuse()

    def expect_operands(self, *counts: int) -> None:
        if len(self.operands) not in counts:
            self.refuse(f"the form with {len(self.operands)} operands")

    def operand(self, which: int | Operand) -> Operand:
        if not isinstance(which, int):
            return which
        if which >= len(self.operands):
            self.expect_operands()
        return self.operands[which]

    def items(self, which: int | Operand) -> tuple[Operand, ...]:
        """The members of `{a, b}` or `a|b`, or the operand alone."""
        operand = self.operand(which)
        return operand.items if isinstance(operand, Several) else (operand,)

    def constant(self, which: int | Operand) -> int:
        operand = self.operand(which)
        if not isinstance(operand, Number):
            self.refuse("a register in the place of a literal")
        return operand.value

    def source(self, which: int | Operand, type_name: str) -> Scalar:
        operand, width = self._single(which), WIDTHS[type_name]
        layout = self.program.layout
        if isinstance(operand, Number):
            slot = layout.literal(_literal_bits(operand, type_name), width)
            return Scalar(slot, width, literal=layout.literals[slot])
        slot = self._slot(operand, width)
        self.reads.append(slot.number)
        return Scalar(slot, width, negated=operand.negated)

    def result(self, which: int | Operand, type_name: str) -> Scalar:
        operand, width = self._single(which), WIDTHS[type_name]
        layout = self.program.layout
        if isinstance(operand, Name) and operand.text == "_":
            return Scalar(layout.slot(("sink", width), width), width)
        slot = self._slot(operand, width) if isinstance(operand, Name) else None
        if slot is None or slot.number not in layout.names:
            self.refuse("a result that is no register")
        if self.syntax.guard is None:
            layout.assigned.add(slot.number)
        self.writes.append(slot.number)
        return Scalar(slot, width, signed=type_name[0] == "s")

    def sources(self, which: int | Operand, type_name: str) -> Vector:
        items, type_name = self._halved(which, type_name)
        return Vector([self.source(item, type_name) for item in items])

    def results(self, which: int | Operand, type_name: str) -> Vector:
        items, type_name = self._halved(which, type_name)
        return Vector([self.result(item, type_name) for item in items])

    def address(self, which: int | Operand) -> Address:
        operand = self.operand(which)
        if not isinstance(operand, Bracketed):
            self.refuse("an address without brackets")
        variable = self.syntax.scope.variable(operand.base.text) if isinstance(operand.base, Name) else None
        type_name = variable.type if variable and variable.space == "reg" else "b64"
        return Address(self.source(operand.base, type_name), operand.offset)

    def coordinates(self, which: int | Operand) -> tuple[Operand, ...]:
        """The `x, y` of `[map, {x, y}]`."""
        operand = self.operand(which)
        if not isinstance(operand, Bracketed) or len(operand.rest) != 1:
            self.refuse("an operand without coordinates")
        return self.items(operand.rest[0])

    def _halved(self, which: int | Operand, type_name: str) -> tuple[tuple[Operand, ...], str]:
        """A 128-bit register is kept as two of 64 bits, named "low:" and "high:"."""
        items = self.items(which)
        if not items:
            self.refuse("an empty vector")
        if type_name != "b128":
            return items, type_name
        names = [item.text for item in items if isinstance(item, Name)]
        if len(names) != len(items):
            self.refuse("a 128-bit literal")
        return tuple(Name(f"{half}:{name}") for name in names for half in ("low", "high")), "b64"

    def _single(self, which: int | Operand) -> Name | Number:
        operand = self.operand(which) if isinstance(which, int) else which
        if isinstance(operand, Name):
            return operand
        if isinstance(operand, Several) and len(operand.items) == 1:
            operand = operand.items[0]
        if not isinstance(operand, Name | Number):
            self.refuse("this form of operand")
        return operand

    def _slot(self, name: Name, width: int) -> Slot:
        layout = self.program.layout
        slot = layout.declared.get((self.syntax.scope, name.text))
        if slot is not None and not name.offset and width <= 64:
            return slot
        half, _, text = name.text.rpartition(":")
        variable = self.syntax.scope.variable(text)
        if width > 64:
            self.refuse("128-bit operands")
        if variable is None:
            if text == "WARP_SZ":
                return layout.literal(32, width)
            if not is_special(text):
                self.refuse(f"the operand `{text}`")
            slot = layout.slot((text, width), width)
            layout.specials[slot] = text
        elif variable.space == "reg":
            declared = 64 if half else WIDTHS[variable.type]
            if name.offset or declared > 64:
                self.refuse(f"this use of `{text}`")
            slot = layout.slot((variable, half), declared)
            layout.names[slot.number] = text
            layout.declared[self.syntax.scope, name.text] = slot
        elif variable.space == "shared":
            address = self.program.address_of(variable) + name.offset
            slot = layout.slot(("shared", address, width), width)
            layout.shared_addresses[slot] = address
        else:
            slot = layout.literal(self.program.address_of(variable) + name.offset, width)
        return slot


def _literal_bits(number: Number, type_name: str) -> int:
    """A float literal takes the width of its instruction; an integer in a float instruction is converted."""
    code = {"f32": "<f", "f64": "<d", "b32": "<f" if number.float_bits else ""}.get(type_name)
    if not code or number.float_bits == WIDTHS[type_name]:
        return number.value
    value: float = number.value
    if number.float_bits:
        raw = number.value.to_bytes(number.float_bits // 8, "little")
        (value,) = struct.unpack("<f" if number.float_bits == 32 else "<d", raw)
    return int.from_bytes(struct.pack(code, value), "little")
