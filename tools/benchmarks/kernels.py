"""Common kernels, each with random inputs and NumPy's answer in float64."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import triton
import triton.language as tl

from tools.evidence.census.kernels import descriptors
from tools.evidence.census.specimen import Array, Described, Output, Specimen, generator, wide


@triton.jit
def _axpy(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = at < n
    tl.store(out + at, 1.7 * tl.load(x + at, live) + tl.load(y + at, live), live)


@triton.jit
def _rms_norm(x, weight, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, live = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + at, live, other=0.0)
    scale = tl.rsqrt(tl.sum(row * row) / width + 1e-6)
    tl.store(out + at, row * scale * tl.load(weight + columns, live), live)


@triton.jit
def _softmax_in_place(x, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, live = x + tl.program_id(0) * width + columns, columns < width
    row = tl.load(at, live, other=float("-inf"))
    shares = tl.exp(row - tl.max(row))
    tl.store(at, shares / tl.sum(shares), live)


@triton.jit
def _gelu(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n)
    tl.store(out + at, 0.5 * value * (1 + tl.erf(value * 0.7071067811865476)), at < n)


@triton.jit
def _matmul(a, b, out, n, k, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, STEP)
    left, right = a + rows[:, None] * k + inner[None, :], b + inner[:, None] * n + columns[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(0, k, STEP):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += STEP
        right += STEP * n
    tl.store(out + rows[:, None] * n + columns[None, :], total.to(tl.float16))


@triton.jit
def _attention(q, k, v, out, length, TILE: tl.constexpr, CAUSAL: tl.constexpr):
    span = tl.arange(0, TILE)
    tile = tl.program_id(1) * length * TILE + span[:, None] * TILE + span[None, :]
    own = tile + tl.program_id(0) * TILE * TILE
    queries = tl.load(q + own)
    peak, weight = tl.full((TILE,), float("-inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, TILE), tl.float32)
    first = tl.program_id(0) * TILE
    for start in range(0, first + TILE if CAUSAL else length, TILE):
        scores = tl.dot(queries, tl.trans(tl.load(k + tile + start * TILE))) * 0.125
        if CAUSAL:
            scores = tl.where(start + span[None, :] <= first + span[:, None], scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        weight = weight * decay + tl.sum(shares, 1)
        total = tl.dot(shares.to(tl.float16), tl.load(v + tile + start * TILE), total * decay[:, None])
        peak = higher
    tl.store(out + own, (total / weight[:, None]).to(tl.float16))


@triton.jit
def _tma_attention(q, k, v, out, length, ROWS: tl.constexpr, TILE: tl.constexpr, WS: tl.constexpr):
    if WS:
        height = tl.num_programs(1) * length
        q = tl.make_tensor_descriptor(q, [height, TILE], [TILE, 1], [ROWS, TILE])
        k = tl.make_tensor_descriptor(k, [height, TILE], [TILE, 1], [TILE, TILE])
        v = tl.make_tensor_descriptor(v, [height, TILE], [TILE, 1], [TILE, TILE])
        out = tl.make_tensor_descriptor(out, [height, TILE], [TILE, 1], [ROWS, TILE])
    head = tl.program_id(1) * length
    first = head + tl.program_id(0) * ROWS
    queries = q.load([first, 0])
    peak, weight = tl.full((ROWS,), float("-inf"), tl.float32), tl.zeros((ROWS,), tl.float32)
    total = tl.zeros((ROWS, TILE), tl.float32)
    for start in tl.range(0, length, TILE, warp_specialize=WS):
        scores = tl.dot(queries, k.load([head + start, 0]).T) * 0.125
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        weight = weight * decay + tl.sum(shares, 1)
        total = tl.dot(shares.to(tl.float16), v.load([head + start, 0]), total * decay[:, None])
        peak = higher
    out.store([first, 0], (total / weight[:, None]).to(tl.float16))


@triton.jit
def _column_sums(x, out, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    tl.atomic_add(out + columns, tl.load(x + tl.program_id(0) * BLOCK + columns))


def _normal(key: str, dtype: type, *shape: int) -> Array:
    return generator(key, shape).standard_normal(shape).astype(dtype)


def axpy(programs: int = 4096) -> Specimen:
    x, y = (_normal(name, np.float32, programs * 1024) for name in "xy")
    out = Output((1.7 * wide(x) + y).astype(np.float32), tolerance=1e-6)
    return Specimen("axpy", _axpy, (x, y, out, x.size), {"BLOCK": 1024}, (programs,))


def rms_norm(rows: int = 2048) -> Specimen:
    x, weight = _normal("x", np.float32, rows, 1024), _normal("weight", np.float32, 1024)
    normed = wide(x) / np.sqrt((wide(x) ** 2).mean(1, keepdims=True) + 1e-6) * weight
    out = Output(normed.astype(np.float32), tolerance=1e-5)
    return Specimen("RMS norm", _rms_norm, (x, weight, out, 1024), {"BLOCK": 1024}, (rows,))


def softmax(rows: int = 2048, width: int = 1000) -> Specimen:
    x = _normal("x", np.float32, rows, width)
    shares = np.exp(wide(x))
    out = Output((shares / shares.sum(1, keepdims=True)).astype(np.float32), x, 1e-6)
    return Specimen("softmax, in place", _softmax_in_place, (out, width), {"BLOCK": 1024}, (rows,))


def gelu(programs: int = 2048) -> Specimen:
    x = _normal("x", np.float32, programs * 1024 - 160)
    exact = 0.5 * wide(x) * (1 + np.vectorize(math.erf)(wide(x) / math.sqrt(2)))
    out = Output(exact.astype(np.float32), tolerance=1e-6)
    return Specimen("GELU", _gelu, (x, out, x.size), {"BLOCK": 1024}, (programs,))


def matmul(side: int = 1024, depth: int = 1024) -> Specimen:
    a, b = _normal("a", np.float16, side, depth), _normal("b", np.float16, depth, side)
    out, tiles = Output((wide(a) @ wide(b)).astype(np.float16), tolerance=2e-3), side // 128
    return Specimen("matmul", _matmul, (a, b, out, side, depth), {"TILE": 128, "STEP": 64}, (tiles, tiles))


def tma_matmul(side: int = 1024, depth: int = 1024, specialized: bool = False) -> Specimen:
    """Hopper's pass can specialize only a kernel that makes its own descriptors."""
    words = ("specialized", "device") if specialized else ()
    specimen = descriptors.tma_matmul("fp16", *words, shape=(side, side, depth))
    return replace(specimen, name="matmul, specialized" if specialized else "matmul, TMA")


