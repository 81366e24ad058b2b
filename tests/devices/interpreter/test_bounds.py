"""The bounds admit what a right compiler may do, which is simulated here, and refuse small errors."""

import functools

import numpy as np
import pytest
import torch

from devices.interpreter.fragments import BF16, assert_admits, combining, mlir, run, share_refused, y_of

DATA = {
    "normal": lambda chance, shape: chance.normal(size=shape),
    "positive": lambda chance, shape: 1 + chance.random(shape),
    "constant": lambda chance, shape: np.full(shape, 0.1),
    "mixed": lambda chance, shape: chance.normal(size=shape) * 4 ** chance.normal(size=shape).clip(-3, 2),
}


@pytest.fixture
def chance():
    return np.random.default_rng(0)


@pytest.fixture(params=DATA)
def draw(request, chance):
    return lambda *shape, dtype=np.float32: DATA[request.param](chance, shape).astype(dtype)


def wide(array):
    return array.astype(np.float64)


def bracketed(chance, combine, items):
    """In a random tree that keeps their order."""
    items = list(items)
    while len(items) > 1:
        at = chance.integers(len(items) - 1)
        items[at : at + 2] = [combine(items[at], items[at + 1])]
    return items[0]


def off_by(chance, exact, ulps):
    """The furthest f32 that is within so many ulps, on a random side."""
    nearest = exact.astype(np.float32)
    return (nearest.view(np.int32) + chance.choice(np.int32([-ulps, ulps]), nearest.shape)).view(np.float32)


@pytest.mark.parametrize(
    ("dtype", "count"), [(np.float32, 256), (np.float64, 256), (np.float16, 16), (BF16, 4)]
)
def test_a_sum_in_any_order(chance, draw, dtype, count):
    x = draw(count, 256, dtype=dtype)
    y = y_of(combining("reduce", "arith.addf", mlir(dtype)), x[0], x=x)
    in_order = np.sort(wide(x), 0).astype(dtype)
    for terms in (x, in_order, in_order[::-1]):
        assert_admits(y, functools.reduce(np.add, terms), 0.04)
        assert_admits(y, bracketed(chance, np.add, chance.permutation(terms)), 0.04)
    assert share_refused(y, wide(x[1:]).sum(0)) > 0.7


def test_a_running_sum_and_a_product_in_any_order(chance, draw):
    x = draw(64, 32)
    sums = y_of(combining("scan", "arith.addf"), x=x)
    assert_admits(sums, x.cumsum(0))
    assert_admits(sums, [bracketed(chance, np.add, x[: count + 1]) for count in range(64)])
    factors = 1 + x / 64
    product = y_of(combining("reduce", "arith.mulf"), x[0], x=factors)
    assert_admits(product, bracketed(chance, np.multiply, factors))
    assert share_refused(product, factors.prod(0) * 1.0001) == 1


@pytest.mark.parametrize("operation", ["reduce", "scan"])
def test_an_infinite_sum_is_open_only_if_its_other_terms_can_overflow(operation):
    x = np.float16([[-np.inf, -np.inf], [60000, 3], [60000, 4], [1, 1]])
    with np.errstate(all="ignore"):
        assert np.isnan(x[0, 0] + (x[1, 0] + x[2, 0]))
    y = y_of(combining(operation, "arith.addf", "f16"), x if operation == "scan" else x[0], x=x)
    assert y.undetermined.ravel()[-2:].tolist() == [True, False]
    assert y.values.ravel()[-1] == -np.inf


def test_a_loop_whose_reductions_are_joined(draw):
    x = draw(4, 64)
    body = f"""
        %c0 = arith.constant 0 : i32  %c1 = arith.constant 1 : i32  %trips = arith.constant 600 : i32
        %zero = arith.constant dense<0.0> : $y
        %y = scf.for %i = %c0 to %trips step %c1 iter_args(%total = %zero) -> $y : i32 {{
          {combining("reduce", "arith.addf").replace("%y", "%sum")}
          %next = arith.addf %total, %sum : $y
          scf.yield %next : $y
        }}"""
    assert_admits(y_of(body, x[0], x=x), functools.reduce(np.add, [x] * 600).sum(0))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_product_may_be_fused_with_a_sum(draw, dtype):
    x, z, w = (draw(1024, dtype=dtype) for _ in range(3))
    y = y_of(
        "%p = arith.mulf %x, %z : $x\n%n = arith.negf %p : $x\n%y = arith.addf %n, %w : $x", x=x, z=z, w=w
    )
    assert_admits(y, w - x * z)
    assert_admits(y, wide(w) - wide(x) * wide(z))
    assert np.median(y.bound / np.spacing(np.abs(y.values))) <= 2


