"""Each kind of undefined behaviour is named at its line, but only where it has an effect."""

import numpy as np
import pytest

from devices.interpreter.fragments import assert_exactly, f32, fault_of, i32, run

X, Z = i32(8, -(2**31), 2**30, 5), i32(2, 1, 1, 1)
# Each has a fault in its last element alone.
POISONS = {
    "a division by zero": ("arith.remui %x, %z : $x", X, i32(1, 1, 1, 0)),
    "a signed division that overflows": ("arith.divsi %x, %z : $x", X[[0, 2, 3, 1]], i32(1, 1, -1, -1)),
    "a shift by the type's width or more": ("arith.shli %x, %z : $x", X, i32(0, 1, 31, 32)),
    "an overflow that `nsw`": ("arith.addi %x, %z overflow<nsw> : $x", X, i32(1, 1, 1, 2**31 - 5)),
    "the integer type cannot hold": ("arith.fptosi %x : $x to $y", f32(0.5, -(2**31), 7, 2**31), Z),
    "a gather from outside": ("tt.gather %x[%z] {axis = 0 : i32} : ($x, $z) -> $y", X, i32(0, 3, 1, 4)),
    "`tt.divisibility`": (
        "arith.addi %x, %z {tt.divisibility = dense<4> : tensor<1xi32>} : $x",
        4 * Z,
        i32(0, 4, 8, 2),
    ),
    "`tt.contiguity`": (
        "arith.addi %x, %z {tt.contiguity = dense<4> : tensor<1xi32>} : $x",
        0 * Z,
        i32(4, 5, 6, 8),
    ),
    "`tt.constancy`": (
        "arith.addi %x, %z {tt.constancy = dense<2> : tensor<1xi32>} : $x",
        0 * Z,
        i32(7, 7, 3, 4),
    ),
}


@pytest.mark.parametrize("cause", POISONS)
def test_poison_that_reaches_an_output(cause):
    text, x, z = POISONS[cause]
    failure = fault_of(
        f"%unused = arith.constant 0 : i32\n%v = {text}\n%y = arith.xori %v, %z : $y", x=x, z=z, y=Z
    )
    assert (failure.kind, failure.line) == ("undefined", 2)
    assert cause in failure.message
    assert "the output `y`" in failure.message


@pytest.mark.parametrize("cause", POISONS)
def test_poison_that_is_masked_off_is_harmless(cause):
    text, x, z = POISONS[cause]
    body = f"""
        %v = {text}
        %live = arith.constant dense<[true, true, true, false]> : tensor<4xi1>
        tt.store %y_at, %v, %live : $y_at"""
    assert not run(body, x=x, z=z, y=Z)["y"].undetermined.any()


@pytest.mark.parametrize(
    ("use", "text"),
    [
        ("an address", "%p = tt.addptr %y_base, %v : !tt.ptr<i32>, i32  %w = tt.load %p : !tt.ptr<i32>"),
        ("a branch", "%c = arith.trunci %v : i32 to i1  scf.if %c { }"),
        ("a loop's bounds", "scf.for %i = %v to %v step %v : i32 { }"),
        ("a mask", "%c = arith.trunci %v : i32 to i1  %w = tt.load %y_base, %c : !tt.ptr<i32>"),
    ],
)
def test_poison_that_steers(use, text):
    failure = fault_of(f"%v = ub.poison : i32\n{text}", y=Z)
    assert (failure.kind, failure.line) == ("undefined", 1)
    assert f"`ub.poison` reaches {use}" in failure.message
    assert "test.ttir:2" in failure.message


def test_a_false_half_of_a_mask_guards_the_other():
    body = """
        %zero = arith.constant dense<0> : $x
        %rest = arith.remsi %x, %z : $x
        %divides = arith.cmpi eq, %rest, %zero : $x
        %is_safe = arith.cmpi ne, %z, %zero : $x
        %live = arith.andi %is_safe, %divides : tensor<4xi1>
        tt.store %y_at, %x, %live : $y_at"""
    assert_exactly(run(body, x=i32(6, 6, 6, 6), z=i32(3, 0, 4, 1), y=0 * Z)["y"], [6, 0, 0, 6])


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("llvm.intr.assume %no : i1", "undefined", "an assumption is false"),
        ('tt.assert %no, "sorted" : i1', "assertion", "`sorted`"),
        ("scf.for %i = %c0 to %c4 step %c0 : i32 { }", "undefined", "step is 0"),
        (
            "%p = tt.addptr %y_base, %c4 : !tt.ptr<i32>, i32  tt.store %p, %c0 : !tt.ptr<i32>",
            "out of bounds",
            "byte 16 of `y`",
        ),
        (
            "%one = arith.constant 1 : i64  %a = tt.ptr_to_int %y_base : !tt.ptr<i32> -> i64 "
            "%b = arith.addi %a, %one : i64  %p = tt.int_to_ptr %b : i64 -> !tt.ptr<i32> "
            "%v = tt.load %p : !tt.ptr<i32>",
            "misaligned",
            "byte 1 of `y`",
        ),
        (
            "scf.while : () -> () { %v = tt.atomic_cas acquire, gpu, %y_base, %c0, %c4 : "
            "(!tt.ptr<i32>, i32, i32) -> i32  %c = arith.cmpi ne, %v, %c0 : i32  scf.condition(%c) } "
            "do { scf.yield }",
            "deadlock",
            "memory to change",
        ),
    ],
)
def test_faults_that_stop_the_launch(text, kind, words):
    constants = "%no = arith.constant false  %c0 = arith.constant 0 : i32  %c4 = arith.constant 4 : i32"
    failure = fault_of(f"{constants}\n{text}", y=Z)
    assert (failure.kind, failure.line) == (kind, 2)
    assert words in failure.message


