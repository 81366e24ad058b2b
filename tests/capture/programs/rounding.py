"""Kernels whose results differ between a GPU and the emulator, one for each cause."""

import torch
import triton
import triton.language as tl

torch.manual_seed(2)


def randn(*shape, dtype=torch.float32):
    return torch.randn(*shape).to(dtype).cuda()


@triton.jit
def long_dot(a, b, c, K):
    m, k = tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        tiles = m[:, None] * K + start + k[None, :]
        total = tl.dot(tl.load(a + tiles), tl.load(b + tiles).T, total)
    tl.store(c + m[:, None] * 64 + m[None, :], total * 0.5)


for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float8_e4m3fn):
    long_dot[(1,)](randn(64, 4096, dtype=dtype), randn(64, 4096, dtype=dtype), randn(64, 64), 4096)


@triton.jit
def attention(q, k, v, out):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    weights = tl.exp(tl.dot(tl.load(q + tile), tl.load(k + tile).T) * 0.125)
    mixed = tl.dot(weights.to(v.dtype.element_ty), tl.load(v + tile))
    tl.store(out + tile, mixed / tl.sum(weights, 1)[:, None])


for dtype in (torch.float16, torch.bfloat16, torch.float32):
    attention[(1,)](*(randn(64, 64, dtype=dtype) for _ in range(3)), randn(64, 64))


@triton.jit
def layer_norm(x, y):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    centred = tl.load(x + i) - tl.sum(tl.load(x + i)) / 1024
    tl.store(y + i, centred * tl.rsqrt(tl.sum(centred * centred) / 1024 + 1e-5))


layer_norm[(8,)](randn(8, 1024), randn(8, 1024))


@triton.jit
def functions(x, y):
    i = tl.arange(0, 2048)
    value = tl.load(x + i).to(tl.float32)
    tl.store(y + i, value * tl.sigmoid(value) + tl.sin(value) * tl.log(1 + tl.sqrt(tl.abs(value))))


for dtype in (torch.float32, torch.bfloat16):
    functions[(1,)](randn(2048, dtype=dtype), randn(2048, dtype=dtype))


@triton.jit
def atomic_sums(x, sums):
    i = tl.arange(0, 128)
    tl.atomic_add(sums + i, tl.load(x + tl.program_id(0) * 128 + i) * 3)


atomic_sums[(200,)](randn(200, 128), torch.zeros(128, device="cuda"))
