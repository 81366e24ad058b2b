import json
import os
import re
import shutil

import pytest

from planted import FLIP, TWO_STEPS, line_of
from samples import REPOSITORY, write

RACY = REPOSITORY / "ir_tests" / "examples" / "row_sums.ttir"
XOR = {"ttgir": ("arith.xori", "arith.ori"), "llir": ("= xor ", "= or "), "ptx": ("xor.b32", "or.b32")}
DEVICES = ["emu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def edit(ttlit, tmp_path):
    """Gives a test's stage, and a function that runs the test from an edit of it."""

    def start(stage, test=FLIP, *flags):
        path = write(tmp_path, test)
        emitted = ttlit("run", path, "--emit", stage, "--device", "none", *flags).stdout

        def run(text, *more):
            (tmp_path / f"edited.{stage}").write_text(text)
            return ttlit("run", path, "--override", f"edited.{stage}", *flags, *more, cwd=tmp_path)

        return emitted, run

    return start


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("test", [FLIP, TWO_STEPS], ids=["one", "two"])
@pytest.mark.parametrize("stage", XOR)
def test_what_emit_prints_is_taken_and_an_edit_is_run(edit, stage, test, device):
    text, run = edit(stage, test)
    done = run(text, "--device", device)
    assert done.returncode == 0, done.stderr
    done = run(text.replace(*XOR[stage]), "--device", device)
    assert done.returncode == 1
    assert "mismatch" in done.stderr
    assert f"--override edited.{stage}" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("stage", XOR)
def test_what_dump_keeps_is_taken(ttlit, tmp_path, stage):
    path = write(tmp_path, TWO_STEPS)
    ttlit("run", path, "--dump", tmp_path / "dump")
    (kept,) = (tmp_path / "dump").glob(f"*/kernel.{stage}")
    assert ttlit("run", path, "--override", kept).returncode == 0
    kept.write_text(kept.read_text().replace(*XOR[stage]))
    assert ttlit("run", path, "--override", kept).returncode == 1


@pytest.mark.parametrize(
    ("stage", "old", "new", "access"),
    [
        ("ttgir", "start = 0 : i32}", "start = 512 : i32}", "tt.load"),
        ("llir", r"+ 0 ]", "+ 4096 ]", "ld.global"),
        ("ptx", r"+ 0 ]", "+ 4096 ]", "ld.global"),
    ],
)
def test_a_report_gives_the_line_of_the_edited_file(edit, tmp_path, stage, old, new, access):
    text, run = edit(stage)
    text = "\n\n\n" + text.replace(old, new).replace("end = 512", "end = 1024")
    done = run(text, "--device", "emu", "--json", "out.json")
    assert f"edited.{stage}:{line_of(text, access)}: out of bounds" in done.stderr
    assert (
        json.loads((tmp_path / "out.json").read_text())["results"][0]["findings"][0]["file"]
        == f"edited.{stage}"
    )


def test_a_barrier_can_be_dropped_to_see_the_race(edit):
    text, run = edit("ptx", RACY.read_text(), "--target", "sm_90", "-D", "T=f32", "--device", "emu")
    text = re.sub(r"bar\.sync.*", "", text)
    done = run(text)
    line = int(re.search(r"edited\.ptx:(\d+): (race|uninitialized)", done.stderr)[1])
    assert re.search(r"\.(shared|global)", text.split("\n")[line - 1])


@pytest.mark.parametrize(
    ("stage", "old", "new", "at", "words"),
    [
        (
            "ptx",
            "flip_param_0,",
            "flip_param_0, .param .u32 extra,",
            ".entry",
            "parameters are (8 bytes, 4 bytes",
        ),
        ("llir", "@flip(", "@flip(i32 %extra, ", "@flip(", "parameters are (i32, ptr"),
        ("ttgir", "@flip(", "@flip(%extra: i32, ", "@flip(", "parameters are (i32, !tt.ptr<i32>"),
        ("ptx", ".entry flip", ".entry flop", ".entry", "@flop is no kernel of the test"),
        ("ptx", "sm_90a", "sm_100a", ".target", "fix --target"),
        ("ptx", "xor.b32", "xnor.b32", "xnor", "ptxas refuses this line"),
        ("llir", "= xor ", "= xnor ", "xnor", "LLVM cannot parse this line"),
        ("ttgir", "arith.xori", "arith.xnori", "xnor", "cannot parse the IR"),
    ],
)
def test_an_edit_that_does_not_fit_is_refused(edit, stage, old, new, at, words):
    text, run = edit(stage)
    done = run(text := text.replace(old, new))
    assert done.returncode == 2, done.stderr
    assert f"edited.{stage}:{line_of(text, at)}: error: " in done.stderr
    assert words in done.stderr


def test_an_edit_that_the_device_would_not_run_is_refused(edit):
    text, run = edit("ptx")
    for device in ("ir", "ttgir"):
        done = run(text, "--device", device)
        assert (done.returncode, "would not run it" in done.stderr) == (2, True)


def test_ptxas_is_the_one_that_assembles(ttlit, tmp_path):
    path, report = write(tmp_path, FLIP), tmp_path / "out.json"
    ttlit("run", path, "--json", report)
    real = json.loads(report.read_text())["results"][0]["ptxas"]["path"]
    wrapper = tmp_path / "my ptxas"
    wrapper.write_text(f'#!{shutil.which("sh")}\necho "$@" >> {tmp_path}/calls\nexec {real} "$@"\n')
    os.chmod(wrapper, 0o755)
    done = ttlit("run", path, "--ptxas", "./my ptxas", "--json", report, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "--gpu-name=sm_90a" in (tmp_path / "calls").read_text()
    assert json.loads(report.read_text())["results"][0]["ptxas"]["path"] == str(wrapper)
    assert ttlit("run", path, "--ptxas", tmp_path / "none").returncode == 2


def test_a_ttir_test_is_retargeted_on_request(ttlit, tmp_path):
    path = write(tmp_path, FLIP)
    refused = ttlit("run", path, "--target", "sm_80")
    assert (refused.returncode, "--retarget" in refused.stderr) == (2, True)
    for target in ("sm_80", "gfx950"):
        done = ttlit("run", path, "--target", target, "--retarget")
        assert f"[{target}]: passed" in done.stderr
        assert "check lines are for its own targets" in done.stderr
    wrong = ttlit("run", write(tmp_path, FLIP.replace("x ^ 5", "x ^ 6")), "--target", "sm_80", "--retarget")
    assert "--target sm_80 --retarget" in wrong.stderr.splitlines()[-1]
