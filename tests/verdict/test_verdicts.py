"""Every way in which wrong memory must not pass, on each device."""

import pytest

from samples import copy_kernel, copy_test, run_text


@pytest.fixture(params=["emu", pytest.param("cuda", marks=pytest.mark.gpu)])
def run(request, tmp_path):
    return lambda text, **choices: run_text(tmp_path, text, device=request.param, **choices)


def test_a_pass_says_which_device_ran_it(run, request):
    result = run(copy_test())
    assert (result.status, result.exit_status, result.elements) == ("passed", 0, 64)
    assert f"({request.node.callspec.params['run']}" in result.render()


def test_one_wrong_element(run):
    result = run(copy_test(x="arange(64.)", expect="y == where(arange(64) == 37, x + 0.5, x)"))
    report = result.render()
    assert (result.kinds, result.exit_status) == (["mismatch"], 1)
    assert "test.ttir:5: mismatch: `y` is wrong in 1 of 64 elements (1.56%)" in report
    assert "largest error: 0.5 absolute, 0.0133 relative, 131072 ULP" in report
    assert "y[37] is 37.0, expected 37.5" in report
    assert f"|{'.' * 37}#{'.' * 26}|" in report
    assert report.split("\n")[-1].startswith("rerun: ttlit run ")


ALL_TYPES = ["i1", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
ALL_TYPES += ["f16", "bf16", "f32", "f64", "f8E4M3FN", "f8E5M2"]


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type_passes_whole_and_fails_with_one_element_unwritten(run, dtype):
    def test(n):
        x, y = f"randint(0, 2, (64,), dtype={dtype})", f"empty(64, dtype={dtype})"
        text = copy_test(x=x, y=y, n=n, dtype="i8" if dtype == "i1" else dtype.replace("u", "i"))
        if dtype == "i1":  # as Triton's front end does, since it cannot load an i1
            casts = "".join(f"%{p} = tt.bitcast %{p}1 : !tt.ptr<i1> -> !tt.ptr<i8>\n" for p in "xy")
            text = text.replace("%x: !tt.ptr<i8>, %y: !tt.ptr<i8>", "%x1: !tt.ptr<i1>, %y1: !tt.ptr<i1>")
            text = text.replace("%i = ", f"{casts}%i = ")
        return text

    assert run(test(64)).status == "passed"
    result = run(test(63))
    assert result.kinds == ["unwritten"]
    assert "y[63]" in result.render()


@pytest.mark.parametrize(
    ("dtype", "expect"),
    [
        ("f32", "y == nan"),
        ("i8", "y == -91"),  # the first choice of poison
        ("i8", "close(y, 40, atol=140)"),
        ("f16", "close(y, 0, atol=1e30)"),
    ],
)
def test_poison_fails_whatever_is_expected(run, dtype, expect):
    text = copy_test(
        x=f"zeros(64, dtype={dtype})", y=f"empty(64, dtype={dtype})", n=0, expect=expect, dtype=dtype
    )
    assert run(text).kinds == ["unwritten"]


@pytest.mark.parametrize("shift", [1, -1, 1000])
def test_a_write_outside_the_buffer(run, shift):
    assert run(copy_test(shift=shift)).kinds == ["out of bounds"]


def test_a_changed_input(run):
    header = (
        "INPUT: x = ones(64)",
        "INPUT: y = zeros(64)",
        "INPUT: n = 3",
        "INPUT: s = 0",
        "OUTPUT: z = ones(1)",
    )
    kernel = copy_kernel().replace("%shift: i64", "%shift: i64, %z: !tt.ptr<f32>")
    result = run("".join(f"// {line}\n" for line in (*header, "EXPECT: z == 1")) + kernel)
    assert result.kinds == ["mismatch"]
    assert "input" in result.findings[0].message.lower()
    assert "`y`" in result.render()


def test_elements_outside_every_expect_must_not_change(run):
    assert run(copy_test(n=60, expect="y[:60] == x[:60]")).status == "passed"
    result = run(copy_test(n=61, expect="y[:60] == x[:60]"))
    assert result.kinds == ["mismatch"]
    assert "no EXPECT covers" in result.render()


def test_storage_between_strides_must_not_change(run):
    result = run(copy_test(y="zeros(32, 2)[:, 0]", expect="y == x[::2]"))
    assert result.kinds == ["out of bounds"]
    assert "between" in result.render()


def test_strided_buffers_keep_their_layout(run):
    text = copy_test(x="randn(8, 8).T", y="empty(8, 8)", n="x.stride(1) * 8", expect="y == x.T")
    assert run(text).status == "passed"
    assert run(text.replace("y == x.T", "y == x")).kinds == ["mismatch"]


def test_a_view_shares_its_buffer(run):
    lines = "OUTPUT: x = arange(128.)", "INPUT: y = x[64:]", "INPUT: n = 64", "INPUT: s = 0"
    text = "".join(f"// {line}\n" for line in (*lines, "EXPECT: x == x[:64].repeat(2)")) + copy_kernel()
    assert run(text).status == "passed"
    assert run(text.replace("x[64:]", "x[64:].clone()")).kinds == ["mismatch"]


def test_the_reference_sees_values_from_before_the_launch(run):
    assert run(copy_test(y="zeros(64)", expect="y == y")).kinds == ["mismatch"]
    assert run(copy_test(y="zeros(64)", expect="y == y + x")).status == "passed"


@pytest.mark.parametrize(
    ("dtype", "x", "expect", "passes"),
    [
        ("f16", "full((64,), 0.1, dtype=f16)", "y == 0.1", True),  # a literal is rounded
        ("f16", "full((64,), 0.1, dtype=f16)", "y == full((64,), 0.1)", False),  # a tensor is not
        ("bf16", "full((64,), 0.1, dtype=bf16)", "y == [0.1] * 64", True),
        ("i8", "full((64,), 44, dtype=i8)", "y == full((64,), 300)", False),  # nothing wraps
        ("i8", "full((64,), -1, dtype=i8)", "y == 255", False),
        ("i32", "full((64,), 2, dtype=i32)", "y == 2.5", False),
        ("i64", "full((64,), 2**62 + 1, dtype=i64)", "y == x.double()", False),
        ("i64", "full((64,), 2**62 + 1, dtype=i64)", "close(y, x - 1, atol=0.5)", False),
        ("i64", "full((64,), 2**64 - 1, dtype=u64)", "y == 2**64 - 1", True),
        ("i64", "full((64,), 2**64 - 1, dtype=u64)", "y == -1", False),
        ("f32", "-zeros(64)", "y == 0", True),
        ("f32", "log(arange(64.) - 3)", "y == x", True),  # NaN equals NaN
        ("f32", "log(arange(64.) - 3)", "close(y, x.nan_to_num(), atol=1e30)", False),
        ("f32", "ones(64)", "close(y, x * inf, rtol=1)", False),
        ("f32", "ones(64)", "close(y, x + 2**-22, ulp=2)", True),
        ("f32", "ones(64)", "close(y, x + 3 * 2**-23, ulp=2)", False),
        ("f16", "full((64,), inf, dtype=f16)", "close(y, 65504, ulp=2)", False),
        ("f32", "ones(64)", "close(y, x + 1e-5)", True),
        ("f32", "ones(64)", "close(y, x + 2e-5)", False),
        ("f32", "ones(64)", "close(y, x + 1e-6, rtol=1e-7)", False),  # no default atol comes with it
        ("i32", "ones(64, dtype=i32)", "close(y, x + 1)", False),
    ],
)
def test_what_counts_as_equal(tmp_path, dtype, x, expect, passes):
    result = run_text(tmp_path, copy_test(x=x, y="empty_like(x)", expect=expect, dtype=dtype))
    assert (result.status, result.kinds) == (("passed", []) if passes else ("failed", ["mismatch"]))


def test_subjects_may_be_indexed_with_tensors(tmp_path):
    text = copy_test("EXPECT: y[x <= 0] == x[x <= 0]", expect="y[x > 0] == x[x > 0]")
    assert run_text(tmp_path, text).elements == 64
    assert run_text(tmp_path, text.replace("== x[x > 0]", "== -x[x > 0]")).kinds == ["mismatch"]
    assert run_text(tmp_path, copy_test(n=2, expect="y[[1, 0]] == x[:2].flip(0)")).status == "passed"


def test_same_compares_with_another_variant(run):
    def test(x, n="64"):
        return "// LET: FAST = True\n" + copy_test(x=x, n=n, expect="same(y, FAST=False)")

    assert run(test("randn(64)", n="64 if FAST else 65")).status == "passed"
    assert run(test("zeros(64) * (-1 if FAST else 1)")).kinds == ["mismatch"]  # -0 is not bit for bit 0
    assert run(test("randn(64)", n="63 if FAST else 62")).kinds[0] == "unwritten"  # the last, in both
    assert run(test("randn(64)", n="64 if FAST else 63")).kinds == ["mismatch"]


def test_repeat_judges_every_launch_from_the_same_start(run):
    assert run(copy_test(y="zeros(64)", expect="y == y + x"), repeat=3).status == "passed"
    assert "launch 1 of 3" in run(copy_test(n=5), repeat=3).render()


SCALARS = """\
// OUTPUT: y = empty(9, dtype=f64)
// INPUT: flag = True
// INPUT: a = -3
// INPUT: b = -300
// INPUT: c = 2**32 - 7
// INPUT: d = -2**40
// INPUT: e = 1.5
// INPUT: f = -2.25
// INPUT: g = tensor(3.125)
// INPUT: h = 0.1
// INPUT: nothing = null
// EXPECT: y == [1, -3, -300, -7, -2**40, 1.5, -2.25, 3.125, 0.1]
tt.func public @scalars(%y: !tt.ptr<f64>, %0: i1, %1: i8, %2: i16, %3: i32, %4: i64,
                        %5: f16, %6: bf16, %7: f32, %wide8: f64, %unused: !tt.ptr<f32>) {
  %wide0 = arith.uitofp %0 : i1 to f64
"""


def test_scalars_of_every_type(run):
    text = SCALARS
    for index, dtype in enumerate(["i8", "i16", "i32", "i64", "f16", "bf16", "f32"], 1):
        if dtype.endswith("f16"):
            text += f"  %mid{index} = arith.extf %{index} : {dtype} to f32\n"
            text += f"  %wide{index} = arith.extf %mid{index} : f32 to f64\n"
        else:
            widen = "sitofp" if dtype[0] == "i" else "extf"
            text += f"  %wide{index} = arith.{widen} %{index} : {dtype} to f64\n"
    for index in range(9):
        text += f"  %at{index} = arith.constant {index} : i32\n"
        text += f"  %to{index} = tt.addptr %y, %at{index} : !tt.ptr<f64>, i32\n"
        text += f"  tt.store %to{index}, %wide{index} : !tt.ptr<f64>\n"
    result = run(text + "  tt.return\n}\n")
    assert result.status == "passed", result.render()


def test_a_device_assertion_names_its_line(run):
    failing = '  tt.assert %live, "index is live" : tensor<64xi1>\n  tt.return'
    text = copy_test("OPTIONS: debug=True", n=63, expect="y[:63] == x[:63]").replace("  tt.return", failing)
    result = run(text)
    assert result.kinds == ["assertion"]
    assert "index is live" in result.findings[0].message
    assert "tt.assert" in text.split("\n")[result.findings[0].line - 1]
    assert run(copy_test()).status == "passed"


def test_a_kernel_can_print(run):
    printing = '  tt.print " n: " {hex = false, isSigned = array<i32: 1>} : %n : i32\n  tt.return'
    result = run(copy_test().replace("  tt.return", printing))
    assert result.status == "passed"
    assert "n: 64" in result.printed
