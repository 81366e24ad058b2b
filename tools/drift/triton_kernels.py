"""Triton kernels. A release that lacks a feature fails to print the kernel, which is then left out."""

import triton
import triton.language as tl

from tools.drift.sample import Sample


@triton.jit
def hinted_copy(x, y, n):
    i = tl.program_id(0) * 512 + tl.arange(0, 512)
    a = tl.load(x + i, i < n, 0.0, eviction_policy="evict_last")
    b = tl.load(x + n + i, cache_modifier=".cg")
    c = tl.load(x + 2 * n + i, cache_modifier=".cv", volatile=True)
    tl.store(y + i, a + b, i < n, eviction_policy="evict_first")
    tl.store(y + n + i, c, cache_modifier=".cs")


@triton.jit
def row_statistics(x, y, where):
    rows = tl.program_id(0) * 32 + tl.arange(0, 32)
    tile = tl.load(x + rows[:, None] * 64 + tl.arange(0, 64)[None, :])
    tile = tl.exp(tile - tl.max(tile, 1)[:, None])
    tl.store(y + rows, tl.sum(tl.cumsum(tile, 0), 1))
    tl.store(where + rows, tl.argmax(tile, 1))


@triton.jit
def atomics(counts, lock, x):
    i = tl.arange(0, 128)
    values = tl.load(x + i)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.atomic_add(counts + tl.arange(0, 32), tl.histogram(values, 32), sem="relaxed")
    tl.atomic_max(counts + 32 + i, values, i < 100)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def shuffles(x, index, y):
    i = tl.arange(0, 256)
    left, right = tl.split(tl.reshape(tl.load(x + i), (128, 2)))
    mixed = tl.reshape(tl.trans(tl.join(right, left)), (256,))
    tl.store(y + i, tl.gather(mixed, tl.load(index + i), 0))


@triton.jit
def arithmetic(x, y, small, n):
    tl.assume(n > 0)
    i = tl.arange(0, 128)
    v = tl.load(x + i)
    v = tl.clamp(tl.div_rn(tl.sqrt_rn(v), v + 1), -1.0, 1.0) / tl.fma(v, v, 2.0)
    v = tl.inline_asm_elementwise("abs.f32 $0, $1;", "=r,r", [v], tl.float32, True, 1)
    if n > 3:
        tl.device_print("v {read_only} ", v)
    tl.store(y + i, tl.umulhi(i, n).to(tl.float32) + v)
    tl.store(small + i, v.to(tl.float8e5, fp_downcast_rounding="rtz"))


@triton.jit
def pointer_matmul(a, b, c, k, M: tl.constexpr, N: tl.constexpr):
    m, n, step = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, N), tl.arange(0, 64)
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, k, 64):
        left = tl.load(a + m[:, None] * k + start + step[None, :], eviction_policy="evict_last")
        right = tl.load(b + (start + step)[:, None] * N + n[None, :], cache_modifier=".cg")
        total = tl.dot(left, right, total)
    tl.store(c + m[:, None] * N + n[None, :], total)


@triton.jit
def block_pointers(x, y, n):
    source = tl.make_block_ptr(x, (n, 64), (64, 1), (0, 0), (32, 64), (1, 0))
    tile = tl.load(tl.advance(source, (32, 0)), boundary_check=(0,), padding_option="zero")
    tl.store(tl.make_block_ptr(y, (n, 64), (64, 1), (0, 0), (32, 64), (1, 0)), tile, boundary_check=(0,))


@triton.jit
def tma_matmul(a, b, c, k, M: tl.constexpr, N: tl.constexpr, WS: tl.constexpr):
    row = tl.program_id(0) * M
    total = tl.zeros((M, N), tl.float32)
    for start in tl.range(0, k, 64, warp_specialize=WS):
        total = tl.dot(a.load([row, start]), b.load([0, start]).T, total)
    c.store([row, 0], total.to(tl.float16))


@triton.jit
def persistent_matmul(a, b, c, tiles, k):
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        total = tl.zeros((128, 128), tl.float32)
        for start in range(0, k, 64):
            total = tl.dot(a.load([tile * 128, start]), b.load([0, start]).T, total)
        left, right = tl.split(tl.permute(tl.reshape(total, (128, 2, 64)), (0, 2, 1)))
        c.store([tile * 128, 0], left.to(tl.float16))
        c.store([tile * 128, 64], right.to(tl.float16))


@triton.jit
def attention(q, k, v, out, n, WS: tl.constexpr):
    queries = q.load([0, 0])
    total = tl.zeros((128, 64), tl.float32)
    for start in tl.range(0, n, 128, warp_specialize=WS):
        scores = tl.dot(queries, k.load([start, 0]).T)
        weights = tl.exp2(scores - tl.max(scores, 1)[:, None])
        total = tl.dot(weights.to(tl.float16), v.load([start, 0]), total * 0.5)
    out.store([0, 0], total.to(tl.float16))


@triton.jit
def device_descriptors(x, y, n):
    source = tl.make_tensor_descriptor(x, [n, n, 64], [n * 64, 64, 1], [1, 32, 64])
    target = tl.make_tensor_descriptor(y, [n, 64], [64, 1], [32, 64])
    for i in tl.range(n, num_stages=3):
        target.store([i * 32, 0], source.load([i, 0, 0]).reshape(32, 64))


@triton.jit
def nan_padding(x, y, n):
    source = tl.make_tensor_descriptor(x, [n], [1], [128], padding_option="nan")
    tl.store(y + tl.arange(0, 128), source.load([0]))


@triton.jit
def descriptor_reduce(x, y):
    y.atomic_add([0, 0], x.load([0, 0]))
    y.atomic_max([32, 0], x.load([32, 0]))


