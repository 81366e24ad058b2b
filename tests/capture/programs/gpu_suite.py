"""A pytest suite written for a GPU. Each assertion also holds on a real one."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@triton.jit
def triple(x, y, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(y + i, tl.load(x + i) * 3)


@triton.autotune([triton.Config({"N": 8}, num_warps=n) for n in (1, 2)], key=[])
@triton.jit
def fill(y, N: tl.constexpr):
    tl.store(y + tl.arange(0, N), 1)


def tripled(x):
    assert x.is_cuda
    y = torch.empty(x.shape, device=x.device)
    triple[(1,)](x.contiguous(), y, x.numel())
    return y


class Tripled(torch.autograd.Function):
    forward = staticmethod(lambda context, x: tripled(x))
    backward = staticmethod(lambda context, gradient: tripled(gradient))


@pytest.mark.parametrize("size", [4, 4, 8, 16])
def test_sizes(size):
    x = torch.randn(size, device="cuda", generator=torch.Generator("cuda"))
    torch.testing.assert_close(tripled(x), x * 3)


def test_tuned():
    y = torch.zeros(8, device="cuda:0")
    fill[(1,)](y)
    assert y.sum() == 8


def test_moving_copies():
    host = torch.ones(4)
    x = host.cuda()
    triple[(1,)](x, x, 4)
    back = x.cpu()
    x.zero_()
    assert (host.tolist(), back.tolist()) == ([1] * 4, [3] * 4)
    assert [each.device.type for each in (host, x, x[1:] + 1, back, host.copy_(x), host.to(x))] == (
        ["cpu", "cuda", "cuda", "cpu", "cpu", "cuda"]
    )
    assert x.device == triton.runtime.driver.active.get_active_torch_device()
    assert x.cuda() is x


def test_training():
    layer = torch.nn.Linear(4, 4).to("cuda")
    with torch.autocast("cuda", torch.bfloat16):
        hidden = checkpoint(layer, torch.ones(4, device="cuda"), use_reentrant=False)
    assert hidden.dtype == torch.bfloat16
    Tripled.apply(hidden.float()).sum().backward()
    assert layer.bias.grad.is_cuda
    assert layer.bias.grad.tolist() == [3] * 4


def test_default_device_and_threads():
    with torch.device("cuda"):
        assert torch.ones(4).is_cuda
    with ThreadPoolExecutor() as pool:
        assert pool.submit(lambda: tripled(torch.ones(4, device="cuda"))).result().tolist() == [3] * 4


def test_seeds_and_saved_tensors(tmp_path):
    draws = []
    for _ in range(2):
        torch.cuda.manual_seed(5)
        draws.append(torch.randn(3, device="cuda"))
    torch.save(draws[0].cpu(), tmp_path / "saved")
    loaded = torch.load(tmp_path / "saved", map_location="cuda")
    assert loaded.is_cuda
    assert torch.equal(loaded, draws[1])


def test_the_card():
    target = triton.runtime.driver.active.get_current_target()
    assert divmod(target.arch, 10) == torch.cuda.get_device_capability()
    assert torch.cuda.get_device_properties(0).multi_processor_count > 0
    torch.cuda.synchronize()
