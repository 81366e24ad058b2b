"""Dots, reductions and scans, on data that cancels, that all rounds one way, and of mixed sizes."""

from __future__ import annotations

import itertools

import torch
import triton
import triton.language as tl

DATA = {
    "normal": torch.randn,
    "positive": lambda *shape: 1 + torch.rand(shape),
    "constant": lambda *shape: torch.full(shape, 0.1),
    "mixed": lambda *shape: torch.randn(shape) * 4 ** torch.randn(shape).clamp(-3, 2),
}


@triton.jit
def product(a, b, out, depth, PRECISION: tl.constexpr, SIDE: tl.constexpr):
    span, inner = tl.arange(0, SIDE), tl.arange(0, 64)
    total = tl.zeros((SIDE, SIDE), out.dtype.element_ty)
    for start in range(0, depth, 64):
        left = tl.load(a + span[:, None] * depth + start + inner[None, :])
        right = tl.load(b + span[None, :] * depth + start + inner[:, None])
        total = tl.dot(left, right, total, PRECISION, out_dtype=total.dtype)
    tl.store(out + span[:, None] * SIDE + span[None, :], total)


def dots() -> None:
    single, half = torch.float32, torch.float16
    kinds = [(single, single, each) for each in ("tf32", "tf32x3", "bf16x3", "bf16x6", "ieee")]
    kinds += [(each, single, None) for each in (half, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2)]
    kinds += [(half, half, None), (torch.float64, torch.float64, None)]
    for (dtype, total, precision), side, name in itertools.product(kinds, (16, 64), DATA):
        if precision == "ieee" and side > 16:
            continue  # it takes long to compile, and is no other code
        a, b = (DATA[name](side, 256).to(dtype).cuda() for _ in "ab")
        out = torch.empty(side, side, dtype=total, device="cuda")
        # The grid tells the launches apart, which otherwise differ only in their data.
        product[(1 + list(DATA).index(name),)](a, b, out, 256, precision, side, num_stages=1)


@triton.jit
def _welford(mean, squares, count, other_mean, other_squares, other_count):
    step, total = other_mean - mean, count + other_count
    share = tl.where(total == 0.0, 0.0, other_count / total)
    return mean + step * share, squares + other_squares + step * step * count * share, total


@triton.jit
def _log_sum_exp(peak, weight, other_peak, other_weight):
    higher = tl.maximum(peak, other_peak)
    return higher, weight * tl.exp(peak - higher) + other_weight * tl.exp(other_peak - higher)


@triton.jit
def _recurrence(decay, state, next_decay, push):
    return decay * next_decay, state * next_decay + push


@triton.jit
def _multiply(a, b):
    return a * b


@triton.jit
def combine(source, first, second, trips, KIND: tl.constexpr, WIDTH: tl.constexpr):
    rows = tl.arange(0, 4)
    at = rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    x = tl.load(source + at)
    ones = tl.full(x.shape, 1, x.dtype)
    if KIND == "cumsum":
        tl.store(first + at, tl.cumsum(x, 1))
    elif KIND == "recurrence":
        tl.store(first + at, tl.associative_scan((tl.sigmoid(4 + x), x), 1, _recurrence)[1])
    else:
        if KIND == "welford":
            a, b, _ = tl.reduce((x, ones - 1, ones), 1, _welford)
        elif KIND == "log_sum_exp":
            a, b = tl.reduce((x, ones), 1, _log_sum_exp)
        elif KIND == "argmax":
            a, b = tl.max(x * 0.3 + tl.sin(x), 1, return_indices=True)
        elif KIND == "running":
            a, b = tl.zeros((4,), x.dtype), tl.max(x, 1)
            for trip in range(trips):
                a += tl.sum(tl.load(source + (at + trip * 4 * WIDTH) % 4096), 1)
        else:
            a, b = tl.sum(x, 1), tl.reduce(1 + x / 64, 1, _multiply)
        tl.store(first + rows, a)
        tl.store(second + rows, b)


def reductions() -> None:
    kinds = [
        (kind, torch.float32)
        for kind in ["cumsum", "recurrence", "welford", "log_sum_exp", "argmax", "running"]
    ]
    kinds += [("sum", dtype) for dtype in (torch.float16, torch.float32, torch.float64)]
    for (kind, dtype), width, name in itertools.product(kinds, (16, 1024), DATA):
        if (dtype == torch.float16 or kind == "running") and width > 16:
            continue
        source = DATA[name](4096).to(dtype).cuda()
        first, second = (torch.empty_like(source) for _ in "ab")
        combine[(1 + list(DATA).index(name),)](source, first, second, 300, kind, width)
