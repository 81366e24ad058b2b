"""A program is given only if it fails as its test does."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from ttlit.base.targets import TARGETS
from ttlit.fuzz.programs.attempts import objection_to
from ttlit.fuzz.programs.equivalent import equivalent
from ttlit.fuzz.programs.program import write_program
from ttlit.fuzz.programs.study import Study
from ttlit.fuzz.programs.writer import TABLE
from ttlit.header.model import Case
from ttlit.header.parse import read_test
from ttlit.running.options import Options
from ttlit.triage.subject import first_failing

REGRESSIONS = Path(__file__).parents[3] / "ir_tests" / "regressions"
BAD = "3.6.0"

# The front end removes this join, unless it is of an argument and is stored.
DEAD_JOIN = """// RUN: ttlit run %s --device none
// OPTIONS: num_ctas=2, num_warps=1
tt.func public @kernel() {
  %zeros = arith.constant dense<0> : tensor<2x2x2xi8>
  %joined = tt.join %zeros, %zeros : tensor<2x2x2xi8> -> tensor<2x2x2x2xi8>
  tt.return
}
"""
WRONG_TEST = """// RUN: ttlit run %s
// OUTPUT: y = zeros(1, dtype=i32)
// EXPECT: y == 2
tt.func public @kernel(%y: !tt.ptr<i32>) {
  %one = arith.constant 1 : i32
  LINE
  tt.store %y, %one : !tt.ptr<i32>
  tt.return
}
"""


def failing(path, text=None, **options):
    if text:
        path.write_text(text)
    return first_failing([Case(read_test(path), TARGETS["sm_90"])], Options(**options))


@pytest.mark.releases
def test_programs_fail_on_the_bad_release_and_pass_on_the_fixed_one(tmp_path, ttlit, endings):
    bugs = [
        failing(REGRESSIONS / "reduce_linear_lanes.ttgir", triton=BAD, device="emu"),
        failing(tmp_path / "dead_join.ttir", DEAD_JOIN, triton=BAD, device="none"),
    ]
    wrong, crash = (equivalent(bug, tmp_path / "a bug.py", "It fails.") for bug in bugs)
    assert [(each.language, each.why_not) for each in (wrong, crash)] == [("Gluon", ""), ("Triton", "")]
    assert "ttlit" not in wrong.text + crash.text

    (tmp_path / "a bug.py").write_text(wrong.text)
    ended = ttlit(*shlex.split(wrong.command)[1:], cwd=tmp_path)
    assert ended.returncode == 1 and "\nAssertionError" in ended.stderr
    assert endings([wrong.text, crash.text], "--target", "sm_90") == ["", ""]


def objection(bug, folder, **wishes):
    study, flags = Study(bug.case, bug.options), ["--max-tests", "0", "--stage", "source", "--triton", BAD]
    (scratch := folder / "scratch").mkdir()
    program = write_program(study, "It fails.", only_compiles=bug.symptom.in_compiler, **wishes)
    return objection_to(program, study, bug.symptom, [*flags, "--device", "emu"], scratch)


@pytest.mark.releases
def test_a_mistranslation_is_refused_though_it_fails(tmp_path, monkeypatch):
    bug = failing(REGRESSIONS / "reduce_linear_lanes.ttgir", triton=BAD, device="emu")
    monkeypatch.setitem(TABLE, "tt.load", lambda w, op: f"gl.load({w.text(op.operands[0])}) + 1")
    assert objection(bug, tmp_path) == "the program does not mean what the test does"


@pytest.mark.releases
def test_a_program_that_fails_in_another_pass_is_refused(tmp_path):
    bug = failing(tmp_path / "dead_join.ttir", DEAD_JOIN, triton=BAD, device="none")
    other = replace(bug, symptom=replace(bug.symptom, pass_name="tritongpu-coalesce"))
    assert objection(other, tmp_path, is_guarded=True) == "the program fails in another way"


@pytest.mark.parametrize(
    ("line", "why_not"),
    [
        ("", "the test's results are what its IR means"),
        ("cf.br ^next\n^next:", "a jump between blocks has no translation to Python"),
        ("%bits = math.ctpop %one : i32", "`math.ctpop` has no translation to Python"),
    ],
)
def test_why_there_is_none(line, why_not, tmp_path):
    bug = failing(tmp_path / "wrong.ttir", WRONG_TEST.replace("LINE", line))
    found = equivalent(bug, tmp_path / "bug.py", "It fails.")
    assert (found.text, found.why_not) == (None, why_not)
