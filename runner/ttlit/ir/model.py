"""A module as immutable data, in the terms of MLIR's generic form, which is alike for every operation."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ttlit.ir import scanner

_identities = itertools.count()


def _identity() -> int:
    return next(_identities)


@dataclass(frozen=True, eq=False)
class Value:
    type: str
    name: str = ""  # the user's, without the `%`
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
    properties: tuple[str, ...] = ()  # each `key = value`, or `key`
    attributes: tuple[str, ...] = ()
    regions: tuple[Region, ...] = ()
    successors: tuple[str, ...] = ()
    id: int = field(default_factory=_identity)  # survives `replace`, so that an edit can outlive another

    @property
    def blocks(self) -> list[Block]:
        return [block for region in self.regions for block in region]

    @property
    def is_pure(self) -> bool:
        """A guess from its shape: it gives results, and so does all that is inside it."""
        inner = (op for block in self.blocks for op in block.operations[:-1])
        return bool(self.results) and "atomic" not in self.name and all(op.is_pure for op in inner)

    def attribute(self, key: str) -> str | None:
        entries = (entry.partition(" = ") for entry in (*self.properties, *self.attributes))
        return next((value for name, _, value in entries if name == key), None)

    def with_attribute(self, key: str, value: str) -> Operation:
        def changed(entries: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(f"{key} = {value}" if e.partition(" = ")[0] == key else e for e in entries)

        return replace(self, properties=changed(self.properties), attributes=changed(self.attributes))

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
    aliases: tuple[str, ...]
    root: Operation

    @property
    def functions(self) -> list[Operation]:
        return [op for op in self.root.blocks[0].operations if op.name == "tt.func" and op.blocks]

    @property
    def kernel(self) -> Operation:
        return next(op for op in self.functions if op.attribute("sym_visibility") in (None, '"public"'))

    def body(self) -> list[Operation]:
        """The operations that are counted and can be removed: those in functions, less the terminators."""
        holders = [op for function in self.functions for op in function.walk()]
        terminators = {block.operations[-1].id for op in holders for block in op.blocks if block.operations}
        return [op for op in holders if op.name != "tt.func" and op.id not in terminators]

    def text(self) -> str:
        return "\n".join([*self.aliases, *_lines(self.root)]) + "\n"


def element_type(type_: str) -> str:
    """The type itself, if it is no tensor."""
    if not type_.startswith("tensor<"):
        return type_
    return re.sub(r"^(\d+x)*", "", scanner.split_commas(type_[7:-1])[0])


def with_element(type_: str, element: str) -> str:
    return re.sub(rf"^(tensor<(?:\d+x)*)?{re.escape(element_type(type_))}", rf"\g<1>{element}", type_)


def constant(type_: str, number: int, name: str = "") -> Operation | None:
    """None for a type that has no literal, such as a pointer."""
    element = element_type(type_)
    if not re.fullmatch(r"i\d+|index|b?f\d\w*", element):
        return None
    literal = f"{number}.0" if "f" in element else str(number)
    literal = str(bool(number)).lower() if element == "i1" else literal
    value = literal if type_ == "i1" else f"{literal if type_ == element else f'dense<{literal}>'} : {type_}"
    return Operation("arith.constant", (), (Value(type_, name),), (f"value = {value}",))


def _names(values: Sequence[Value]) -> str:
    return ", ".join(f"%v{value.id}" for value in values)


def _types(values: Sequence[Value]) -> str:
    return f"({', '.join(value.type for value in values)})"


def _location(values: Sequence[Value]) -> str:
    """From Triton 3.5, the printer names a value after its location."""
    return f' loc("{values[0].name}")' if values and values[0].name else ""


def _lines(operation: Operation) -> Iterator[str]:
    line = f"{_names(operation.results)} = " * bool(operation.results)
    line += f'"{operation.name}"({_names(operation.operands)})'
    line += f"[{', '.join(operation.successors)}]" * bool(operation.successors)
    line += f" <{{{', '.join(operation.properties)}}}>" * bool(operation.properties)
    for index, region in enumerate(operation.regions):
        yield f"{line}, {{" if index else f"{line} ({{"
        for block in region:
            arguments = ", ".join(f"%v{a.id}: {a.type}{_location([a])}" for a in block.arguments)
            yield f"{block.label}({arguments}):" if arguments else f"{block.label}:"
            for inner in block.operations:
                yield from _lines(inner)
        line = "}" if index + 1 < len(operation.regions) else "})"
    line += f" {{{', '.join(operation.attributes)}}}" * bool(operation.attributes)
    line += f" : {_types(operation.operands)} -> {_types(operation.results)}"
    yield line + _location(operation.results)
