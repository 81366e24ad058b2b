import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planted import FLIP
from samples import CRASH, write
from ttlit.ir.pipelines import Pass, parse_pipeline

ROUND_TRIP = """\
// RUN: ttlit run %s
// PASSES: tritongpu-remove-layout-conversions
// INPUT: x = arange(512, dtype=i32)
// OUTPUT: y = empty(512, dtype=i32)
// EXPECT: y == x ^ 5
// TTGIR-NEVER: ttg.convert_layout
#one = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!pointers = tensor<512x!tt.ptr<i32>, #one>
module attributes {"ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 1 : i32, ttg.target = "cuda:90"} {
  tt.func public @flip(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>) {
    %five = arith.constant dense<5> : tensor<512xi32, #four>
    %lane = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32, #one>
    %xs = tt.splat %x : !tt.ptr<i32> -> !pointers
    %from = tt.addptr %xs, %lane : !pointers, tensor<512xi32, #one>
    %values = tt.load %from : !pointers
    %wide = ttg.convert_layout %values : tensor<512xi32, #one> -> tensor<512xi32, #four>
    %flipped = arith.xori %wide, %five : tensor<512xi32, #four>
    %narrow = ttg.convert_layout %flipped : tensor<512xi32, #four> -> tensor<512xi32, #one>
    %ys = tt.splat %y : !tt.ptr<i32> -> !pointers
    %to = tt.addptr %ys, %lane : !pointers, tensor<512xi32, #one>
    tt.store %to, %narrow : !pointers
    tt.return
  }
}
"""
NAME = "tritongpu-remove-layout-conversions"


@pytest.fixture
def run(ttlit, tmp_path):
    def run(passes, *flags, command="run", text=ROUND_TRIP, name="test.ttgir"):
        return ttlit(command, write(tmp_path, text.replace(NAME, passes), name), *flags, cwd=tmp_path)

    return run


@pytest.mark.parametrize("release", [(), pytest.param(("--triton", "3.6.0"), marks=pytest.mark.releases)])
def test_the_result_is_checked_and_then_run(run, release):
    done = run(NAME, *release)
    assert "512 elements checked, 1 check line" in done.stderr
    assert "check failed" in run("cse", *release).stderr
    assert "check failed" in run(NAME, "--skip-pass", NAME, *release).stderr
    assert "mismatch" in run(NAME, *release, text=ROUND_TRIP.replace("x ^ 5", "x | 5")).stderr


def test_in_ttir_a_later_pass_gets_what_triton_would_give_it(run):
    text = FLIP.replace("// PTX: ld.global.v4", f"// PASSES: {NAME}")
    coalesced = run("tritongpu-coalesce", "--emit", "ttgir", "--list-passes", text=text, name="test.ttir")
    assert coalesced.returncode == 0
    assert "ttg.convert_layout" in coalesced.stdout  # which the next pass removes
    assert coalesced.stdout.count("tritongpu-coalesce#") == 1
    plain = run("canonicalize", "--emit", "ttgir", text=text, name="test.ttir")
    assert (plain.returncode, "#ttg" in plain.stdout) == (0, False)


def test_options_reach_the_pass_and_may_vary(run, repository):
    text = (repository / "ir_tests/launches/split_k.ttir").read_text()
    passes = "tritongpu-assign-latencies{num-stages=${S}}, tritongpu-schedule-loops, tritongpu-pipeline"
    text = text.replace("// LET: M", f"// PARAM: S = 2, 4\n// PASSES: {passes}\n// LET: M")
    flags = ("--target", "sm_90", "-D", "SPLITS=1", "--emit", "ttgir")
    for stages in (2, 4):
        done = run(NAME, *flags, "-D", f"S={stages}", text=text, name="test.ttir")
        assert done.returncode == 0, done.stderr
        assert f"memdesc<{stages}x64x32xf16" in done.stdout


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        ("tritongpu-pipelin", "the nearest are `tritongpu-pipeline`"),
        ("coalesce", "`tritongpu-coalesce`, `tritongpu-coalesce-async-copy`"),
        ("tritongpu-pipeline{stages=3}", "no option `stages`; it takes `num-stages`"),
        ("tritongpu-pipeline{num-stages=many}", "is an integer, not `many`"),
        ("tritongpu-pipeline{num-stages=2 num-stages=3}", "given twice"),
        ("canonicalize{top-down=false}", "only with top-down=true"),
        ("cse{x=1}", "it takes none"),
        ("-tritongpu-coalesce -cse", "with commas between them"),
        ("cse,", "cannot read the pass"),
    ],
)
def test_a_wrong_pass_or_option_is_refused(run, passes, words):
    done = run(passes)
    assert done.returncode == 2
    assert "test.ttgir:2: error: " in done.stderr
    assert words in done.stderr


def test_explain_and_bisect_see_a_chosen_pass_that_crashes(run, ttlit, tmp_path):
    text = CRASH.read_text().replace("// RUN:", f"// PASSES: canonicalize, {NAME}\n// RUN:", 1)
    guilty, flags = "nvgpu-warp-specialization", ("--json", "out.json")
    done = run(guilty, *flags, command="explain", text=text, name="test.ttir")
    assert json.loads((tmp_path / "out.json").read_text())["pass"] == guilty, done.stderr
    ttlit("bisect", "passes", "test.ttir", *flags, cwd=tmp_path)
    assert json.loads((tmp_path / "out.json").read_text())["pass"] == guilty


@pytest.mark.releases
def test_a_chosen_pass_that_changes_the_meaning_is_named(ttlit, tmp_path, repository):
    source, guilty = repository / "ir_tests/regressions/flatten_assume.ttir", "tritongpu-fuse-nested-loops"
    text = source.read_text().replace("// RUN:", f"// PASSES: {guilty}, cse\n// RUN:", 1)
    path, flags = write(tmp_path, text), ("--triton", "3.6.0", "--device", "emu", "--json", "out.json")
    ttlit("explain", path, *flags, cwd=tmp_path)
    assert json.loads((tmp_path / "out.json").read_text())["pass"] == guilty


names = st.from_regex(r"[a-z][a-z-]{0,8}", fullmatch=True)
options = st.dictionaries(names, st.from_regex(r"[\w:]{1,5}", fullmatch=True), max_size=3)


@given(st.lists(st.builds(Pass, names, options.map(lambda each: tuple(each.items()))), max_size=4))
def test_a_pipeline_reads_back(passes):
    text = ", ".join(map(str, passes))
    assert parse_pipeline(text) == parse_pipeline(f"builtin.module({text})") == passes


def test_reduce_keeps_the_pass_that_a_failure_needs(run, ttlit, tmp_path):
    text = ROUND_TRIP.replace("TTGIR-NEVER: ttg.convert_layout", "TTGIR-NEVER: sizePerThread = [4]")
    text = text.replace("sizePerThread = [4], t", "sizePerThread = [2], t")
    text = text.replace("%x: !tt.ptr<i32>", "%x: !tt.ptr<i32> {tt.divisibility = 16 : i32}")
    done = run(
        "cse, tritongpu-coalesce",
        "-o",
        "small.ttgir",
        "--good",
        "tritongpu-coalesce",
        command="reduce",
        text=text,
    )
    assert done.returncode == 0, done.stderr
    listed = [line for line in (tmp_path / "small.ttgir").read_text().splitlines() if "PASSES:" in line]
    assert listed == ["// PASSES: tritongpu-coalesce"]
    assert ttlit("run", tmp_path / "small.ttgir", "--device", "none").returncode == 1
