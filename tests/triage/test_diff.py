import json
import random
import shutil

import pytest

from planted import FLIP, TWO_STEPS, WRONG_XOR, plant
from samples import REPOSITORY
from tools.evidence.editable import editable_triton
from ttlit.triage.diff.timing import exceeds_noise

SPLIT_K = (REPOSITORY / "ir_tests/launches/split_k.ttir").read_text()
RENAMED = "ptx.replace('%rd', '%rd9').replace('%rd9<', '%rd<9999').replace('ret;', 'ret; // changed')"
SLEEPS = "ptx.replace('ret;', 'nanosleep.u32 40000; ret;' if 'xor' in ptx else 'bar.sync 0; ret;')"


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite" / "flip.ttir").write_text(FLIP)
    (tmp_path / "suite" / "steps.ttir").write_text(
        TWO_STEPS.replace("arith.xori", "arith.ori").replace("^", "|")
    )
    return tmp_path / "suite"


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    editable_triton(folder := tmp_path_factory.mktemp("copy"))
    return folder


@pytest.fixture
def diff(ttlit, suite, tmp_path):
    def run(old, new, *flags):
        (report := tmp_path / "out.json").unlink(missing_ok=True)
        done = ttlit("diff", old, new, suite, "--json", report, *flags, cwd=tmp_path)
        results = json.loads(report.read_text())["results"] if report.exists() else []
        done.results = {result["file"].rpartition("/")[2]: result for result in results}
        done.diffs = {path.name: path.read_text() for path in (tmp_path / "ttlit-diff").glob("*")}
        return done

    return run


def test_a_build_against_its_copy_reports_nothing_and_assembles_once(diff, copy, tmp_path):
    editable_triton(other := tmp_path / "other")
    real = diff(copy, copy).results["flip.ttir"]["old"]["metrics"]
    assert (real["global_vector_bytes"], real["barriers"], real["spills"]) == (16, 0, 0)

    from triton.backends.nvidia.compiler import get_ptxas

    wrapper = tmp_path / "ptxas"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexec {get_ptxas(90).path} "$@"\n')
    wrapper.chmod(0o755)
    done = diff(copy, other, "--ptxas", wrapper)
    assert (done.returncode, done.diffs) == (0, {})
    assert "No verdict and no code changed" in done.stdout
    assert [(r["changed"], r["new"]["status"]) for r in done.results.values()] == [(False, "passed")] * 2
    assert (tmp_path / "calls").read_text().count("--gpu-name") == 3


def test_new_names_are_no_change(diff, copy, tmp_path):
    done = diff(copy, plant(tmp_path / "new", RENAMED))
    assert (done.returncode, done.diffs) == (0, {})
    assert "No verdict and no code changed" in done.stdout


def test_a_worse_verdict_comes_first_and_fails(diff, copy, tmp_path):
    wrong = plant(tmp_path / "new", WRONG_XOR)
    done = diff(copy, wrong)
    assert done.returncode == 1
    assert done.stdout.split("\n")[2] == "- **1 verdict got worse**."
    assert {name: r["changed"] for name, r in done.results.items()} == {
        "flip.ttir": True,
        "steps.ttir": False,
    }
    (text,) = done.diffs.values()
    assert ("\n- xor.b32" in text, "\n+ or.b32" in text) == (True, True)
    fixed = diff(wrong, copy)
    assert (fixed.returncode, fixed.results["flip.ttir"]["verdict"]) == (0, "better")
    assert diff(copy, copy).diffs == {}


def test_spills_from_a_flag_of_ptxas_are_at_the_top_and_pass_a_limit(diff, copy, suite, tmp_path):
    (suite / "big.ttir").write_text(FLIP.replace("512", "16384"))
    pipeline = editable_triton(tmp_path / "new")
    pipeline.write_text(
        pipeline.read_text().replace("'-v',", "'-v', '--maxrregcount=24', '--override-directive-values',")
    )
    done = diff(copy, tmp_path / "new")
    assert done.returncode == 0, done.stderr
    assert done.stdout.split("\n")[2].startswith("- **More spills** in 1 variant: 0 to ")
    assert "big.ttir" in done.stdout.split("\n")[2]
    assert "+" in done.diffs["big.sm_90.diff"].split("STL")[0].rpartition("\n")[2]
    assert diff(copy, tmp_path / "new", "--limit", "spills=0").returncode == 1
    assert diff(copy, tmp_path / "new", "--limit", "registers=10%").returncode == 0


def test_amd_code_is_compared(diff, copy, suite, tmp_path):
    shutil.rmtree(suite)
    suite.mkdir()
    (suite / "split_k.ttir").write_text(SPLIT_K)
    amd = editable_triton(tmp_path / "new").parents[1] / "amd"
    shutil.copytree(
        real := amd.resolve(), copied := tmp_path / "amd", ignore=shutil.ignore_patterns("lib", "include")
    )
    (copied / "lib").symlink_to(real / "lib")
    amd.unlink()
    copied.rename(amd)
    source = (amd / "compiler.py").read_text()
    (amd / "compiler.py").write_text(
        source.replace("amd.passes.ttgpuir.add_accelerate_matmul(", "max(0, 0) and max(")
    )
    done = diff(copy, tmp_path / "new", "--target", "gfx942", "-D", "SPLITS=1")
    old, new = (done.results["split_k.ttir"][side] for side in ("old", "new"))
    assert (old["metrics"]["mma"] > 0, new["metrics"]["mma"], new["kinds"]) == (True, 0, ["check failed"])
    assert "no machine code was run" in done.stdout
    assert "\n- v_mfma" in done.diffs["split_k.gfx942,SPLITS=1.diff"]


@pytest.mark.gpu
def test_a_slower_kernel_is_at_the_top_and_noise_is_not(diff, copy, tmp_path):
    done = diff(copy, plant(tmp_path / "new", SLEEPS), "--time", "--limit", "gpu_seconds=50%")
    assert done.returncode == 1, done.stderr
    assert "**Slower on the GPU** in 1 variant" in done.stdout.split("\n")[3]
    assert [result["beyond_noise"] for result in done.results.values()] == [["gpu_seconds"], []]


def test_only_a_clear_difference_exceeds_the_noise():
    chance = random.Random(0)

    def samples(median, spread):
        return [chance.gauss(median, spread) * 1e-6 for _ in range(40)]

    assert not any(exceeds_noise(samples(50, spread), samples(50, spread)) for spread in range(1, 30))
    assert not exceeds_noise(samples(50, 0.01), samples(51, 0.01))
    assert exceeds_noise(samples(50, 1), samples(56, 1))


@pytest.mark.parametrize(
    ("line", "flags", "words"),
    [
        ("// REQUIRES: triton-lt-3.0", [], "flip.ttir:24: error: no variant is judged under both compilers"),
        ("", ["--target", "sm_80"], "flip.ttir:2: error: --target sm_80 chooses no variant"),
        ("", ["--limit", "spill=0"], "did you mean `spills`?"),
        ("", ["--time", "--device", "emu"], "--time measures on the GPU"),
    ],
)
def test_nothing_to_compare_is_refused(diff, copy, suite, line, flags, words):
    (suite / "steps.ttir").unlink()
    (suite / "flip.ttir").write_text(FLIP + line)
    done = diff(copy, copy, *flags)
    assert done.returncode == 2
    assert words in done.stderr
