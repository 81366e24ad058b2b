"""Holding the emulator to a recorded result."""

from __future__ import annotations

import numpy as np

from tools.evidence.hardware.probe import Probe
from tools.evidence.hardware.recording import Result, digest, fingerprint, launch_from_json
from ttlit.devices import emulator
from ttlit.launch.memory import Bytes


def _first_difference(gpu: Bytes, emulated: Bytes) -> str:
    differing = np.flatnonzero(gpu != emulated)
    window = slice(start := differing[0] // 8 * 8, start + 8)
    return (
        f"{differing.size} of {gpu.size} bytes differ; from byte {start}, the GPU gave "
        f"{gpu[window].tobytes().hex(' ')} and the emulator {emulated[window].tobytes().hex(' ')}"
    )


def differences(probe: Probe, result: Result | None) -> list[str]:
    """Emulate the probe, and describe each output that disagrees with the GPU's."""
    if result is None:
        return ["not recorded: run `tools.evidence.hardware record` on a GPU"]
    launch = launch_from_json(result.launch) if result.launch else probe.build()
    if fingerprint(launch) != result.fingerprint:
        return ["the probe has changed since it was recorded: run `tools.evidence.hardware record` on a GPU"]
    emulator.emulate(launch, probe.conditions)
    emulated = {each.name: each.data for each in launch.allocations}
    found = []
    for name, expected in result.digests.items():
        if probe.judge:
            wrong = probe.judge(launch, name, result.output(name), emulated[name])
        elif digest(emulated[name]) == expected:
            wrong = None
        elif name in result.outputs:
            wrong = _first_difference(result.output(name), emulated[name])
        else:
            wrong = "differs from the GPU's; record with --full to see where"
        if wrong:
            found.append(f"{name}: {wrong}")
    return found
