"""Matrix products through pointers: every type, order and tile size, chained dots and scaled dots."""

import itertools
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
import triton
import triton.language as tl

from tools.evidence.census.specimen import (
    ALL_TARGETS,
    DTYPES,
    WITH_TMA,
    Array,
    Output,
    Specimen,
    integers,
    wide,
)


@triton.jit
def tile(base, row, column, ROWS, COLUMNS, BR: tl.constexpr, BC: tl.constexpr, TRANSPOSED: tl.constexpr):
    i, j = (row + tl.arange(0, BR))[:, None], (column + tl.arange(0, BC))[None, :]
    return base + (j * ROWS + i if TRANSPOSED else i * COLUMNS + j)


@triton.jit
def matmul(
    a, b, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr,
    TA: tl.constexpr, TB: tl.constexpr, PRECISION: tl.constexpr, DOUBLE_A: tl.constexpr,
    PARTIAL: tl.constexpr,
):  # fmt: skip
    total = tl.zeros([M, N], c.dtype.element_ty)
    for k in range(0, K, BK):
        x = tl.load(tile(a, 0, k, M, K, M, BK, TA))
        if DOUBLE_A:  # so that A goes through registers, or through tensor memory
            x += x
        y = tl.load(tile(b, k, 0, K, N, BK, N, TB))
        total = tl.dot(
            x,
            y,
            total,
            input_precision=PRECISION,
            max_num_imprecise_acc=PARTIAL,
            out_dtype=c.dtype.element_ty,
        )
    tl.store(tile(c, 0, 0, M, N, M, N, False), total)


def stored(matrix: Array, transposed: bool) -> Array:
    return matrix.T.copy() if transposed else matrix


def _matmul(
    types: tuple[str, str, str],
    shape: tuple[int, int, int] = (128, 64, 64),
    transposed: tuple[bool, bool] = (False, False),
    precision: str = "tf32",
    double_a: bool = False,
    partial_sums: int | None = None,
    **options: int,
) -> Specimen:
    m, n, bk = shape
    a, b = integers((m, 3 * bk), types[0]), integers((3 * bk, n), types[1], key=1)
    product = (wide(a) @ wide(b) * (1 + double_a)).astype(DTYPES[types[2]])
    order = "".join("nt"[flag] for flag in transposed)
    words = [
        *dict.fromkeys(types),
        "x".join(map(str, shape)),
        order,
        *(f"{k}{v}" for k, v in options.items()),
    ]
    words += [precision] if types[0] == "fp32" else []
    words += ["doubled"] if double_a else []
    words += [] if partial_sums is None else [f"partial{partial_sums}"]
    constants: dict[str, Any] = {"M": m, "N": n, "BK": bk, "PRECISION": precision, "DOUBLE_A": double_a}
    return Specimen(
        "dot-" + "-".join(words),
        matmul,
        (stored(a, transposed[0]), stored(b, transposed[1]), Output(product), 3 * bk),
        {**constants, "TA": transposed[0], "TB": transposed[1], "PARTIAL": partial_sums},
        options=options,
        targets=WITH_TMA if "fp8e4nv" in types or "num_ctas" in options else ALL_TARGETS,
    )


@triton.jit
def batched(a, b, c, B: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, B * N * N).reshape(B, N, N)
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@triton.jit
def chained(a, b, c, N: tl.constexpr):
    x, y = tl.load(tile(a, 0, 0, N, N, N, N, False)), tl.load(tile(b, 0, 0, N, N, N, N, False))
    first = tl.clamp(tl.dot(x, y), -4, 4).to(x.dtype)
    tl.store(tile(c, 0, 0, N, N, N, N, False), tl.dot(first, y.T))


