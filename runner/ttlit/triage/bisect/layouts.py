"""Tells whether a pass changed only layouts. Right lowerings of two such programs must agree."""

from __future__ import annotations

import re
from collections.abc import Hashable

from ttlit.compiler import stages
from ttlit.compiler.client import Compiler
from ttlit.compiler.model import PassRun
from ttlit.ir import scanner
from ttlit.ir.model import Block, Operation, Value
from ttlit.ir.reader import parse_module


def changes_only_layouts(run: PassRun, compiler: Compiler) -> bool:
    """True only where both sides have the same effects, computed in the same way. It may miss some."""
    numbers: dict[Hashable, int] = {}
    modules = [parse_module(stages.clean("ttgir", text), compiler) for text in (run.ir_before, run.ir_after)]
    return None not in modules and len({_Numbering(numbers).of(m.root) for m in modules if m}) == 1


def _erased(text: str) -> str:
    pieces, position = [], 0
    for found in re.finditer(r"\btensor<", text):
        end = scanner.closing_bracket(text, found.end() - 1)
        if end and found.start() >= position:
            pieces += [text[position : found.end()], scanner.split_commas(text[found.end() : end])[0]]
            position = end
    return "".join(pieces) + text[position:]


class _Numbering:
    """Gives like computations one number, so that copies, order and dead code make no difference."""

    def __init__(self, numbers: dict[Hashable, int]) -> None:
        self.numbers = numbers
        self.values: dict[Value, Hashable] = {}
        self.effects = 0
        self.depth = 0

    def of(self, operation: Operation) -> int:
        operands = tuple(self.values.get(operand, operand) for operand in operation.operands)
        if operation.name == "ttg.convert_layout":
            self.values[operation.results[0]] = operands[0]
            return 0
        key = (
            operation.name,
            operands,
            tuple(map(_erased, (*operation.properties, *operation.attributes))),
            tuple(_erased(result.type) for result in operation.results),
            operation.successors,
            self.effects if "load" in operation.name else None,  # a load must not move across a store
            tuple(map(self._block, operation.blocks)),
        )
        number = self.numbers.setdefault(key, len(self.numbers) + 1)
        self.values.update((result, (number, index)) for index, result in enumerate(operation.results))
        return number

    def _block(self, block: Block) -> tuple[int, ...]:
        self.depth += 1
        self.values.update(
            (a, ("argument", self.depth, block.label, n)) for n, a in enumerate(block.arguments)
        )
        effects = []
        for operation in block.operations:
            number = self.of(operation)
            is_last = operation is block.operations[-1]
            if is_last or not operation.is_pure:
                effects.append(number)
                self.effects += not is_last
        self.depth -= 1
        return tuple(effects)