COUNT_IN_PLACE = """
    %one = arith.constant 1 : i32
    %old = tt.load %y_base : !tt.ptr<i32>
    %new = arith.addi %old, %one : i32
    tt.store %y_base, %new : !tt.ptr<i32>"""
NEIGHBOUR = """
    %me = tt.get_program_id x : i32  %one = arith.constant 1 : i32
    %next = arith.{way} %me, %one : i32  %from = tt.addptr %y_base, %next : !tt.ptr<i32>, i32
    %v = tt.load %from : !tt.ptr<i32>
    %to = tt.addptr %y_base, %me : !tt.ptr<i32>, i32  tt.store %to, %v : !tt.ptr<i32>"""
STORE_OWN_ID = "%me = tt.get_program_id x : i32\ntt.store %y_base, %me : !tt.ptr<i32>"


@pytest.mark.parametrize(
    ("body", "line"),
    [
        (COUNT_IN_PLACE, 2),
        (NEIGHBOUR.format(way="addi"), 3),
        (NEIGHBOUR.format(way="shrui"), 3),
        (STORE_OWN_ID, 2),
    ],
)
def test_programs_that_race(body, line):
    failure = fault_of(body, grid=4, y=i32(*range(10, 18)))
    assert (failure.kind, failure.line) == ("race", line)


def test_a_race_that_is_allowed_is_undetermined():
    y = run(STORE_OWN_ID, grid=4, allow=["race"], y=Z)["y"]
    assert y.undetermined.tolist() == [True, False, False, False]


def test_programs_may_store_the_same_value_and_share_a_word():
    body = """
        %me = tt.get_program_id x : i32  %seven = arith.constant 7 : i32  %one = arith.constant 1 : i8
        tt.store %x_base, %seven : !tt.ptr<i32>
        %again = tt.load %x_base : !tt.ptr<i32>
        %own = arith.trunci %me : i32 to i8
        %p = tt.addptr %y_base, %me : !tt.ptr<i8>, i32  tt.store %p, %own : !tt.ptr<i8>"""
    readings = run(body, grid=4, x=i32(0), y=np.zeros(4, np.int8))
    assert_exactly(readings["x"], [7])
    assert_exactly(readings["y"], range(4))


def test_a_lock_orders_programs():
    body = f"""
        %c0 = arith.constant 0 : i32  %c1 = arith.constant 1 : i32
        scf.while : () -> () {{
          %held = tt.atomic_cas acquire, gpu, %x_base, %c0, %c1 : (!tt.ptr<i32>, i32, i32) -> i32
          %waits = arith.trunci %held : i32 to i1
          scf.condition(%waits)
        }} do {{ scf.yield }}
        {COUNT_IN_PLACE}
        %was = tt.atomic_rmw exch, release, gpu, %x_base, %c0 : (!tt.ptr<i32>, i32) -> i32"""
    assert_exactly(run(body, grid=9, x=i32(0), y=i32(0))["y"], [9])


def test_what_one_program_computed_serves_the_next_only_if_it_is_the_same():
    body = """
        %id = tt.get_program_id x : i32
        %two = arith.constant 2 : i32
        %half = arith.divui %id, %two : i32
        %distance = arith.subi %id, %two : i32
        %zero = arith.subi %id, %id : i32
        %quotient = arith.divui %zero, %DIVISOR : i32
        %sum = arith.addi %half, %quotient : i32
        %at = tt.addptr %y_base, %id : !tt.ptr<i32>, i32
        tt.store %at, %sum : !tt.ptr<i32>"""
    assert_exactly(run(body.replace("DIVISOR", "two"), grid=4, y=Z)["y"], [0, 0, 1, 1])
    # The third program's quotient has the same bits as the second's.
    assert "a division by zero" in fault_of(body.replace("DIVISOR", "distance"), grid=4, y=Z).message


@pytest.mark.parametrize("rows", [0, -1])
def test_a_descriptor_with_an_empty_axis_may_be_made_but_not_used(rows):
    made = f"""
        %c0 = arith.constant 0 : i32  %c4 = arith.constant 4 : i32  %rows = arith.constant {rows} : i32
        %unit = arith.constant 1 : i64  %row = arith.constant 4 : i64
        %d = tt.make_tensor_descriptor %y_base, [%rows, %c4], [%row, %unit] : <i32>, <1x4xsi32>
    """
    assert_exactly(run(made, x=X[None], y=Z[None])["y"], Z[None])
    used = made + "tt.descriptor_store %d[%c0, %c0], %x : !tt.tensordesc<1x4xsi32>, $x"
    assert "no empty axes" in fault_of(used, x=X[None], y=Z[None]).message
