"""Asynchronous copies that each thread makes for itself: `cp.async` and `st.async`."""

from __future__ import annotations

import numpy as np

from ttlit.devices.emulator.batches.batch import Batch
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.instructions import access
from ttlit.devices.emulator.instructions.mbarriers import take_targets
from ttlit.devices.emulator.lanes import WARP, Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.spaces import CLUSTER, GENERIC, GLOBAL, SHARED
from ttlit.devices.emulator.operands import Address
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.clocks import CP_ASYNC, Stream
from ttlit.devices.emulator.ptx.syntax import Name
from ttlit.devices.emulator.registers import Data, Undefined

ST_ASYNC = Stream("a wait on its mbarrier")


@instruction("cp.async")
def copy(op: Decoder) -> Step:
    op.need("ca", "cg")
    op.need("shared", "shared::cta")
    op.need("global")
    operands = len(op.operands) - access.take_hints(op)
    target, source, size = op.address(0), op.address(1), op.constant(2)
    if size not in (4, 8, 16) or operands not in (3, 4):
        op.refuse("these operands")
    limit = None
    if operands == 4:
        last = op.operands[3]
        variable = op.syntax.scope.variable(last.text) if isinstance(last, Name) else None
        limit = op.source(3, "pred" if variable and variable.type == "pred" else "u32")

    def step(cta: Cta, lanes: Lanes) -> None:
        actor = Actor(cta, lanes, CP_ASYNC)
        sizes = limit.read(cta, lanes, "the size of a copy", may_vary=True) if limit else None
        if sizes is not None and sizes.dtype == np.bool_:
            sizes = np.where(sizes, 0, size)
        if sizes is None or (sizes.ndim == 1 and lanes.where(sizes != size) is None):
            values, undefined = GLOBAL.load(actor, source.read(cta, lanes, may_vary=True), size)
        elif cta.batch:
            values, undefined = _load_all_or_nothing(cta, cta.batch, actor, source, size, sizes)
        else:
            values, undefined = _load_in_part(cta, lanes, source, size, sizes)
        SHARED.store(actor, target.read(cta, lanes), values, undefined)

    return step


def _load_all_or_nothing(
    cta: Cta, batch: Batch, actor: Actor, source: Address, size: int, sizes: Array
) -> Data:
    active = sizes != 0
    if (active & (sizes != size)).any():
        cta.needs_own_turn()
    if not active.any():
        return np.zeros((actor.lanes.count, size), np.uint8), None
    with batch.only(batch.widened(active)):
        return GLOBAL.load(actor, source.read(cta, actor.lanes, may_vary=True), size)


def _load_in_part(cta: Cta, lanes: Lanes, source: Address, size: int, sizes: Array) -> Data:
    """What a lane does not read is filled with zeros."""
    values, bits = np.zeros((2, lanes.count, size), np.uint8)
    origin = None
    for part, length in lanes.by_value(sizes):
        if not length:
            continue
        if length > size:
            cta.fail("fault", f"reads {length} bytes for a copy of {size}", part)
        actor, addresses = Actor(cta, part, CP_ASYNC), source.read(cta, part)
        if askew := part.where(addresses % size != 0):
            cta.report("misaligned", f"needs a source at a multiple of {size} bytes", askew)
        unit, chosen = length & -length, sizes == length
        for start in range(0, length, unit):
            values[chosen, start : start + unit], undefined = GLOBAL.load(actor, addresses + start, unit)
            if undefined is not None:
                bits[chosen, start : start + unit], origin = undefined
    return values, Undefined(bits, origin) if origin else None


@instruction("cp.async.commit_group")
def commit(op: Decoder) -> Step:
    return lambda cta, lanes: cta.commit(lanes, CP_ASYNC)


@instruction("cp.async.wait_group")
def wait(op: Decoder) -> Step:
    pending = op.constant(0)
    return lambda cta, lanes: cta.wait(lanes, CP_ASYNC, pending)


@instruction("cp.async.wait_all")
def wait_for_all(op: Decoder) -> tuple[Step, Step]:
    return lambda cta, lanes: cta.commit(lanes, CP_ASYNC), lambda cta, lanes: cta.wait(lanes, CP_ASYNC)


@instruction("cp.async.mbarrier.arrive")
def arrive_when_copied(op: Decoder) -> Step:
    counts = op.take("noinc") is not None  # otherwise it first adds the arrival that it then makes
    targets = take_targets(op, 0)

    def step(cta: Cta, lanes: Lanes) -> None:
        for part, address in targets(cta, lanes):
            barrier = cta.mbarrier(address, part)
            for warp in part.split(WARP):
                barrier.arrive(cta, warp, warp.count if counts else 0, after=CP_ASYNC)

    return step


@instruction("st.async")
def store_and_signal(op: Decoder) -> Step:
    op.take("weak")
    op.need("mbarrier::complete_tx::bytes")
    op.expect_operands(3)
    access.check_count(op, 1)
    space = CLUSTER if "shared::cluster" in op.modifiers else GENERIC
    address, data = op.address(0), op.sources(1, op.take_type())
    targets = take_targets(op, 2)

    def step(cta: Cta, lanes: Lanes) -> None:
        for part, at in targets(cta, lanes):
            barrier = cta.mbarrier(at, part)
            actor = Actor(cta, part, ST_ASYNC, barrier.address)
            values, undefined = access.read_bytes(data, cta, part)
            space.store(actor, address.read(cta, part), values, undefined)
            barrier.complete(actor, part.count * values.shape[-1])

    return step
