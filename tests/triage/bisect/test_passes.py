import re
import shlex

import pytest

from planted import FLIP, WRONG_XOR, plant

OLD = ("--triton", "3.6.0")


def test_wrong_numbers_are_traced_to_their_pass(bisect, ttlit, regressions, tmp_path):
    # Only the guilty pass makes a reshape, so this line fails wherever the numbers are right.
    text = (regressions / "locality_mixed_op.ttir").read_text() + "// TTGIR: tt.reshape\n"
    (tmp_path / "sums.ttir").write_text(text)
    done = bisect("passes", "sums.ttir", *OLD, "--device", "emu")
    facts = done.facts
    assert (done.returncode, facts["pass"]) == (0, "tritongpu-optimize-thread-locality")
    assert (facts["confirmed"], facts["all_optional_off"], facts["only_layouts_changed"]) == (
        True,
        "good",
        False,
    )
    assert "convert-triton-gpu-to-llvm#1" in facts["required"]
    assert facts["experiments"] == {"llvm-opt-off": "bad"}
    assert facts["changes_meaning"]
    assert "may only expose" in done.stdout

    before, after = ((tmp_path / facts[side]).read_text() for side in ("ir_before", "ir_after"))
    assert after.count('"tt.reduce"') > before.count('"tt.reduce"')
    failing, cured = [
        shlex.split(line, comments=True) for line in done.stdout.split("\n") if line[:9] == "ttlit run"
    ]
    for command, kind in ((failing, "mismatch"), (cured, "check failed")):
        assert re.findall(r"^sums.ttir:\d+: ([a-z ]+):", ttlit(*command[1:], cwd=tmp_path).stderr, re.M) == [
            kind
        ]


def test_a_pass_that_only_chooses_a_layout_is_said_to_expose_the_bug(bisect, regressions):
    done = bisect("passes", regressions / "axis_load_other.ttir", *OLD, "--device", "emu")
    assert (done.facts["pass"], done.facts["only_layouts_changed"]) == ("tritongpu-coalesce", True)
    assert "only exposes a bug in the lowering" in done.stdout


def test_a_clean_up_that_only_finishes_the_fault_is_not_blamed(bisect, repository):
    path = repository / "ir_tests" / "auto_warp_specialize" / "short_loops.ttir"
    done = bisect("passes", path, *OLD, "--device", "emu", "--target", "sm_90")
    assert done.facts["first_to_fail"].startswith("canonicalize#")
    assert (done.facts["pass"], done.facts["confirmed"]) == ("nvgpu-warp-specialization", True)


def test_a_crash_in_the_lowering_and_the_pass_that_hides_it(bisect, regressions, tmp_path):
    done = bisect("passes", regressions / "scan_times_dot.ttir", *OLD)
    assert (done.returncode, done.facts["pass"]) == (0, "convert-triton-gpu-to-llvm")
    assert "tritongpu-remove-layout-conversions" in done.facts["hidden_by"]
    assert "may only expose" in done.stdout
    given = (tmp_path / done.facts["ir_before"]).read_text()
    assert '"tt.scan"' in given and "ttg.shared" in given


def test_a_failure_that_survives_lies_in_the_lowering(bisect, tmp_path):
    (tmp_path / "flip.ttir").write_text(FLIP)
    done = bisect("passes", "flip.ttir", "--triton", plant(tmp_path / "wrong", WRONG_XOR), "--device", "emu")
    assert (done.returncode, done.facts["pass"], done.facts["location"]) == (0, None, "lowering")
    assert "survives with every optional pass off" in done.stdout


@pytest.mark.parametrize(
    "slip", [("x ^ 5", "x ^ 6"), ("start = 0 : i32, end = 512", "start = 1 : i32, end = 513")]
)
def test_a_slip_in_the_test_is_not_blamed_on_the_lowering(bisect, tmp_path, slip):
    (tmp_path / "flip.ttir").write_text(FLIP.replace(*slip))
    done = bisect("passes", "flip.ttir", "--device", "emu")
    assert (done.returncode, done.facts["pass"], done.facts["location"]) == (0, None, "test")
    assert "fails in the interpreter too" in done.stdout


def test_a_classic_check_line_is_traced_to_the_pass_that_breaks_it(bisect, tmp_path):
    text = FLIP.replace("%s", "%s --emit ptx | FileCheck %s").replace("PTX:", "CHECK-NOT:")
    (tmp_path / "flip.ttir").write_text(text)
    done = bisect("passes", "flip.ttir", *OLD)
    assert (done.facts["pass"], done.facts["confirmed"]) == ("tritongpu-coalesce", True)
    assert done.facts["failure"]["kind"] == "check failed"


def test_code_that_no_pipeline_makes_gives_no_answer(bisect, tmp_path):
    (tmp_path / "flip.ttir").write_text(FLIP.replace("ld.global.v4", "wgmma"))
    done = bisect("passes", "flip.ttir", *OLD)
    assert (done.returncode, done.facts["pass"], done.facts["location"]) == (1, None, None)


def test_a_test_that_passes_gives_no_answer(bisect, tmp_path):
    (tmp_path / "flip.ttir").write_text(FLIP)
    done = bisect("passes", "flip.ttir", *OLD)
    assert (done.returncode, done.stdout, done.facts["pass"]) == (1, "", None)
    assert "does not fail with Triton 3.6.0" in done.stderr


def test_json_never_replaces_a_test(ttlit, tmp_path):
    (tmp_path / "flip.ttir").write_text(FLIP)
    assert ttlit("bisect", "passes", "flip.ttir", "--json", "flip.ttir", cwd=tmp_path).returncode == 2
    assert (tmp_path / "flip.ttir").read_text() == FLIP


@pytest.mark.gpu
def test_wrong_numbers_on_the_gpu(bisect, regressions):
    """Every release from 3.3.1 to 3.9.0 has this bug, so the installed one will do."""
    done = bisect("passes", regressions / "locality_mixed_op.ttir", "--device", "cuda")
    print(done.stdout)
    facts = done.facts
    assert (done.returncode, facts["pass"]) == (0, "tritongpu-optimize-thread-locality"), done.stderr
    assert (facts["device"], facts["confirmed"], facts["location"]) == ("cuda", True, "pass")
    assert facts["experiments"] == {"llvm-opt-off": "bad", "ptxas-O0": "bad", "emulator": "bad"}
