"""Each way in which the IR leaves an element open. Those beside it are still judged."""

import numpy as np

from devices.interpreter.fragments import f32, i32, run, share_refused, y_of

# 6 / 3 is approximated, so it may fall on either side of 2. The others are far from it.
QUOTIENTS = {"x": f32(6, 1, 100, 7), "z": f32(3, 3, 3, 3)}
NEAR_TWO = """
    %q = arith.divf %x, %z : $x
    %two = arith.constant dense<2.0> : $x
    %below = arith.cmpf olt, %q, %two : $x"""


def assert_open(reading, expected, cause, line=None):
    assert reading.undetermined.tolist() == [bool(each) for each in expected]
    ((_, text, at),) = reading.causes()
    assert cause in text
    assert at == line
    assert share_refused(reading, reading.values + 1000) == 1 - np.mean(expected)


def test_a_masked_load_with_no_other():
    body = """
        %live = arith.constant dense<[true, false, true, true]> : tensor<4xi1>
        %v = tt.load %x_at, %live : $x_at
        %y = arith.addi %v, %v : $x"""
    assert_open(y_of(body, x=i32(1, 2, 3, 4)), [0, 1, 0, 0], "no `other`", 2)


def test_a_near_tie_that_picks_a_value():
    y = y_of(f"{NEAR_TWO}\n%y = arith.select %below, %x, %z : tensor<4xi1>, $x", **QUOTIENTS)
    assert [share_refused(y, f32(first, 1, 3, 3)) for first in (6, 3)] == [0, 0]
    assert share_refused(y, f32(3, 3, 100, 7)) == 0.75


def test_a_near_tie_that_picks_an_integer():
    body = "%q = arith.divf %x, %z : $x\n%y = arith.fptosi %q : $x to $y"
    assert_open(y_of(body, i32(0, 0, 0, 0), **QUOTIENTS), [1, 0, 0, 0], "near tie", 2)


OWN_QUOTIENT = """
    %me = tt.get_program_id x : i32  %from = tt.addptr %x_base, %me : !tt.ptr<f32>, i32
    %to = tt.addptr %y_base, %me : !tt.ptr<i32>, i32  %v = tt.load %from : !tt.ptr<f32>
    %three = arith.constant 3.0 : f32  %two = arith.constant 2.0 : f32  %q = arith.divf %v, %three : f32
    %above = arith.cmpf ogt, %q, %two : f32"""


def test_a_near_tie_that_picks_a_branch():
    body = f"{OWN_QUOTIENT}\nscf.if %above {{ tt.store %to, %me : !tt.ptr<i32> }}"
    y = run(body, grid=4, x=QUOTIENTS["x"], y=i32(9, 9, 9, 9))["y"]
    assert_open(y, [1, 0, 0, 0], "near tie", 4)
    assert y.values[1:].tolist() == [9, 2, 3]


def test_a_near_tie_that_picks_an_early_return():
    body = f"""{OWN_QUOTIENT}
        cf.cond_br %above, ^work, ^skip
        ^skip: tt.return
        ^work: tt.store %to, %me : !tt.ptr<i32>"""
    assert_open(run(body, grid=4, x=QUOTIENTS["x"], y=i32(9, 9, 9, 9))["y"], [1, 0, 0, 0], "near tie", 4)


def test_a_near_tie_that_picks_an_address_leaves_its_buffer_open():
    body = f"""{OWN_QUOTIENT}
        %step = arith.extui %above : i1 to i32  %moved = tt.addptr %to, %step : !tt.ptr<i32>, i32
        tt.store %moved, %me : !tt.ptr<i32>"""
    readings = run(body, x=QUOTIENTS["x"], y=i32(9, 9))
    assert_open(readings["y"], [1, 1], "near tie", 4)
    assert not readings["x"].undetermined.any()


