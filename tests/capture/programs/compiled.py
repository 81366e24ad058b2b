"""A function that torch.compile turns into a Triton kernel."""

import torch


def normalized(x, weight):
    return x * torch.rsqrt((x * x).mean(1, keepdim=True) + 1e-6) * weight


torch.manual_seed(3)
x, weight = torch.randn(8, 300, device="cuda"), torch.randn(300, device="cuda")
torch.testing.assert_close(torch.compile(normalized)(x, weight), normalized(x, weight))