@pytest.mark.parametrize("name", ["reduce", "scan"])
def test_a_product_may_be_fused_through_a_sum_of_one_term(draw, name):
    x, w = draw(1, 1024), -draw(1, 1024)
    w = w if name == "scan" else w[0]
    through = combining(name, "arith.addf").replace("(%x)", "(%p)").replace("%y =", "%lone =")
    y = y_of(f"%p = arith.mulf %x, %x : $x\n{through}\n%y = arith.addf %lone, %w : $y", w, x=x, w=w)
    assert_admits(y, (x * x + w).reshape(w.shape))
    assert_admits(y, (wide(x) * wide(x) + wide(w)).reshape(w.shape))


@pytest.mark.parametrize(
    ("name", "function", "ulps"),
    [("exp2", torch.exp2, 2), ("log", torch.log, 1), ("rsqrt", torch.rsqrt, 2), ("erf", torch.erf, 2)],
)
def test_an_approximation(chance, name, function, ulps):
    x = np.exp(chance.normal(size=1024) - 1).astype(np.float32)
    y, exact = y_of(f"%y = math.{name} %x : $x", x=x), function(torch.from_numpy(x).double()).numpy()
    assert_admits(y, off_by(chance, exact, ulps))
    assert share_refused(y, off_by(chance, exact, 8)) == 1


def test_errors_add_up_through_a_softmax(chance, draw):
    x = draw(64, 32).clip(-20, 20)
    body = f"""
        %e = math.exp %x : $x
        {combining("reduce", "arith.addf").replace("%y", "%s").replace("%x", "%e").replace("$y", "$z")}
        %row = tt.expand_dims %s {{axis = 0 : i32}} : $z -> tensor<1x32xf32>
        %total = tt.broadcast %row : tensor<1x32xf32> -> $x
        %y = arith.divf %e, %total : $x"""
    y = y_of(body, x=x, z=x[0])
    shares = off_by(chance, np.exp2(wide(x * np.float32(np.log2(np.e)))), 2)
    assert_admits(y, off_by(chance, wide(shares) / bracketed(chance, np.add, shares), 2))
    assert share_refused(y, torch.from_numpy(x).softmax(0).numpy() * 1.00002) == 1


def test_a_subnormal_may_be_flushed_by_an_approximation_but_not_by_a_product():
    x, zeros = np.float32([2.0**-140] * 2), np.zeros(2)
    assert share_refused(y_of("%y = math.sqrt %x : $x", x=x), zeros) == 0
    assert share_refused(y_of("%y = arith.mulf %x, %z : $x", x=x, z=np.float32([1, 4])), zeros) == 1


def cut(numbers, step):
    return np.trunc(numbers / step) * step


def on_tensor_cores(a, b, c, kept_bits=24):
    """Eight products at a time are lined up with the largest term, and truncated. So is their sum."""
    for start in range(0, len(b), 8):
        products = wide(a).T[start : start + 8, :, None] * wide(b)[start : start + 8, None]
        terms = np.concatenate([products, wide(c)[None]])
        total = cut(terms, 2.0 ** (np.frexp(np.abs(terms).max(0))[1] - 1.0 - kept_bits)).sum(0)
        c = cut(total, 2.0 ** (np.frexp(total)[1] - 24.0))
    return c


DOT = "%y = tt.dot %a, %b, %x, inputPrecision = {} : $a * $b -> $x"


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_a_dot_on_tensor_cores(draw, dtype):
    a, b, c = draw(16, 256, dtype=dtype), draw(256, 16, dtype=dtype), draw(16, 16)
    y = y_of(DOT.format("ieee"), a=a, b=b, x=c)
    assert_admits(y, on_tensor_cores(a, b, c))
    assert_admits(y, on_tensor_cores(a[:, ::-1], b[::-1], c))
    assert share_refused(y, (wide(a) @ wide(b) + c) * 1.005) > 0.9


def as_tf32(array, nudge):
    return ((array.view(np.uint32) + nudge) & 0xFFFFE000).view(np.float32)


@pytest.mark.parametrize("is_exact", [True, False])
def test_tf32_may_truncate_or_round_but_ieee_may_not(chance, draw, is_exact):
    a, b, c = draw(16, 64), draw(64, 16), draw(16, 16)
    body = DOT if is_exact else "%r = math.sqrt %a : $a\n" + DOT.replace("%a", "%r")
    y, ieee = (y_of(body.format(each), a=a if is_exact else a * a, b=b, x=c) for each in ("tf32", "ieee"))
    a = a if is_exact else off_by(chance, np.sqrt(wide(a * a)), 1)
    for left in (a, as_tf32(a, 0), as_tf32(a, 0x1000)):
        for right in (b, as_tf32(b, 0), as_tf32(b, 0x1000)):
            assert_admits(y, on_tensor_cores(left, right, c))
    assert share_refused(y, (wide(a) @ wide(b) + c) * 1.01) > 0.85
    assert share_refused(ieee, on_tensor_cores(as_tf32(a, 0), as_tf32(b, 0), c)) > 0.9


