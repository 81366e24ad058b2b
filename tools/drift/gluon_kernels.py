"""Gluon kernels, for the operations that the Triton front end does not choose by itself."""

import inspect

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

from tools.drift.sample import Sample

WS_PARAMETERS = list(inspect.signature(gl.warp_specialize).parameters)
WS_STYLE = gl.constexpr(WS_PARAMETERS[0])
barrier = getattr(gl, "barrier", None) or gl.thread_barrier
tma_load = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
tma_store = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global
cp_async = getattr(hopper, "async_copy", None)
async_load = getattr(cp_async, "async_load", None) or getattr(cp_async, "async_copy_global_to_shared", None)
cluster = getattr(hopper, "cluster", None)
cluster_sync = getattr(cluster, "barrier", None)
HAS_CLUSTER_BARRIER = gl.constexpr(cluster_sync is not None)
cluster_arrive, cluster_wait = getattr(cluster, "arrive", None), getattr(cluster, "wait", None)
HAS_COMMIT = gl.constexpr(hasattr(blackwell, "tcgen05_commit"))

ROWS = gl.constexpr(gl.BlockedLayout([1, 64], [32, 1], [4, 1], [0, 1]))
LINE = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))
PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))
SWIZZLED = gl.constexpr(gl.NVMMASharedLayout(128, 16, 2))


def tmem_layout(rows, columns, per_word=1):
    if "unpacked" in inspect.signature(blackwell.TensorMemoryLayout).parameters:
        return blackwell.TensorMemoryLayout((rows, columns), unpacked=per_word == 1)
    return blackwell.TensorMemoryLayout((rows, columns), col_stride=1)


ACCUMULATOR = gl.constexpr(tmem_layout(128, 64))
PACKED = gl.constexpr(tmem_layout(128, 64, per_word=2))


