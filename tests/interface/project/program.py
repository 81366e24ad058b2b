import torch
import triton
import triton.language as tl


@triton.jit
def twice(x, y):
    tl.store(y, tl.load(x) * 2)


twice[(1,)](torch.randn(1, device="cuda"), torch.empty(1, device="cuda"))
