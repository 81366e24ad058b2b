import json
import re

import pytest

from planted import FLIP, line_of
from samples import REGRESSIONS, write
from suites import lit, make_suite

BOTH = (
    FLIP.replace("sm_90", "sm_90, gfx942, gfx950, gfx1250") + "// AMDGCN: v_xor_b32\n// AMDGCN-NEVER: .loc\n"
)
ONLY = FLIP.replace("sm_90", "gfx942").replace("PTX: ld.global.v4", "AMDGCN: v_xor_b32")


def test_a_result_says_that_no_machine_code_ran_and_is_counted_apart(ttlit, tmp_path):
    done = ttlit("run", write(tmp_path, BOTH), "--json", report := tmp_path / "out.json")
    assert done.stderr.count("the machine code was not run") == 3
    assert "1 passed" in done.stderr.splitlines()[-1]
    assert "3 passed as interpreted TTGIR" in done.stderr.splitlines()[-1]
    result = json.loads(report.read_text())["results"][1]
    assert (result["device"], result["ptxas"], result["metrics"]["spills"]) == ("ttgir", None, 0)
    assert result["metrics"]["registers"] > 0
    assert [claim["standing"] for claim in result["claims"]] == ["held", "not applicable", "held", "held"]
    suite = lit(make_suite(tmp_path / "suite", {"a": BOTH}), device="auto")
    assert "3 as interpreted TTGIR (no machine code was run)" in suite.stdout


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        ("x ^ 5", "x ^ 6", 1, "mismatch"),
        ("v_xor_b32", "v_mfma", 1, "check failed"),
        ("AMDGCN: v_xor_b32", "PTX: xor.b32", 2, "add the target to TARGETS"),
        ("gfx942", "gfx943", 2, "unknown target"),
        ("gfx942", "mi300x", 2, "did you mean `gfx942`?"),
    ],
)
def test_what_is_wrong_is_found(ttlit, tmp_path, old, new, status, words):
    done = ttlit("run", write(tmp_path, ONLY.replace(old, new)))
    assert (done.returncode, words in done.stderr) == (status, True)


@pytest.mark.parametrize(
    "operation",
    [
        "ttng.fence_async_shared {bCluster = false}",
        '%r = tt.extern_elementwise %lane {libname = "", libpath = "", pure = true, symbol = "__nv_abs"}'
        " : (!ints) -> !ints",
        '%r = tt.elementwise_inline_asm "mov.b32 $0, $1;" '
        '{constraints = "=r,r", packed_element = 1 : i32, pure = true} %lane : !ints -> !ints',
    ],
)
def test_an_nvidia_operation_is_refused_at_its_line(ttlit, tmp_path, operation):
    text = ONLY.replace("  tt.return", f"  {operation}\n  tt.return")
    done = ttlit("run", write(tmp_path, text))
    assert done.returncode == 2
    assert f":{line_of(text, operation)}: error: " in done.stderr
    assert "is for NVIDIA targets" in done.stderr


def test_the_emulator_does_not_take_it(ttlit, tmp_path):
    done = ttlit("run", write(tmp_path, ONLY), "--device", "emu")
    assert (done.returncode, "use `--device ttgir`" in done.stderr) == (125, True)


def test_new_and_update_write_a_test_that_passes(ttlit, tmp_path):
    dump = write(tmp_path, ttlit("run", write(tmp_path, ONLY), "--emit", "ttgir").stdout, "dump.ttgir")
    assert ttlit("new", dump).returncode == 0
    assert ttlit("update", dump).returncode == 0
    assert "TARGETS: gfx942" in dump.read_text()
    assert re.search("AMDGCN-GFX942-TOTAL-1: (global|buffer)_store_dword", dump.read_text())
    assert "up to date" in ttlit("update", dump).stderr
    assert "passed as interpreted TTGIR" in ttlit("run", dump).stderr


@pytest.mark.releases
def test_a_crash_is_bisected_reduced_and_made_from_its_log(ttlit, tmp_path):
    path, guilty = REGRESSIONS / "amd_select_base_pointers.ttir", "tritonamdgpu-canonicalize-pointers"

    def answer(*words):
        done = ttlit(*words, "--target", "gfx942", "--json", "out.json", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / "out.json").read_text())

    results = answer("bisect", "releases", path, "3.7.1", "3.8.0")["results"]
    assert [result["verdict"] for result in results] == ["bad", "good"]
    assert answer("bisect", "passes", path, "--triton", "3.7.1")["pass"] == guilty
    operations = answer("reduce", path, "--triton", "3.7.1", "-o", "small.ttir")["operations"]
    assert operations["after"] < operations["before"] / 2

    log = ttlit("run", "small.ttir", "--triton", "3.7.1", "-v", cwd=tmp_path).stderr
    assert (
        ttlit(
            "new", write(tmp_path, log, "log.txt"), "-o", "again.mlir", "--triton", "3.7.1", cwd=tmp_path
        ).returncode
        == 0
    )
    assert guilty in ttlit("run", "again.mlir", "--triton", "3.7.1", "--device", "none", cwd=tmp_path).stderr
