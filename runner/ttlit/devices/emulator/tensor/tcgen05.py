"""The pipeline of Blackwell's tensor core: `tcgen05.mma`, `cp` and `commit`, each issued by one thread."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.addresses import RANK_SHIFT
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.memory.tensor_memory import LANES
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.clocks import Stream
from ttlit.devices.emulator.ptx.syntax import Bracketed, Several
from ttlit.devices.emulator.registers import rearranged
from ttlit.devices.emulator.tensor import instruction_descriptor
from ttlit.devices.emulator.tensor.clusters import at_same_offset, cta_group, masked_ctas, take_cta_group
from ttlit.devices.emulator.tensor.data_paths import DataPaths, cells_at
from ttlit.devices.emulator.tensor.faults import for_each
from ttlit.devices.emulator.tensor.instruction_descriptor import KINDS, SCALES_PER_ROW
from ttlit.devices.emulator.tensor.shared_tiles import CHUNK, Descriptor, k_major_chunks, tcgen05_descriptor
from ttlit.devices.emulator.tensor.tmem_layouts import QUARTER, copied_rows, split_address

PIPELINE = Stream("tcgen05.commit and a wait on its mbarrier", async_proxy=True, in_order=True)


@lru_cache(maxsize=1024)
def _data_paths(bits: int, kind: str, ctas: int) -> DataPaths:
    return DataPaths(instruction_descriptor.decode(bits, kind, ctas), ctas)


def _check_column(cta: Cta, thread: Lanes, operand: str, address: int) -> None:
    """The ISA has no rule, but Triton's allocator was fixed to align to 4. Only an odd column fails."""
    column = split_address(address)[1]
    if column % 4:
        problem = f"has {operand} at column {column} of tensor memory, which is no multiple of 4"
        cta.breach("tmem column", problem, thread, harmful=column % 2 == 1)


@instruction("tcgen05.mma")
def _mma(op: Decoder) -> Step:
    if lacking := op.take("sp", "ws", "ashift"):
        op.refuse(f"`.{lacking}`")
    ctas = take_cta_group(op)
    kind = op.need(*(f"kind::{name}" for name in KINDS)).removeprefix("kind::")
    for operand in "ab":  # hints: the hardware may always read an operand again
        op.match(rf"collector::{operand}::(fill|use|lastuse|discard)")
    a_in_tmem = isinstance(op.operand(1), Bracketed)
    a_operand = op.address(1) if a_in_tmem else op.source(1, "b64")
    operands = op.address(0), a_operand, op.source(2, "b64"), op.source(3, "b32")
    scale_addresses, scale_count, disabled_lanes = [], 0, []
    if kind in SCALES_PER_ROW:
        op.need("block_scale")
        counts = SCALES_PER_ROW[kind]
        scale_count = counts.get(op.take(*filter(None, counts))) or op.refuse()
        scale_addresses = [op.address(4), op.address(5)]
    elif isinstance(op.operand(4), Several):
        disabled_lanes = [op.source(item, "b32") for item in op.items(4)]
    position = 4 + len(scale_addresses) + bool(disabled_lanes)
    accumulate = op.source(position, "pred")
    fades = kind in ("f16", "tf32") and len(op.operands) == position + 2
    op.expect_operands(position + 1 + fades)
    fade = 0.5 ** op.constant(position + 1) if fades else 1.0

    def run(cta: Cta, thread: Lanes) -> None:
        if any(mask.uniform(cta, thread) for mask in disabled_lanes):
            raise CannotJudge("the emulator lacks disabled output lanes in `tcgen05.mma`")
        d_address, a_place, b_descriptor, bits = (each.uniform(cta, thread) for each in operands)
        paths, group = _data_paths(bits, kind, ctas), cta_group(cta, thread, ctas)
        actor, keep = Actor(cta, thread, PIPELINE), fade * accumulate.uniform(cta, thread)
        _check_column(cta, thread, "its accumulator", d_address)
        if a_in_tmem:
            _check_column(cta, thread, "A", a_place)
        b = paths.b_from_shared(group, actor, b_descriptor)
        for owner in group:
            owner.tmem.product = d_address, paths.product.m, paths.product.n
            if a_in_tmem:
                a = paths.a_from_tmem(owner, actor, a_place, d_address)
            else:
                a = paths.a_from_shared(owner, actor, a_place)
            if scale_addresses:
                of_a, of_b = (each.uniform(cta, thread) for each in scale_addresses)
                a = a._replace(scales=paths.scales(owner, actor, of_a, paths.product.a, scale_count))
                b = b._replace(scales=paths.scales(owner, actor, of_b, paths.product.b, scale_count))
            paths.accumulate(owner, actor, d_address, a, b, keep)
            owner.tmem.product = None

    return for_each(1, run)


@lru_cache(maxsize=4096)
def _copied_chunks(tile: Descriptor, multicast: str | None, width: int) -> Footprint:
    """[lane, chunk]"""
    return Footprint(k_major_chunks(tile, LANES, width)[copied_rows(multicast)] * CHUNK, CHUNK)


@instruction("tcgen05.cp")
def _copy(op: Decoder) -> Step:
    ctas = take_cta_group(op)
    shape = op.need("128x256b", "128x128b", "64x128b", "32x128b")
    choices = {"64x128b": ("warpx2::02_13", "warpx2::01_23"), "32x128b": ("warpx4",)}.get(shape)
    multicast = op.need(*choices) if choices else None
    width = 2 if shape == "128x256b" else 1
    op.expect_operands(2)
    address, descriptor = op.address(0), op.source(1, "b64")

    def cells(chunks: Array) -> Array:
        return chunks.view(np.uint32).reshape(*chunks.shape[:-3], 4, QUARTER, -1).swapaxes(-1, -2)

    def run(cta: Cta, thread: Lanes) -> None:
        source = _copied_chunks(tcgen05_descriptor(descriptor.uniform(cta, thread)), multicast, width)
        start = address.uniform(cta, thread)
        _check_column(cta, thread, "its destination", start)
        target, actor = cells_at(start, 4 * width), Actor(cta, thread, PIPELINE)
        for owner in cta_group(cta, thread, ctas):
            owner.tmem.write(actor, target, *rearranged(owner.shared.read(actor, source), cells))

    return for_each(1, run)


@instruction("tcgen05.commit")
def _commit(op: Decoder) -> Step:
    ctas = take_cta_group(op)
    op.need("mbarrier::arrive::one"), op.need("b64"), op.take("shared::cluster")
    multicast = bool(op.take("multicast::cluster"))
    op.expect_operands(1 + multicast)
    address, mask = op.address(0), op.source(1, "b16") if multicast else None

    def run(cta: Cta, thread: Lanes) -> None:
        cta_group(cta, thread, ctas)
        # Of a generic address, ptxas uses only the low half. Triton relies on that up to 3.6.
        barrier = address.uniform(cta, thread) & 0xFFFFFFFF
        for rank in (
            [each.rank for each in masked_ctas(cta, thread, mask)] if mask else [barrier >> RANK_SHIFT]
        ):
            cta.mbarrier(at_same_offset(barrier, rank), thread).arrive(cta, thread, after=PIPELINE)

    return for_each(1, run)