def attention(heads: int = 4, length: int = 1024, causal: bool = False) -> Specimen:
    q, k, v = (_normal(name, np.float16, heads, length, 64) for name in "qkv")
    shares = np.exp(wide(q) @ wide(k).swapaxes(1, 2) / 8)
    shares = np.tril(shares) if causal else shares
    out = Output((shares / shares.sum(2, keepdims=True) @ wide(v)).astype(np.float16), tolerance=1e-3)
    name, constants = "attention, causal" if causal else "attention", {"TILE": 64, "CAUSAL": causal}
    return Specimen(name, _attention, (q, k, v, out, length), constants, (length // 64, heads))


def tma_attention(heads: int = 4, length: int = 1024, specialized: bool = False) -> Specimen:
    """Hopper's pass gives each of two warpgroups 64 rows, so a specialized tile has 128."""
    *inputs, out, _ = attention(heads, length).arguments
    rows = 128 if specialized else 64
    out = replace(out, expected=out.expected.reshape(-1, 64))
    tensors = (*(each.reshape(-1, 64) for each in inputs), out)
    blocks = ((rows, 64), (64, 64), (64, 64), (rows, 64))
    return Specimen(
        "attention, specialized" if specialized else "attention, TMA",
        _tma_attention,
        (*(tensors if specialized else map(Described, tensors, blocks)), length),
        {"ROWS": rows, "TILE": 64, "WS": specialized},
        (length // rows, heads),
        {"num_stages": 2},
    )


def column_sums(rows: int = 2048) -> Specimen:
    x = np.abs(_normal("x", np.float32, rows, 1024))
    out = Output(wide(x).sum(0).astype(np.float32), np.zeros(1024, np.float32), 1e-5)
    return Specimen("column sums", _column_sums, (x, out), {"BLOCK": 1024}, (rows,))


KERNELS: dict[str, Callable[[], Specimen]] = {
    "axpy": axpy,
    "GELU": gelu,
    "RMS norm": rms_norm,
    "softmax, in place": softmax,
    "column sums": column_sums,
    "matmul": matmul,
    "matmul, TMA": tma_matmul,
    "matmul, specialized": partial(tma_matmul, specialized=True),
    "attention": attention,
    "attention, causal": partial(attention, causal=True),
    "attention, TMA": tma_attention,
    "attention, specialized": partial(tma_attention, specialized=True),
}
