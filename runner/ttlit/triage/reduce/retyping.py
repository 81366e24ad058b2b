"""Changes the text of every type in a module at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ttlit.ir.model import Block, Module, Operation, Value
from ttlit.ir.types import Type


def values_in(module: Module) -> list[Value]:
    everything = list(module.root.walk())
    arguments = (value for each in everything for block in each.blocks for value in block.arguments)
    return [*arguments, *(value for each in everything for value in each.results)]


def retyped(module: Module, change: Callable[[str], str]) -> Module:
    """Properties change too, as a constant and a function spell their types there. Ids are kept."""
    values = {value: replace(value, type=Type(change(value.type.text))) for value in values_in(module)}

    def block(old: Block) -> Block:
        arguments = tuple(values[each] for each in old.arguments)
        return Block(old.label, arguments, tuple(map(operation, old.operations)))

    def operation(old: Operation) -> Operation:
        return replace(
            old.with_blocks(block),
            operands=tuple(values[each] for each in old.operands),
            results=tuple(values[each] for each in old.results),
            properties={key: change(text) for key, text in old.properties.items()},
        )

    return Module(operation(module.root))
