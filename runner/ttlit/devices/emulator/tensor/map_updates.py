"""Tensor maps that a kernel makes itself, and the fences after which the copy engine sees them."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.batches.batch import Diverged, common, settled
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import WARP, Array, Lanes
from ttlit.devices.emulator.machine import Cta, PublishedMap
from ttlit.devices.emulator.memory.addresses import REGION_BITS
from ttlit.devices.emulator.memory.spaces import GENERIC, GLOBAL, SHARED
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import Undefined
from ttlit.devices.emulator.tensor import tensor_map
from ttlit.devices.emulator.tensor.faults import Invalid, for_each
from ttlit.devices.emulator.tensor.tensor_map import AXIS_FIELDS, SCALAR_FIELDS, SIZE, Tensor

_HALVES = np.array([0, 64])
_SCOPES = ("cta", "cluster", "gpu", "sys")
# Up to PTX 8.5, ptxas took strides in units of 16 bytes.
_OLD_PTX = re.compile(r"\.version\s+8\.[0-5]\b")


def _with_clusters(cta: Cta, addresses: int | Array) -> list[tuple[int, int]]:
    """Each address, after the cluster that gives it: in a batch, each member."""
    if cta.batch is None:
        each_one = [addresses] if isinstance(addresses, int) else addresses.tolist()
        return [(cta.cluster.number, each) for each in each_one]
    rows = cta.batch.widened(np.atleast_1d(addresses)).tolist()
    return [
        (number, each) for number, row in zip(cta.batch.numbers.tolist(), rows, strict=True) for each in row
    ]


def read_map(cta: Cta, thread: Lanes, address: int | Array) -> Tensor:
    """The map that a copy uses."""
    if (askew := address if isinstance(address, int) else int(np.bitwise_or.reduce(address, axis=None))) % 64:
        raise Invalid("misaligned", f"a tensor map must be aligned to 64 bytes, but is at {askew:#x}")
    halves, undefined = GENERIC.load(Actor(cta, thread), address + _HALVES, 64)
    if undefined is not None:
        reports.undefined_use(cta, thread, undefined, "a tensor map")
    for key in _with_clusters(cta, address) if cta.machine.tensor_maps else ():
        release = cta.machine.tensor_maps.get(key[1])
        if release is not cta.acquired_maps.get(key) and release is not None:
            problem = f"uses the tensor map written at {cta.reporter.place(release.pc)}"
            lack = "its CTA has run no `fence.proxy.tensormap` acquire on it since"
            cta.report("race", f"{problem}, but {lack}", thread)
    halves = settled(halves, 2)
    return tensor_map.decode(halves.tobytes()) if halves.ndim == 2 else _of_members(halves.tobytes())


@lru_cache(maxsize=64)
def _of_members(raw: bytes) -> Tensor:
    """One tensor that has a column of addresses, and of each size and stride."""
    tensors = [tensor_map.decode(raw[start : start + SIZE]) for start in range(0, len(raw), SIZE)]
    kinds = [replace(each, address=each.address >> REGION_BITS, shape=(), strides=()) for each in tensors]
    if len(set(kinds)) > 1:
        raise Diverged(np.array([[kinds.index(each)] for each in kinds]))
    columns: Any = np.array([(each.address, *each.shape, *each.strides) for each in tensors], np.uint64)
    address, *sizes = columns.view(np.int64).T[..., None]
    rank = len(tensors[0].shape)
    return replace(tensors[0], address=address, shape=tuple(sizes[:rank]), strides=tuple(sizes[rank:]))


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
        actor, at = Actor(cta, thread), np.atleast_1d(address.by_member(cta, thread))
        old, undefined = space.load(actor, at, SIZE)
        unit = 16 if field == "global_stride" and _OLD_PTX.search(cta.machine.launch.ptx[:1024]) else 1
        maps, values = settled(old, 2), value.read(cta, thread, may_vary=True)

        def replaced(raw: bytes, new: int) -> Array:
            return np.frombuffer(tensor_map.replace(raw, field, axis, new * unit), np.uint8)[None]

        if undefined is not None:
            first = int(common(values)[0])
            kept = replaced(bytes(SIZE), first) ^ replaced(b"\xff" * SIZE, first)
            undefined = Undefined(undefined.bits & kept, undefined.origin)
        if cta.batch and maps.ndim + values.ndim > 3:
            pairs = zip(cta.batch.widened(maps, 2), cta.batch.widened(values)[:, 0].tolist(), strict=True)
            new = np.array([replaced(raw.tobytes(), each) for raw, each in pairs])
        else:
            new = replaced(maps.tobytes(), int(values[0]))
        space.store(actor, at, new, undefined)

    return for_each(1, run)


@instruction("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release")
def _publish(op: Decoder) -> Step:
    op.need(*_SCOPES), op.need("sync"), op.need("aligned")
    op.expect_operands(3)
    if op.constant(2) != SIZE:
        op.refuse("this size")
    target, source = op.address(0), op.address(1)

    def run(cta: Cta, warp: Lanes) -> None:
        actor, address = Actor(cta, warp), target.by_member(cta, warp)
        raw = SHARED.load(actor, np.array([source.uniform(cta, warp)]), SIZE)
        GLOBAL.store(actor, np.atleast_1d(address), *raw)
        cta.machine.tensor_maps.update(dict.fromkeys(np.ravel(address).tolist(), PublishedMap(cta.pc)))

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
        for key in set(_with_clusters(cta, address.read(cta, lanes, may_vary=True))):
            cta.acquired_maps[key] = cta.machine.tensor_maps.get(key[1])

    return step
