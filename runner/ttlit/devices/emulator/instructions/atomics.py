"""`atom` and `red`."""

from __future__ import annotations

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.batches.global_memory import InLanes
from ttlit.devices.emulator.batches.look_ups import LookUps
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.instructions import access
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.spaces import CLUSTER, SHARED
from ttlit.devices.emulator.memory.updates import OWN_OPERATIONS, update_of
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.ptx.dataflow import names


@instruction("atom", "red")
def atomic(op: Decoder) -> Step:
    space, ordering = access.take_space(op), access.take_ordering(op, "relaxed")
    name = op.need("add", "min", "max", "and", "or", "xor", *OWN_OPERATIONS)
    type_name = op.take_type()
    first = int(op.name == "atom")  # which operand the address is
    count = first + 2 + (name == "cas")
    op.expect_operands(count, count + access.take_hints(op))
    access.check_count(op, first + 1)
    in_shared = space in (SHARED, CLUSTER)
    flushes = not (op.take("noftz") or in_shared) and (name, type_name) == ("add", "f32")
    result = op.results(0, type_name) if first else None
    address = op.address(first)
    operands = [op.sources(which, type_name) for which in range(first + 1, count)]
    dtype = operands[0].dtype
    size = len(operands[0]) * dtype.itemsize
    update = update_of(name, type_name, dtype, flushes, in_shared)
    if ordering is None:
        op.refuse()
    is_tally = space is SHARED and not (ordering.acquires or ordering.releases)

    def in_batch(
        cta: Cta, actor: Actor, place: InLanes | LookUps, addresses: Array, inputs: list[Array]
    ) -> None:
        if not is_tally and (ordering.local or isinstance(place, LookUps)):
            cta.needs_own_turn()
        is_used = result is not None and cta.memories.flow.is_read(names(op.operands[:1]))
        old = place.update(update, inputs, is_used)
        if not is_tally:
            access.synchronize(cta, actor, space, addresses, ordering, reads=True, writes=True)
        if result is not None and old is not None:
            access.write_bytes(result, cta, actor.lanes, old, None)
            cta.poll(actor.lanes, addresses.tobytes() + old.tobytes())

    def step(cta: Cta, lanes: Lanes) -> None:
        actor, addresses = Actor(cta, lanes), address.read(cta, lanes, may_vary=True)
        inputs = []
        for operand in operands:
            values, undefined = access.read_bytes(operand, cta, lanes)
            if undefined is not None:
                reports.undefined_use(cta, lanes, undefined, "data for an atomic")
            inputs.append(values)
        batch = cta.batch
        place = (
            LookUps(actor, batch, addresses, size)
            if batch and is_tally
            else space.find(actor, addresses, size)
        )
        if isinstance(place, InLanes | LookUps):
            return in_batch(cta, actor, place, addresses, inputs)
        # It acquires first: what it reads may order it after the last plain write to the same place.
        access.synchronize(cta, actor, space, addresses, ordering, reads=True, writes=False)
        before, undefined = place.read(actor, "poll")
        if undefined is not None and name != "exch":
            reports.undefined_use(cta, lanes, undefined, "the old value of an atomic")
        if any(each.ndim > 2 for each in (before, *inputs)) or (batch and batch.active is not None):
            cta.needs_own_turn()
        old, new = update.in_turn(addresses, before, inputs)
        place.write(actor, new, None, "update")
        access.synchronize(cta, actor, space, addresses, ordering, reads=True, writes=True)
        if result is not None:
            access.write_bytes(result, cta, lanes, old, undefined)
        if new.tobytes() != before.tobytes():
            cta.machine.timeline.stores += 1
        elif result is not None:
            cta.poll(lanes, addresses.tobytes() + before.tobytes())

    return step
