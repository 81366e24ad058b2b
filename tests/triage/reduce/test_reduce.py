import json
import os
import signal
import subprocess

import numpy as np
import pytest

from planted import FLIP, WRONG_XOR, plant
from ttlit.workers.session import session_folder
from ttlit.workers.wire import SESSION_VARIABLE

OLD = ("--triton", "3.6.0")


def statuses(done):
    return [rerun.returncode for rerun in done.reruns]


def test_a_verifier_error_shrinks_and_stays_the_same_error(reduce, ttlit, regressions, tmp_path):
    source = regressions / "flatten_dup_yield.ttir"
    before = source.read_bytes()
    done = reduce(source, "-o", "small.ttir", *OLD)
    assert done.returncode == 0
    assert 2 * done.facts["operations"]["after"] <= done.facts["operations"]["before"]
    assert done.facts["arguments"]["after"] < done.facts["arguments"]["before"]
    assert source.read_bytes() == before

    (rerun,) = done.reruns
    assert "pass tritongpu-fuse-nested-loops" in rerun.stderr and "region control flow edge" in rerun.stderr
    assert ttlit("run", tmp_path / "small.ttir", "--device", "none", "--triton", "3.9.0").returncode == 0


def test_wrong_numbers_stay_wrong_and_are_right_in_the_good_release(reduce, regressions, tmp_path):
    done = reduce(
        regressions / "flatten_assume.ttir", "-o", "small.ttir", *OLD, "--good", "3.9.0", "--device=emu"
    )
    assert done.returncode == 0
    assert 2 * done.facts["operations"]["after"] <= done.facts["operations"]["before"]
    assert statuses(done) == [1, 0]
    assert "mismatch" in done.reruns[0].stderr
    # Without the branch, the assumption would be false, and any difference would be the kernel's own fault.
    text = (tmp_path / "small.ttir").read_text()
    assert "scf.if" in text and "llvm.intr.assume" in text
    assert "tt.make_range" in text  # or every lane would store to one address
    assert done.facts["data_files"] == []


SWEPT = """\
// RUN: ttlit run %s
// PARAM: OP, N = ("addi", 128), ("xori", 2048)
// OPTIONS: num_stages=2
// LET: HALF = N // 2
// INPUT: unused = randn(HALF)
// INPUT: x = load("data/x.npy")[:N]
// OUTPUT: y = empty(N, dtype=i32)
// EXPECT: y == (x + 5 if OP == "addi" else x ^ 5) * 3
// PTX: mul

#rows = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<${N}xi32, #rows>
!pointers = tensor<${N}x!tt.ptr<i32>, #rows>

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @k(%unused: !tt.ptr<f32>, %x: !tt.ptr<i32>, %y: !tt.ptr<i32>) {
    %five = arith.constant dense<5> : !ints
    %three = arith.constant dense<3> : !ints
    %lane = tt.make_range {start = 0 : i32, end = ${N} : i32} : !ints
    %x_base = tt.splat %x : !tt.ptr<i32> -> !pointers
    %from = tt.addptr %x_base, %lane : !pointers, !ints
    %values = tt.load %from : !pointers
    %changed = arith.${OP} %values, %five : !ints
    %tripled = arith.muli %changed, %three : !ints
    %y_base = tt.splat %y : !tt.ptr<i32> -> !pointers
    %to = tt.addptr %y_base, %lane : !pointers, !ints
    tt.store %to, %tripled : !pointers
    tt.return
  }
}
"""


