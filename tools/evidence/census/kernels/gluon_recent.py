"""Operations that came after Triton 3.6. Each is left out where the release lacks it."""

from collections.abc import Iterator

import numpy as np
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import ampere, blackwell, hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

from tools.evidence.census.kernels.gluon_parts import (
    BLOCKED,
    async_load,
    barrier,
    new_mbarrier,
    places,
    tma_load,
    tma_store,
)
from tools.evidence.census.specimen import WITH_TMA, Described, Output, Specimen, integers, wide

LINE = gl.constexpr(gl.BlockedLayout([2], [32], [4], [0]))
PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))


@triton.jit
def relay(flags, values):
    """Each program waits for the next one, which starts later."""
    program = tl.program_id(0)
    value = 1
    if program + 1 < tl.num_programs(0):
        tl.atomic_poll(flags + program + 1, 1)
        value += tl.atomic_load(values + program + 1, sem="relaxed")
    tl.store(values + program, value)
    tl.debug_barrier()
    tl.atomic_store(flags + program, 1, sem="release")


@gluon.jit
def shared_indexing(xs, indices, out, KINDS: gl.constexpr):
    i = gl.arange(0, 256, LINE)
    x, at = gl.load(xs + i), gl.load(indices + i)
    table = gl.allocate_shared_memory(x.dtype, [256], PLAIN, x)
    gl.store(out + i, table.gather(at, 0))
    table.scatter(x, 255 - i, 0)
    gl.store(out + 256 + i, table.load(LINE))
    if KINDS > 2:
        table.atomic_scatter_add(x, at, 0)
        gl.store(out + 512 + i, table.load(LINE))
    if KINDS > 3:
        table.atomic_scatter_xchg(x, i, 0)
        barrier()
        table.atomic_scatter_max(x, at, 0, mask=i < 100)
        barrier()
        table.atomic_scatter_xor(x, at, 0)
        gl.store(out + 768 + i, table.load(LINE))


def _shared_indexing(name: str, kinds: int) -> Specimen:
    x, at = integers((256,), name), integers((256,), "i32", 0, 256)
    added, mixed = x[::-1].copy(), x.copy()
    np.add.at(added, at, x)
    if kinds > 3:
        np.maximum.at(mixed, at[:100], x[:100])
        np.bitwise_xor.at(mixed, at, x)
    rows = np.stack([x[at], x[::-1], added, mixed][:kinds])
    return Specimen(f"gluon-shared-indexing-{name}", shared_indexing, (x, at, Output(rows)), {"KINDS": kinds})


@gluon.jit
def packed_arithmetic(xs, ys, out):
    i = gl.arange(0, 256, LINE)
    x, y = gl.load(xs + i), gl.load(ys + i)
    gl.store(out + i, blackwell.fma2(blackwell.add2(x, y), blackwell.sub2(x, y), blackwell.mul2(x, y)))


@gluon.jit
def cache_policies(source, target, xs, out, LOAD: gl.constexpr, BULK: gl.constexpr):
    at = places(32, 32, BLOCKED)
    tile = gl.allocate_shared_memory(gl.float16, [32, 32], source.layout)
    async_load(tile, xs + at, cache_policy=BULK)
    ampere.async_copy.commit_group()
    ampere.async_copy.wait_group(0)
    gl.store(out + at, gl.load(xs + at, cache_policy=LOAD) + tile.load(BLOCKED), cache_policy=BULK)
    bar = new_mbarrier()
    hopper.fence_async_shared()
    mbarrier.expect(bar, 2048)
    tma_load(source, [0, 0], bar, tile, cache_policy=BULK)
    mbarrier.wait(bar, 0)
    tma_store(target, [0, 0], tile, cache_policy=BULK)
    tma.store_wait(0)


@gluon.jit
def swap_halves(xs, out, SPLIT: gl.constexpr, SWAPPED: gl.constexpr):
    i = gl.arange(0, 512, SPLIT)
    gl.store(out + gl.arange(0, 512, SWAPPED), gl.convert_layout(gl.load(xs + i), SWAPPED))


@gluon.jit
def idle():
    pass


@gluon.jit
def swap_in_partition(xs, out, SPLIT: gl.constexpr, SWAPPED: gl.constexpr):
    gl.warp_specialize([(idle, ()), (swap_halves, (xs, out, SPLIT, SWAPPED))], [4], [64])


def specimens() -> Iterator[Specimen]:
    if hasattr(tl, "atomic_poll"):
        flags, values = (
            Output(np.ones(3, np.int32), np.zeros(3, np.int32)),
            Output(np.array([3, 2, 1], np.int32)),
        )
        yield Specimen("relay", relay, (flags, values), grid=(3,))
    if hasattr(gl.shared_memory_descriptor, "gather"):
        has_atomics = hasattr(gl.shared_memory_descriptor, "atomic_scatter_add")
        for name, kinds in (("i32", 4), ("i64", 4), ("fp32", 3), ("fp16", 3), ("i8", 2)):
            yield _shared_indexing(name, kinds if has_atomics else 2)
    for name in ("fp32", "fp16", "bf16") if hasattr(blackwell, "add2") else ():
        x, y = integers((256,), name), integers((256,), name, key=1)
        result = Output((wide(x) ** 2 - wide(y) ** 2 + wide(x) * wide(y)).astype(x.dtype))
        yield Specimen(f"gluon-packed-{name}", packed_arithmetic, (x, y, result), targets=(100,))
    if hasattr(ampere, "CachePolicy"):
        x, layout = integers((32, 32), "fp16"), gl.NVMMASharedLayout(64, 16, 2)
        fraction = ampere.FractionalEvictionPolicy("evict_last", 0.5, "evict_first")
        policies = {
            "LOAD": ampere.CachePolicy(l1="no_allocate", l2=fraction, l2_prefetch_size=128),
            "BULK": ampere.CachePolicy(l2=fraction),
        }
        arguments = (Described(x, x.shape, layout), Described(Output(x), x.shape, layout), x, Output(x + x))
        yield Specimen("gluon-cache-policies", cache_policies, arguments, policies, targets=WITH_TMA)
    x = integers((512,), "i32", -1000, 1000)
    layouts = {
        "SPLIT": gl.BlockedLayout([2], [32], [4], [0], cga_layout=[[1]]),
        "SWAPPED": gl.BlockedLayout([4], [32], [4], [0], cga_layout=[[0]]),
    }
    for name, kernel in (("gluon-swap-halves", swap_halves), ("gluon-swap-in-partition", swap_in_partition)):
        yield Specimen(name, kernel, (x, Output(x)), layouts, options={"num_ctas": 2}, targets=WITH_TMA)
