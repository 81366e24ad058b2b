"""Whole kernels, as Triton compiles them: a sample of the random ones, chosen for their small inputs."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tools.evidence.hardware.gpu import assemble
from tools.evidence.hardware.probe import Probe
from tools.evidence.random_kernels.generate import write_test
from tools.evidence.random_kernels.launching import launch_of
from tools.evidence.random_kernels.pinning import without_approximation
from ttlit.devices.device import Conditions
from ttlit.launch.ptx_launch import PtxLaunch

_SEEDS = """
    1 6 7 10 14 15 19 20 25 28 30 32 33 34 35 37 38 40 42 43 45 48 49 55 56 57 59 60 61 62 66 67 68
    69 71 74 113 149 172 175
"""


def _launch(seed: int) -> PtxLaunch:
    with tempfile.TemporaryDirectory() as folder:
        launch = launch_of(write_test(seed, Path(folder)))
    # With nothing left to ptxas or to approximation, every bit must agree.
    ptx = without_approximation(launch.ptx)
    return replace(launch, ptx=ptx, cubin=assemble(ptx))


def probes() -> Iterator[Probe]:
    for seed in _SEEDS.split():
        yield Probe(f"random {seed}", partial(_launch, int(seed)), Conditions(exact_mma=True), compiled=True)
