"""Whole kernels against NumPy, from the census, and the tool itself."""

import dataclasses
import subprocess
import sys
from functools import cache

import pytest
import triton
from packaging.version import Version

from tools.evidence.census.build import compile_specimen
from tools.evidence.census.examine import examine
from tools.evidence.census.kernels import all_specimens
from tools.evidence.census.specimen import Output
from ttlit.base.targets import TARGETS
from ttlit.devices.emulator.device import Emulator

SPECIALIZED = [
    f"tma-matmul-{name}-128x128x64-specialized{words}"
    for name in ("fp16", "fp8e4nv")
    for words in ("", "-persistent")
]
KERNELS = {
    80: ["dot-fp16-fp32-128x64x64-nn", "dot-i8-i32-128x64x64-tt"],
    90: [
        "dot-fp8e4nv-fp32-128x64x128-nt-partial64",
        "attention-64",
        "tma-copy-i16-2x1x4x8x32",
    ],
    100: [
        *SPECIALIZED,
        "attention-128-specialized",
        "tma-scaled-e4m3-e2m1-128-block32",
        "tma-scaled-e2m1-e2m1-128-block16-specialized",
        "tma-gather-fp16-32",
        "gluon-tmem-fp16-64-block64-stride2-16x128b-warps4",
        "gluon-tcgen05-fp16-fp16-64-block64-swizzle64-t-tmem",
    ],
}


@cache
def specimens():
    found = all_specimens()
    assert len({each.name for each in found}) == len(found)
    return {each.name: each for each in found}


@pytest.mark.parametrize(
    ("target", "name"), [(target, name) for target, names in KERNELS.items() for name in names]
)
def test_kernel(target, name):
    specimen = specimens()[name]
    finding = examine(specimen, compile_specimen(specimen, target), Emulator(TARGETS[f"sm_{target}"]))
    assert (finding.gaps, finding.wrong) == ([], [])


@pytest.mark.xfail(
    Version(triton.__version__) < Version("3.8"),
    reason="these releases load a tile over mbarriers that they never invalidated",
    raises=AssertionError,
    strict=True,
)
def test_warp_specialization_on_hopper():
    test_kernel(90, "tma-matmul-fp8e4nv-128x128x64-specialized-device")


@pytest.mark.parametrize("name", ["gluon-pair-bf16-128-pairs2", "gluon-pair-scaled"])
def test_two_ctas(name):
    if name not in specimens():
        pytest.skip("this Triton's Gluon cannot express it")
    test_kernel(100, name)


def test_a_gap_and_a_wrong_number_are_found():
    specimen = specimens()["special-registers"]
    kernel = compile_specimen(specimen, 80)
    ptx = kernel.stages["ptx"].replace("ret;", "nothing.known; ret;")
    (gap,) = examine(specimen, dataclasses.replace(kernel, stages={"ptx": ptx}), None).gaps
    assert "`nothing.known`" in gap
    zeros = dataclasses.replace(specimen, arguments=(Output(0 * specimen.arguments[0].expected),))
    assert examine(zeros, kernel, Emulator(TARGETS["sm_90"])).wrong == [
        "2 of 2 elements of argument 0 are wrong; at [0] is 1, not 0"
    ]


def test_the_command(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("TTLIT_CACHE", str(tmp_path))
    command = [
        sys.executable,
        "-m",
        "tools.evidence.census",
        "--run=emu",
        "--target=sm_90",
        "--ptx",
        tmp_path,
    ]
    done = subprocess.run([*command, "histogram-8"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "compiled 1 of 1 kernels" in done.stdout
    assert ".entry histogram" in (tmp_path / "histogram-8.sm_90.ptx").read_text()
