"""A product, with the branch that a library takes for AMD. With an argument, a kernel that goes wrong."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def product(a, b, out):
    square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(out + square, tl.dot(tl.load(a + square), tl.load(b + square)))  # the faulty line


@triton.jit
def pick_base(a, b, out):
    # Crashes 3.7.1: https://github.com/triton-lang/triton/issues/10381
    rows, columns = tl.arange(0, 4), tl.arange(0, 32)[None, :]
    tl.store(out + rows[:, None] * 32 + columns, tl.load(tl.where(rows == 2, b, a)[:, None] + columns))


target = triton.runtime.driver.active.get_current_target()
print(target.backend, target.arch, torch.cuda.get_device_properties(0).warp_size, bool(torch.version.hip))
a, b = (torch.randint(-4, 4, (32, 32), device="cuda").half() for _ in range(2))
out = torch.empty(16 if "overrun" in sys.argv else 32, 32, device="cuda")
if "crash" in sys.argv:
    pick_base[(1,)](a, b, out)
product[(1,)](a, b, out, matrix_instr_nonkdim=16)
assert torch.equal(out, a.float() @ b.float())
