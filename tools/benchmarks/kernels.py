"""Common kernels on plain pointers, each with random inputs and NumPy's answer in float64."""

from __future__ import annotations

import numpy as np
import triton
import triton.language as tl

from tools.evidence.census.specimen import Array, Output, Specimen, generator, wide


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
def _attention(q, k, v, out, length, TILE: tl.constexpr):
    span = tl.arange(0, TILE)
    tile = tl.program_id(1) * length * TILE + span[:, None] * TILE + span[None, :]
    own = tile + tl.program_id(0) * TILE * TILE
    queries = tl.load(q + own)
    peak, weight = tl.full((TILE,), float("-inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, length, TILE):
        scores = tl.dot(queries, tl.trans(tl.load(k + tile + start * TILE))) * 0.125
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        weight = weight * decay + tl.sum(shares, 1)
        total = tl.dot(shares.to(tl.float16), tl.load(v + tile + start * TILE), total * decay[:, None])
        peak = higher
    tl.store(out + own, (total / weight[:, None]).to(tl.float16))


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


def matmul(side: int = 1024, depth: int = 1024) -> Specimen:
    a, b = _normal("a", np.float16, side, depth), _normal("b", np.float16, depth, side)
    out, tiles = Output((wide(a) @ wide(b)).astype(np.float16), tolerance=2e-3), side // 128
    return Specimen("matmul", _matmul, (a, b, out, side, depth), {"TILE": 128, "STEP": 64}, (tiles, tiles))


def attention(heads: int = 4, length: int = 1024) -> Specimen:
    q, k, v = (_normal(name, np.float16, heads, length, 64) for name in "qkv")
    shares = np.exp(wide(q) @ wide(k).swapaxes(1, 2) / 8)
    out = Output((shares / shares.sum(2, keepdims=True) @ wide(v)).astype(np.float16), tolerance=1e-3)
    return Specimen("attention", _attention, (q, k, v, out, length), {"TILE": 64}, (length // 64, heads))


def column_sums(rows: int) -> Specimen:
    x = np.abs(_normal("x", np.float32, rows, 1024))
    out = Output(wide(x).sum(0).astype(np.float32), np.zeros(1024, np.float32), 1e-5)
    return Specimen("column sums", _column_sums, (x, out), {"BLOCK": 1024}, (rows,))


KERNELS = (axpy, rms_norm, matmul, attention)
