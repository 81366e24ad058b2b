"""A module as immutable data, in the terms of MLIR's generic form, which is alike for every operation."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ttlit.ir.types import Type, parse_attribute

_identity = itertools.count().__next__
_MADE_UP_NAME = re.compile(r"|\d+|arg\d+|cst(_\d+)?|c-?\d+_i\d+|true|false")


@dataclass(frozen=True, eq=False)
class Value:
    type: Type
    name: str = ""  # the user's, without the `%`
    line: int | None = None  # in the user's file
    id: int = field(default_factory=_identity)


@dataclass(frozen=True, eq=False)
class Block:
    label: str
    arguments: tuple[Value, ...]
    operations: tuple[Operation, ...]


Region = tuple[Block, ...]


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    operands: tuple[Value, ...] = ()
    results: tuple[Value, ...] = ()
    properties: Mapping[str, str] = field(default_factory=dict)  # as text, which `attribute` parses
    attributes: Mapping[str, str] = field(default_factory=dict)  # those that can be discarded
    regions: tuple[Region, ...] = ()
    successors: tuple[str, ...] = ()
    line: int | None = None
    id: int = field(default_factory=_identity)  # survives `replace`, so that an edit can outlive another

    @property
    def blocks(self) -> list[Block]:
        return [block for region in self.regions for block in region]

    def attribute(self, key: str, default: Any = None) -> Any:
        text = self.properties.get(key, self.attributes.get(key))
        return default if text is None else parse_attribute(text)

    def with_property(self, key: str, text: str) -> Operation:
        """Only changes one that it has."""
        return replace(self, properties={k: text if k == key else old for k, old in self.properties.items()})

    def operand_groups(self) -> list[tuple[Value, ...]]:
        """One for each operand of its definition, where several of those are optional or lists."""
        ends = itertools.accumulate(self.attribute("operandSegmentSizes", [len(self.operands)]), initial=0)
        return [self.operands[start:end] for start, end in itertools.pairwise(ends)]

    def branches(self) -> list[tuple[str, tuple[Value, ...]]]:
        """Each successor's label, and the values that it is given."""
        return list(zip(self.successors, self.operand_groups()[-len(self.successors) :], strict=False))

    def walk(self) -> Iterator[Operation]:
        yield self
        for block in self.blocks:
            for operation in block.operations:
                yield from operation.walk()

    def with_blocks(self, change: Callable[[Block], Block]) -> Operation:
        return replace(self, regions=tuple(tuple(map(change, region)) for region in self.regions))

    def spliced(self, replacements: Mapping[int, Sequence[Operation]]) -> Operation:
        """With each operation inside whose id is a key replaced by those given for it."""

        def change(block: Block) -> Block:
            parts = (replacements.get(op.id, (op,)) for op in block.operations)
            return replace(block, operations=tuple(op.spliced(replacements) for part in parts for op in part))

        return self.with_blocks(change) if self.regions else self

    def substituted(self, values: Mapping[Value, Value]) -> Operation:
        def final(value: Value) -> Value:
            while value in values:
                value = values[value]
            return value

        def change(block: Block) -> Block:
            return replace(block, operations=tuple(op.substituted(values) for op in block.operations))

        return replace(self.with_blocks(change), operands=tuple(map(final, self.operands)))

    def used_values(self) -> set[Value]:
        return {operand for operation in self.walk() for operand in operation.operands}


@dataclass(frozen=True)
class Module:
    root: Operation

    @property
    def functions(self) -> list[Operation]:
        return [op for op in self.root.blocks[0].operations if op.name == "tt.func" and op.blocks]

    @property
    def kernel(self) -> Operation:
        return next(op for op in self.functions if op.attribute("sym_visibility", "public") == "public")

    def function(self, name: str) -> Operation | None:
        return next((op for op in self.functions if op.attribute("sym_name") == name), None)

    def body(self) -> list[Operation]:
        """The operations that are counted and can be removed: those in functions, less the terminators."""
        holders = [op for function in self.functions for op in function.walk()]
        terminators = {block.operations[-1].id for op in holders for block in op.blocks if block.operations}
        return [op for op in holders if op.name != "tt.func" and op.id not in terminators]

    def text(self, source: str = "") -> str:
        """Locations give the values' names, or else the operations' lines in that `source`."""
        return "\n".join(_lines(self.root, source)) + "\n"


def constant(type_: Type, number: int, name: str = "") -> Operation | None:
    """None for a type that has no literal, such as a pointer."""
    element = type_.element
    if not element.bits or (type_ != element and not type_.is_tensor):
        return None
    literal = f"{number}.0" if element.is_float else str(number)
    literal = str(bool(number)).lower() if element.bits == 1 else literal
    literal = f"dense<{literal}>" if type_.is_tensor else literal
    value = literal if type_.bits == 1 else f"{literal} : {type_}"
    return Operation("arith.constant", (), (Value(type_, name),), {"value": value})


def _names(values: Sequence[Value]) -> str:
    return ", ".join(f"%v{value.id}" for value in values)


def _types(values: Sequence[Value]) -> str:
    return f"({', '.join(value.type.text for value in values)})"


def _location(values: Sequence[Value]) -> str:
    """From Triton 3.5, the printer names a value after its location."""
    return f' loc("{values[0].name}")' if values and not _MADE_UP_NAME.fullmatch(values[0].name) else ""


def _dictionary(entries: Mapping[str, str]) -> str:
    return "{" + ", ".join(f'"{key}" = {text}' if text else f'"{key}"' for key, text in entries.items()) + "}"


def _lines(operation: Operation, source: str) -> Iterator[str]:
    line = f"{_names(operation.results)} = " if operation.results else ""
    line += f'"{operation.name}"({_names(operation.operands)})'
    line += f"[{', '.join(operation.successors)}]" if operation.successors else ""
    line += f" <{_dictionary(operation.properties)}>" if operation.properties else ""
    for index, region in enumerate(operation.regions):
        yield f"{line}, {{" if index else f"{line} ({{"
        for block in region:
            arguments = ", ".join(f"%v{a.id}: {a.type}{_location([a])}" for a in block.arguments)
            yield f"{block.label}({arguments}):" if arguments else f"{block.label}:"
            for inner in block.operations:
                yield from _lines(inner, source)
        line = "}" if index + 1 < len(operation.regions) else "})"
    line += f" {_dictionary(operation.attributes)}" if operation.attributes else ""
    line += f" : {_types(operation.operands)} -> {_types(operation.results)}"
    yield line + (f' loc("{source}":{operation.line or 0}:1)' if source else _location(operation.results))
