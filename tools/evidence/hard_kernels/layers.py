"""Layers of a network, forwards and backwards, where errors pass through many operations."""

from __future__ import annotations

import torch
import triton
import triton.language as tl


@triton.jit
def _tile(start):
    return (start + tl.arange(0, 64))[:, None] * 64 + tl.arange(0, 64)[None, :]


@triton.jit
def _scores(q, k, row, column, scale):
    """In powers of two, under a causal mask."""
    span = tl.arange(0, 64)
    is_seen = (row + span)[:, None] >= (column + span)[None, :]
    return tl.where(is_seen, tl.dot(q, tl.trans(k)) * (scale * 1.4426950408889634), float("-inf"))


@triton.jit
def attention_forward(queries, keys, values, out, logs, scale):
    row = tl.program_id(0) * 64
    q = tl.load(queries + _tile(row))
    peak, weight = tl.full((64,), float("-inf"), tl.float32), tl.zeros((64,), tl.float32)
    total = tl.zeros((64, 64), tl.float32)
    for column in range(0, row + 64, 64):
        scores = _scores(q, tl.load(keys + _tile(column)), row, column, scale)
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        weight = weight * decay + tl.sum(shares, 1)
        total = tl.dot(shares.to(q.dtype), tl.load(values + _tile(column)), total * decay[:, None])
        peak = higher
    tl.store(out + _tile(row), total / weight[:, None])
    tl.store(logs + row + tl.arange(0, 64), peak + tl.log2(weight))


@triton.jit
def attention_backward(queries, keys, values, out, logs, d_out, d_queries, d_keys, d_values, length, scale):
    column = tl.program_id(0) * 64
    k, v = tl.load(keys + _tile(column)), tl.load(values + _tile(column))
    dk, dv = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.float32)
    for row in range(column, length, 64):
        q, do = tl.load(queries + _tile(row)), tl.load(d_out + _tile(row))
        shares = tl.exp2(_scores(q, k, row, column, scale) - tl.load(logs + row + tl.arange(0, 64))[:, None])
        overlap = tl.sum(do.to(tl.float32) * tl.load(out + _tile(row)).to(tl.float32), 1)
        ds = (shares * (tl.dot(do, tl.trans(v)) - overlap[:, None])).to(q.dtype)
        dv += tl.dot(tl.trans(shares.to(q.dtype)), do)
        dk += tl.dot(tl.trans(ds), q)
        tl.atomic_add(d_queries + _tile(row), tl.dot(ds, k) * scale, sem="relaxed")
    tl.store(d_keys + _tile(column), dk * scale)
    tl.store(d_values + _tile(column), dv)


def attention(length: int = 512) -> None:
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        q, k, v, d_out = (torch.randn(length, 64).to(dtype).cuda() for _ in range(4))
        out, dk, dv = (torch.empty_like(q) for _ in range(3))
        logs, dq = torch.empty(length, device="cuda"), torch.zeros(length, 64, device="cuda")
        attention_forward[(length // 64,)](q, k, v, out, logs, 0.125, num_stages=1)
        attention_backward[(length // 64,)](
            q, k, v, out, logs, d_out, dq, dk, dv, length, 0.125, num_stages=1
        )


@triton.jit
def layer_norm_backward(source, gain, d_out, d_source, d_gain, lock, width):
    columns = tl.arange(0, 1024)
    at, live = tl.program_id(0) * width + columns, columns < width
    x, dy = tl.load(source + at, live, 0).to(tl.float32), tl.load(d_out + at, live, 0).to(tl.float32)
    centred = tl.where(live, x - tl.sum(x) / width, 0)
    inverse = 1 / tl.sqrt(tl.sum(centred * centred) / width + 1e-5)
    normed, pull = centred * inverse, dy * tl.load(gain + columns, live, 0)
    tl.store(d_source + at, (pull - (normed * tl.sum(normed * pull) + tl.sum(pull)) / width) * inverse, live)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(d_gain + columns, tl.load(d_gain + columns, live) + dy * normed, live)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def cross_entropy(logits, labels, losses, d_logits, width):
    row, columns = tl.program_id(0), tl.arange(0, 1024)
    at, live, label = row * width + columns, columns < width, tl.load(labels + row)
    x = tl.load(logits + at, live, float("-inf")).to(tl.float32)
    shares = tl.exp(x - tl.max(x))
    total = tl.sum(shares)
    tl.store(losses + row, tl.max(x) + tl.log(total) - tl.load(logits + row * width + label))
    tl.store(d_logits + at, shares / total - (columns == label), live)


@triton.jit
def gated_dropout(source, gate, out, quantized, width):
    at = tl.program_id(0) * width + tl.arange(0, 512)
    x = tl.load(source + at).to(tl.float32)
    y = tl.where(tl.rand(7, at) > 0.1, x * tl.sigmoid(x) * tl.load(gate + at) / 0.9, 0) + tl.randn(8, at) / 64
    tl.store(out + at, y)
    tl.store(quantized + at, y / tl.max(tl.abs(y)) * 448)


def norms(rows: int = 16, width: int = 1000) -> None:
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        x, y = (torch.randn(rows, width).to(dtype).cuda() for _ in "xy")
        lock, d_gain = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros(width, device="cuda")
        layer_norm_backward[(rows,)](x, y[0].clone(), y, torch.empty_like(x), d_gain, lock, width)
        labels, losses = torch.randint(width, (rows,)).cuda(), torch.empty(rows, device="cuda")
        cross_entropy[(rows,)](4 * x, labels, losses, torch.empty_like(x), width)
        quantized = torch.empty(rows, 512, dtype=torch.float8_e4m3fn, device="cuda")
        gated_dropout[(rows,)](x, y, torch.empty(rows, 512, dtype=dtype, device="cuda"), quantized, 512)
