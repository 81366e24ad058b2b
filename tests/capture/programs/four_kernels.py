"""A program as people write them for a GPU. It checks each kernel against torch."""

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def softmax(x, y, row_stride, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    start = tl.program_id(0) * row_stride
    row = tl.load(x + start + column, column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + start + column, powers / tl.sum(powers), column < columns)


@triton.jit
def matmul(a, b, c, K, TILE: tl.constexpr, STEP: tl.constexpr):
    top, left = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, K, STEP):
        total = tl.dot(a.load([top, k]), b.load([k, left]), total)
    c.store([top, left], (total * 0.5).to(tl.float16))


@triton.autotune([triton.Config({"BLOCK": 128 * n}, num_warps=n) for n in (1, 2, 4)], key=["count"])
@triton.jit
def tuned_add(x, y, out, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = index < count
    tl.store(out + index, tl.load(x + index, live) + tl.load(y + index, live), live)


@gluon.jit
def gluon_scale(x, out, factor, BLOCK: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([2], [32], [4], [0])
    index = gl.program_id(0) * BLOCK + gl.arange(0, BLOCK, layout)
    gl.store(out + index, gl.load(x + index) * factor)


torch.manual_seed(0)
x = torch.randn(6, 200, device="cuda")
y = torch.empty_like(x)
softmax[(6,)](x, y, x.stride(0), 200, BLOCK=256)
torch.testing.assert_close(y, x.softmax(1))

a, b = torch.randn(100, 256).half().cuda(), torch.randn(256, 128).half().to("cuda")
c = a.new_empty(100, 128)
blocks = ((a, [64, 32]), (b, [32, 64]), (c, [64, 64]))
matmul[(2, 2)](*(TensorDescriptor.from_tensor(*each) for each in blocks), 256, TILE=64, STEP=32)
torch.testing.assert_close(c.float(), a.float() @ b.float() * 0.5, atol=1e-2, rtol=1e-3)

u, v = torch.randn(2, 1000, device="cuda")
w = torch.empty_like(u)
tuned_add[lambda config: (triton.cdiv(1000, config["BLOCK"]),)](u, v, w, 1000)
assert torch.equal(w, u + v)

z = torch.empty(512, device="cuda")
gluon_scale[(2,)](u[:512].clone(), z, 1.5, BLOCK=256)
assert torch.equal(z, u[:512] * 1.5)
print("all four agree with torch")