@triton.jit
def descriptor_copy(x, y):
    y.store([0, 0, 0, 0, 0], x.load([0, 0, 0, 0, 0]))


@triton.jit
def gather_scatter(x, y, index):
    rows = tl.load(index + tl.arange(0, 32))
    y.scatter(x.gather(rows, 0), rows, 64)


@triton.jit
def scaled_matmul(a, b, a_scales, b_scales, c, k):
    i, group = tl.arange(0, 128), tl.arange(0, 4)
    total = tl.zeros((128, 128), tl.float32)
    for step in range(k):
        left = tl.load(a + step * 16384 + i[:, None] * 128 + i[None, :])
        right = tl.load(b + step * 8192 + tl.arange(0, 64)[:, None] + i[None, :] * 64)
        scales = step * 512 + i[:, None] * 4 + group[None, :]
        total = tl.dot_scaled(
            left, tl.load(a_scales + scales), "e4m3", right, tl.load(b_scales + scales), "e2m1", total
        )
    tl.store(c + i[:, None] * 128 + i[None, :], total)


@triton.jit
def packed_scales(scales, step):
    i = tl.arange(0, 32)[:, None, None] * 16 + tl.arange(0, 4)[None, :, None] * 4 + tl.arange(0, 4)
    return tl.load(scales + step * 512 + i[None, None]).trans(0, 3, 2, 1, 4).reshape(128, 4)


@triton.jit
def scaled_tma_matmul(a, b, a_scales, b_scales, c, k):
    total = tl.zeros((128, 128), tl.float32)
    for step in range(k):
        left, right = a.load([0, step * 128]), b.load([0, step * 128]).T
        total = tl.dot_scaled(
            left, packed_scales(a_scales, step), "e4m3", right, packed_scales(b_scales, step), "e4m3", total
        )
    c.store([0, 0], total)


@triton.jit(noinline=True)
def store_one(y, value):
    tl.store(y, value * 2)


@triton.jit
def calls(x, y):
    store_one(y, tl.load(x))


def block(dtype, *shape):
    return f"tensordesc<{dtype}{list(shape)}>"


ALL, TMA = (80, 90, 100), (90, 100)
HALF = block("fp16", 128, 64)
MATMUL = (HALF, HALF, block("fp16", 128, 128), "i32", 128, 128)
WIDE_MATMUL = (
    block("fp16", 256, 64),
    block("fp16", 256, 64),
    block("fp16", 256, 256),
    "i32",
    256,
    256,
    False,
)
FP8 = block("fp8e4nv", 128, 128)
SAMPLES = [
    Sample("hinted_copy", hinted_copy, ("*fp32", "*fp32", "i32")),
    Sample("row_statistics", row_statistics, ("*fp32", "*fp32", "*i32")),
    Sample("row_statistics_2cta", row_statistics, ("*fp32", "*fp32", "*i32"), options={"num_ctas": 2}),
    Sample("atomics", atomics, ("*i32", "*i32", "*i32")),
    Sample("shuffles", shuffles, ("*fp16", "*i32", "*fp16")),
    Sample("arithmetic", arithmetic, ("*fp32", "*fp32", "*fp8e5", "i32")),
    Sample("calls", calls, ("*fp32", "*fp32")),
    Sample("block_pointers", block_pointers, ("*fp32", "*fp32", "i32")),
    Sample("pointer_matmul", pointer_matmul, ("*fp16", "*fp16", "*fp32", "i32", 128, 128), ALL),
    Sample("pointer_matmul_tf32", pointer_matmul, ("*fp32", "*fp32", "*fp32", "i32", 64, 64), ALL),
    Sample(
        "pointer_matmul_2cta",
        pointer_matmul,
        ("*fp16", "*fp16", "*fp32", "i32", 256, 128),
        TMA,
        {"num_ctas": 2},
    ),
    Sample("tma_matmul", tma_matmul, (*MATMUL, False), ALL),
    Sample("tma_matmul_ws", tma_matmul, (*MATMUL, True), TMA),
    Sample("tma_matmul_2cta", tma_matmul, WIDE_MATMUL, TMA, {"num_ctas": 2}),
    Sample("tma_matmul_4cta", tma_matmul, WIDE_MATMUL, TMA, {"num_ctas": 4}),
    Sample("persistent_matmul", persistent_matmul, (HALF, HALF, HALF, "i32", "i32"), TMA),
    Sample("attention", attention, (HALF, HALF, HALF, HALF, "i32", False), TMA),
    Sample("attention_ws", attention, (HALF, HALF, HALF, HALF, "i32", True), (100,)),
    Sample("device_descriptors", device_descriptors, ("*i8", "*i8", "i32")),
    Sample("nan_padding", nan_padding, ("*fp32", "*fp32", "i32")),
    Sample("descriptor_reduce", descriptor_reduce, (block("u32", 32, 32),) * 2),
    Sample("descriptor_5d", descriptor_copy, (block("bf16", 2, 2, 2, 8, 32),) * 2),
    Sample(
        "descriptor_5d_2cta", descriptor_copy, (block("bf16", 2, 2, 2, 8, 32),) * 2, options={"num_ctas": 2}
    ),
    Sample("gather_scatter", gather_scatter, (block("fp16", 1, 64), block("fp16", 1, 64), "*i32"), (100,)),
    Sample("scaled_matmul", scaled_matmul, ("*fp8e4nv", "*u8", "*u8", "*u8", "*fp32", "i32"), TMA),
    Sample(
        "scaled_tma_matmul",
        scaled_tma_matmul,
        (FP8, FP8, "*u8", "*u8", block("fp32", 128, 128), "i32"),
        (100,),
    ),
]
