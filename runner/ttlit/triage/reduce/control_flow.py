"""Rewrites that take loops, branches and blocks apart."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import TypeVar

from ttlit.ir.model import Block, Module, Operation, Region, Value

# What takes an operation's place, and what takes the place of each value that is gone.
Rewritten = tuple[list[Operation], dict[Value, Value]]

_Item = TypeVar("_Item")


def _without(items: tuple[_Item, ...], index: int) -> tuple[_Item, ...]:
    return items[:index] + items[index + 1 :]


def _paired(old: tuple[Value, ...], new: tuple[Value, ...]) -> dict[Value, Value] | None:
    """Matches from the end, since a loop's bounds and a condition come before what is carried."""
    new = new[max(0, len(new) - len(old)) :]
    fits = [value.type for value in old] == [value.type for value in new]
    return dict(zip(old, new, strict=True)) if fits else None


def unwrap(index: int, operation: Operation) -> Rewritten | None:
    """Runs one region once, in the operation's place."""
    if len(operation.regions) <= index or len(operation.regions[index]) != 1:
        return None
    block, operands = operation.regions[index][0], operation.operands
    if not block.operations:
        return None
    given = operands[:1] + operands[3:] if operation.name == "scf.for" else operands
    arguments = _paired(block.arguments, given)
    results = _paired(operation.results, block.operations[-1].operands)
    if arguments is None or results is None:
        return None
    return list(block.operations[:-1]), arguments | results


def drop_result(result: Value, operation: Operation) -> Rewritten | None:
    """A loop stops carrying the value, which keeps its first state. A branch's must be unused."""
    if result not in operation.results:
        return None
    index, is_loop = operation.results.index(result), operation.name == "scf.for"

    def change(block: Block) -> Block:
        last = replace(block.operations[-1], operands=_without(block.operations[-1].operands, index))
        arguments = _without(block.arguments, index + 1) if is_loop else block.arguments
        return Block(block.label, arguments, (*block.operations[:-1], last))

    shorter = replace(operation.with_blocks(change), results=_without(operation.results, index))
    if not is_loop:
        return [shorter], {}
    carried, first = operation.blocks[0].arguments[index + 1], operation.operands[index + 3]
    return [replace(shorter, operands=_without(operation.operands, index + 3))], {
        result: first,
        carried: first,
    }


def drop_else(operation: Operation) -> Rewritten | None:
    if operation.results or not operation.regions[1]:
        return None
    return [replace(operation, regions=(operation.regions[0], ()))], {}


def take_branch(side: int, operation: Operation) -> Rewritten | None:
    if operation.name != "cf.cond_br":
        return None
    label, operands = operation.branches()[side]
    return [Operation("cf.br", operands, successors=(label,))], {}


def tidy_blocks(module: Module) -> Module | None:
    """Drops the blocks that nothing reaches, and joins each block to its only way in."""
    values: dict[Value, Value] = {}
    tidied = {
        function.id: [replace(function, regions=(_joined(_reachable(function.regions[0]), values),))]
        for function in module.functions
    }
    if all(len(tidied[function.id][0].blocks) == len(function.blocks) for function in module.functions):
        return None
    return replace(module, root=module.root.spliced(tidied).substituted(values))


def _reachable(region: Region) -> Region:
    blocks = {block.label: block for block in region}
    reached, pending = set(), [region[0].label]
    while pending:
        if (label := pending.pop()) not in reached:
            reached.add(label)
            pending += blocks[label].operations[-1].successors
    return tuple(block for block in region if block.label in reached)


def _joined(region: Region, values: dict[Value, Value]) -> Region:
    entries = Counter(label for block in region for label in block.operations[-1].successors)
    for block in region:
        jump = block.operations[-1]
        if jump.name == "cf.br" and entries[jump.successors[0]] == 1 and jump.successors[0] != block.label:
            following = next(other for other in region if other.label == jump.successors[0])
            values.update(zip(following.arguments, jump.operands, strict=True))
            merged = replace(block, operations=block.operations[:-1] + following.operations)
            rest = tuple(merged if other is block else other for other in region if other is not following)
            return _joined(rest, values)
    return region
