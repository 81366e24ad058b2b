"""Whole kernels, as Triton compiled them. Their PTX varies by release, so the recording is its only source.

It names every rounding and has no approximate instruction, so every bit must agree.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from tools.evidence.hardware import recording
from tools.evidence.hardware.gpu import assemble
from tools.evidence.hardware.probe import Probe
from ttlit.devices.device import Conditions
from ttlit.launch.ptx_launch import PtxLaunch


def _launch(stored: dict[str, Any]) -> PtxLaunch:
    return replace(recording.launch_from_json(stored), cubin=assemble(stored["ptx"]))


def probes() -> Iterator[Probe]:
    for name, result in recording.load("kernels").items():
        assert result.launch
        yield Probe(name, partial(_launch, result.launch), Conditions(exact_mma=True), compiled=True)
