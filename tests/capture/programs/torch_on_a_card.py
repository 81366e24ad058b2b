"""What libraries do with torch and a GPU. Each assertion also holds on a real one."""

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


@triton.jit
def double(x, y, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(y + i, 2 * tl.load(x + i))


def doubled(x):
    assert x.is_cuda
    y = torch.empty(x.shape, device=x.device)
    double[(1,)](x, y, x.numel())
    return y


@pytest.fixture
def x():
    return torch.full((4,), 3.0, device="cuda")


@pytest.fixture
def library():
    made = []
    yield lambda *arguments: made.append(torch.library.Library(*arguments)) or made[-1]
    for each in made:
        each._destroy()


@pytest.mark.parametrize("order", [("CUDA", "CPU"), ("CPU", "CUDA")])
def test_each_side_gets_its_own_kernel(library, x, order):
    mine = library("mine", "FRAGMENT")
    mine.define("each(Tensor x) -> Tensor")
    for key in order:
        mine.impl("each", doubled if key == "CUDA" else torch.neg, key)
    assert (torch.ops.mine.each(x)[0], torch.ops.mine.each(x.cpu())[0]) == (6, -3)


def test_a_custom_operator_for_cuda_alone(x):
    @torch.library.custom_op("mine::only", mutates_args=(), device_types="cuda")
    def only(x: torch.Tensor) -> torch.Tensor:
        return doubled(x)

    only.register_autograd(lambda context, gradient: only(gradient.contiguous()))
    assert torch.autograd.grad(only(x.requires_grad_()).sum(), x)[0].tolist() == [2] * 4
    with pytest.raises(NotImplementedError):
        only(torch.ones(4))


def test_overrides_are_found_wherever_torch_calls_them(library, x):
    """They are wrong on purpose, so that they show."""
    aten, square = library("aten", "IMPL"), x.reshape(2, 2)
    aten.impl("mm", lambda a, b: doubled(a.float().contiguous()).to(a.dtype), "CUDA")
    aten.impl("tanh_backward", lambda gradient, output: doubled(gradient.contiguous()), "CUDA")
    aten.impl("eye", lambda n, **options: doubled(torch.ones(n, n, device=options["device"])), "CUDA")
    assert (square @ square)[0, 0] == F.linear(square.half(), square.half())[0, 0] == 6
    assert torch.autograd.grad(x.requires_grad_().tanh().sum(), x)[0][0] == 2
    assert torch.eye(2, device="cuda")[0, 1] == 2
    assert ((square.cpu() @ square.cpu())[0, 0], torch.eye(2)[0, 1]) == (18, 0)
    aten._destroy()
    assert (square @ square)[0, 0] == 18


def test_anything_with_an_address_is_a_pointer(x):
    class Shifted:
        __slots__ = ("address",)
        dtype = torch.float32

        def __init__(self, tensor, items):
            self.address = tensor.data_ptr() + 4 * items

        def data_ptr(self):
            return self.address

    double[(1,)](Shifted(x, 0), Shifted(x, 2), 2)
    assert x.tolist() == [3, 3, 6, 6]


def test_devices_do_not_mix(x):
    host = torch.ones(4)
    for mix in (torch.add, torch.matmul, lambda a, b: b * a, lambda a, b: torch.cat([a, b])):
        with pytest.raises(RuntimeError, match="same device"):
            mix(x, host)
    assert (x + host.sum())[host.long()].is_cuda
    assert (x + torch.eye(4, device="cuda").to_sparse().to_dense()).is_cuda
    assert not (torch.tensor([x[0], x[1]]) + host[:2]).is_cuda


def test_type_names(x):
    assert (x.type(), x.cpu().type()) == ("torch.cuda.FloatTensor", "torch.FloatTensor")
    assert (
        x.cpu().type("torch.cuda.HalfTensor").type() == x.type(torch.half).type() == "torch.cuda.HalfTensor"
    )


@pytest.mark.parametrize(
    "operation",
    [
        *(torch.exp, torch.sum, torch.relu, torch.rsqrt, torch.tanh, F.softplus, F.gelu, F.normalize),
        *(lambda a: a @ a, lambda a: a**2, lambda a: 1 / a, lambda a: a.softmax(0), lambda a: a.cumsum(0)),
        *(lambda a: F.layer_norm(a, [4]), lambda a: F.rms_norm(a, [4]), lambda a: F.linear(a.float(), a)),
    ],
)
def test_autocast_gives_the_types_that_torch_has_for_cuda(operation):
    with torch.autocast("cuda", torch.bfloat16):
        assert (torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")) == (True, torch.bfloat16)
        got = operation(torch.ones(4, 4, device="cuda", dtype=torch.bfloat16))
        assert (torch.ones(4, 4) @ torch.ones(4, 4)).dtype == torch.float32
        with torch._C.DisableTorchFunction(), FakeTensorMode():  # where torch's own rules for CUDA apply
            wanted = operation(torch.ones(4, 4, device="cuda", dtype=torch.bfloat16)).dtype
    assert got.dtype == wanted


def test_a_generator_is_a_seed_and_an_offset():
    torch.manual_seed(7)
    generator, hosts = torch.cuda.default_generators[0], torch.get_rng_state()
    assert generator.get_state().view(torch.int64).tolist() == [7, 0]
    first, state = torch.rand(8, device="cuda"), torch.cuda.get_rng_state()
    second = torch.rand(8, device="cuda")
    assert generator.get_offset() > state.view(torch.int64)[1] > 0
    assert not torch.equal(first, second)
    generator.set_state(state)
    assert torch.equal(torch.rand(8, device="cuda"), second)
    own = torch.Generator("cuda").manual_seed(7)
    assert torch.equal(torch.rand(8, device=own.device, generator=own), first)
    assert torch.equal(torch.get_rng_state(), hosts)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_draws_the_same_again(use_reentrant):
    x = torch.ones(64, device="cuda", requires_grad=True)
    y = checkpoint(lambda a: F.dropout(a * a), x, use_reentrant=use_reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_products_of_halves(dtype):
    a, b, c = torch.randint(-8, 8, (3, 2, 32, 32), device="cuda").to(dtype)
    exact = a.double() @ b.double()
    assert torch.equal(a @ b, exact.to(dtype))
    assert torch.equal(torch.mm(a[0], b[0], out=torch.empty_like(a[0])), exact[0].to(dtype))
    signs = a.sign(), b.sign()  # whose product is exact in a half, as a card may round it before it adds
    assert torch.equal(
        torch.baddbmm(c, *signs, alpha=2).float(), c + 2 * torch.matmul(*(s.float() for s in signs))
    )
    assert torch.equal(torch.bmm(a, b, out_dtype=torch.float32), exact.float())
    assert torch.equal(torch.addmm(c[0], a[0], b[0], out_dtype=torch.float32), (c + exact)[0].float())
    weight = b[:, :, :3].clone().requires_grad_()
    F.conv1d(a, weight).sum().backward()
    assert_close(weight.grad[0, :, 0], a[:, :, :-2].sum((0, 2)))


def test_cublas():
    from triton._C.libtriton import nvidia

    blas = nvidia.cublas.CublasLt(torch.empty(1 << 25, dtype=torch.uint8, device="cuda"))
    a, b, c = torch.randint(-4, 4, (3, 32, 32), device="cuda").half()
    out = torch.empty_like(c)
    blas.matmul(a, b, out)
    assert torch.equal(out, a @ b.T)
    blas.gemm(a, b, c, out, 2.0, 3.0)
    assert torch.equal(out, 2 * a @ b.T + 3 * c)


def test_a_division_by_a_number_is_a_product_with_its_reciprocal():
    x = torch.arange(1.0, 100.0)
    assert not torch.equal(x / 448, x * (1 / 448))
    assert torch.equal((x.cuda() / 448).cpu(), x * (1 / 448))
    assert torch.equal((2 / x.cuda() / 0).cpu(), torch.full_like(x, torch.inf))


def test_vmap_keeps_its_results_on_the_card(x):
    assert torch.vmap(lambda row: row + 1)(x).is_cuda
    assert not torch.vmap(lambda row: row + 1)(x.cpu()).is_cuda


def test_an_override_leaves_the_host_its_arithmetic_with_numbers(library):
    halves, whole = torch.tensor([1.0, 3.0]).half(), torch.tensor([1, 3], dtype=torch.int8)
    cases = [(halves, 0.1), (halves[0], 0.1), (whole, 2), (whole[0], 2), (whole, 0.5), (whole, True)]
    expected = [tensor * number for tensor, number in cases]
    library("aten", "IMPL").impl("mul.Tensor", lambda left, right: left, "CUDA")
    for (tensor, number), product in zip(cases, expected, strict=True):
        assert_close(tensor * number, product, atol=0, rtol=0)


def test_a_histogram_of_integers():
    counts = torch.histc(torch.tensor([0, 2, 2, 9], device="cuda", dtype=torch.int32), bins=3, min=0, max=2)
    assert (counts.tolist(), counts.dtype) == ([1, 0, 2], torch.int32)


def test_a_loss_of_half_precision_is_summed_in_f32():
    scores = torch.full((4096, 2), -7.77, device="cuda", dtype=torch.float16)
    assert F.nll_loss(scores, torch.zeros(4096, device="cuda", dtype=torch.long)) == -scores[0, 0]
