"""Kernels on tensor descriptors: copies of every rank, reductions, gathers, matmuls and attention."""

from collections.abc import Iterator

import numpy as np
import triton
import triton.language as tl

from tools.evidence.census.kernels.dots import scaled_operand, stored
from tools.evidence.census.specimen import (
    DTYPES,
    WITH_TMA,
    Described,
    Output,
    Specimen,
    integers,
    uniform,
    wide,
)


@triton.jit
def copy(source, target, corner, origin):
    target.store(origin, source.load(corner))


def _copy(name: str, shape: tuple[int, ...], block: tuple[int, ...], nan_fill: bool = False) -> Specimen:
    """The box hangs over the end of the source in each dimension."""
    x = integers(shape, name, -100, 100)
    corner = (*(max(size - extent + 1, 0) for size, extent in zip(shape[:-1], block, strict=False)), 16)
    padded = np.pad(x, [(0, extent) for extent in block], constant_values=np.nan if nan_fill else 0)
    box = padded[tuple(slice(start, start + extent) for start, extent in zip(corner, block, strict=True))]
    return Specimen(
        f"tma-copy-{name}-{'x'.join(map(str, block))}{'-nan' * nan_fill}",
        copy,
        (
            Described(x, block, nan_fill=nan_fill),
            Described(Output(box.copy()), block),
            corner,
            (0,) * len(block),
        ),
        targets=WITH_TMA,
    )


@triton.jit
def reduce_into(xs, target, ALL: tl.constexpr):
    x = tl.load(xs + tl.arange(0, 8 * 32).reshape(8, 32))
    target.atomic_add([0, 0], x)
    if ALL > 1:
        target.atomic_min([8, 0], x)
        target.atomic_max([16, 0], x)
    if ALL > 3:
        target.atomic_and([24, 0], x)
        target.atomic_or([32, 0], x)
        target.atomic_xor([40, 0], x)


