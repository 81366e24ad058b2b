"""Goes wrong in the way that its argument names."""

import os
import signal
import sys

import torch
import triton
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend


@triton.jit
def specialized_dot(a, b, out, steps):
    # Crashes the warp specialization pass: https://github.com/triton-lang/triton/issues/9728
    m, k = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for step in tl.range(steps, warp_specialize=True):
        left = tl.load(a + step * 8192 + m[:, None] * 64 + k[None, :])
        right = tl.load(b + step * 8192 + k[:, None] * 128 + m[None, :])
        total = tl.dot(left, right, total)
    tl.store(out + m[:, None] * 128 + m[None, :], total)


@triton.jit
def spin(flag, out):
    while tl.atomic_add(flag, 0) == 0:
        pass
    tl.store(out, 1)


@triton.jit
def count_up(out, steps):
    total = 0
    for step in range(steps):
        total = total * 3 + step.to(tl.int32)
    tl.store(out, total)


@triton.jit
def gather(x, places, out):
    i = tl.arange(0, 4)
    tl.store(out + i, tl.sum(tl.load(x + tl.load(places + i))))  # the faulty line


mode = sys.argv[1]
if mode == "killed":
    CUDABackend.make_llir = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
if mode == "crash":
    a, b = torch.ones(2, 2 * 8192, device="cuda", dtype=torch.float16)
    specialized_dot[(1,)](a, b, torch.empty(128, 128, device="cuda"), 2)
elif mode == "hang":
    spin[(1,)](torch.zeros(1, device="cuda", dtype=torch.int32), torch.zeros(1, device="cuda"))
    torch.cuda.synchronize()
elif mode == "endless":
    count_up[(1,)](torch.zeros(1, device="cuda", dtype=torch.int32), 2**60)
else:
    x, out = torch.ones(8, device="cuda"), torch.empty(4, device="cuda")
    gather[(1,)](x, torch.tensor([0, 1, 2, 3], device="cuda"), out)
    gather[(1,)](x, torch.tensor([0, 1, 2, 8], device="cuda"), out)