def test_a_sum_may_become_the_accumulator_of_a_dot(draw):
    a, b, c = draw(16, 256, dtype=np.float16), draw(256, 16, dtype=np.float16), 1e4 * draw(16, 16)
    body = """
        %zero = arith.constant dense<0.0> : $x
        %d = tt.dot %a, %b, %zero : $a * $b -> $x
        %y = arith.addf %d, %x : $x"""
    y = y_of(body, a=a, b=b, x=c)
    assert_admits(y, on_tensor_cores(a, b, c))
    assert_admits(y, on_tensor_cores(a, b, 0 * c) + c)


def test_atomic_sums_in_any_order(chance, draw):
    x = draw(64, 64)
    body = """
        %me = tt.get_program_id x : i32  %width = arith.constant 64 : i32
        %start = arith.muli %me, %width : i32
        %row = tt.addptr %x_base, %start : !tt.ptr<f32>, i32  %first = tt.splat %row : !tt.ptr<f32> -> $y_at
        %from = tt.addptr %first, %y_i : $y_at, tensor<64xi32>  %terms = tt.load %from : $y_at
        %old = tt.atomic_rmw fadd, relaxed, gpu, %y_at, %terms : ($y_at, $y) -> $y"""
    y = run(body, grid=64, x=x, y=0 * x[0])["y"]
    for terms in (x, np.sort(x, 0), chance.permutation(x)):
        assert_admits(y, functools.reduce(np.add, terms))
    assert share_refused(y, x[1:].sum(0)) > 0.95


def welford(a, b):
    step, count = b[0] - a[0], a[2] + b[2]
    return a[0] + step * (b[2] / count), a[1] + b[1] + step * step * a[2] * (b[2] / count), count


def test_welford_in_any_order(chance):
    x = (3 + chance.normal(size=(512, 16))).astype(np.float32)
    body = """
        %zeros = arith.constant dense<0.0> : $x  %ones = arith.constant dense<1.0> : $x
        %mean, %squares, %count = "tt.reduce"(%x, %zeros, %ones) <{axis = 0 : i32}> ({
        ^bb0(%m: f32, %s: f32, %n: f32, %m2: f32, %s2: f32, %n2: f32):
          %step = arith.subf %m2, %m : f32  %total = arith.addf %n, %n2 : f32
          %share = arith.divf %n2, %total : f32  %move = arith.mulf %step, %share : f32
          %middle = arith.addf %m, %move : f32  %spread = arith.mulf %step, %move : f32
          %between = arith.mulf %spread, %n : f32  %within = arith.addf %s, %s2 : f32
          %both = arith.addf %within, %between : f32
          tt.reduce.return %middle, %both, %total : f32, f32, f32
        }) : ($x, $x, $x) -> ($mean, $mean, $mean)"""
    readings, items = run(body, x=x, mean=x[0], squares=x[0]), [(row, 0 * row, 1 + 0 * row) for row in x]
    for mean, squares, _ in (functools.reduce(welford, items), bracketed(chance, welford, items)):
        assert_admits(readings["mean"], mean)
        assert_admits(readings["squares"], squares)
    assert share_refused(readings["mean"], x.mean(0) * 1.002) == 1
    assert share_refused(readings["squares"], x.var(0) * 512 * 1.01) == 1


def test_a_linear_recurrence_in_any_order(chance):
    decay, x = (1 - chance.random((256, 8)) / 100).astype(np.float32), DATA["positive"](chance, (256, 8))
    x = x.astype(np.float32)
    body = """
        %gain, %y = "tt.scan"(%z, %x) <{axis = 0 : i32, reverse = false}> ({
        ^bb0(%a: f32, %b: f32, %c: f32, %d: f32):
          %both = arith.mulf %a, %c : f32  %kept = arith.mulf %b, %c : f32
          %state = arith.addf %kept, %d : f32
          tt.scan.return %both, %state : f32, f32
        }) : ($x, $x) -> ($x, $x)"""
    y, states = y_of(body, x=x, z=decay), [x[0]]
    for factor, push in zip(decay[1:], x[1:], strict=True):
        states.append(states[-1] * factor + push)
    assert_admits(y, states)
    assert share_refused(y, np.array(states) * 1.0002) == 1
