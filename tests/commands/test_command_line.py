"""`ttlit run`'s flags, files and exit status."""

import json
import shlex
from pathlib import Path

import pytest
import safetensors.torch
import torch

from samples import copy_kernel, copy_test, write

STORED = Path(__file__).parent / "stored"


def test_exit_statuses_rank(ttlit, tmp_path):
    files = {
        0: write(tmp_path, copy_test(), "good.ttir"),
        125: write(tmp_path, copy_test("REQUIRES: cuda"), "elsewhere.ttir"),
        1: write(tmp_path, copy_test("XFAIL: *", n=3), "wrong.ttir"),  # XFAIL is lit's business
        2: write(tmp_path, copy_test(expect=""), "faulty.ttir"),
    }
    for count, status in enumerate(files, 1):
        done = ttlit("run", *list(files.values())[:count], "--device", "emu", "--json", tmp_path / "out.json")
        assert (done.returncode, done.stdout) == (status, "")
    report = json.loads((tmp_path / "out.json").read_text())
    assert report["format"] == 1
    assert [result["status"] for result in report["results"]] == [
        "passed",
        "unsupported",
        "failed",
        "bad test",
    ]
    assert report["results"][0]["metrics"]["registers"] > 0
    assert (report["results"][2]["findings"][0]["kind"], report["results"][2]["findings"][0]["line"]) == (
        "unwritten",
        5,
    )


def test_cuda_never_falls_back(ttlit, tmp_path):
    done = ttlit("run", write(tmp_path, copy_test()), "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 125
    assert "no sm_90 GPU" in done.stderr


def test_an_instruction_that_the_emulator_lacks_is_named(ttlit, tmp_path):
    odd = '%odd = tt.elementwise_inline_asm "vadd.s32.s32.s32 $0, $1, $1;" {constraints = "=r,r", '
    odd += "packed_element = 1 : i32, pure = false} %n : i32 -> i32\n  tt.return"
    done = ttlit(
        "run", write(tmp_path, copy_test("TARGETS: sm_80").replace("tt.return", odd)), "--device", "emu"
    )
    assert done.returncode == 125
    assert "vadd" in done.stderr


def test_compiling_alone_is_not_called_a_pass(ttlit, tmp_path):
    done = ttlit("run", write(tmp_path, copy_kernel()), "--device", "none")
    assert done.returncode == 0
    assert "compiled only" in done.stderr
    assert "passed" not in done.stderr.replace(str(tmp_path), "")


def test_emit_prints_only_the_stage_and_still_judges(ttlit, tmp_path):
    done = ttlit("run", write(tmp_path, copy_test(n=3)), "--device", "emu", "--emit", "ptx")
    assert done.returncode == 1
    assert done.stdout.startswith(".version")
    assert "unwritten" not in done.stdout


def test_the_rerun_command_reproduces_the_failure(ttlit, tmp_path):
    lines = ('PARAM: WORD = "fine", "it\'s; $(bad)"', "PARAM: N = 64, 5", 'SKIP: WORD == "fine" and N == 5')
    done = ttlit(
        "run", write(tmp_path, copy_test(*lines, n="N"), "a b.ttir"), "--device", "emu", "--seed", "4"
    )
    (command,) = [line for line in done.stderr.split("\n") if line.startswith("rerun: ")]
    again = ttlit(*shlex.split(command)[2:])
    assert again.returncode == 1
    assert again.stderr in done.stderr


def test_save_and_compare(ttlit, tmp_path):
    path, saved = write(tmp_path, copy_test(expect="")), tmp_path / "run.safetensors"
    done = ttlit("run", path, "--device", "emu", "--save", saved)
    assert done.returncode == 0
    assert "saved" in done.stderr.replace(str(tmp_path), "")
    assert "passed" not in done.stderr
    buffers = safetensors.torch.load_file(saved)
    assert torch.equal(buffers["y"], buffers["x"])

    def compare(*flags):
        done = ttlit("run", path, "--device", "emu", "--compare", saved, *flags)
        return done.returncode, done.stderr

    assert compare()[0] == 0
    assert "input `x` differs" in compare("--seed", "1")[1]
    nudged = buffers["y"].clone()
    nudged[5] = torch.nextafter(nudged[5], torch.tensor(9.0))
    safetensors.torch.save_file({name: t.clone() for name, t in buffers.items()} | {"y": nudged}, saved)
    assert [compare()[0], compare("--ulp", "1")[0], compare("--atol", "1e-5")[0]] == [1, 0, 0]


def test_save_keeps_every_variant(ttlit, tmp_path):
    path = write(tmp_path, copy_test("PARAM: N = 60, 64", n="N", expect="y[:N] == x[:N]"))
    assert ttlit("run", path, "--device", "emu", "--save", tmp_path / "s").returncode == 0
    assert ttlit("run", path, "--device", "emu", "--compare", tmp_path / "s").returncode == 0
    assert ttlit("run", path, "--device", "emu", "--compare", tmp_path / "s", "-D", "N=3").returncode == 2


@pytest.mark.parametrize("saved", sorted(STORED.glob("*.safetensors")), ids=lambda path: path.stem)
def test_runs_saved_in_every_format_still_open(ttlit, saved):
    done = ttlit("run", saved.with_suffix(".ttir"), "--device", "emu", "--compare", saved)
    assert done.returncode == 0, done.stderr


def test_an_output_file_never_replaces_a_test(ttlit, tmp_path):
    path = write(tmp_path, copy_test())
    assert ttlit("run", path, "--json", path).returncode == 2
    assert path.read_text() == copy_test()


def test_expand_prints_plain_ir(ttlit, tmp_path):
    path = write(tmp_path, copy_test("PARAM: T = f16, u8", dtype="${T}"))
    done = ttlit("expand", path, "-D", "T=u8")
    assert done.stdout.strip() == copy_kernel("i8").strip()
    assert ttlit("expand", path).returncode == 2
