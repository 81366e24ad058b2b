"""The generator writes valid tests, and the comparison gives a difference its true reason."""

from dataclasses import replace

import numpy as np
import pytest

from tools.evidence.hardware.lane_kernel import Step, lane_kernel
from tools.evidence.hardware.recording import Result, launch_to_json
from tools.evidence.random_kernels import compare
from tools.evidence.random_kernels.builder import FIRST_HOPPER_SEED
from tools.evidence.random_kernels.generate import write_test
from tools.evidence.random_kernels.pinning import without_approximation, without_contraction


@pytest.mark.parametrize("seed", [6, 7, FIRST_HOPPER_SEED + 2])
def test_a_generated_file_gives_the_same_in_any_order_of_warps(seed, tmp_path, ttlit):
    path, saved = write_test(seed, tmp_path), tmp_path / "saved.safetensors"
    assert path.read_text() == write_test(seed, tmp_path / "again").read_text()
    for flags in (("--save", saved), ("--compare", saved, "--schedule", "1")):
        run = ttlit("run", path, "--device", "emu", *flags)
        assert run.returncode == 0, run.stdout + run.stderr


def test_pinning_changes_only_what_the_isa_leaves_open():
    fixed = "add.s32 a; mul.lo.u32 a; add.rz.f32 a; atom.global.add.f32 a; div.rn.f32 a;"
    assert without_approximation(fixed) == fixed
    assert without_contraction("mul.ftz.f32 a; sub.bf16x2 a;") == "mul.rn.ftz.f32 a; sub.rn.bf16x2 a;"
    assert without_approximation("div.full.f32 a; ex2.approx.ftz.f32 a;") == "div.rn.f32 a; neg.f32 a;"


NAN, OTHER_NAN, INFINITY, ZERO = 0x7FFFFFFF, 0xFFC00001, 0x7F800000, 0


@pytest.mark.parametrize(
    ("gpu_gave", "expected"),
    [
        ((NAN, ZERO, ZERO, ZERO), "identical"),
        ((OTHER_NAN, ZERO, ZERO, ZERO), "equal but for the bits of NaNs"),
        ((INFINITY, NAN, NAN, NAN), "ptxas fused a multiplication with an addition"),
        ((ZERO, ZERO, NAN, NAN), "approximate instructions"),
        ((ZERO, ZERO, ZERO, NAN), "ptxas miscompiles it, except at -O0"),
        ((ZERO, ZERO, ZERO, ZERO), "unexplained differences in output0_f32"),
    ],
)
def test_the_first_version_that_agrees_gives_the_reason(gpu_gave, expected):
    step = Step("output0_f32", 32, "sub.f32 %d32, %a0, %a0;")
    launch = lane_kernel([np.full(32, np.inf, np.float32)], [step], 32)
    template = Result("", "", {}, {}, launch_to_json(launch))
    results = {
        reason: replace(template, outputs={step.name: np.full(32, bits, np.uint32).tobytes().hex()})
        for reason, bits in zip(compare.EXPLAINED[1:], gpu_gave, strict=True)
    }
    assert compare.verdict(results) == expected
