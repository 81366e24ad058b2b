"""The branches by which a program leaves its loops, and what their comparisons say of the turns to come."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ttlit.devices.emulator.decoder import Decoder
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.operands import Scalar
from ttlit.devices.emulator.program import Program
from ttlit.devices.emulator.ptx.dataflow import names
from ttlit.devices.emulator.ptx.syntax import Instruction, Name, Operand


def _signed(cta: Cta, lanes: Lanes, value: Scalar, less: Scalar | None = None) -> int:
    bits = value.peek(cta, lanes).flat[:1] - (less.peek(cta, lanes).flat[:1] if less else 0)
    return int(bits.view(f"i{bits.itemsize}")[0])


class Comparison(NamedTuple):
    left: Scalar
    right: Scalar
    stride: Scalar | None  # what each turn adds to one side, if the other side stays as it is

    def gap(self, cta: Cta, lanes: Lanes) -> int:
        return abs(_signed(cta, lanes, self.left, self.right))

    def turns(self, cta: Cta, lanes: Lanes) -> int | None:
        """How many more there are at least, within a turn or after it."""
        stride = self.stride and abs(_signed(cta, lanes, self.stride))
        return max(self.gap(cta, lanes) - 1, 0) // stride if stride else None


@dataclass(frozen=True, eq=False)
class Exit:
    pc: int
    body: set[int]
    stays_by_jumping: bool
    comparisons: list[Comparison]


def exits_of(program: Program) -> list[Exit]:
    """A branch that leaves several loops counts for the innermost."""
    found = {}
    for body in program.loops:
        writers: dict[str, list[Instruction]] = defaultdict(list)
        for each in {program.instructions[pc] for pc in body}:
            for name in names(each.operands[:1]):
                writers[name].append(each)
        for pc in body - program.joins:
            guard, successors = program.instructions[pc].guard, program.successors(pc)
            if guard and program.instructions[pc].name.startswith("bra") and not body.issuperset(successors):
                tests = [_comparison(program, each, writers) for each in program.flow.comparisons(guard.text)]
                found[pc] = Exit(pc, body, successors[0] in body, tests)
    return list(found.values())


def _comparison(program: Program, setp: Instruction, writers: dict[str, list[Instruction]]) -> Comparison:
    def written_by(operand: Operand) -> list[Instruction]:
        return writers[operand.text] if isinstance(operand, Name) else []

    def source(instruction: Instruction, index: int) -> Scalar:
        return Decoder(program, program.kernel, 0, instruction).source(index, setp.name.split(".")[-1])

    stride = None
    match [each for side in setp.operands[1:3] for each in written_by(side)]:
        case [add] if add.name.startswith("add.") and not add.guard:
            result, first, second = add.operands
            if first == result and not written_by(second):
                stride = source(add, 2)
    return Comparison(source(setp, 1), source(setp, 2), stride)
