"""`clusterlaunchcontrol`: a running cluster takes over the work of one that has not started.

The answer is opaque to PTX. Here it is four words: the first CTA's x, y and z, and whether there is one.
"""

from __future__ import annotations

from itertools import chain, islice

import numpy as np

from ttlit.base.targets import EMULATED_SMS
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.instructions import access
from ttlit.devices.emulator.instructions.mbarriers import take_targets
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.machine import Cta, Machine
from ttlit.devices.emulator.memory.addresses import OFFSET_MASK, RANK_SHIFT, SHARED_WINDOW
from ttlit.devices.emulator.memory.spaces import CLUSTER
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.clocks import Stream
from ttlit.devices.emulator.registers import Origin, Undefined, rearranged

ANSWERS = Stream("a wait on its mbarrier", must_finish=True)


def _cancel(machine: Machine) -> list[int]:
    if machine.cancellable is None:  # the clusters that would fill the other SMs count as started
        machine.cancellable = machine.unstarted
        machine.unstarted = chain(list(islice(machine.unstarted, EMULATED_SMS - 1)), machine.unstarted)
    number = next(machine.cancellable, None)
    if number is None:
        return [0, 0, 0, 0]
    machine.cancelled += 1
    return [*machine.position_of(number, 0), 1]


@instruction("clusterlaunchcontrol.try_cancel.async")
def try_cancel(op: Decoder) -> Step:
    op.need("mbarrier::complete_tx::bytes")
    op.need("b128")
    op.expect_operands(2)
    to_all = op.take("multicast::cluster::all")
    window = 0 if "shared::cta" in op.modifiers else SHARED_WINDOW
    address, targets = op.address(0), take_targets(op, 1)

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.needs_own_turn()
        for thread in lanes.split(1):
            answer = np.array([_cancel(cta.machine)], np.uint32).view(np.uint8)
            places = address.uniform(cta, thread) - window, targets(cta, thread)[0][1]
            for peer in cta.cluster.ctas if to_all else [cta]:
                target, signal = (peer.rank << RANK_SHIFT | place & OFFSET_MASK for place in places)
                barrier = cta.mbarrier(signal, thread)
                actor = Actor(cta, thread, ANSWERS, barrier.address)
                CLUSTER.store(actor, np.array([target]), answer)
                barrier.complete(actor, answer.size)

    return step


@instruction("clusterlaunchcontrol.query_cancel")
def query(op: Decoder) -> Step:
    question = op.need("is_canceled", "get_first_ctaid", *(f"get_first_ctaid::{axis}" for axis in "xyz"))
    access.check_count(op, 0)
    results = op.results(0, op.need("pred" if question == "is_canceled" else "b32"))
    answer = op.sources(1, op.need("b128"))
    first = 3 if question == "is_canceled" else "xyz".index(question[-1]) if "::" in question else 0
    asked = slice(first, first + len(results))

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.needs_own_turn()
        data = access.read_bytes(answer, cta, lanes)
        values, undefined = rearranged(data, lambda raw: raw.view(np.uint32).T[asked].astype(results.dtype))
        cancelled = data[0].view(np.uint32)[:, 3]
        if undefined is None and question != "is_canceled" and not cancelled.all():
            origin = Origin(f"was taken at {cta.place} from a request that cancelled nothing")
            undefined = Undefined(np.broadcast_to(cancelled - 1, values.shape), origin)
        results.write(cta, lanes, values, undefined)

    return step
