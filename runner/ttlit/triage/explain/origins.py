"""Where a module's values come from."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ttlit.ir.effects import Effect, declared
from ttlit.ir.flow import Flow, views_of
from ttlit.ir.model import Module, Operation, Value
from ttlit.triage.explain.explanation import Explanation
from ttlit.triage.observe.sites import destination
from ttlit.triage.observe.words import name_of

_TENSOR_CORES = ("ttng.warp_group_dot", "ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled", "tt.dot")
_INSTRUCTIONS = {
    "tt.load": r"ld\.global",
    "tt.store": r"st\.global",
    "ttg.local_load": r"ld\.shared|ldmatrix",
    "ttg.local_store": r"st\.shared|stmatrix",
    "ttg.local_alloc": r"st\.shared|stmatrix",
    "ttg.convert_layout": r"(ld|st)(\.shared|matrix)|shfl",
    "ttg.async_copy_global_to_local": r"cp\.async\.c",
    "ttng.async_tma_copy_global_to_local": r"cp\.async\.bulk\.tensor",
    "ttng.async_tma_copy_local_to_global": r"cp\.async\.bulk\.tensor",
    "ttng.init_barrier": r"mbarrier\.init",
    "ttng.inval_barrier": r"mbarrier\.inval",
    "ttng.wait_barrier": r"mbarrier\.try_wait",
    "ttng.barrier_expect": r"mbarrier\.arrive\.expect",
    "ttng.arrive_barrier": r"mbarrier\.arrive",
    "ttng.tmem_load": r"tcgen05\.ld",
    "ttng.tmem_store": r"tcgen05\.st",
}


def makers(module: Module) -> dict[Value, Operation]:
    return {result: operation for operation in module.root.walk() for result in operation.results}


def at_line(module: Module, line: int | None, report: str = "") -> Operation | None:
    """Of several, the one whose instruction the `report` quotes first, or else the one that does most."""
    found = [operation for operation in module.body() if line and operation.line == line]
    quoted = [text for text in report.split("\n") if f":{line}:" in text] + [report]
    words = [word for text in quoted for word in re.findall(r"`([a-z]+\w*\.[\w.:]+)`", text)]

    def rank(operation: Operation) -> tuple[object, ...]:
        pattern, effect = _INSTRUCTIONS.get(operation.name), declared(operation.name)
        is_its = [word == operation.name or bool(pattern and re.match(pattern, word)) for word in words]
        does_little = effect in (Effect.NONE, Effect.ALLOCATES)
        return (
            [*is_its, True].index(True),
            operation.name not in _TENSOR_CORES,
            does_little,
            effect == Effect.ANYTHING,
        )

    return min(found, key=rank, default=None)


def reported_lines(report: str) -> list[int]:
    return [int(line) for line in re.findall(r"\S:(\d+): ", report)]


def name(found: Explanation, operation: Operation | None, line: int | None) -> None:
    found.line = (operation.line if operation else None) or line
    if operation:
        found.operation = operation.name
        found.name = next((name_of(value) for value in operation.results if value.name), None)


def sketch(operation: Operation) -> str:
    types = ", ".join(re.sub(r", #.*>", ">", value.type.text) for value in operation.results)
    results = ", ".join(f"%{value.name or '_'}" for value in operation.results)
    operands = ", ".join(f"%{value.name or '_'}" for value in operation.operands)
    return f"{results} = {operation.name} {operands} : {types}" if results else f"{operation.name} {operands}"


def ancestors(module: Module, ends: Iterable[Operation]) -> set[int]:
    """The ids of the operations that those depend on, through values, control and local memory."""
    flow, made, reached = Flow(module), makers(module), set[int]()
    owners = {inner.id: op for op in module.body() for block in op.blocks for inner in block.operations}
    pending = list(ends)
    while pending:
        if (operation := pending.pop()).id not in reached:
            reached.add(operation.id)
            values = flow.sources(operation.operands)
            pending += [made[value] for value in values if value in made]
            pending += [owners[operation.id]] if operation.id in owners else []
            buffers = [value for value in operation.operands if value.type.kind == "!ttg.memdesc"]
            pending += [writer for buffer in buffers for writer in _writers(flow, buffer)]
    return reached


def _writers(flow: Flow, buffer: Value) -> list[Operation]:
    """The operations that put numbers into any part of the allocation that `buffer` is a view of."""
    allocations = (op for op in flow.operations if declared(op.name) == Effect.ALLOCATES)
    views = {view for op in allocations if buffer in (own := views_of(flow, op.results[0])) for view in own}
    return [op for op in flow.operations if destination(op) in views]
