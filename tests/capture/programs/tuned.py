"""Prints the configs that an autotuner tries, of which the first does not compile."""

import torch
import triton
import triton.language as tl

tried = []


@triton.autotune(
    [triton.Config({"N": n}, pre_hook=lambda a: tried.append(a["N"])) for n in (1, 2, 4)], key=["k"]
)
@triton.jit
def count(total, k, N: tl.constexpr):
    tl.static_assert(N > 1)
    tl.atomic_add(total, 1)


total = torch.zeros(1, dtype=torch.int32, device="cuda")
for key in (2, 3):
    count[(1,)](total, key)
print(tried, total.item())
