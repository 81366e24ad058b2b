"""One kernel on the GPU and in the emulator, and the reason for any difference."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from tools.evidence.hardware import gpu, recording
from tools.evidence.hardware.operands import FLOATS
from tools.evidence.hardware.recording import Result
from tools.evidence.random_kernels.generate import write_test
from tools.evidence.random_kernels.launching import launch_of
from tools.evidence.random_kernels.pinning import without_approximation, without_contraction
from ttlit.base.errors import Problem
from ttlit.devices import emulator
from ttlit.devices.device import Conditions
from ttlit.launch.memory import Bytes

IDENTICAL, NAN_BITS = "identical", "equal but for the bits of NaNs"
_PTXAS_FAULT = "ptxas miscompiles it, except at -O0"
# Each verdict, with the version of the kernel on which the two must agree to earn it.
_VERSIONS: dict[str, Callable[[str], str]] = {
    IDENTICAL: lambda ptx: ptx,
    "ptxas fused a multiplication with an addition": without_contraction,
    "approximate instructions": without_approximation,
    _PTXAS_FAULT: without_approximation,
}
EXPLAINED = (NAN_BITS, *_VERSIONS)


def record(seed: int, folder: Path) -> None:
    """Write the test file, and beside it what the GPU gives for each version of its kernel."""
    launch = launch_of(write_test(seed, folder))
    results, seen = {}, set()
    for verdict, rewrite in _VERSIONS.items():
        ptx, flags = rewrite(launch.ptx), ("-O0",) * (verdict == _PTXAS_FAULT)
        if (ptx, flags) not in seen:
            seen.add((ptx, flags))
            copies = tuple(replace(each, data=each.data.copy()) for each in launch.allocations)
            cubin = launch.cubin if verdict == IDENTICAL else gpu.assemble(ptx, *flags)
            version = replace(launch, ptx=ptx, cubin=cubin, allocations=copies)
            results[verdict] = gpu.record(version, keep_launch=verdict == IDENTICAL, keep_outputs=True)
    recording.save(f"random_{seed}", results, folder)


def _with_one_nan(name: str, data: Bytes) -> bytes:
    """An output's name ends in its dtype."""
    dtype = name.rpartition("_")[2]
    if dtype not in FLOATS:
        return data.tobytes()
    exponent_bits, mantissa_bits = FLOATS[dtype]
    magnitude = (1 << (exponent_bits + mantissa_bits)) - 1
    bits = data.view(f"u{(exponent_bits + mantissa_bits + 1) // 8}")
    return np.where(bits & magnitude > magnitude >> mantissa_bits << mantissa_bits, magnitude, bits).tobytes()


def verdict(results: dict[str, Result]) -> str:
    """One of EXPLAINED, or a description of what went wrong."""
    original = results[IDENTICAL].launch
    assert original is not None
    for reason in filter(results.__contains__, _VERSIONS):
        launch = recording.launch_from_json(original | {"ptx": _VERSIONS[reason](original["ptx"])})
        try:
            emulator.emulate(launch, Conditions(exact_mma=True))
        except Problem as problem:
            return f"the emulator stopped: {problem}"
        # Scratch memory is left out, as descriptors in it hold addresses.
        outputs = [(each.name, each.data) for each in launch.allocations if each.name.startswith("output")]
        theirs = results[reason].output
        if all(np.array_equal(data, theirs(name)) for name, data in outputs):
            return reason
        wrong = [
            name for name, data in outputs if _with_one_nan(name, data) != _with_one_nan(name, theirs(name))
        ]
        if not wrong:
            return NAN_BITS if reason == IDENTICAL else reason
    return f"unexplained differences in {', '.join(wrong)}"


def judge(seed: int, folder: Path) -> str:
    results = recording.load(f"random_{seed}", folder)
    return verdict(results) if results else "not recorded"
