"""Compiled functions, which must launch Triton kernels. Each assertion also holds on a GPU."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
import triton
from torch._inductor.utils import run_and_get_code
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def launches():
    names = []
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.launch_enter_hook = lambda facts: names.append(facts.get()["name"])
        yield names


def test_a_norm_and_its_backward_pass(launches):
    def norm(x, weight):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight

    inputs = [torch.randn(shape, device="cuda", requires_grad=True) for shape in ((8, 32), 32)]
    got, wanted = torch.compile(norm)(*inputs), norm(*inputs)
    forward = len(launches)
    assert_close(got, wanted)
    assert_close(*(torch.autograd.grad(each, inputs, torch.ones_like(each)) for each in (got, wanted)))
    assert len(launches) > forward > 0


def test_a_layer_norm_of_halves_keeps_its_mean_in_f32():
    x = 200 + torch.arange(64, device="cuda").view(2, 32).bfloat16() % 2  # bf16 lacks the mean, 200.5
    for norm in (F.layer_norm, torch.compile(lambda *arguments: F.layer_norm(*arguments))):
        weight = x.new_ones(32, requires_grad=True)
        norm(x, [32], weight).sum().backward()
        assert weight.grad.tolist() == [-2, 2] * 16


def test_traced_code_sees_the_card_across_graph_breaks(launches):
    def shifted(x):
        assert x.is_cuda
        x = x + torch.arange(4, device="cuda") + x.new_ones(4, device=x.device)
        torch._dynamo.graph_break()
        return x + torch.ones(4).to("cuda") if x.device.type == "cuda" and not x.is_cpu else x

    got = torch.compile(shifted, mode="reduce-overhead")(torch.zeros(4, device="cuda"))
    assert (got.device.type, got.tolist()) == ("cuda", [2, 3, 4, 5])
    assert launches


def test_operators_that_are_left_to_torch(launches):
    def layer(x, weight):
        return F.conv2d(F.scaled_dot_product_attention(x, x, x), weight).relu()

    inputs = torch.randn(1, 2, 8, 8, device="cuda"), torch.randn(4, 2, 3, 3, device="cuda")
    assert_close(torch.compile(layer)(*inputs), layer(*inputs), atol=1e-2, rtol=1e-2)
    assert launches


def test_a_template(launches):
    a = torch.randint(-4, 4, (32, 32), device="cuda").half()
    assert torch.equal(torch.compile(torch.mm, options={"max_autotune": True})(a, a), a @ a)
    assert any(name.startswith("triton_") for name in launches)


def test_saved_output_code(tmp_path):
    compiled = torch.compile(lambda x: x * 3 + 1)
    _, (code,) = run_and_get_code(compiled, torch.ones(4, device="cuda"))
    assert compiled(torch.ones(5, device="cuda")[1:]).tolist() == [4] * 4  # which is not aligned
    assert not compiled(torch.ones(4)).is_cuda
    (tmp_path / "output_code.py").write_text(code)
    use = "import torch, output_code as c; print(c.call([torch.ones(4, device='cuda')])[0].tolist())"
    done = subprocess.run(
        [sys.executable, "-c", use], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.stdout == "[4.0, 4.0, 4.0, 4.0]\n", done.stderr


def test_a_graph_of_numbers_alone():
    assert torch.compile(lambda x, n: (x, n * 2), dynamic=True)(torch.ones(4, device="cuda"), 3)[1] == 6
