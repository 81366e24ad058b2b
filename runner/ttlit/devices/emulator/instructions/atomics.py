"""`atom` and `red`. Lanes that share an address take their turns in ascending order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ttlit.devices.emulator import alu, reports
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.instructions import access
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.spaces import CLUSTER, SHARED
from ttlit.devices.emulator.order.actors import Actor

Combine = Callable[..., Array]
_OWN: dict[str, Callable[..., Any]] = {
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where((old == expected).all(axis=1, keepdims=True), new, old),
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1).astype(old.dtype),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


def combiner(name: str, type_name: str, flushes: bool, in_shared: bool = False) -> Combine:
    """The new value from the old one and the operands, for atomics and for the copy engine."""
    if name in _OWN:
        return _OWN[name]
    operation = alu.decode(name, ("ftz", type_name) if flushes else (type_name,), 1, 2)
    assert operation is not None
    compute = operation.compute
    keeps_nans = type_name == "f64" and not in_shared  # the L2 cache hands on even a signalling one as it is

    def combine(old: Array, new: Array) -> Array:
        result: Array = compute(new.ravel(), old.ravel()).reshape(old.shape)
        if keeps_nans:
            for source in (old, new):
                np.copyto(result, source, where=np.isnan(source.view(np.float64)))
        return result

    return combine


@instruction("atom", "red")
def atomic(op: Decoder) -> Step:
    space, ordering = access.take_space(op), access.take_ordering(op, "relaxed")
    name = op.need("add", "min", "max", "and", "or", "xor", *_OWN)
    type_name = op.take_type()
    first = int(op.name == "atom")  # which operand the address is
    count = first + 2 + (name == "cas")
    op.expect_operands(count, count + access.take_hints(op))
    access.check_count(op, first + 1)
    in_shared = space in (SHARED, CLUSTER)
    flushes = not (op.take("noftz") or in_shared) and (name, type_name) == ("add", "f32")
    combine = combiner(name, type_name, flushes, in_shared)
    result = op.results(0, type_name) if first else None
    address = op.address(first)
    operands = [op.sources(which, type_name) for which in range(first + 1, count)]
    dtype = operands[0].dtype
    size = len(operands[0]) * dtype.itemsize
    sums = name == "add" and type_name[0] in "us"
    if ordering is None:
        op.refuse()

    def step(cta: Cta, lanes: Lanes) -> None:
        actor, addresses = Actor(cta, lanes), address.read(cta, lanes)
        inputs = []
        for operand in operands:
            values, undefined = access.read_bytes(operand, cta, lanes)
            if undefined is not None:
                reports.undefined_use(cta, lanes, undefined, "data for an atomic")
            inputs.append(values.view(dtype))
        place = space.find(actor, addresses, size)
        # It acquires first: what it reads may order it after the last plain write to the same place.
        access.synchronize(cta, actor, space, addresses, ordering, reads=True, writes=False)
        before, undefined = place.read(actor, "poll")
        if undefined is not None and name != "exch":
            reports.undefined_use(cta, lanes, undefined, "the old value of an atomic")
        old, new = _in_turn(addresses, before.view(dtype), inputs, combine, sums)
        place.write(actor, new.view(np.uint8), None, "update")
        access.synchronize(cta, actor, space, addresses, ordering, reads=True, writes=True)
        if result is not None:
            access.write_bytes(result, cta, lanes, old.view(np.uint8), undefined)
        if new.tobytes() != before.tobytes():
            cta.machine.timeline.stores += 1
        elif result is not None:
            cta.poll(lanes, addresses.tobytes() + before.tobytes())

    return step


def _in_turn(
    addresses: Array, before: Array, inputs: list[Array], combine: Combine, sums: bool
) -> tuple[Array, Array]:
    """What each lane reads, and what its address holds in the end."""
    if len(set(addresses.tolist())) == len(addresses):
        return before, np.ascontiguousarray(combine(before, *inputs))
    order = np.argsort(addresses, kind="stable")
    _, starts, counts = np.unique(addresses[order], return_index=True, return_counts=True)
    current, old = before[order[starts]], np.empty_like(before)
    if sums:
        terms = inputs[0][order]
        earlier = np.cumsum(terms, axis=0, dtype=terms.dtype) - terms
        old[order] = earlier + np.repeat(current - earlier[starts], counts, axis=0)
        last = order[starts + counts - 1]
        current = old[last] + inputs[0][last]
    else:
        for turn in range(counts.max()):
            going = np.flatnonzero(counts > turn)
            lanes = order[starts[going] + turn]
            old[lanes] = current[going]
            current[going] = combine(old[lanes], *(each[lanes] for each in inputs))
    new = np.empty_like(before)
    new[order] = np.repeat(current, counts, axis=0)
    return old, new
