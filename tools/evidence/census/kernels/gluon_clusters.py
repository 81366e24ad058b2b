"""Gluon kernels on clusters: multicast, `tcgen05.mma` over two CTAs, and work stealing."""

from collections.abc import Iterator

import numpy as np
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier

from tools.evidence.census.kernels.dots import scaled_operand
from tools.evidence.census.kernels.gluon_parts import TMEM_FIELDS, drain_tmem, fill_tmem, places, tma_load
from tools.evidence.census.specimen import WITH_TMA, Described, Output, Specimen, integers, wide

# Before 3.8, a kernel had to publish its mbarriers to the cluster itself.
MANUAL_START = gl.constexpr(hasattr(mbarrier, "sync_cluster_init"))


@gluon.jit
def cluster_mbarrier(count: gl.constexpr = 1, two_ctas: gl.constexpr = False):
    bar = mbarrier.allocate_mbarrier(two_ctas=two_ctas)
    mbarrier.init(bar, count=count)
    if MANUAL_START:
        mbarrier.sync_cluster_init()
    return bar


@gluon.jit
def multicast_copy(source, out, LAYOUT: gl.constexpr):
    tile = gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)
    bar = cluster_mbarrier()
    mbarrier.expect(bar, source.nbytes_per_cta)
    tma_load(source, [0, 0], bar, tile, multicast=True)
    mbarrier.wait(bar, 0)
    gl.store(out + places(64, 64, LAYOUT), tile.load(LAYOUT))


