"""Prints in how many elements a kernel's product of halves differs from torch's."""

import torch
import triton
import triton.language as tl


@triton.jit
def product(a, b, c, N: tl.constexpr, K: tl.constexpr):
    rows = 64 * tl.program_id(0) + tl.arange(0, 64)
    columns = 64 * tl.program_id(1) + tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        total = tl.dot(tl.load(a + rows[:, None] * K + k), tl.load(b + k[:, None] * N + columns), total)
    tl.store(c + rows[:, None] * N + columns, total)


torch.manual_seed(0)
for dtype in (torch.float16, torch.bfloat16):
    a, b = (
        torch.randn(320, 1024, device="cuda", dtype=dtype),
        torch.randn(1024, 384, device="cuda", dtype=dtype),
    )
    c = a.new_empty(320, 384)
    product[5, 6](a, b, c, 384, 1024)
    print((c != a @ b).sum().item(), (c != (a.float() @ b.float()).to(dtype)).any().item())
