from dataclasses import replace

import pytest

from samples import REPOSITORY, copy_test, write
from tools.evidence.each_pass import AGREES, FAILS_ANYWAY, SKIPPED, chosen_cases, examine
from ttlit.compiler.model import PassRun
from ttlit.devices.device import Conditions
from ttlit.header.parse import read_test
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.run import compile_request, host_for
from ttlit.running.trial import Trial
from ttlit.triage.each_pass import Reference, reader

SUITE = REPOSITORY / "ir_tests"
RELEASES = [None, pytest.param("3.6.0", marks=pytest.mark.releases)]


@pytest.mark.parametrize("release", RELEASES)
def test_a_sample_of_the_suite_means_the_same_after_each_pass(release):
    options = Options(device="emu", triton=release, locate_pass=False)
    files = chosen_cases([SUITE], options, sample=4, seed=int(bool(release)))
    findings = [found for cases in files for found in examine(cases, options)]
    assert [each for each in findings if each.verdict not in (AGREES, SKIPPED, FAILS_ANYWAY)] == []
    assert sum(each.modules for each in findings if each.verdict == AGREES) >= 15


@pytest.mark.releases
def test_the_pass_that_makes_a_race_is_named():
    options = Options(device="emu", triton="3.6.0", locate_pass=False)
    cases = list_cases(read_test(SUITE / "auto_warp_specialize/pointer_operand.ttir"), host_for(options))
    (found,) = examine([next(case for case in cases if "STAGES=2" in case.label)], options)
    assert found.verdict == FAILS_ANYWAY
    assert found.detail.startswith("tritongpu-pipeline#1")
    assert "writes `%b_tile[0]`, but is not ordered after the `ttng.tc_gen5_mma`" in found.detail


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("cmpi slt", "cmpi sgt", "unwritten"),
        ("tt.addptr %xs, %i", "tt.addptr %xs, %limit", "out of bounds"),
        (
            "tt.store %to, %values",
            "%minus = arith.negf %values : tensor<64xf32>\ntt.store %to, %minus",
            "mismatch",
        ),
        ("%i, %limit", "%i,  %limit", None),
    ],
)
def test_a_pass_that_changes_the_meaning_is_caught(tmp_path, old, new, kind):
    options = Options(device="emu")
    host = host_for(options)
    (case,) = list_cases(read_test(write(tmp_path, copy_test())), host)
    scope = Scope(case, host, 0)
    request, trial = compile_request(scope, options), Trial(scope, options)
    launch = trial.launch(host.compiler.compile(request, 60), trial.initial_contents())
    read, idle = reader(host.compiler, request.ir), PassRun("ttir", "idle", 1, False, request.ir, request.ir)
    passes = [idle, replace(idle, name="edit", ir_after=request.ir.replace(old, new))]
    (after,) = Reference(read(request.ir), launch, Conditions(), case.target).each_pass(passes, read)
    assert after.run.name == "edit"
    assert (after.problem and after.problem.kind, after.compared) == (kind, 0 if kind else 64)
