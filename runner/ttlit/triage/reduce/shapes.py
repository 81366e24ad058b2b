"""Makes tensors smaller, but never smaller than their operations allow.

Triton does not verify every rule, and wrong numbers from IR that breaks one would be blamed on it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ttlit.ir.model import Block, Module, Operation
from ttlit.ir.types import Type
from ttlit.triage.reduce import layouts
from ttlit.triage.reduce.retyping import retyped, values_in

# A side of 1 is one that is broadcast, which takes other paths through the compiler.
_LEAST_SIDE = 2
# After `<`, or last in a view's type, where it is the shape of the whole allocation.
_SHAPE = re.compile(r"(?<=<)(?:[1-9]\d*x)+|(?:(?<=mutable, )|(?<=_memory, ))\d+(?:x\d+)*(?=>)")
_RUN_LENGTHS = ("tt.contiguity", "tt.constancy")
_TMA_LOADS = ("ttng.async_tma_copy_global_to_local", "ttng.async_tma_gather")


def side_limits(module: Module) -> list[tuple[int, int]]:
    """Sides, each with the shortest that some operation or type takes there."""
    limits = [limit for operation in module.body() for limit in _limits_of(operation)]
    for type_ in {value.type for value in values_in(module)}:
        limits += layouts.limits(type_)
        if type_.is_descriptor:  # TMA moves rows of 16 bytes or more
            limits.append((type_.shape[-1], 128 // max(type_.element.bits, 8)))
    return limits


def least_sides(module: Module) -> dict[int, int]:
    """For each length of side that can shrink, longest first, the shortest that it may become."""
    types = {value.type for value in values_in(module)}
    least = {side: _LEAST_SIDE for type_ in types for side in type_.shape if side.bit_count() == 1}
    for side, limit in side_limits(module):
        if side in least:
            least[side] = max(least[side], limit)
    ctas = module.root.attribute("ttg.num-ctas", 1)  # which may split any side among them
    return {side: least[side] * ctas for side in sorted(least, reverse=True) if least[side] * ctas < side}


def _limits_of(operation: Operation) -> Iterator[tuple[int, int]]:
    """A side, and the shortest that the operation takes there."""
    name, shaped = operation.name, [value.type for value in operation.operands if len(value.type.shape) > 1]
    if name.endswith("_scaled"):  # its scales have a side that is a fixed share of the depth
        yield from ((side, side) for type_ in shaped for side in type_.shape)
    if name in ("tt.dot", "ttng.warp_group_dot", "ttng.tc_gen5_mma"):
        left, right = shaped[:2]
        depth = max(16, 256 // left.element.bits)
        rows = 16 if name.startswith("tt.") else 64
        yield from ((left.shape[-2], rows), (left.shape[-1], depth))
        yield from ((right.shape[-2], depth), (right.shape[-1], 16))
    if re.search(r"(descriptor|tma)_(gather|scatter)", name):
        for type_ in (value.type for value in (*operation.operands, *operation.results)):
            if len(type_.shape) == 2 and not type_.is_descriptor:
                yield from ((type_.shape[0], 8), (type_.shape[1], 256 // max(type_.element.bits, 8)))


def _with_reshapes(shorter: dict[int, int], module: Module) -> dict[int, int] | None:
    """Adds the sides that must shrink along, so that each reshape has as many elements on both ends."""
    for operation in (op for op in module.body() if op.name.endswith("reshape")):
        ends = [value.type.shape for value in (operation.operands[0], operation.results[0])]
        (few, _), (many, shape) = sorted((math.prod(shorter.get(n, n) for n in end), end) for end in ends)
        if few < many:
            side = max(set(shape) - set(shorter), default=0)
            return _with_reshapes({**shorter, side: side * few // many}, module) if side else None
    return shorter


def with_side(side: int, length: int, module: Module) -> Module | None:
    """Every side of that length at once, so that shapes still fit. Strides stay, and so do the buffers."""
    least, shorter = least_sides(module), _with_reshapes({side: length}, module)
    if not shorter or not all(least.get(old, old) <= new < old for old, new in shorter.items()):
        return None

    def shape(found: re.Match[str]) -> str:
        return re.sub(r"\d+", lambda number: str(shorter.get(int(number[0]), number[0])), found[0])

    before = {op.id: op for op in module.root.walk()}
    changed = layouts.fitted(module, retyped(module, partial(_SHAPE.sub, shape)))
    blocks = [block for op in changed.root.walk() for block in op.blocks]
    followed = {
        op.id: [_following(op, before[op.id], block, before)] for block in blocks for op in block.operations
    }
    return Module(changed.root.spliced(followed))


def _following(new: Operation, old: Operation, block: Block, before: dict[int, Operation]) -> Operation:
    """With the numbers that depend on its shapes."""
    if new.name == "tt.make_range":
        new = new.with_property("end", f"{new.attribute('start') + new.results[0].type.shape[0]} : i32")
    if new.name == "ttng.barrier_expect":
        loads = _loads_after(new, block)
        if sum(_bytes_of(before[load.id]) for load in loads) == old.attribute("size"):
            new = new.with_property("size", f"{sum(map(_bytes_of, loads))} : i32")
    if [value.type.shape for value in new.results] != [value.type.shape for value in old.results]:
        new = replace(
            new, attributes={k: text for k, text in new.attributes.items() if k not in _RUN_LENGTHS}
        )
    return new


def _loads_after(expect: Operation, block: Block) -> list[Operation]:
    """Those that signal its barrier, up to the next time that bytes are expected there."""
    loads = []
    for operation in block.operations[block.operations.index(expect) + 1 :]:
        if expect.operands[0] in operation.operands:
            if operation.name == expect.name:
                break
            loads += [operation] * (operation.name in _TMA_LOADS)
    return loads


def _bytes_of(load: Operation) -> int:
    buffer: Type = [value.type for value in load.operands if value.type.kind == "!ttg.memdesc"][-1]
    return math.prod(buffer.shape) * buffer.element.bits // 8
