"""Tells whether a pass changed only layouts. Right lowerings of two such programs must agree."""

from __future__ import annotations

from collections.abc import Hashable

from ttlit.compiler.client import Compiler
from ttlit.compiler.model import PassRun
from ttlit.ir.effects import Effect, effects, is_removable
from ttlit.ir.model import Block, Operation, Value


def changes_only_layouts(run: PassRun, compiler: Compiler) -> bool:
    """True only where both sides have the same effects, computed in the same way. It may miss some."""
    numbers: dict[Hashable, int] = {}
    modules = [compiler.read_module(text, respell=False) for text in (run.ir_before, run.ir_after)]
    return None not in modules and len({_Numbering(numbers).of(m.root) for m in modules if m}) == 1


def _attributes(operation: Operation) -> Hashable:
    """A constant's type has a layout, and so may those in a function's, which its operations repeat."""
    kept = {**operation.properties, **operation.attributes, "function_type": ""}
    return tuple(
        text.partition("> : ")[0] if text.startswith("dense<") else text for text in kept.values()
    ), *kept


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
            _attributes(operation),
            tuple(result.type.without_layout() for result in operation.results),
            operation.successors,
            self.effects
            if effects(operation) & Effect.READS
            else None,  # a load must not move across a store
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
        kept = []
        for operation in block.operations:
            number = self.of(operation)
            is_last = operation is block.operations[-1]
            if is_last or not is_removable(operation):
                kept.append(number)
                self.effects += not is_last
        self.depth -= 1
        return tuple(kept)