def test_a_tie_that_a_combiner_does_not_break():
    body = """
        %v, %y = "tt.reduce"(%x, %z) <{axis = 1 : i32}> ({
        ^bb0(%a: f32, %i: i32, %b: f32, %j: i32):
          %wins = arith.cmpf ogt, %a, %b : f32
          %best = arith.select %wins, %a, %b : f32
          %at = arith.select %wins, %i, %j : i32
          tt.reduce.return %best, %at : f32, i32
        }) : ($x, $z) -> (tensor<2xf32>, $y)"""
    x, z = f32(1, 5, 2, 5, 1, 1, 7, 3).reshape(2, 4), np.tile(i32(0, 1, 2, 3), (2, 1))
    y = y_of(body, i32(0, 0), x=x, z=z)
    assert_open(y, [1, 0], "the order in which a combiner", 1)
    assert y.values[1] == 2


def test_the_order_of_atomics():
    body = """
        %me = tt.get_program_id x : i32  %one = arith.constant 1 : i32
        %ticket = tt.atomic_rmw add, relaxed, gpu, %x_base, %one : (!tt.ptr<i32>, i32) -> i32
        %to = tt.addptr %y_base, %me : !tt.ptr<i32>, i32  tt.store %to, %ticket : !tt.ptr<i32>"""
    readings = run(body, grid=3, x=i32(0), y=i32(9, 9, 9, 9))
    assert_open(readings["y"], [1, 1, 1, 0], "order")
    assert (readings["x"].values.tolist(), readings["x"].undetermined.any()) == ([3], False)


def test_lanes_that_store_different_values_to_one_address():
    body = "%to = tt.addptr %y_0, %z : $y_at, $z\ntt.store %to, %x : $y_at"
    y = run(body, x=i32(1, 2, 3, 3), z=i32(0, 0, 1, 1), y=i32(9, 9, 9, 9))["y"]
    assert_open(y, [1, 0, 0, 0], "different values stored to one address", 2)


def test_a_bound_so_wide_that_zero_would_pass():
    y = y_of(f"{NEAR_TWO}\n%y = arith.subf %q, %two : $x", **QUOTIENTS)
    assert_open(y, [1, 0, 0, 0], "zero would pass")


def test_an_inexact_float_near_a_pole():
    body = f"{NEAR_TWO}\n%gap = arith.subf %q, %two : $x\n%y = arith.divf %x, %gap : $x"
    assert_open(y_of(body, **QUOTIENTS), [1, 0, 0, 0], "pole", 5)


def test_the_bits_of_an_inexact_float():
    body = "%e = math.exp %x : $x\n%y = tt.bitcast %e : $x -> $y"
    assert_open(y_of(body, i32(0, 0), x=f32(1, -np.inf)), [1, 0], "bits of an inexact float", 2)


def test_a_reshape_that_may_reorder():
    y = y_of("%y = tt.reshape %x allow_reorder : $x -> $y", i32(0, 0, 0, 0), x=i32(1, 2, 3, 4).reshape(2, 2))
    assert_open(y, [1, 1, 1, 1], "an order of elements", 1)


def test_an_address():
    body = "%y = tt.ptr_to_int %x_at : $x_at -> $y"
    assert_open(y_of(body, np.zeros(2, np.int64), x=i32(1, 2)), [1, 1], "the address of a buffer", 1)


def test_the_rest_of_the_chunk_in_which_a_descriptors_row_ends():
    """An H100 writes it."""
    body = """
        %c0 = arith.constant 0 : i32  %c1 = arith.constant 1 : i32  %c6 = arith.constant 6 : i32
        %unit = arith.constant 1 : i64  %row = arith.constant 16 : i64
        %d = tt.make_tensor_descriptor %y_base, [%c1, %c6], [%row, %unit] : <i32>, <2x16xsi32>
        tt.descriptor_store %d[%c0, %c0], %x : !tt.tensordesc<2x16xsi32>, $x"""
    y = run(body, x=np.ones((2, 16), np.int32), y=np.zeros((2, 16), np.int32))["y"]
    assert np.flatnonzero(y.undetermined).tolist() == [6, 7]
    assert np.flatnonzero(y.values).tolist() == [0, 1, 2, 3, 4, 5]
