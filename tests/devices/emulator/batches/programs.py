"""Kernels whose programs differ in every way that a batch must follow. `n` is about the grid's size."""

import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice

from tools.benchmarks import kernels
from tools.evidence.census.kernels import descriptors
from tools.evidence.census.specimen import Output, Specimen, integers, uniform


def _out(shape, dtype="fp32", start=None):
    """Only its shape matters, since one run is held to the other."""
    zeros = integers(shape, dtype, 0, 1)
    return Output(zeros, zeros if isinstance(start, str) else start)


@triton.jit
def _ragged_sums(x, starts, out):
    row = tl.program_id(0)
    first, end = tl.load(starts + row), tl.load(starts + row + 1)
    if first == end:
        return
    total = tl.zeros((128,), tl.float32)
    for start in range(first, end, 128):
        at = start + tl.arange(0, 128)
        total += tl.load(x + at, at < end, other=0.0)
    tl.store(out + row, tl.sum(total))


def ragged_sums(n):
    starts = np.cumsum(integers((n + 1,), "i32", -100, 700).clip(0), dtype=np.int32)
    return Specimen("", _ragged_sums, (uniform((starts[-1],), "fp32", -1, 1), starts, _out((n,))), grid=(n,))


@triton.jit
def _scatter(x, rows, sums, peaks, tickets):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    row = tl.load(rows + at)
    value = tl.load(x + at, row >= 0)
    tl.atomic_add(sums + row, value, row >= 0)
    tl.atomic_add(sums + row + 1, value * value, row >= 0)
    tl.atomic_max(peaks + row, value, row >= 0)
    tl.store(tickets + 1 + tl.program_id(0), tl.atomic_add(tickets, 1))


def scatter(n):
    inputs = uniform((n * 256,), "fp32", -1, 1), integers((n * 256,), "i32", -20, 499)
    outputs = (_out((500,), start="zeros"), _out((500,), start="zeros"), _out((n + 1,), "i32", "zeros"))
    return Specimen("", _scatter, (*inputs, *outputs), grid=(n,))


@triton.jit
def _functions(x, out):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    value = tl.load(x + at).to(tl.float32)
    result = libdevice.tanh(value) + libdevice.sin(value) + libdevice.log1p(value) + libdevice.pow(value, 1.5)
    tl.store(out + at, (result + tl.rand(7, at)).to(tl.bfloat16))


def functions(n):
    return Specimen("", _functions, (uniform((n * 256,), "bf16", -2, 9), _out((n * 256,), "bf16")), grid=(n,))


@triton.jit
def _row_statistics(x, sums, places, width):
    row, columns = tl.program_id(0) + tl.num_programs(0) * tl.program_id(2), tl.arange(0, 256)
    value = tl.load(x + row * width + columns, columns < width, other=-9.0)
    tl.store(sums + row * width + columns, tl.cumsum(value, 0) + tl.sort(value), columns < width)
    tl.store(places + row, tl.argmax(value, 0))


def row_statistics(n):
    arguments = uniform((n, 200), "fp32", -1, 1), _out((n, 200)), _out((n,), "i32"), 200
    return Specimen("", _row_statistics, arguments, grid=(n // 2, 1, 2))


@triton.jit
def _cross_entropy(logits, labels, losses, width):
    row = tl.program_id(0)
    label, columns = tl.load(labels + row), tl.arange(0, 512)
    logits += row * width
    if label < 0:
        tl.store(logits + columns, 0.0, columns < width)
        return
    chosen, values = tl.load(logits + label), tl.load(logits + columns, columns < width, other=-99.0)
    total = tl.sum(tl.exp(values))
    tl.store(logits + columns, tl.exp(values) / total - (columns == label), columns < width)
    tl.store(losses + row, tl.load(losses + row) + tl.log(total) - chosen)


def cross_entropy(n):
    logits = _out((n, 400), start=uniform((n, 400), "fp32", -1, 1))
    arguments = logits, integers((n,), "i32", -100, 400), _out((n,), start="zeros"), 400
    return Specimen("", _cross_entropy, arguments, grid=(n,))


@triton.jit
def _split_products(a, b, out, m, k):
    rows, inner = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * 32 + tl.arange(0, 32)
    total, columns = tl.zeros((32, 32), tl.float32), tl.arange(0, 32)
    for start in range(0, k, 64):
        at = start + inner
        left = tl.load(
            a + rows[:, None] * k + at[None, :], (rows[:, None] < m) & (at[None, :] < k), other=0.0
        )
        total = tl.dot(
            left, tl.load(b + at[:, None] * 32 + columns[None, :], at[:, None] < k, other=0.0), total
        )
    tl.atomic_add(out + rows[:, None] * 32 + columns[None, :], total, rows[:, None] < m)


def split_products(n):
    m, k = 16 * n - 16, 160
    factors = uniform((m, k), "bf16", -1, 1), uniform((k, 32), "bf16", -1, 1)
    return Specimen("", _split_products, (*factors, _out((m, 32), start="zeros"), m, k), grid=(n // 2, 2))


@triton.jit
def _own_descriptors(x, lengths, out):
    length = tl.load(lengths + tl.program_id(0))
    source = tl.make_tensor_descriptor(x + tl.program_id(0) * 4096, [length, length], [64, 1], [32, 64])
    target = tl.make_tensor_descriptor(out, [40, 48], [48, 1], [32, 64])
    for start in range(0, length, 32):
        target.atomic_add([start, 0], source.load([start, 0]))


def own_descriptors(n):
    arguments = uniform((n, 4096), "fp32", -1, 1), integers((n,), "i32", 1, 65), _out((40, 48), start="zeros")
    return Specimen("", _own_descriptors, arguments, grid=(n,))


@triton.jit
def _look_up(x, places, out, counts):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    place = tl.load(places + at)
    tl.store(out + at, tl.gather(tl.load(x + at), place, 0))
    tl.store(counts + at, tl.histogram(place, 256))


def look_up(n):
    inputs = uniform((n, 256), "fp32", -1, 1), integers((n, 256), "i32", 0, 256)
    return Specimen("", _look_up, (*inputs, _out((n, 256)), _out((n, 256), "i32")), grid=(n,))


def persistent(n):
    specimen = descriptors.tma_matmul(
        "fp16", "persistent", "specialized", "device", shape=(136 * n // 4, 136, 144)
    )
    return Specimen("", specimen.kernel, specimen.arguments, specimen.constants, (n // 2,))


def pairs(n):
    return descriptors.tma_matmul("fp16", shape=(136 * n // 4, 136, 144), num_ctas=2)


def causal_attention(n):
    return kernels.attention(heads=n // 3, length=192, causal=True)
