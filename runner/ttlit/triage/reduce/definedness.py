"""Assertions against the undefined behaviour that leaves no trace in PTX for the emulator to find."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from ttlit.ir.model import Module, Operation, Value, constant

HAZARDS = ("assumption", "division", "shift", "step", "descriptor")

_DIVISIONS = ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")
_EQUAL, _NOT_EQUAL, _GREATER, _UNSIGNED_LESS = 0, 1, 4, 6


def guarded(module: Module, hazards: Collection[str]) -> Module | None:
    """The module with an assertion before each of these hazards. None if it has none of them."""
    guards = {}
    for operation in module.body():
        hazard, checks = _guard(operation)
        if hazard in hazards:
            # The assumption itself goes, or LLVM would use it to delete its own assertion.
            kept = [] if hazard == "assumption" else [operation]
            guards[operation.id] = [*checks, *kept]
    return replace(module, root=module.root.spliced(guards)) if guards else None


def left_to_layouts(module: Module) -> int:
    """How many stores send a whole tensor to one address, or reductions keep any one of its elements."""
    uniform: set[Value] = set()
    count = 0
    for operation in module.body():
        is_splat = operation.name == "arith.constant" and "[" not in operation.properties["value"]
        tensors = [operand for operand in operation.operands if operand.type.is_tensor]
        if is_splat or (operation.operands and not operation.regions and uniform.issuperset(tensors)):
            uniform.update(operation.results)
        count += operation.name == "tt.store" and bool(tensors) and operation.operands[0] in uniform
        if operation.name == "tt.reduce":
            combiner = operation.blocks[0]
            count += not set(combiner.arguments).isdisjoint(combiner.operations[-1].operands)
    return count


def endless_loops(module: Module) -> int:
    """How many have a constant step that is not positive, which no front end gives a compiler."""
    body = module.body()
    known = {op.results[0]: op.attribute("value") for op in body if op.name == "arith.constant"}
    steps = (known.get(op.operands[2]) for op in body if op.name == "scf.for")
    return sum(isinstance(step, int) and step <= 0 for step in steps)


def _guard(operation: Operation) -> tuple[str, list[Operation]]:
    dialect, _, name = operation.name.partition(".")
    if operation.name == "llvm.intr.assume":
        return "assumption", [_assertion(operation.operands[0])]
    if dialect == "arith" and name in _DIVISIONS:
        return "division", _comparison(operation.operands[1], _NOT_EQUAL, 0)
    if dialect == "arith" and name in ("shli", "shrsi", "shrui"):
        amount = operation.operands[1]
        return "shift", _comparison(amount, _UNSIGNED_LESS, amount.type.element.bits)
    if operation.name == "scf.for":
        return "step", _comparison(operation.operands[2], _GREATER, 0)
    if operation.name == "tt.make_tensor_descriptor":
        return "descriptor", list(_descriptor_checks(*operation.operands))
    return "", []


def _descriptor_checks(base: Value, *sizes: Value) -> Iterator[Operation]:
    """A tensor map wraps a size of 0 around, and keeps its outer strides in units of 16 bytes."""
    for size in sizes:
        yield from _comparison(size, _GREATER, 0)
    bits = (base.type.pointee or base.type).bits
    for stride in sizes[len(sizes) // 2 : -1]:
        unit, rest = constant(stride.type, 128 // max(bits, 8)), Value(stride.type)
        assert unit
        yield from (unit, Operation("arith.remsi", (stride, unit.results[0]), (rest,)))
        yield from _comparison(rest, _EQUAL, 0)


def _comparison(value: Value, predicate: int, number: int) -> list[Operation]:
    bound, holds = constant(value.type, number), Value(value.type.with_element("i1"))
    assert bound
    compare = Operation(
        "arith.cmpi", (value, bound.results[0]), (holds,), {"predicate": f"{predicate} : i64"}
    )
    return [bound, compare, _assertion(holds)]


def _assertion(condition: Value) -> Operation:
    return Operation("tt.assert", (condition,), (), {"message": '"undefined behaviour"'})