def _reduce(name: str, count: int) -> Specimen:
    x, start = integers((8, 32), name, -50, 50), integers((count * 8, 32), name, -50, 50)
    functions = (np.add, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
    result = np.concatenate([f(part, x) for f, part in zip(functions, np.split(start, count), strict=False)])
    arguments = (x, Described(Output(result, start), (8, 32)))
    return Specimen(f"tma-reduce-{name}", reduce_into, arguments, {"ALL": count}, targets=WITH_TMA)


@triton.jit
def gather_scatter(source, target, from_rows, to_rows, N: tl.constexpr):
    i = tl.arange(0, N)
    target.scatter(source.gather(tl.load(from_rows + i), 32), tl.load(to_rows + i), 0)


def _gather_scatter(name: str, width: int) -> Specimen:
    x = integers((50, 32 + width), name, -100, 100)
    from_rows, to_rows = integers((32,), "i32", 0, 60), (np.arange(32, dtype=np.int32) * 5 + 3) % 32
    result = np.pad(x, ((0, 10), (0, 0)))[from_rows, 32:][np.argsort(to_rows)]
    arguments = (Described(x, (1, width)), Described(Output(result), (1, width)), from_rows, to_rows)
    return Specimen(f"tma-gather-{name}-{width}", gather_scatter, arguments, {"N": 32}, targets=(100,))


@triton.jit
def product_tile(a, b, c, m, n, K, BK: tl.constexpr, TB: tl.constexpr, WS: tl.constexpr):
    total = tl.full(c.block_shape, 0, tl.float32)
    for step in tl.range(tl.cdiv(K, BK), warp_specialize=WS):
        y = b.load([n, step * BK]).T if TB else b.load([step * BK, n])
        total = tl.dot(a.load([m, step * BK]), y, total)
    c.store([m, n], total.to(c.dtype))


@triton.jit
def matmul(
    a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    TB: tl.constexpr, WS: tl.constexpr, PERSISTENT: tl.constexpr, ON_DEVICE: tl.constexpr,
):  # fmt: skip
    if ON_DEVICE:
        a = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
        if TB:
            b = tl.make_tensor_descriptor(b, [N, K], [K, 1], [BN, BK])
        else:
            b = tl.make_tensor_descriptor(b, [K, N], [N, 1], [BK, BN])
        c = tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN])
    across = tl.cdiv(N, BN)
    if PERSISTENT:
        tiles = tl.cdiv(M, BM) * across
        for index in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True, warp_specialize=WS):
            product_tile(a, b, c, index // across * BM, index % across * BN, K, BK, TB, False)
    else:
        index = tl.program_id(0)
        product_tile(a, b, c, index // across * BM, index % across * BN, K, BK, TB, WS)


def tma_matmul(
    name: str,
    *words: str,
    shape: tuple[int, int, int] = (200, 240, 272),
    block: tuple[int, int, int] = (128, 128, 64),
    **options: int,
) -> Specimen:
    """`words` are any of: specialized, persistent, device (where descriptors are made), n-major."""
    (m, n, k), (bm, bn, bk) = shape, block
    transposed, on_device = "n-major" not in words, "device" in words
    a, b = integers((m, k), name), integers((k, n), name, key=1)
    tensors = (a, stored(b, transposed), Output((wide(a) @ wide(b)).astype(np.float16)))
    blocks = ((bm, bk), (bn, bk) if transposed else (bk, bn), (bm, bn))
    constants = {"BM": bm, "BN": bn, "BK": bk, "TB": transposed, "ON_DEVICE": on_device}
    return Specimen(
        "-".join(["tma-matmul", name, f"{bm}x{bn}x{bk}", *words, *(f"{k}{v}" for k, v in options.items())]),
        matmul,
        (*(tensors if on_device else map(Described, tensors, blocks)), m, n, k),
        {**constants, "WS": "specialized" in words, "PERSISTENT": "persistent" in words},
        grid=(2 if "persistent" in words else triton.cdiv(m, bm) * triton.cdiv(n, bn),),
        options=options,
        targets=WITH_TMA,
    )


@triton.jit
def attention(q, k, v, out, length, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr, WS: tl.constexpr):
    row = tl.program_id(0) * M
    query = q.load([row, 0])
    top, mass = tl.full([M], -float("inf"), tl.float32), tl.zeros([M], tl.float32)
    total = tl.zeros([M, D], tl.float32)
    for start in tl.range(0, length, N, warp_specialize=WS):
        scores = tl.dot(query, k.load([start, 0]).T)
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        mass = mass * fade + tl.sum(weights, 1)
        total = tl.dot(weights.to(query.dtype), v.load([start, 0]), total * fade[:, None])
        top = new_top
    out.store([row, 0], (total / mass[:, None]).to(out.dtype))


def _attention(m: int, specialized: bool) -> Specimen:
    q, k, v = (uniform((256, 64), "fp16", -1, 1, key) for key in range(3))
    weights = 2 ** (wide(q) @ wide(k).T)
    result = Output((weights @ wide(v) / weights.sum(1, keepdims=True)).astype(np.float16), tolerance=1e-3)
    return Specimen(
        f"attention-{m}{'-specialized' * specialized}",
        attention,
        (
            Described(q, (m, 64)),
            Described(k, (64, 64)),
            Described(v, (64, 64)),
            Described(result, (m, 64)),
            256,
        ),
        {"M": m, "N": 64, "D": 64, "WS": specialized},
        grid=(256 // m,),
        options={"num_stages": 2},
        targets=WITH_TMA,
    )


@triton.jit
def unblocked(scales, step, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    blocks = scales.load([0, 0, step * (COLUMNS // 4), 0, 0]).reshape(ROWS // 128, COLUMNS // 4, 32, 4, 4)
    return blocks.trans(0, 3, 2, 1, 4).reshape(ROWS, COLUMNS)


@triton.jit
def scaled_matmul(
    a, a_scales, b, b_scales, c, steps, N: tl.constexpr, SCALES: tl.constexpr,
    A: tl.constexpr, B: tl.constexpr, WS: tl.constexpr,
):  # fmt: skip
    total = tl.zeros([128, N], tl.float32)
    for step in tl.range(steps, warp_specialize=WS):
        x, y = a.load([0, step * a.block_shape[1]]), b.load([0, step * b.block_shape[1]])
        x_scale, y_scale = unblocked(a_scales, step, 128, SCALES), unblocked(b_scales, step, N, SCALES)
        total = tl.dot_scaled(x, x_scale, A, y.T, y_scale, B, total)
    c.store([0, 0], total)


def _scaled(names: tuple[str, str], n: int, block: int, specialized: bool) -> Specimen:
    """Scales are stored in blocks of 128 rows by 4, in the order in which tensor memory wants them."""
    bk, steps = 256 if names == ("e2m1", "e2m1") else 128, 3
    arguments, values = [], []
    for key, (rows, name) in enumerate(zip((128, n), names, strict=True)):
        elements, scales, value = scaled_operand(rows, steps * bk, name, block, key)
        blocked = scales.reshape(rows // 128, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4)
        arguments.append(Described(elements, (rows, elements.shape[1] // steps)))
        arguments.append(
            Described(blocked.reshape(1, rows // 128, -1, 2, 256), (1, rows // 128, bk // block // 4, 2, 256))
        )
        values.append(value)
    product = Described(Output((values[0] @ values[1].T).astype(DTYPES["fp32"])), (128, n))
    return Specimen(
        f"tma-scaled-{names[0]}-{names[1]}-{n}-block{block}{'-specialized' * specialized}",
        scaled_matmul,
        (*arguments, product, steps),
        {"N": n, "SCALES": bk // block, "A": names[0], "B": names[1], "WS": specialized},
        options={"num_stages": 2},
        targets=WITH_TMA if names == ("e4m3", "e4m3") and not specialized else (100,),
    )


def specimens() -> Iterator[Specimen]:
    yield _copy("fp32", (100,), (128,))
    yield _copy("i8", (20, 48), (16, 16))
    yield _copy("fp16", (20, 48), (16, 16))
    yield _copy("bf16", (20, 40), (8, 32), nan_fill=True)
    yield _copy("fp32", (20, 100), (32, 128), nan_fill=True)
    yield _copy("fp16", (600, 24), (512, 8))
    yield _copy("i64", (3, 10, 24), (2, 8, 16))
    yield _copy("fp8e5", (3, 3, 9, 128), (2, 2, 8, 128))
    yield _copy("i16", (3, 2, 5, 9, 40), (2, 1, 4, 8, 32))
    for name, count in (("i32", 6), ("u64", 6), ("fp16", 3), ("bf16", 3), ("fp32", 1)):
        yield _reduce(name, count)
    yield from (_gather_scatter(*case) for case in (("fp16", 32), ("fp32", 128), ("i8", 32)))

    for name in ("fp16", "fp8e4nv"):
        for words in ((), ("specialized",), ("persistent",), ("specialized", "persistent")):
            yield tma_matmul(name, *words)
            if "specialized" in words:
                yield tma_matmul(name, *words, "device")
    yield tma_matmul("bf16", "device", "n-major")
    yield tma_matmul("fp16", "n-major", "specialized", "device", block=(128, 256, 64), num_stages=2)
    yield tma_matmul("fp32", block=(64, 64, 32))
    yield tma_matmul("fp8e5", "n-major", block=(64, 128, 32))
    yield tma_matmul("fp16", "n-major", block=(256, 128, 64), num_ctas=2)
    yield tma_matmul("fp16", "n-major", block=(128, 256, 64), num_ctas=2)
    yield tma_matmul("fp16", "device", block=(256, 256, 32), num_ctas=4)
    yield from (_attention(m, specialized) for m in (64, 128) for specialized in (False, True))
    for specialized in (False, True):
        yield _scaled(("e4m3", "e4m3"), 128, 32, specialized)
        yield _scaled(("e2m1", "e2m1"), 128, 16, specialized)
    yield _scaled(("e4m3", "e2m1"), 128, 32, False)
    yield _scaled(("e2m1", "e2m1"), 256, 32, False)
