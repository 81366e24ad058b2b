"""Compiles a kernel with no launch, and then launches it twice on a CPU tensor."""

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def increment(x, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(x + i, tl.load(x + i) + 1)


kernel = increment.warmup(torch.int64, 4, grid=(1,))
x = torch.arange(4)
for _ in range(2):
    kernel[(1, 1, 1)](x, 4)
with pytest.raises(TypeError, match="needs 1 arguments"):
    kernel[(1, 1, 1)]()
print(torch.cuda.is_available(), x.tolist())