def test_a_swept_ttgir_file_with_data_stands_alone_in_another_folder(reduce, tmp_path):
    (tmp_path / "in/data").mkdir(parents=True)
    np.save(tmp_path / "in/data/x.npy", np.random.default_rng(0).integers(0, 1000, 2048, np.int32))
    (tmp_path / "in/swept.ttgir").write_text(SWEPT)
    plant(tmp_path / "wrong", WRONG_XOR)
    done = reduce(
        "in/swept.ttgir", "-o", "out/small.ttgir", "--triton", "wrong", "--good", "3.6.0", "--device=emu"
    )
    assert done.returncode == 0, done.stderr
    assert statuses(done) == [1, 0]
    text = (tmp_path / "out/small.ttgir").read_text()
    assert "arith.xori" in text
    assert "tensor<2xi32" in text and '"ttg.num-warps" = 1' in text and "warpsPerCTA = [1]" in text
    assert "(shrink-shapes)" in done.stderr and "(fewer-warps)" in done.stderr
    for gone in ("PARAM", "LET", "${", "OPTIONS", "unused", "arith.muli", "x.npy", "PTX:"):
        assert gone not in text
    left = {path.relative_to(tmp_path) for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert set(map(str, left)) == {"out/small.ttgir", *done.facts["data_files"]}


def test_wrong_numbers_need_no_good_configuration(reduce, ttlit, tmp_path):
    (tmp_path / "flip.ttir").write_text(FLIP)
    done = reduce("flip.ttir", "--triton", plant(tmp_path / "wrong", WRONG_XOR), "--device=emu")
    assert (done.returncode, done.facts["good"], statuses(done)) == (0, "interpreter", [1, 0]), done.stderr
    assert done.facts["operations"]["after"] < done.facts["operations"]["before"]
    text = (tmp_path / "flip.reduced.ttir").read_text()
    assert "arith.xori" in text and "EXPECT: interpreted(y)" in text
    assert ttlit("run", "flip.reduced.ttir", cwd=tmp_path).returncode == 0


LOOPING = """\
// OPTIONS: num_warps=8, num_stages=4
// INPUT: n = 64
// OUTPUT: y = zeros(256, dtype=i32)
// EXPECT: y == arange(256) ^ 5
tt.func public @k(%n: i32, %y: !tt.ptr<i32>) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 8 : i32
  %lane = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %base = tt.splat %y : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>>
  %to = tt.addptr %base, %lane : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
  %five = arith.constant dense<5> : tensor<256xi32>
  %flipped = arith.xori %lane, %five : tensor<256xi32>
  scf.for %i = %zero to %n step %step : i32 {
    tt.store %to, %flipped : tensor<256x!tt.ptr<i32>>
  }
  tt.return
}
"""


def test_a_bug_that_needs_a_loop_keeps_one_trip_of_it(reduce, tmp_path):
    (tmp_path / "loop.ttir").write_text(LOOPING)
    plant(tmp_path / "wrong", "re.sub('.*st.global.*', '', ptx) if 'bra' in ptx else ptx")
    done = reduce("loop.ttir", "--triton", "wrong", "--device=emu")
    text = (tmp_path / "loop.reduced.ttir").read_text()
    assert statuses(done) == [1, 0] and {"fewer-warps", "fewer-stages"} <= set(done.facts["reductions"])
    for part in ("scf.for", "INPUT: n = 1\n", "OPTIONS: num_warps=1, num_stages=1", "tensor<2xi32>"):
        assert part in text


def test_the_interpreter_is_no_guide_where_the_expectation_is_wrong(reduce, tmp_path):
    (tmp_path / "flip.ttir").write_text(FLIP.replace("x ^ 5", "x ^ 6"))
    done = reduce("flip.ttir", "--good", "interpreter")
    assert done.returncode == 2 and "the outputs are what the IR means" in done.stderr


def test_a_good_pass_is_found_for_a_failed_check_line(reduce, tmp_path):
    (tmp_path / "flip.ttir").write_text(FLIP.replace("PTX:", "PTX-SM90-NEVER:"))
    done = reduce("flip.ttir", *OLD)
    assert (done.returncode, done.facts["good"]) == (0, "tritongpu-coalesce")
    assert statuses(done) == [1, 0]
    assert "arith.xori" not in (tmp_path / "flip.reduced.ttir").read_text()


def test_an_emulator_fault_shrinks_to_a_kernel_that_is_sound_elsewhere(reduce, tmp_path):
    (tmp_path / "flip.ttir").write_text(FLIP)
    plant(tmp_path / "wrong", r"re.sub(r'(st\.global.*\+ )0 \]', r'\g<1>4096 ]', ptx)")
    done = reduce("flip.ttir", "--triton", "wrong")
    assert (done.facts["good"], statuses(done)) == ("interpreter", [1, 0])
    assert "out of bounds" in done.reruns[0].stderr
    text = (tmp_path / "flip.reduced.ttir").read_text()
    assert "RUN: ttlit run %s --device emu" in text and "tt.load" not in text


def test_an_interrupted_run_leaves_a_test_that_fails_and_resumes(ttlit, regressions, tmp_path, monkeypatch):
    monkeypatch.setenv(SESSION_VARIABLE, str(session_folder()))
    command = ["ttlit", "reduce", regressions / "scan_times_dot.ttir", "-o", "small.ttir", *OLD, "-j1"]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stderr if " after " in line)
        run.send_signal(signal.SIGTERM)
        summary = run.communicate()[0]
    assert run.returncode == 130
    assert "Interrupted" in summary and "No single operation" not in summary
    assert "ScanOpToLLVM" in ttlit("run", "small.ttir", *OLD, "--device", "none", cwd=tmp_path).stderr

    assert ttlit(*command[1:], "--json", "facts.json", cwd=tmp_path).returncode == 0
    facts = json.loads((tmp_path / "facts.json").read_text())
    assert facts["reused_runs"] and facts["finished"] and facts["operations"]["after"] <= 10


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["-o", "link.ttir"], 2, "never overwritten"),
        (["-o", "small.ttgir"], 2, "ends in .ttir"),
        (["--good", "cse"], 2, "still fails"),
        (["--good", "tritongpu-coalesc"], 2, "did you mean `tritongpu-coalesce`"),
        (["--skip-pass", "tritongpu-coalesce"], 1, "does not fail"),
    ],
)
def test_refusals(reduce, tmp_path, flags, status, message):
    text = FLIP.replace("PTX:", "PTX-NEVER:")
    (tmp_path / "flip.ttir").write_text(text)
    os.link(tmp_path / "flip.ttir", tmp_path / "link.ttir")
    done = reduce("flip.ttir", *OLD, *flags)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert (tmp_path / "link.ttir").read_text() == text
    assert sorted(path.name for path in tmp_path.glob("*.tt*")) == ["flip.ttir", "link.ttir"]
