"""Loads and stores of tensor memory, by the warps that own its lanes."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from ttlit.devices.emulator import alu
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import WARP, Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.memory.tensor_memory import LANES
from ttlit.devices.emulator.operands import Address
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.clocks import Stream
from ttlit.devices.emulator.registers import Undefined, rearranged
from ttlit.devices.emulator.tensor.tmem_layouts import (
    QUARTER,
    REGISTERS_PER_REPEAT,
    register_cells,
    split_address,
)

# The registers of a load need no wait: the hardware tracks them. Its cells of tensor memory do.
LOADS = Stream("tcgen05.wait::ld", in_order=True)
STORES = Stream("tcgen05.wait::st")


class _Pattern(NamedTuple):
    shape: str
    registers: int
    packed: bool
    split: int  # columns between the halves of 16x32bx2


@lru_cache(maxsize=1024)
def _footprint(pattern: _Pattern, warps: tuple[int, ...], addresses: tuple[int, ...]) -> Footprint:
    """Its cells are in the order [register, warp, thread, half]."""
    lanes, columns = register_cells(*pattern)
    corners = np.array([column * LANES + lane for lane, column in map(split_address, addresses)])
    cells = (columns * LANES + lanes)[:, None] + corners[:, None, None]
    run = QUARTER if pattern.shape == "32x32b" and not pattern.packed else 1
    starts = cells[:, :, ::run]
    return Footprint(starts, run, np.broadcast_to(WARP * np.array(warps)[:, None, None], starts.shape))


def _locate(cta: Cta, lanes: Lanes, address: Address, pattern: _Pattern) -> Footprint:
    cta.converge_whole(lanes)
    height = int(pattern.shape[:2])
    addresses = []
    for warp in lanes.split(WARP):
        lane, column = split_address(address.uniform(cta, warp))
        own = warp.first % LANES
        if lane % height:
            problem = f"starts at lane {lane} of tensor memory, which is no multiple of {height}"
            cta.fail("misaligned", problem, warp)
        if pattern.packed and (column | pattern.split) % 2:
            odd = column if column % 2 else column + pattern.split
            problem = f"packs pairs of columns of tensor memory from column {odd} on, which is odd"
            cta.breach("tmem column", problem, warp, harmful=True)
        if not own <= lane < own + QUARTER:
            reach = f"reaches lanes {lane} to {lane + height - 1} of tensor memory"
            cta.report(
                "out of bounds", f"{reach}, but its warp owns lanes {own} to {own + QUARTER - 1}", warp
            )
        addresses.append(own + lane % QUARTER << 16 | column)
    return _footprint(pattern, lanes.warps, tuple(addresses))


def _take_pattern(op: Decoder, packing: str, vector: int, operands: int, split: int) -> _Pattern:
    op.need("sync"), op.need("aligned")
    shape = op.need(*REGISTERS_PER_REPEAT)
    repeats = op.match(r"x(\d+)") or op.refuse()
    halves = shape == "16x32bx2"
    op.expect_operands(operands + halves)
    registers = int(repeats[1]) * REGISTERS_PER_REPEAT[shape]
    if len(op.items(vector)) != registers:
        op.refuse("this number of registers")
    return _Pattern(shape, registers, bool(op.take(packing)), op.constant(split) if halves else 0)


def _take_reduction(op: Decoder) -> Callable[[Array, Array], Array]:
    name, element = op.need("min", "max"), op.need("f32", "u32", "s32")
    kept_bits = np.uint32(0x7FFFFFFF if element == "f32" and op.take("abs") else 0xFFFFFFFF)
    choose = alu.decode(name, ("NaN", element) if op.take("NaN") else (element,), 1, 2) or op.refuse()
    return lambda left, right: choose.compute(left & kept_bits, right & kept_bits)


@instruction("tcgen05.ld", "tcgen05.ld.red")
def _load(op: Decoder) -> Step:
    choose = _take_reduction(op) if op.name.endswith("red") else None
    operands = 3 if choose else 2
    pattern = _take_pattern(op, "pack::16b", vector=0, operands=operands, split=operands)
    registers, address = op.results(0, "b32"), op.address(operands - 1)
    chosen = op.result(1, "b32") if choose else None
    if not choose:
        op.need("b32")

    def words(cells: Array) -> Array:
        cells = cells.reshape(*cells.shape[:-5], pattern.registers, -1)
        return cells.astype(np.uint16).view(np.uint32) if pattern.packed else cells

    def step(cta: Cta, lanes: Lanes) -> None:
        footprint = _locate(cta, lanes, address, pattern)
        values, undefined = rearranged(cta.tmem.read(Actor(cta, lanes, LOADS), footprint), words)
        registers.write(cta, lanes, values, undefined)
        if choose and chosen:
            undefined = undefined and Undefined(undefined.bits.max(axis=0), undefined.origin)
            chosen.write(cta, lanes, reduce(choose, values.swapaxes(0, -2)), undefined)

    return step


@instruction("tcgen05.st")
def _store(op: Decoder) -> Step:
    last = len(op.operands) - 1
    pattern = _take_pattern(op, "unpack::16b", vector=last, operands=2, split=1)
    op.need("b32")
    address, registers = op.address(0), op.sources(last, "b32")

    def step(cta: Cta, lanes: Lanes) -> None:
        footprint = _locate(cta, lanes, address, pattern)

        def cells(words: Array) -> Array:
            if pattern.packed:
                words = np.ascontiguousarray(words).view(np.uint16).astype(np.uint32)
            return words.reshape(*words.shape[:-2], *footprint.runs.shape, footprint.size)

        cta.tmem.write(Actor(cta, lanes, STORES), footprint, *rearranged(registers.read(cta, lanes), cells))

    return step


@instruction("tcgen05.wait::ld.sync.aligned", "tcgen05.wait::st.sync.aligned")
def _wait(op: Decoder) -> Step:
    op.expect_operands(0)
    stream = LOADS if "::ld" in op.name else STORES

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge(lanes)
        cta.commit(lanes, stream)
        cta.wait(lanes, stream)

    return step


@instruction("tcgen05.fence::before_thread_sync", "tcgen05.fence::after_thread_sync")
def _fence(op: Decoder) -> Step:
    """Nothing requires these, as Triton's kernels order tensor memory by waits and barriers alone."""
    op.expect_operands(0)
    return lambda cta, lanes: None
