"""The interpreter as the judge of a launch, and in place of one."""

import pytest

from samples import break_stage, copy_kernel, copy_test, run_text
from tools.evidence.editable import editable_triton

# Elements past `n` are loaded under a mask, with no `other`, and stored all the same.
OPEN = ("%values, %live :", "%values :")
UNDEFINED = (
    "%limit = tt.splat %n",
    "%zero = arith.subi %n, %n : i32\n%m = arith.divsi %n, %zero : i32\n%limit = tt.splat %m",
)


@pytest.fixture(scope="module")
def miscompiling(tmp_path_factory):
    """A Triton whose code also touches the element at the limit."""
    folder = tmp_path_factory.mktemp("triton")
    break_stage(editable_triton(folder), "make_ptx", "src = src.replace('icmp slt', 'icmp sle')")
    return str(folder)


@pytest.mark.parametrize(
    ("expect", "validate"),
    [("interpreted(y)", False), ("interpreted(y, ulp=1)", False), ("", True), ("y == ...", True)],
)
def test_a_miscompile_fails_with_no_written_answer(tmp_path, miscompiling, expect, validate):
    text = copy_test(y="zeros(64)", n=40, expect=expect)
    assert run_text(tmp_path, text, validate=validate).status == "passed"
    result = run_text(tmp_path, text, validate=validate, triton=miscompiling)
    assert result.kinds == ["mismatch"]
    assert "y[40] is" in result.render()


def test_what_the_ir_never_stores_must_stay_unwritten(tmp_path, miscompiling):
    text = copy_test(n=40, expect="interpreted(y)")
    right = run_text(tmp_path, text)
    assert (right.status, right.elements, right.undetermined) == ("passed", 40, 24)
    assert "never stores to" in run_text(tmp_path, text, triton=miscompiling).render()


def test_validation_catches_what_a_wide_tolerance_lets_through(tmp_path, miscompiling):
    text = copy_test(y="zeros(64)", n=40, expect="close(y, x, atol=100)")
    assert run_text(tmp_path, text, triton=miscompiling).status == "passed"
    assert run_text(tmp_path, text, triton=miscompiling, validate=True).kinds == ["mismatch"]


def test_validation_frees_no_element_from_the_header(tmp_path):
    result = run_text(tmp_path, copy_test(y="zeros(64)", expect="y[:9] == x[:9]"), validate=True)
    assert result.kinds == ["mismatch"]
    assert "the outputs are what the IR means" in result.render()


@pytest.mark.parametrize(("expect", "device"), [("interpreted(y)", "emu"), ("y == x", "ir")])
def test_undetermined_elements_are_not_counted(tmp_path, expect, device):
    partly = run_text(tmp_path, copy_test(n=40, expect=expect).replace(*OPEN), device=device)
    assert (partly.status, partly.elements, partly.undetermined) == ("passed", 40, 24)
    assert "a masked load with no `other` (line 13)" in partly.render()
    assert run_text(tmp_path, copy_test(n=0, expect=expect).replace(*OPEN), device=device).exit_status == 125


@pytest.mark.parametrize("choices", [{"validate": True}, {"device": "ir"}], ids=str)
def test_undefined_behaviour_is_named_at_its_line(tmp_path, choices):
    (finding,) = run_text(tmp_path, copy_test().replace(*UNDEFINED), **choices).findings
    assert (finding.kind, finding.line) == ("undefined", 10)


def test_the_interpreter_as_a_device(tmp_path):
    passed = run_text(tmp_path, copy_test(), device="ir")
    assert (passed.status, passed.device) == ("passed", "ir")
    assert "the lowering was not tested" in passed.render()
    assert run_text(tmp_path, copy_test(expect="y == x + 1"), device="ir").kinds == ["mismatch"]
    assert run_text(tmp_path, copy_test(n=40), device="ir").kinds == ["unwritten"]
    assert run_text(tmp_path, copy_test(), device="auto").device != "ir"


def test_the_interpreter_is_never_passed_by_itself(tmp_path):
    result = run_text(tmp_path, copy_test(expect="interpreted(y)"), device="ir")
    assert (result.status, result.exit_status, result.elements) == ("interpreted", 0, 0)


def test_validation_needs_an_output(tmp_path):
    assert run_text(tmp_path, copy_kernel(), validate=True).exit_status == 2