@gluon.jit
def offsets(M: gl.constexpr, N: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, M, gl.SliceLayout(1, layout))
    return rows[:, None] * N + gl.arange(0, N, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def new_barrier():
    bar = gl.allocate_shared_memory(gl.int64, [1], PLAIN)
    mbarrier.init(bar, 1)
    return bar


@gluon.jit
def shared_views(x, y, which):
    ring = gl.allocate_shared_memory(gl.float16, [2, 128, 64], SWIZZLED)
    ring.index(which).store(gl.load(x + offsets(128, 64, ROWS)))
    barrier()
    gl.store(y + offsets(64, 64, ROWS), ring.index(which).slice(64, 64).load(ROWS))
    gl.store(y + 4096 + offsets(64, 128, ROWS), ring.index(1).permute((1, 0)).load(ROWS))


@gluon.jit
def shared_reshape(x, y):
    tile = gl.allocate_shared_memory(gl.float16, [128, 64], SWIZZLED, gl.load(x + offsets(128, 64, ROWS)))
    gl.store(y + offsets(64, 64, ROWS), tile.reshape([2, 64, 64]).reshape([128, 64]).slice(0, 64).load(ROWS))


@gluon.jit
def produce(x, y, slots, ready):
    for i in range(2):
        slots.index(i).store(gl.load(x + i * 128 + gl.arange(0, 128, LINE)))
        mbarrier.arrive(ready.index(i), count=1)


@gluon.jit
def consume(x, y, slots, ready):
    layout: gl.constexpr = gl.BlockedLayout([2], [32], [2], [0])
    for i in range(2):
        mbarrier.wait(ready.index(i), 0)
        gl.store(y + i, gl.sum(slots.index(i).load(layout), 0))
        barrier()


@gluon.jit
def specialized_ring(x, y):
    slots = gl.allocate_shared_memory(gl.float32, [2, 128], PLAIN)
    ready = gl.allocate_shared_memory(gl.int64, [2, 1], PLAIN)
    mbarrier.init(ready.index(0), 1)
    mbarrier.init(ready.index(1), 1)
    if WS_STYLE == "functions_and_args":
        gl.warp_specialize([(produce, (x, y, slots, ready)), (consume, (x, y, slots, ready))], [2], [48])
    elif WS_STYLE == "default_args":
        gl.warp_specialize((x, y, slots, ready), produce, (x, y, slots, ready), [consume], [2], [48])
    else:
        gl.warp_specialize((x, y, slots, ready), produce, [consume], [2], [48])
    mbarrier.invalidate(ready.index(0))


@gluon.jit
def tma_round_trip(x, y):
    tile = gl.allocate_shared_memory(gl.float16, [128, 64], SWIZZLED)
    bar = new_barrier()
    mbarrier.expect(bar, 16384)
    tma_load(x, [0, 0], bar, tile)
    mbarrier.wait(bar, 0, deps=[tile])
    hopper.fence_async_shared()
    tma_store(y, [0, 0], tile)
    tma.store_wait(0)


@gluon.jit
def wgmma(x, y):
    mma: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    tile = gl.allocate_shared_memory(gl.float16, [64, 64], SWIZZLED, gl.load(x + offsets(64, 64, ROWS)))
    hopper.fence_async_shared()
    total = hopper.warpgroup_mma(tile, tile.permute((1, 0)), gl.zeros([64, 64], gl.float32, mma))
    total = hopper.warpgroup_mma(tile.load(gl.DotOperandLayout(0, mma, 2)), tile, total, is_async=True)
    gl.store(y + offsets(64, 64, mma), hopper.warpgroup_mma_wait(0, deps=[total]))


@gluon.jit
def tmem_views(x, y, which):
    half: gl.constexpr = gl.BlockedLayout([1, 32], [32, 1], [4, 1], [0, 1])
    ring = blackwell.allocate_tensor_memory(gl.float32, [2, 128, 64], ACCUMULATOR)
    ring.index(which).store(gl.load(x + offsets(128, 64, ROWS)), which < 2)
    gl.store(y + offsets(128, 32, half), ring.index(which).slice(32, 32).load(half))


@gluon.jit
def tmem_64_rows(x, y, LAYOUT: gl.constexpr):
    rows: gl.constexpr = gl.BlockedLayout([1, 32], [16, 2], [4, 1], [0, 1])
    tile = blackwell.allocate_tensor_memory(gl.float32, [64, 64], LAYOUT, gl.load(x + offsets(64, 64, rows)))
    gl.store(y + offsets(64, 64, rows), tile.load(rows))


@gluon.jit
def tcgen05(x, y):
    values = gl.load(x + offsets(128, 64, ROWS))
    left = blackwell.allocate_tensor_memory(gl.float16, [128, 64], PACKED, values)
    right = gl.allocate_shared_memory(gl.float16, [64, 64], SWIZZLED, gl.load(x + offsets(64, 64, ROWS)))
    total = blackwell.allocate_tensor_memory(gl.float32, [128, 64], ACCUMULATOR)
    bar = new_barrier()
    hopper.fence_async_shared()
    blackwell.tcgen05_mma(left, right, total, use_acc=False, mbarriers=[bar], mbarrier_preds=[True])
    mbarrier.wait(bar, 0)
    if HAS_COMMIT:
        blackwell.tcgen05_mma(left, right, total)
        blackwell.tcgen05_commit(bar)
        mbarrier.wait(bar, 1)
    gl.store(y + offsets(128, 64, ROWS), total.load(ROWS))


@gluon.jit
def tmem_copy(x, y):
    layout: gl.constexpr = gl.NVMMASharedLayout(128, 32, 2)
    tile = gl.allocate_shared_memory(gl.float32, [128, 64], layout, gl.load(x + offsets(128, 64, ROWS)))
    copy = blackwell.allocate_tensor_memory(gl.float32, [128, 64], ACCUMULATOR)
    bar = new_barrier()
    hopper.fence_async_shared()
    blackwell.tcgen05_copy(tile, copy)
    blackwell.tcgen05_commit(bar)
    mbarrier.wait(bar, 0)
    gl.store(y + offsets(128, 64, ROWS), copy.load(ROWS))


@gluon.jit
def async_copy(x, y):
    tile = gl.allocate_shared_memory(gl.float32, [128], PLAIN)
    async_load(tile, x + gl.arange(0, 128, LINE), cache_modifier=".ca")
    hopper.async_copy.commit_group()
    hopper.async_copy.wait_group(0)
    gl.store(y + gl.arange(0, 128, LINE), tile.load(LINE))


@gluon.jit
def cluster_barrier(y):
    if HAS_CLUSTER_BARRIER:
        cluster_sync()
    else:
        cluster_arrive()
        cluster_wait()
    gl.store(y, 1)


DESCRIPTOR = f"tensordesc<fp16[128, 64],{SWIZZLED.value!r}>"
SAMPLES = [
    Sample("gluon_shared_views", shared_views, ("*fp16", "*fp16", "i32")),
    Sample("gluon_shared_reshape", shared_reshape, ("*fp16", "*fp16")),
    Sample("gluon_specialized_ring", specialized_ring, ("*fp32", "*fp32")),
    Sample("gluon_tma_round_trip", tma_round_trip, (DESCRIPTOR, DESCRIPTOR)),
    Sample("gluon_wgmma", wgmma, ("*fp16", "*fp32")),
    Sample("gluon_async_copy", async_copy, ("*fp32", "*fp32"), (80,)),
    Sample("gluon_cluster_barrier", cluster_barrier, ("*i32",), options={"num_ctas": 2}),
    Sample("gluon_tmem_views", tmem_views, ("*fp32", "*fp32", "i32"), (100,)),
    Sample("gluon_tmem_64_rows", tmem_64_rows, ("*fp32", "*fp32", tmem_layout(64, 64)), (100,)),
    Sample("gluon_tcgen05", tcgen05, ("*fp16", "*fp32"), (100,)),
    Sample("gluon_tmem_copy", tmem_copy, ("*fp32", "*fp32"), (100,)),
]
