"""Gluon kernels for Ampere and Hopper: asynchronous copies, `wgmma` in each swizzle, and partitions."""

import itertools
from collections.abc import Iterator

import numpy as np
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import ampere, hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

from tools.evidence.census.kernels.gluon_parts import (
    BLOCKED,
    async_load,
    barrier,
    new_mbarrier,
    operand_layout,
    places,
    tma_load,
    tma_store,
    to_shared,
)
from tools.evidence.census.specimen import WITH_TMA, Described, Output, Specimen, integers, wide


@gluon.jit
def copy_async(xs, out, count, SIGNAL: gl.constexpr):
    at = places(32, 32, BLOCKED)
    tile = gl.allocate_shared_memory(xs.dtype.element_ty, [32, 32], gl.SwizzledSharedLayout(8, 1, 4, [1, 0]))
    if SIGNAL:
        bar = new_mbarrier()
        barrier()
    async_load(tile, xs + at, at < count)
    if SIGNAL:
        ampere.async_copy.mbarrier_arrive(bar)
        barrier()
        ampere.mbarrier.arrive(bar)
        ampere.mbarrier.wait(bar, 0)
    else:
        ampere.async_copy.commit_group()
        ampere.async_copy.wait_group(0)
    gl.store(out + at, tile.permute((1, 0)).load(BLOCKED))


@gluon.jit
def warpgroup_dot(a, b, c, A: gl.constexpr, B: gl.constexpr, IN_REGISTERS: gl.constexpr):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    x, y = to_shared(a, 128, 64, A), to_shared(b, 64, 64, B)
    hopper.fence_async_shared()
    left = x.load(gl.DotOperandLayout(0, layout, 2)) if IN_REGISTERS else x
    total = hopper.warpgroup_mma(
        left, y, gl.full([128, 64], 9, gl.float32, layout), use_acc=False, is_async=True
    )
    total = hopper.warpgroup_mma(left, y, total, is_async=True)
    gl.store(c + places(128, 64, layout), hopper.warpgroup_mma_wait(0, deps=[total]))


@gluon.jit
def load_tiles(source, ring, full, empty, count):
    for i in range(count):
        mbarrier.wait(empty.index(i % 2), (i // 2 + 1) % 2)
        mbarrier.expect(full.index(i % 2), source.block_type.nbytes)
        tma_load(source, [i * 32, 0], full.index(i % 2), ring.index(i % 2))


@gluon.jit
def double_tiles(target, ring, full, empty, count):
    staging = gl.allocate_shared_memory(target.dtype, target.block_shape, target.layout)
    for i in range(count):
        mbarrier.wait(full.index(i % 2), i // 2 % 2)
        tile = ring.index(i % 2).load(BLOCKED)
        hopper.fence_async_shared()
        barrier()
        mbarrier.arrive(empty.index(i % 2))
        tma.store_wait(0)
        barrier()
        staging.store(tile + tile)
        hopper.fence_async_shared()
        barrier()
        tma_store(target, [i * 32, 0], staging)
    tma.store_wait(0)


@gluon.jit
def specialized_copy(source, target, count):
    ring = gl.allocate_shared_memory(source.dtype, [2, 32, 64], source.layout)
    full = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for i in gl.static_range(2):
        mbarrier.init(full.index(i), count=1)
        mbarrier.init(empty.index(i), count=1)
    shared = (ring, full, empty, count)
    gl.warp_specialize([(double_tiles, (target,) + shared), (load_tiles, (source,) + shared)], [1], [24])  # noqa: RUF005


def specimens() -> Iterator[Specimen]:
    x = integers((32, 32), "fp16", -100, 100)
    masked = np.where(np.arange(1024).reshape(32, 32) < 800, x, 0).T.copy()
    for signal in (False, True):
        name = f"gluon-copy-async{'-mbarrier' * signal}"
        yield Specimen(name, copy_async, (x, Output(masked), 800), {"SIGNAL": signal})

    a, b = integers((128, 64), "fp16"), integers((64, 64), "fp16")
    product = Output((2 * wide(a) @ wide(b)).astype(np.float32))
    for swizzle, transposed in itertools.product((0, 32, 64, 128), (False, True)):
        left, right = (operand_layout(swizzle, 16, each.shape, transposed) for each in (a, b))
        constants = {"A": left, "B": right, "IN_REGISTERS": swizzle == 64}
        name = f"gluon-wgmma-swizzle{swizzle}-{'nt'[transposed]}"
        yield Specimen(name, warpgroup_dot, (a, b, product), constants, targets=(90,))

    x = integers((160, 64), "fp16")
    for swizzle in (0, 32, 128):
        layout = gl.NVMMASharedLayout(swizzle, 16, 2)
        arguments = (Described(x, (32, 64), layout), Described(Output(x + x), (32, 64), layout), 5)
        yield Specimen(f"gluon-specialized-swizzle{swizzle}", specialized_copy, arguments, targets=WITH_TMA)
