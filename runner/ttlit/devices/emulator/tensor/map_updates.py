"""Tensor maps that a kernel makes itself, and the fences after which the copy engine sees them."""

from __future__ import annotations

import re

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import WARP, Array, Lanes
from ttlit.devices.emulator.machine import Cta, PublishedMap
from ttlit.devices.emulator.memory.spaces import GENERIC, GLOBAL, SHARED
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import Undefined
from ttlit.devices.emulator.tensor import tensor_map
from ttlit.devices.emulator.tensor.faults import Invalid, for_each
from ttlit.devices.emulator.tensor.tensor_map import AXIS_FIELDS, SCALAR_FIELDS, SIZE, Tensor

_SCOPES = ("cta", "cluster", "gpu", "sys")
# Up to PTX 8.5, ptxas took strides in units of 16 bytes.
_OLD_PTX = re.compile(r"\.version\s+8\.[0-5]\b")


def read_map(cta: Cta, thread: Lanes, address: int) -> Tensor:
    """The map that a copy uses."""
    if address % 64:
        raise Invalid("misaligned", f"a tensor map must be aligned to 64 bytes, but is at {address:#x}")
    halves, undefined = GENERIC.load(Actor(cta, thread), np.array([address, address + 64]), 64)
    if undefined is not None:
        reports.undefined_use(cta, thread, undefined, "a tensor map")
    release = cta.machine.tensor_maps.get(address)
    if release is not cta.acquired_maps.get(address) and release is not None:
        problem = f"uses the tensor map written at {cta.reporter.place(release.pc)}"
        cta.report(
            "race", f"{problem}, but its CTA has run no `fence.proxy.tensormap` acquire on it since", thread
        )
    return tensor_map.decode(halves.tobytes())


@instruction("tensormap.replace.tile")
def _replace(op: Decoder) -> Step:
    field = op.need(*SCALAR_FIELDS, *AXIS_FIELDS)
    space = {"global": GLOBAL, None: GENERIC}.get(op.take("global", "shared::cta", "shared"), SHARED)
    op.need("b1024")
    value_type = op.need("b64" if field in ("global_address", "global_stride") else "b32")
    op.expect_operands(2 + (field in AXIS_FIELDS))
    address, value = op.address(0), op.source(len(op.operands) - 1, value_type)
    axis = op.constant(1) if field in AXIS_FIELDS else 0

    def run(cta: Cta, thread: Lanes) -> None:
        actor, at = Actor(cta, thread), np.array([address.uniform(cta, thread)])
        old, undefined = space.load(actor, at, SIZE)
        unit = 16 if field == "global_stride" and _OLD_PTX.search(cta.machine.launch.ptx[:1024]) else 1

        def replaced(raw: bytes) -> Array:
            new = tensor_map.replace(raw, field, axis, value.uniform(cta, thread) * unit)
            return np.frombuffer(new, np.uint8)[None]

        if undefined is not None:
            kept = replaced(bytes(SIZE)) ^ replaced(b"\xff" * SIZE)
            undefined = Undefined(undefined.bits & kept, undefined.origin)
        space.store(actor, at, replaced(old.tobytes()), undefined)

    return for_each(1, run)


@instruction("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release")
def _publish(op: Decoder) -> Step:
    op.need(*_SCOPES), op.need("sync"), op.need("aligned")
    op.expect_operands(3)
    if op.constant(2) != SIZE:
        op.refuse("this size")
    target, source = op.address(0), op.address(1)

    def run(cta: Cta, warp: Lanes) -> None:
        actor, address = Actor(cta, warp), target.uniform(cta, warp)
        GLOBAL.store(
            actor, np.array([address]), *SHARED.load(actor, np.array([source.uniform(cta, warp)]), SIZE)
        )
        cta.machine.tensor_maps[address] = PublishedMap(cta.pc)

    return for_each(WARP, run)


@instruction("fence.proxy.tensormap::generic")
def _fence(op: Decoder) -> Step:
    op.need(*_SCOPES)
    if op.need("acquire", "release") == "release":
        op.expect_operands(0)
        return lambda cta, lanes: None
    op.expect_operands(2)
    address = op.address(0)

    def step(cta: Cta, lanes: Lanes) -> None:
        for each in set(address.read(cta, lanes).tolist()):
            cta.acquired_maps[each] = cta.machine.tensor_maps.get(each)

    return step