@gluon.jit
def pair_dot(a, b, c, steps, RESULT: gl.constexpr, MULTICAST: gl.constexpr):
    x = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    y = gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    total = blackwell.allocate_tensor_memory(gl.float32, [x.shape[0], y.shape[1]], RESULT)
    loaded = cluster_mbarrier(two_ctas=True)
    multiplied = cluster_mbarrier(gl.num_ctas() // 2 if MULTICAST else 1)
    for step in range(steps):
        mbarrier.expect(loaded, a.nbytes_per_cta + b.nbytes_per_cta)
        tma_load(a, [0, step * x.shape[1]], loaded, x, multicast=MULTICAST)
        tma_load(b, [step * x.shape[1], 0], loaded, y, multicast=MULTICAST)
        mbarrier.wait(loaded, step % 2)
        blackwell.tcgen05_mma(x, y, total, use_acc=step > 0, multicast=MULTICAST, mbarriers=[multiplied])
        mbarrier.wait(multiplied, step % 2)
    drain_tmem(total, c)


def _pair_dot(name: str, rows: int, pairs: int) -> Specimen:
    """`rows` of the result are in each CTA. Pairs lie side by side, and so share A."""
    m, n = 2 * rows, 128 * pairs
    a, b = integers((m, 192), name), integers((192, n), name, key=1)
    a_split, b_split, c_split = [[1, 0], [0, 0]][:pairs], [[0, 1], [0, 2]][:pairs], [[1, 0], [0, 1]][:pairs]
    layouts = [gl.NVMMASharedLayout(64, 8 * a.itemsize, 2, cga_layout=split) for split in (a_split, b_split)]
    split = {"cga_layout": c_split} if "cga_layout" in TMEM_FIELDS else {"cta_split_num": (2, pairs)}
    result = blackwell.TensorMemoryLayout((rows, 128), 1, two_ctas=True, **split)
    product = Output((wide(a) @ wide(b)).astype(np.float32))
    return Specimen(
        f"gluon-pair-{name}-{rows}-pairs{pairs}",
        pair_dot,
        (Described(a, (m, 64), layouts[0]), Described(b, (64, n), layouts[1]), product, 3),
        {"RESULT": result, "MULTICAST": pairs > 1},
        options={"num_ctas": 2 * pairs},
        targets=(100,),
    )


@gluon.jit
def pair_scaled_dot(
    a, a_scales, b, b_scales, c, A_SCALES: gl.constexpr, B_SCALES: gl.constexpr, RESULT: gl.constexpr
):
    x = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    y = gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    total = blackwell.allocate_tensor_memory(gl.float32, [256, 128], RESULT)
    x_scales = blackwell.allocate_tensor_memory(gl.uint8, [256, 4], A_SCALES)
    y_scales = blackwell.allocate_tensor_memory(gl.uint8, [128, 4], B_SCALES)
    fill_tmem(x_scales, a_scales)
    fill_tmem(y_scales, b_scales)
    loaded, multiplied = cluster_mbarrier(two_ctas=True), cluster_mbarrier()
    mbarrier.expect(loaded, a.nbytes_per_cta + b.nbytes_per_cta)
    tma_load(a, [0, 0], loaded, x)
    tma_load(b, [0, 0], loaded, y)
    mbarrier.wait(loaded, 0)
    hopper.cluster.barrier()
    blackwell.tcgen05_mma_scaled(
        x, y.permute((1, 0)), total, x_scales, y_scales, "e4m3", "e4m3", use_acc=False, mbarriers=[multiplied]
    )
    mbarrier.wait(multiplied, 0)
    drain_tmem(total, c)


def _pair_scaled_dot() -> Specimen:
    a, a_scales, a_values = scaled_operand(256, 128, "e4m3", 32, 0)
    b, b_scales, b_values = scaled_operand(128, 128, "e4m3", 32, 1)
    layout = gl.NVMMASharedLayout(128, 8, 2, cga_layout=[[1, 0]])
    product = Output((a_values @ b_values.T).astype(np.float32))
    constants = {
        "A_SCALES": blackwell.TensorMemoryScalesLayout([[1, 0]]),
        "B_SCALES": blackwell.TensorMemoryScalesLayout([[0, 0]]),
        "RESULT": blackwell.TensorMemoryLayout((128, 128), 1, [[1, 0]], two_ctas=True),
    }
    arguments = (Described(a, a.shape, layout), a_scales, Described(b, b.shape, layout), b_scales, product)
    return Specimen(
        "gluon-pair-scaled", pair_scaled_dot, arguments, constants, options={"num_ctas": 2}, targets=(100,)
    )


@gluon.jit
def steal_work(out):
    """Every index is written once, by its own program or by the one that cancelled that."""
    reply = gl.allocate_shared_memory(gl.int64, [2], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    bar = cluster_mbarrier()
    index, phase = gl.program_id(0), 0
    working = index >= 0
    while working:
        gl.store(out + index, index * index)
        mbarrier.expect(bar, 16)
        blackwell.clc.try_cancel(reply, bar)
        mbarrier.wait(bar, phase)
        answer = blackwell.clc.load_result(reply)
        hopper.fence_async_shared()
        working, index, phase = answer.is_canceled(), answer.program_id(0), phase ^ 1


@gluon.jit
def store_async(xs, out):
    layout: gl.constexpr = gl.BlockedLayout([4], [32], [4], [0], cga_layout=[[1]])
    shared: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0], cga_layout=[[1]])
    tile, i = gl.allocate_shared_memory(gl.int32, [1024], shared), gl.arange(0, 1024, layout)
    bar = cluster_mbarrier()
    mbarrier.expect(bar, 2048)
    hopper.async_store(tile, gl.load(xs + i), bar)
    mbarrier.wait(bar, 0)
    gl.store(out + i, tile.load(layout))


def specimens() -> Iterator[Specimen]:
    if not hasattr(mbarrier, "allocate_mbarrier"):
        return
    x = integers((64, 64), "fp16", -100, 100)
    for split in ([[0, 0]], [[1, 0], [0, 0]]):
        source = Described(x, x.shape, gl.NVMMASharedLayout(128, 16, 2, cga_layout=split))
        layout = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0], cga_layout=split)
        ctas = 2 ** len(split)
        yield Specimen(
            f"gluon-multicast-ctas{ctas}",
            multicast_copy,
            (source, Output(x)),
            {"LAYOUT": layout},
            options={"num_ctas": ctas},
            targets=WITH_TMA,
        )
    for name, rows, pairs in (("fp16", 128, 1), ("fp16", 64, 1), ("fp8e4nv", 128, 1), ("bf16", 128, 2)):
        yield _pair_dot(name, rows, pairs)
    if "cga_layout" in TMEM_FIELDS:
        yield _pair_scaled_dot()
    if hasattr(blackwell, "clc"):
        yield Specimen(
            "gluon-steal-work",
            steal_work,
            (Output(np.arange(6, dtype=np.int32) ** 2),),
            grid=(6,),
            targets=(100,),
        )
    if hasattr(hopper, "async_store"):
        x = integers((1024,), "i32", -1000, 1000)
        yield Specimen(
            "gluon-store-async", store_async, (x, Output(x)), options={"num_ctas": 2}, targets=WITH_TMA
        )
