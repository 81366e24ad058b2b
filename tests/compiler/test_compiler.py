"""The compiler's failures, its releases and its cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from samples import (
    ENDLESS_PASS,
    REGRESSIONS,
    break_stage,
    copy_kernel,
    copy_test,
    crash_test,
    fake_wheel,
    results,
    run_text,
    write,
)
from tools.evidence.editable import editable_triton

BIG_SHARED = """\
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @big() {
    %all = ttg.local_alloc : () -> !ttg.memdesc<65536xf32, #shared, #ttg.shared_memory, mutable>
    ttg.local_dealloc %all : !ttg.memdesc<65536xf32, #shared, #ttg.shared_memory, mutable>
    tt.return
  }
}
"""


def test_a_crash_names_the_stage_the_pass_and_the_message(ttlit, tmp_path):
    path = write(tmp_path, crash_test())
    done = ttlit("run", path, "--device", "none")
    assert done.returncode == 1
    assert "crash: " in done.stderr
    assert "stage ttgir, pass nvgpu-warp-specialization" in done.stderr
    assert "Assertion" in done.stderr or "LLVM ERROR" in done.stderr
    assert "tt.func" not in done.stderr
    assert "tt.func" in ttlit("run", path, "--device", "none", "--verbose").stderr


def test_an_endless_pass_is_named(tmp_path):
    run_text(tmp_path, copy_test())
    result = run_text(tmp_path, ENDLESS_PASS, timeout=1.5)
    assert result.kinds == ["timeout"]
    assert "pass triton-loop-unroll" in result.render()


def test_a_rebuilt_triton_is_not_served_stale(tmp_path):
    pipeline = editable_triton(tmp_path / "build")
    choices = {"triton": str(tmp_path / "build")}
    assert run_text(tmp_path, copy_test(), **choices).status == "passed"
    break_stage(pipeline, "make_ptx", "os.kill(os.getpid(), signal.SIGSEGV)")
    result = run_text(tmp_path, copy_test(), **choices)
    assert result.kinds == ["crash"]
    assert "stage ptx: killed by signal SIGSEGV" in result.render()


def test_a_diagnostic_points_to_the_user_s_line(tmp_path):
    text = copy_test().replace(
        "arith.cmpi slt, %i, %limit : tensor<64xi32>", "arith.addi %i, %n : tensor<64xi32>"
    )
    located = '#far = loc("elsewhere.py":900:1)\n' + text.replace(
        "%n : tensor<64xi32>", "%n : tensor<64xi32> loc(#far)"
    )
    assert [run_text(tmp_path, t).findings[0].line for t in (text, located)] == [10, 11]


def test_expect_error(tmp_path):
    def run(text, name="test.ttir"):
        result = run_text(tmp_path, text, name)
        return result.status, result.kinds

    invalid = copy_kernel().replace("end = 64", "end = 63")
    assert run('// EXPECT-ERROR: "must match size of range"\n' + invalid) == ("passed", [])
    assert run('// EXPECT-ERROR: "something else"\n' + invalid)[0] == "bad test"
    assert run('// EXPECT-ERROR: "start = 0 : i32"\n' + invalid)[0] == "bad test"  # only in the echoed source
    assert run('// EXPECT-ERROR: "anything"\n' + copy_kernel()) == ("failed", ["check failed"])
    for text in ("signal", "e"):
        assert run(crash_test(f'EXPECT-ERROR: "{text}"')) == ("failed", ["crash"])


def test_expect_error_can_depend_on_the_variant(tmp_path):
    text = copy_test("PARAM: END = 64, 63", 'EXPECT-ERROR: "size of range" if END == 63')
    found = results(write(tmp_path, text.replace("end = 64", "end = ${END}")))
    assert [(result.status, result.device) for result in found] == [("passed", "emu"), ("passed", "none")]


def test_too_much_shared_memory(tmp_path):
    result = run_text(tmp_path, BIG_SHARED, "test.ttgir", device="none")
    assert result.kinds == ["compile error"]
    assert "262,144 bytes of shared memory, but sm_90 has 232,448" in result.render()


def test_variants_that_differ_only_in_launch_values_compile_once(tmp_path):
    text = copy_test("PARAM: SCALE = 1, 2, 3", x="randn(64) * SCALE").replace(
        "@copy", f"@copy_{os.urandom(8).hex()}"
    )
    assert [result.kernel.cached for result in results(write(tmp_path, text), keep=True)] == [
        False,
        True,
        True,
    ]


def test_skipping_a_pass_does_not_share_the_cache(tmp_path):
    text = copy_test("OPTIONS: num_warps=1").replace("<f32>,", "<f32> {tt.divisibility = 16 : i32},", 2)
    whole = run_text(tmp_path, text, device="none", emit="ttgir").emitted
    skipped = run_text(
        tmp_path, text, device="none", emit="ttgir", skip_passes=("tritongpu-coalesce",)
    ).emitted
    assert "sizePerThread = [2]" not in skipped
    assert run_text(tmp_path, text, device="none", emit="ttgir").emitted == whole


def test_stepping_through_the_passes_gives_the_same_code(tmp_path):
    traced = run_text(tmp_path, copy_test(), trace=True, emit="ptx")
    assert traced.emitted == run_text(tmp_path, copy_test(), emit="ptx").emitted
    assert {"tritongpu-coalesce", "convert-triton-gpu-to-llvm"} < {run.name for run in traced.kernel.passes}


RELEASES = ["3.3.1", "3.4.0", "3.5.1", "3.6.0", "3.7.1", "3.8.0", "3.9.0"]
# X where an H100 gave wrong numbers.
KNOWN_BUGS = {
    "flatten_assume": "...XXX.",
    "axis_load_other": "XXXXXX.",
    "combine_wrong_axis": "XXXXX..",
    "locality_mixed_op": "XXXXXXX",
}


@pytest.mark.releases
@pytest.mark.parametrize("release", RELEASES)
def test_known_bugs_fail_on_exactly_their_releases(release):
    for name, row in KNOWN_BUGS.items():
        found = results(REGRESSIONS / f"{name}.ttir", triton=release)
        wrong = row[RELEASES.index(release)] == "X"
        assert {kind for result in found for kind in result.kinds} == ({"mismatch"} if wrong else set()), name
        assert {result.triton for result in found} == {release}


def test_two_runs_can_ask_for_a_release_at_once(tmp_path):
    fake_wheel(tmp_path, "triton", "3.99.0")
    environment = {
        **os.environ,
        "TTLIT_CACHE": str(tmp_path / "cache"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path),
    }
    program = "from ttlit.compiler.releases import find_triton; print(find_triton('3.99.0').version)"

    def ask(_):
        return subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
        )

    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(ask, range(3)))
    assert [answer.stdout for answer in answers] == ["3.99.0\n"] * 3
    assert sum("installing" in answer.stderr for answer in answers) == 1
