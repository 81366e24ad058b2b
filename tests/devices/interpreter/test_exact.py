"""What has one answer, against Python's integers and fractions, ml_dtypes and torch."""

import itertools
import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import torch

from devices.interpreter.fragments import (
    BF16,
    E4M3,
    E5M2,
    assert_exactly,
    combining,
    f32,
    i32,
    run,
    share_refused,
    y_of,
)
from ttlit.base.errors import CannotJudge

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FLOATS = (np.float16, BF16, np.float32, np.float64)


def any_bits(dtype, count=512, seed=0):
    return (
        np.random.default_rng(seed).integers(0, 256, count * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    )


def towards_zero(a, b):
    return math.trunc(Fraction(a, b))


# Whether each takes its operands as signed, and what it gives.
INTEGER_OPERATIONS = {
    "arith.addi": (True, operator.add),
    "arith.subi": (True, operator.sub),
    "arith.muli": (True, operator.mul),
    "arith.xori": (True, operator.xor),
    "arith.andi": (True, operator.and_),
    "arith.ori": (True, operator.or_),
    "arith.maxsi": (True, max),
    "arith.minui": (False, min),
    "arith.divsi": (True, towards_zero),
    "arith.divui": (False, operator.floordiv),
    "arith.floordivsi": (True, operator.floordiv),
    "arith.ceildivsi": (True, lambda a, b: math.ceil(Fraction(a, b))),
    "arith.remsi": (True, lambda a, b: a - b * towards_zero(a, b)),
    "arith.remui": (False, operator.mod),
    "arith.shli": (False, operator.lshift),
    "arith.shrsi": (True, operator.rshift),
    "arith.shrui": (False, operator.rshift),
    "tt.mulhiui": (False, None),
}


@pytest.mark.parametrize("bits", [8, 32, 64])
@pytest.mark.parametrize("name", INTEGER_OPERATIONS)
def test_integers(name, bits):
    is_signed, function = INTEGER_OPERATIONS[name]
    function = function or (lambda a, b: a * b >> bits)
    x, z = any_bits(f"int{bits}"), any_bits(f"int{bits}", seed=1)
    z = (
        z % bits
        if ".sh" in name
        else np.where((z >> bits // 2) + 1 >> 1 == 0, 3, z >> bits // 2).astype(z.dtype)
    )
    a, b = (each.view(f"{'int' if is_signed else 'uint'}{bits}").tolist() for each in (x, z))
    expected = np.array([each % 2**bits for each in map(function, a, b)], f"uint{bits}")
    assert_exactly(y_of(f"%y = {name} %x, %z : $x", x=x, z=z), expected)


def nearest(exact, dtype):
    """Rounds a Fraction once, to nearest with ties to even."""
    limits, size = ml_dtypes.finfo(dtype), abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > size
    step = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    rounded = round(exact / step) * step
    return float(rounded) if abs(rounded) <= float(limits.max) else math.inf * (1 if exact > 0 else -1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("arith.addf %x, %z", lambda a, b, _: a + b),
        ("arith.subf %x, %z", lambda a, b, _: a - b),
        ("arith.mulf %x, %z", lambda a, b, _: a * b),
        ("tt.precise_divf %x, %z", lambda a, b, _: a / b),
        ("math.fma %x, %z, %w", lambda a, b, c: a * b + c),
    ],
)
def test_a_lone_ieee_operation_is_rounded_once(text, function, dtype):
    chance = np.random.default_rng(0)
    x, z, w = (
        np.concatenate([any_bits(dtype, 128, n), chance.normal(size=128).astype(dtype)]) for n in range(3)
    )
    x, z, w = (np.where(np.isfinite(each) & (each != 0), each, dtype(1)) for each in (x, z, w))
    exact = map(function, *(map(Fraction, each.astype(np.float64).tolist()) for each in (x, z, w)))
    assert_exactly(y_of(f"%y = {text} : $x", x=x, z=z, w=w), [nearest(each, dtype) for each in exact])


NARROWINGS = itertools.product(FLOATS, (*FLOATS, E4M3, E5M2))


@pytest.mark.parametrize(("source", "result"), [(a, b) for a, b in NARROWINGS if a(0).nbytes > b(0).nbytes])
def test_a_narrowing_cast_is_exact(source, result):
    steps = np.sort(np.nan_to_num(any_bits(result, 256).astype(np.float64), posinf=1, neginf=1))
    ties = steps + 2.0 ** (np.frexp(steps)[1] - 2.0 - ml_dtypes.finfo(result).nmant)
    x = np.concatenate([ties, ties * (1 + 2.0**-40)]).astype(source)
    x = np.where(np.abs(x.astype(np.float64)) <= float(ml_dtypes.finfo(result).max), x, source(1))
    text = (
        "tt.fp_to_fp %x, rounding = rtne : $x -> $y"
        if result in (E4M3, E5M2)
        else "arith.truncf %x : $x to $y"
    )
    y = y_of(f"%y = {text}", x.astype(result), x=x)
    expected = np.array([nearest(Fraction(each), result) for each in x.astype(np.float64).tolist()])
    assert_exactly(y, expected)
    one_ulp_off = (y.values.view(f"u{y.values.itemsize}") ^ 1).view(result)
    assert share_refused(y, one_ulp_off) == 1


def test_a_cast_towards_zero_drops_bits():
    x = np.nan_to_num(any_bits(np.float32))
    y = y_of("%y = tt.fp_to_fp %x, rounding = rtz : $x -> $y", x.astype(BF16), x=x)
    assert_exactly(y, (x.view(np.uint32) >> 16).astype(np.uint16).view(BF16))


@pytest.mark.parametrize("dtype", [np.float32, BF16, np.float64])
def test_a_long_integer_is_rounded_once(dtype):
    x = np.concatenate([any_bits(np.int64, 60), [2**62 + 2**38 + 1, 2**62 + 2**54 + 1, -(2**63), 2**53 + 1]])
    y = y_of("%y = arith.sitofp %x : $x to $y", x.astype(dtype), x=x)
    assert_exactly(y, [nearest(Fraction(each), dtype) for each in x.tolist()])


def test_the_sign_of_a_zero_counts_unless_something_leaves_it_open():
    x, other_zeros = f32(0, -0.0, 1e-30, -1e-30), np.array([-0.0, 0, -0.0, 0], np.float16)
    narrowed = y_of("%y = arith.truncf %x : $x to $y", other_zeros, x=x)
    assert (share_refused(narrowed, other_zeros), share_refused(narrowed, x)) == (1, 0)
    either = y_of("%y = arith.maxnumf %x, %z : $x", x=x[:2], z=-x[:2])
    assert share_refused(either, x[:2]) == 0


ORDERED = {"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le, "gt": operator.gt}


@pytest.mark.parametrize("predicate", [kind + name for kind in "ou" for name in ORDERED])
def test_float_comparisons(predicate):
    x, z = map(np.ravel, np.meshgrid(*[f32(-1, 0, 1, np.nan)] * 2))
    body = f"%c = arith.cmpf {predicate}, %x, %z : $x\n%y = arith.extui %c : tensor<16xi1> to $y"
    expected = np.where(np.isnan(x + z), predicate[0] == "u", ORDERED[predicate[1:]](x, z))
    assert_exactly(y_of(body, i32(*range(16)), x=x, z=z), expected)


@pytest.mark.parametrize(
    ("operation", "function"),
    [
        ("arith.addi", torch.cumsum),
        ("arith.muli", torch.cumprod),
        ("arith.maxsi", lambda *a: torch.cummax(*a)[0]),
    ],
)
@pytest.mark.parametrize("axis", [0, 1])
def test_integer_scans_and_reductions(operation, function, axis):
    x = any_bits(np.int32, 128).reshape(8, 16) | 1
    expected = function(torch.from_numpy(x), axis).to(torch.int32).numpy()
    assert_exactly(y_of(combining("scan", operation, "i32", axis), x=x), expected)
    total = expected.take(-1, axis)
    assert_exactly(y_of(combining("reduce", operation, "i32", axis), total, x=x), total)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_keeps_the_order_of_a_combiner_that_does_not_commute(reverse):
    x, z = any_bits(np.int32, 32) | 1, any_bits(np.int32, 32, 1)
    body = f"""
        %w, %y = "tt.scan"(%x, %z) <{{axis = 0 : i32, reverse = {str(reverse).lower()}}}> ({{
        ^bb0(%a: i32, %b: i32, %c: i32, %d: i32):
          %gain = arith.muli %a, %c : i32
          %kept = arith.muli %b, %c : i32
          %state = arith.addi %kept, %d : i32
          tt.scan.return %gain, %state : i32, i32
        }}) : ($x, $x) -> ($x, $x)"""
    way = slice(None, None, -1 if reverse else 1)
    steps = zip(x.tolist()[way], z.tolist()[way], strict=True)
    states = list(itertools.accumulate(steps, lambda s, step: (s * step[0] + step[1]) % 2**32, initial=0))
    assert_exactly(y_of(body, x=x, z=z), np.array(states[1:][way], np.uint32))


def test_gather_and_histogram():
    x, index = any_bits(np.int32, 64).reshape(8, 8), any_bits(np.int32, 32, 1).reshape(8, 4) & 7
    gathered = y_of("%y = tt.gather %x[%z] {axis = 1 : i32} : ($x, $z) -> $y", index, x=x, z=index)
    assert_exactly(gathered, torch.from_numpy(x).gather(1, torch.from_numpy(index).long()))
    counted = y_of("%y = tt.histogram %x : $x -> $y", i32(0, 0, 0, 0), x=i32(3, 0, 3, 9, -1, 1, 3, 4))
    assert_exactly(counted, [1, 1, 0, 3])


@pytest.mark.parametrize(
    ("dtype", "total"), [(np.int8, np.int32), (np.float16, np.float32), (np.float32,) * 2]
)
def test_a_dot_of_small_integers_is_exact(dtype, total):
    a, b, c = np.random.default_rng(0).integers(-9, 10, (3, 32, 32))
    body = "%y = tt.dot %a, %b, %x, inputPrecision = tf32 : $a * $b -> $x"
    assert_exactly(y_of(body, a=a.astype(dtype), b=b.astype(dtype), x=c.astype(total)), a @ b + c)


def test_a_scaled_dot_unpacks_fp4_low_half_first():
    chance = np.random.default_rng(0)
    codes, scales = chance.integers(0, 16, (16, 64), np.uint8), chance.integers(125, 130, (16, 2), np.uint8)
    b = chance.integers(-4, 5, (64, 16)).astype(BF16)
    body = """%y = tt.dot_scaled %a scale %s, %b, %x lhs = e2m1 rhs = bf16 {fastMath = false}
              : $a, $s * $b -> $x"""
    y = y_of(body, a=codes[:, ::2] | codes[:, 1::2] << 4, s=scales, b=b, x=np.zeros((16, 16), np.float32))
    by = scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float64).repeat(32, 1)
    assert_exactly(y, (codes.view(ml_dtypes.float4_e2m1fn).astype(np.float64) * by) @ b.astype(np.float64))


def test_calls_loops_and_branches_inside_a_mapped_function():
    steps_to_one = """
        tt.func private @steps(%start: i32) -> i32 {
          %c0 = arith.constant 0 : i32  %c1 = arith.constant 1 : i32  %c3 = arith.constant 3 : i32
          %end:2 = scf.while (%n = %start, %count = %c0) : (i32, i32) -> (i32, i32) {
            %goes_on = arith.cmpi sgt, %n, %c1 : i32
            scf.condition(%goes_on) %n, %count : i32, i32
          } do {
          ^bb0(%n: i32, %count: i32):
            %is_odd = arith.trunci %n : i32 to i1
            %next = scf.if %is_odd -> i32 {
              %tripled = arith.muli %n, %c3 : i32  %up = arith.addi %tripled, %c1 : i32  scf.yield %up : i32
            } else {
              %down = arith.shrsi %n, %c1 : i32  scf.yield %down : i32
            }
            %more = arith.addi %count, %c1 : i32
            scf.yield %next, %more : i32, i32
          }
          tt.return %end#1 : i32
        }"""
    body = """
        %y = "tt.map_elementwise"(%x) <{pack = 1 : i32}> ({
        ^bb0(%a: i32):
          %b = tt.call @steps(%a) : (i32) -> i32
          tt.map_elementwise.return %b : i32
        }) : ($x) -> $x"""
    collatz = [0, 1, 7, 2, 5, 8, 16, 3]  # OEIS A006577
    assert_exactly(y_of(body, functions=steps_to_one, x=i32(*range(1, 9))), collatz)


def test_a_descriptor_pads_what_is_outside_its_tensor():
    x = np.arange(64, dtype=np.float32).reshape(8, 8)
    body = """
        %c4 = arith.constant 4 : i32  %c6 = arith.constant 6 : i32
        %c1 = arith.constant 1 : i64  %c8 = arith.constant 8 : i64
        %d = tt.make_tensor_descriptor %x_base, [%c6, %c6], [%c8, %c1] : <f32>, <4x4xf32>
        %y = tt.descriptor_load %d[%c4, %c4] : !tt.tensordesc<4x4xf32> -> $y"""
    assert_exactly(y_of(body, x[:4, :4], x=x), np.pad(x[4:6, 4:6], (0, 2)))


@pytest.mark.releases
def test_a_block_pointer_pads_the_axes_that_it_checks():
    x = np.arange(64, dtype=np.float32).reshape(8, 8)
    body = """
        %c2 = arith.constant 2 : i32  %c1 = arith.constant 1 : i64
        %c6 = arith.constant 6 : i64  %c8 = arith.constant 8 : i64
        %p = tt.make_tensor_ptr %x_base, [%c6, %c6], [%c8, %c1], [%c2, %c2] {order = array<i32: 1, 0>} : <$y>
        %q = tt.advance %p, [%c2, %c2] : <$y>
        %y = tt.load %q {boundaryCheck = array<i32: 1>, padding = 1 : i32} : !tt.ptr<$y>"""
    assert_exactly(y_of(body, x[:4, :4], x=x, triton="3.6.0"), np.pad(x[4:, 4:6], [(0, 0), (0, 2)]))


def test_atomics_that_commute_have_one_result():
    index = any_bits(np.int32, 64) & 3
    body = """
        %bins = tt.splat %y_base : !tt.ptr<i32> -> $x_at
        %chosen = tt.addptr %bins, %z : $x_at, $z
        %old = tt.atomic_rmw add, relaxed, gpu, %chosen, %x : ($x_at, $x) -> $x"""
    y = run(body, grid=3, x=i32(*range(64)), z=index, y=i32(5, 5, 5, 5))["y"]
    assert_exactly(y, 5 + 3 * np.bincount(index, np.arange(64)))


def test_inline_ptx_is_given_packs():
    x = any_bits(np.uint8, 64)
    body = """%y = tt.elementwise_inline_asm "and.b32 $0, $1, 0x0f0f0f0f;"
              {constraints = "=r,r", packed_element = 4 : i32, pure = true} %x : $x -> $x"""
    assert_exactly(y_of(body, x=x), x & 15)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (
            'tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "f"} : ($x) -> $x',
            "`f`",
        ),
        ("arith.addf %x, %x fastmath<reassoc> : $x", "`arith.addf` with `fastmath` reassoc"),
        (
            'tt.elementwise_inline_asm "mov.u32 $0, %laneid;" '
            '{constraints = "=r,r", packed_element = 1 : i32, pure = true} %x : $x -> $x',
            "%laneid",
        ),
    ],
)
def test_what_it_lacks_is_named_at_its_line(text, named):
    with pytest.raises(CannotJudge, match=named) as caught:
        y_of(f"%unused = arith.constant 0 : i32\n%y = {text}", x=f32(1, 2))
    assert caught.value.line == 2
