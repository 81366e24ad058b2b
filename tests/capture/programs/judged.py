"""Launches that the interpreter judges wholly, and one that it cannot."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def flip(x, y, count):
    index = tl.arange(0, 128)
    tl.store(y + index, tl.load(x + index, index < count) ^ 5, index < count)


@triton.jit
def exponentials(x, y):
    index = tl.arange(0, 128)
    tl.store(y + index, tl.exp(tl.load(x + index)))


@triton.jit
def lanes(y):
    index = tl.arange(0, 128)
    lane = tl.inline_asm_elementwise("mov.u32 $0, %laneid;", "=r,r", [index], tl.int32, True, 1)
    tl.store(y + index, lane)


numbers = torch.arange(128, dtype=torch.int32, device="cuda")
if "zeros first" in sys.argv:
    flip[(1,)](torch.zeros_like(numbers), torch.zeros_like(numbers), 100)
flip[(1,)](numbers, torch.zeros_like(numbers), 100)
print("after the first launch", file=sys.stderr)
exponentials[(1,)](torch.linspace(-3, 3, 128, device="cuda"), torch.empty(128, device="cuda"))
lanes[(1,)](torch.empty_like(numbers))
