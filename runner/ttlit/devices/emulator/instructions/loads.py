"""`ld` and `st`, in every state space."""

from __future__ import annotations

import numpy as np

from ttlit.devices.emulator.batches.batch import common, settled
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.instructions import access
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.addresses import PARAMETER_REGION
from ttlit.devices.emulator.memory.spaces import CONSTANT, LOCAL, SHARED, Space
from ttlit.devices.emulator.operands import Address, Vector
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.ptx.syntax import Bracketed, Name


def _take_space(op: Decoder, which: int) -> Space:
    if not op.take("param", "param::entry", "param::func"):
        return access.take_space(op)
    # The parameters of calls live in local memory, and only the kernel's own in constant memory.
    operand = op.operand(which)
    base = operand.base if isinstance(operand, Bracketed) else None
    variable = op.syntax.scope.variable(base.text) if isinstance(base, Name) else None
    of_call = variable and variable.space == "param" and variable not in op.function.parameters
    return CONSTANT if op.function.is_entry and not of_call else LOCAL


@instruction("ld", "ldu")
def load(op: Decoder) -> Step:
    space, ordering = _take_space(op, 1), access.take_ordering(op)
    op.expect_operands(2, 2 + access.take_hints(op))
    access.check_count(op, 0)
    data, address = op.results(0, op.take_type()), op.address(1)
    size = len(data) * data.dtype.itemsize
    if op.syntax.guard and space is SHARED:
        # Triton's reductions load their partial results so, and then combine whatever the other lanes
        # hold too, with any branches and table look-ups that the combining function has.
        op.program.layout.padded |= data.numbers

    def weak(cta: Cta, lanes: Lanes) -> None:
        values, undefined = space.load(Actor(cta, lanes), address.read(cta, lanes, may_vary=True), size)
        access.write_bytes(data, cta, lanes, settled(values, 2), undefined)

    def strong(cta: Cta, lanes: Lanes) -> None:
        assert ordering is not None
        actor, addresses = Actor(cta, lanes), address.read(cta, lanes, may_vary=True)
        access.synchronize(cta, actor, space, addresses, ordering, reads=True, writes=False)
        values, undefined = space.load(actor, addresses, size, "poll")
        access.write_bytes(data, cta, lanes, values, undefined)
        cta.poll(lanes, addresses.tobytes() + values.tobytes())

    def dispatch(cta: Cta, lanes: Lanes) -> None:
        weak(cta, lanes)
        partitions = list(cta.partitions)
        for warp in lanes.split(32):
            partitions[warp.warps[0]] = int(common(data.items[0].peek(cta, warp))[0])
        cta.partitions = tuple(partitions)

    if op.syntax in op.program.dispatches:
        return dispatch
    if space is CONSTANT and address.base.literal is not None:
        start = address.base.literal + address.offset
        if start % size == 0 and 0 <= start <= op.program.constants_end - size:
            return _load_parameter(data, start, size)
    return strong if ordering else weak


def _load_parameter(data: Vector, start: int, size: int) -> Step:
    def step(cta: Cta, lanes: Lanes) -> None:
        values = cta.machine.buffers[PARAMETER_REGION].data[start : start + size]
        data.write(cta, lanes, values.view(data.dtype)[:, None])

    return step


@instruction("st")
def store(op: Decoder) -> Step:
    space, ordering = _take_space(op, 0), access.take_ordering(op)
    op.expect_operands(2, 2 + access.take_hints(op))
    access.check_count(op, 1)
    address: Address = op.address(0)
    data = op.sources(1, op.take_type())
    if space is CONSTANT or data.dtype == np.bool_:
        op.refuse()

    def step(cta: Cta, lanes: Lanes) -> None:
        actor, addresses = Actor(cta, lanes), address.read(cta, lanes, may_vary=True)
        values, undefined = access.read_bytes(data, cta, lanes)
        space.store(actor, addresses, values, undefined, "update" if ordering else "write")
        if ordering:
            cta.machine.timeline.stores += 1
            access.synchronize(cta, actor, space, addresses, ordering, reads=False, writes=True)

    return step


@instruction("prefetch", "prefetchu")
def prefetch(op: Decoder) -> Step:
    """Caches are not modelled, and a prefetch never faults."""
    op.take("global", "local", "const", "param")
    op.need("L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap")
    op.address(0)
    return lambda cta, lanes: None
