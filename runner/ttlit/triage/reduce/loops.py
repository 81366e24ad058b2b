"""Edits that keep a loop, and give it fewer trips or stages."""

from __future__ import annotations

from dataclasses import replace

from ttlit.ir.model import Module, Value, constant

STAGES = "tt.num_stages"
_MOST_TRIPS = 2**62  # `len` takes no longer range


def constant_indices(module: Module) -> dict[int, range]:
    """By id, for each loop whose bounds are constants."""
    body = module.body()
    known = {op.results[0]: op.attribute("value") for op in body if op.name == "arith.constant"}
    bounds = {op.id: [known.get(each) for each in op.operands[:3]] for op in body if op.name == "scf.for"}
    return {
        loop: range(first, end, step)[:_MOST_TRIPS]
        for loop, (first, end, step) in bounds.items()
        if isinstance(first, int) and isinstance(end, int) and isinstance(step, int) and step > 0
    }


def with_trips(identity: int, trips: int, module: Module) -> Module | None:
    """The constant itself changes, so that no operation is added. A mask that shares it shrinks too."""
    indices = constant_indices(module).get(identity, range(0))
    if not 0 < trips < len(indices):
        return None
    end = next(op for op in module.body() if op.id == identity).operands[1]
    old, made = next(op for op in module.body() if end in op.results), constant(end.type, indices[trips])
    assert made
    return Module(module.root.spliced({old.id: [replace(old, properties=made.properties)]}))


def behind_the_ends(module: Module) -> set[Value]:
    """The values from which the loops' last indices are computed."""
    body = module.body()
    found = {op.operands[1] for op in body if op.name == "scf.for"}
    for operation in reversed(body):
        if found.intersection(operation.results) and not operation.regions:
            found.update(operation.operands)
    return found


def with_stages(identity: int, stages: int, module: Module) -> Module | None:
    old = next((op for op in module.body() if op.id == identity), None)
    if not old or not 0 < stages < old.attribute(STAGES, 0):
        return None
    fewer = replace(old, attributes={**old.attributes, STAGES: f"{stages} : i32"})
    return Module(module.root.spliced({identity: [fewer]}))