@triton.jit
def scaled_matmul(
    a, a_scales, b, b_scales, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr,
    A: tl.constexpr, B: tl.constexpr, BLOCK: tl.constexpr, TB: tl.constexpr,
):  # fmt: skip
    PA: tl.constexpr = 2 if A == "e2m1" else 1
    PB: tl.constexpr = 2 if B == "e2m1" else 1
    total = tl.zeros([M, N], tl.float32)
    for step in range(K // BK):
        x = tl.load(tile(a, 0, step * (BK // PA), M, K // PA, M, BK // PA, False))
        y = tl.load(tile(b, step * (BK // PB), 0, K // PB, N, BK // PB, N, TB))
        x_scale = tl.load(tile(a_scales, 0, step * (BK // BLOCK), M, K // BLOCK, M, BK // BLOCK, False))
        y_scale = tl.load(tile(b_scales, 0, step * (BK // BLOCK), N, K // BLOCK, N, BK // BLOCK, False))
        total = tl.dot_scaled(x, x_scale, A, y, y_scale, B, total)
    tl.store(tile(c, 0, 0, M, N, M, N, False), total)


def scaled_operand(rows: int, depth: int, name: str, block: int, key: int) -> tuple[Array, Array, Array]:
    """The stored elements and scales of a [rows, depth] matrix, and the values that they stand for."""
    if name == "e2m1":
        codes = integers((rows, depth), "u8", 0, 16, key)
        elements, values = codes[:, ::2] | codes[:, 1::2] << 4, wide(codes.view(ml_dtypes.float4_e2m1fn))
    else:
        elements = integers((rows, depth), {"e4m3": "fp8e4nv", "e5m2": "fp8e5"}[name], key=key)
        values = wide(elements)
    if block == 16:
        scales = integers((rows, depth // block), "fp8e4nv", 1, 5, key)
        factors = wide(scales)
    else:
        scales = integers((rows, depth // block), "u8", 126, 130, key)
        factors = 2.0 ** (wide(scales) - 127)
    return elements, scales, values * factors.repeat(block, 1)


def _scaled(names: tuple[str, str], m: int, n: int, block: int = 32, transposed: bool = True) -> Specimen:
    bk = 256 if names == ("e2m1", "e2m1") else 128
    a, a_scales, a_values = scaled_operand(m, 2 * bk, names[0], block, 0)
    b, b_scales, b_values = scaled_operand(n, 2 * bk, names[1], block, 1)
    product = Output((a_values @ b_values.T).astype(np.float32))
    return Specimen(
        f"scaled-{names[0]}-{names[1]}-{m}x{n}-block{block}-{'nt'[transposed]}",
        scaled_matmul,
        (a, a_scales, stored(b, not transposed), b_scales, product, 2 * bk),
        {"M": m, "N": n, "BK": bk, "A": names[0], "B": names[1], "BLOCK": block, "TB": transposed},
        options={"num_stages": 2, "num_warps": 8 if m * n > 128 * 128 else 4},
        targets=(100,) if m * n > 64 * 64 else WITH_TMA if "e4m3" in names else ALL_TARGETS,
    )


@triton.jit
def packed_along_n(a, a_scales, b, b_scales, c):
    x, y = (
        tl.load(tile(a, 0, 0, 128, 128, 128, 128, False)),
        tl.load(tile(b, 0, 0, 128, 128, 128, 128, False)),
    )
    x_scale = tl.load(tile(a_scales, 0, 0, 128, 4, 128, 4, False))
    y_scale = tl.load(tile(b_scales, 0, 0, 256, 4, 256, 4, False))
    product = tl.dot_scaled(x, x_scale, "e5m2", y, y_scale, "e2m1", rhs_k_pack=False)
    tl.store(tile(c, 0, 0, 128, 256, 128, 256, False), product)


def _packed_along_n() -> Specimen:
    a, a_scales, a_values = scaled_operand(128, 128, "e5m2", 32, 0)
    b, b_scales, b_values = scaled_operand(256, 128, "e2m1", 32, 1)
    codes = np.stack([b & 15, b >> 4], axis=-1).reshape(256, 128).T
    product = Output((a_values @ b_values.T).astype(np.float32))
    arguments = (a, a_scales, codes[:, ::2] | codes[:, 1::2] << 4, b_scales, product)
    return Specimen(
        "scaled-packed-along-n", packed_along_n, arguments, options={"num_warps": 8}, targets=(100,)
    )


def specimens() -> Iterator[Specimen]:
    half = ("fp16", "fp16", "fp32")
    for types in (half, ("fp32",) * 3, ("i8", "i8", "i32"), ("fp8e4nv", "fp8e4nv", "fp32")):
        for order in itertools.product((False, True), repeat=2):
            yield _matmul(types, (128, 64, 32 if types[0] == "fp32" else 64), order)
    for types in (
        ("bf16", "bf16", "fp32"),
        ("fp16",) * 3,
        ("fp8e5", "fp8e5", "fp32"),
        ("fp8e4nv", "fp8e5", "fp16"),
    ):
        yield _matmul(types, transposed=(False, True))
    for limit in (32, 64, 128):
        yield _matmul(("fp8e4nv", "fp8e4nv", "fp32"), (128, 64, 128), (False, True), partial_sums=limit)
    for precision in ("tf32x3", "ieee", "bf16x3"):
        yield _matmul(("fp32",) * 3, (64, 32, 16), precision=precision)
    yield _matmul(("fp64",) * 3, (32, 32, 16), precision="ieee")
    for shape in (
        (16, 16, 16),
        (32, 8, 32),
        (64, 16, 16),
        (64, 32, 32),
        (64, 128, 32),
        (128, 8, 128),
        (256, 32, 16),
    ):
        yield _matmul(half, shape)
    yield _matmul(half, (64, 32, 32), (True, True))
    yield _matmul(half, (128, 256, 32), num_warps=8)
    yield _matmul(half, (64, 128, 32), num_warps=8)
    yield _matmul(half, (256, 64, 32), num_ctas=2)
    yield _matmul(half, (128, 128, 32), num_ctas=4)
    yield _matmul(half, num_stages=1)
    for types, m in ((half, 128), (half, 64), (("fp32",) * 3, 128), (("i8", "i8", "i32"), 128)):
        yield _matmul(types, (m, 64, 32), (False, True), double_a=True)
    yield _matmul(half, (64, 128, 128), double_a=True)
    yield _matmul(("bf16", "bf16", "fp32"), (128, 128, 64), (True, False), double_a=True, num_warps=8)

    a, b = integers((4, 32, 32), "fp16"), integers((4, 32, 32), "fp16", key=1)
    yield Specimen(
        "dot-batched", batched, (a, b, Output((wide(a) @ wide(b)).astype(np.float32))), {"B": 4, "N": 32}
    )
    for name, size in (("fp16", 32), ("fp16", 64), ("bf16", 128), ("fp8e5", 64), ("fp32", 64)):
        a, b = integers((size, size), name), integers((size, size), name, key=1)
        product = Output(((wide(a) @ wide(b)).clip(-4, 4) @ wide(b).T).astype(np.float32))
        yield Specimen(f"dot-chained-{name}-{size}", chained, (a, b, product), {"N": size})

    for names in (("e4m3", "e4m3"), ("e5m2", "e2m1"), ("e2m1", "e4m3"), ("e2m1", "e2m1")):
        yield _scaled(names, 128, 128)
        yield _scaled(names, 64, 32)
    yield _scaled(("e4m3", "e5m2"), 128, 256, transposed=False)
    yield _scaled(("e4m3", "e4m3"), 256, 64)
    yield _scaled(("e2m1", "e4m3"), 512, 16)
    yield _packed_along_n()
    yield _scaled(("e4m3", "e5m2"), 64, 32)
    yield _scaled(("e2m1", "e2m1"), 64, 32, block=16)
    yield _scaled(("e2m1", "e2m1"), 128, 128, block=16)
    yield _scaled(("e2m1", "e2m1"), 128, 256, block=16)
