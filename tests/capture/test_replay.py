"""Tests that are captured on either device pass on both, and fail when their arithmetic is changed."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import triton

FOUR = ["gluon_scale.ttgir", "matmul.ttir", "softmax.ttir", "tuned_add.ttir"]
OTHER_ARITHMETIC = (("arith.divf", "arith.mulf"), ("arith.mulf", "arith.addf"), ("arith.addf", "arith.subf"))
OBSERVED = ("--expect", "observed")  # or an edit of the IR would change what is expected too
ON_A_GPU = pytest.param("cuda", marks=pytest.mark.gpu)
FROM_AN_H100 = Path(__file__).with_name("from_h100")


@pytest.fixture(scope="module", params=["emu", ON_A_GPU])
def origin(request):
    return request.param


@pytest.fixture(params=["emu", ON_A_GPU])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def four(capture, origin):
    return capture(*OBSERVED, "four_kernels.py", device=origin)


@pytest.fixture(scope="module")
def rounding(capture, origin):
    return capture(*OBSERVED, "rounding.py", device=origin)


@pytest.fixture(scope="module")
def inductor(capture, tmp_path_factory):
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path_factory.mktemp("inductor"))}
    return capture(*OBSERVED, "compiled.py", device="cuda", env=cache)


def assert_passes_until_edited(files, replay, edited, device):
    assert replay(files, device=device) == {file.stem: "passed" for file in files}
    changed = edited(files, *OTHER_ARITHMETIC)
    assert replay(changed, device=device) == {file.stem: "failed: mismatch" for file in files}


def test_the_program_gets_right_results_and_each_kernel_one_test(four):
    assert (four.status, four.stdout) == (0, "all four agree with torch\n"), four.stderr
    assert four.names == FOUR


def test_observed_values_are_labelled(four, origin):
    place = "in the emulator" if origin == "emu" else "on the GPU (NVIDIA"
    for name in FOUR:
        prose = four.prose(Path(name).stem)
        assert f"were observed {place}" in prose
        assert f"Triton {triton.__version__}" in prose


def test_the_ir_has_no_locations_and_the_file_no_paths(four, programs):
    for file in four.tests:
        assert "loc(" not in file.read_text()
        assert str(programs) not in file.read_text()


def test_only_inexact_kernels_get_a_tolerance(four):
    assert [file.stem for file in four.tests if "close(" in file.read_text()] == ["matmul", "softmax"]


def test_four_kinds_of_kernel(four, replay, edited, device):
    assert four.names == FOUR
    assert_passes_until_edited(four.tests, replay, edited, device)


def test_a_change_of_half_a_percent_fails(four, replay, edited):
    changed = edited([four.folder / "matmul.ttir"], ("dense<5.000000e-01>", "dense<5.025000e-01>"))
    assert replay(changed) == {"matmul": "failed: mismatch"}


def test_tolerances_are_those_of_the_manual(rounding):
    found = {file.stem: float(re.search(r"rtol=([\d.e-]+)", file.read_text())[1]) for file in rounding.tests}
    assert found == {
        **dict.fromkeys(["layer_norm", "functions", "functions-2", "atomic_sums"], 1e-5),
        **dict.fromkeys(["long_dot", "long_dot-2", "long_dot-3"], 1e-4),
        **dict.fromkeys(["attention", "attention-3"], 1e-3),
        "attention-2": 8e-3,
        "long_dot-4": 1e-2,
    }


@pytest.mark.gpu
def test_each_cause_of_rounding(rounding, replay, edited, device):
    assert (rounding.status, len(rounding.tests)) == (0, 11), rounding.stderr
    assert_passes_until_edited(rounding.tests, replay, edited, device)


@pytest.mark.gpu
def test_torch_compile(inductor, replay, edited, device):
    assert inductor.status == 0, inductor.stderr
    assert [name[:7] for name in inductor.names] == ["triton_"]
    assert_passes_until_edited(inductor.tests, replay, edited, device)


def test_what_an_h100_gave_holds_in_the_emulator(replay, edited, tmp_path):
    files = sorted(shutil.copytree(FROM_AN_H100, tmp_path / "copy").glob("*ir"))
    assert len(files) == 6
    assert_passes_until_edited(files, replay, edited, "emu")


def test_lit_runs_them(four, repository, tmp_path):
    shutil.copytree(four.folder, tmp_path / "ir_tests", ignore=shutil.ignore_patterns("edited"))
    shutil.copy(repository / "lit.cfg.py", tmp_path)
    done = subprocess.run(
        ["lit", "-j1", "-v", tmp_path / "ir_tests"], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout.count("PASS: ")) == (0, 4), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("flags", "suffixes"),
    [
        (["--stage", "source", "--target", "sm_100"], [".glir", ".ttir", ".ttir", ".ttir"]),
        (["--stage", "ttgir", "--target", "sm_80"], [".ttgir"] * 4),
    ],
)
def test_other_stages_and_targets(capture, replay, edited, flags, suffixes):
    captured = capture(*flags, *OBSERVED, "four_kernels.py")
    assert [file.suffix for file in captured.tests] == suffixes, captured.stderr
    assert f"TARGETS: {flags[-1]}" in captured.text("matmul")
    assert_passes_until_edited(captured.tests, replay, edited, "emu")
