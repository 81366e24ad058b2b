"""Prints how many SMs torch, Triton and a kernel know of."""

import torch
import triton
import triton.language as tl


@triton.jit
def ask(out):
    tl.store(out, tl.inline_asm_elementwise("mov.u32 $0, %nsmid;", "=r", [], tl.int32, is_pure=True, pack=1))


out = torch.zeros(1, dtype=torch.int32, device="cuda")
ask[(1,)](out)
told = triton.runtime.driver.active.utils.get_device_properties(0)["multiprocessor_count"]
print(torch.cuda.get_device_properties(0).multi_processor_count, told, out.item())
