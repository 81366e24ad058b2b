"""Random numbers, for a card of 21 SMs. The floats are those that GPUs printed in public bug reports."""

import pytest
import torch
import triton
import triton.language as tl

THREADS = 21 * 2048


def printed(*numbers):
    return pytest.approx(numbers, abs=6e-5)


def test_uniform_numbers():
    """pytorch/pytorch#47347"""
    torch.manual_seed(0)
    assert torch.rand(5, device="cuda").tolist() == printed(0.3990, 0.5167, 0.0249, 0.9401, 0.9459)


def test_two_draws_in_a_range():
    """mrdbourke/pytorch-deep-learning#759"""
    torch.manual_seed(42)
    layer = torch.nn.Linear(1, 1, device="cuda")
    assert [layer.weight.item(), layer.bias.item()] == printed(0.2259, 0.9754)


def test_more_normal_numbers_than_threads():
    """pytorch/pytorch#158398"""
    x = torch.randn(64, 2048, device="cuda", generator=torch.Generator("cuda").manual_seed(42))
    assert x[[0, 1, 2, -3, -2, -1], 0].tolist() == printed(0.1940, -0.4574, 1.1346, -0.4861, 0.7881, -1.2356)
    assert x[[0, 1, 2, -3, -2, -1], -1].tolist() == printed(
        -0.8932, -1.2535, -0.6955, 0.1318, -0.4091, -0.0282
    )


def test_a_second_turn_is_a_second_draw():
    torch.manual_seed(1)
    whole, after = torch.rand(5 * THREADS, device="cuda"), torch.rand(3, device="cuda")
    torch.manual_seed(1)
    parts = [torch.rand(size, device="cuda") for size in (4 * THREADS, THREADS, 3)]
    assert torch.equal(torch.cat([whole, after]), torch.cat(parts))


def test_numbers_follow_the_order_of_memory():
    torch.manual_seed(2)
    expected = torch.rand(6, 10, device="cuda")
    for tensor in (torch.empty(6, 10, device="cuda").T, torch.empty(12, 30, device="cuda")[::2, ::3].T):
        torch.manual_seed(2)
        assert torch.equal(tensor.uniform_().T, expected)


def test_halves_stay_below_one():
    torch.manual_seed(3)
    rounded = torch.rand(5000, device="cuda").bfloat16()
    torch.manual_seed(3)
    assert rounded.max() == 1
    assert torch.equal(torch.rand(5000, device="cuda", dtype=torch.bfloat16), rounded % 1)


@triton.jit
def first_words(out, seed):
    thread = tl.arange(0, 64)
    zero = 0 * thread
    high, low, _, _ = tl.philox(seed, zero, zero, thread, zero)
    tl.store(out + 2 * thread, high)
    tl.store(out + 2 * thread + 1, low)


@pytest.mark.parametrize(("start", "stop", "words"), [(-7, 1000, 1), (-(2**50), 2**51, 2)])
def test_integers_are_remainders_of_tritons_philox(start, stop, words):
    out = torch.empty(64, 2, dtype=torch.int64, device="cuda")
    first_words[(1,)](out, 2**40 + 3)
    torch.manual_seed(2**40 + 3)
    wide = [(high << 32 | low) >> 32 * (2 - words) for high, low in out.tolist()]
    assert torch.randint(start, stop, (64,), device="cuda").tolist() == [
        start + n % (stop - start) for n in wide
    ]


def test_torch_still_refuses_a_wrong_range():
    with pytest.raises(RuntimeError, match="less than"):
        torch.randint(5, 5, (3,), device="cuda")
    with pytest.raises(RuntimeError, match="std"):
        torch.empty(3, device="cuda").normal_(0, -1)
