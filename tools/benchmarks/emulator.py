"""Measure the emulator, with all checks on and one core. Each figure is a ratio within this run.

python -m tools.benchmarks.emulator            # all three parts
python -m tools.benchmarks.emulator kernels    # against TRITON_INTERPRET=1
python -m tools.benchmarks.emulator scaling    # ten times the grid
python -m tools.benchmarks.emulator tests      # a sample of ir_tests/, against its own compiles
"""

from __future__ import annotations

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import fnmatch
import math
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tools.evidence.census.specimen import Described, Output, Specimen
from ttlit.base.targets import TARGETS
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate
from ttlit.devices.emulator.device import Emulator
from ttlit.launch.abi import lower
from ttlit.launch.ptx_launch import PtxLaunch

_TARGETS = (90, 100)
_REPEATS = 3
_SUITE = Path(__file__).resolve().parents[2] / "ir_tests"


def best_seconds(work: Callable[[], object]) -> float:
    """Of CPU time, which other processes disturb least."""
    times = []
    for _ in range(_REPEATS):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def _emulate_copy(launch: PtxLaunch) -> None:
    allocations = tuple(
        replace(each, data=each.data.copy()) if each.writable else each for each in launch.allocations
    )
    emulate(replace(launch, allocations=allocations), Conditions(timeout=600))


def _checked_launch(specimen: Specimen, target: int) -> PtxLaunch:
    from tools.evidence.census.build import compile_specimen, make_launch
    from tools.evidence.census.examine import examine

    kernel = compile_specimen(specimen, target)
    finding = examine(specimen, kernel, Emulator(TARGETS[f"sm_{target}"]))
    if finding.wrong or finding.gaps:
        sys.exit("\n".join(finding.wrong + finding.gaps))
    return lower(make_launch(specimen, kernel)[0])


def triton_seconds(name: str) -> float:
    """Under `TRITON_INTERPRET=1`, in a process of its own: Triton reads that when a kernel is defined."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_interpreted_seconds, name).result()


def _interpreted_seconds(name: str) -> float:
    os.environ["TRITON_INTERPRET"] = "1"
    import torch
    from triton.tools.tensor_descriptor import TensorDescriptor

    from tools.benchmarks.kernels import KERNELS

    specimen = KERNELS[name]()
    tensors = (each.tensor if isinstance(each, Described) else each for each in specimen.arguments)
    (output,) = (each for each in tensors if isinstance(each, Output))
    result = np.zeros_like(output.expected)

    def converted(argument: Any) -> Any:
        if isinstance(argument, Described):
            return TensorDescriptor.from_tensor(converted(argument.tensor), list(argument.block))
        argument = result if argument is output else argument
        return torch.from_numpy(argument) if isinstance(argument, np.ndarray) else argument

    arguments = list(map(converted, specimen.arguments))

    def work() -> None:
        if output.start is not None:
            result[:] = output.start
        specimen.kernel[specimen.grid](*arguments, **specimen.constants)

    seconds = best_seconds(work)
    np.testing.assert_allclose(result, output.expected, atol=output.tolerance, rtol=output.tolerance)
    return seconds


def against_triton(pattern: str) -> None:
    from tools.benchmarks.kernels import KERNELS

    print("| Kernel | Programs | `TRITON_INTERPRET=1` | sm_90 | sm_100 |\n|---|--:|--:|--:|--:|")
    for name in fnmatch.filter(KERNELS, pattern):
        specimen, theirs = KERNELS[name](), triton_seconds(name)
        cells = [name, f"{math.prod(specimen.grid):,}", f"{theirs:.2f} s"]
        for target in _TARGETS:
            ours = best_seconds(partial(_emulate_copy, _checked_launch(specimen, target)))
            cells.append(f"{theirs / ours:.1f} ({ours:.2f} s)")
        print(f"| {' | '.join(cells)} |", flush=True)


def _peak_bytes(launch: PtxLaunch) -> int:
    tracemalloc.start()
    try:
        _emulate_copy(launch)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _locked_sum(ctas: int) -> PtxLaunch:
    """Every CTA is ordered after all the earlier ones, which is the race check's hardest case."""
    from tools.evidence.census.build import compile_specimen, make_launch
    from tools.evidence.census.kernels import all_specimens

    specimen = next(each for each in all_specimens() if each.name == "lock")
    rows, *others = specimen.arguments
    specimen = replace(specimen, arguments=(rows[:1].repeat(ctas, axis=0), *others), grid=(ctas,))
    return lower(make_launch(specimen, compile_specimen(specimen, 90))[0])


def scaling() -> None:
    from tools.benchmarks.kernels import axpy

    print("Ten times the grid:")
    pairs = {
        "axpy": [_checked_launch(axpy(programs), 90) for programs in (512, 5120)],
        "lock": [_locked_sum(ctas) for ctas in (200, 2000)],
    }
    for name, launches in pairs.items():
        seconds = [best_seconds(lambda launch=launch: _emulate_copy(launch)) for launch in launches]
        peaks = [_peak_bytes(launch) for launch in launches]
        buffers = [sum(len(each.data) for each in launch.allocations) for launch in launches]
        print(
            f"  {name}, {launches[0].grid[0]} to {launches[1].grid[0]} CTAs: "
            f"time x{seconds[1] / seconds[0]:.1f}, "
            f"buffers x{buffers[1] / buffers[0]:.1f}, peak memory x{peaks[1] / peaks[0]:.1f} "
            f"({peaks[0] / 2**20:.1f} to {peaks[1] / 2**20:.1f} MiB)"
        )


def against_compiles(sample: int, device: str = "emu") -> None:
    from ttlit.header.parse import read_test
    from ttlit.header.variants import list_cases
    from ttlit.running.options import Options
    from ttlit.running.run import host_for, run_case

    chance = random.Random(0)
    paths = sorted(_SUITE.rglob("*.tt*ir"))
    timings = []
    with tempfile.TemporaryDirectory() as empty_cache:
        options = Options(device=device, compiler_environment=(("TRITON_CACHE_DIR", empty_cache),))
        host = host_for(options)
        for path in chance.sample(paths, min(sample + 1, len(paths))):
            result = run_case(chance.choice(list_cases(read_test(path), host)), options, host)
            if not result.findings and result.metrics.get("run_seconds"):
                timings.append((result.metrics["run_seconds"], result.metrics["compile_seconds"]))
    del timings[0]  # it pays for the imports
    ratios = [emulation / compilation for emulation, compilation in timings]
    emulation, compilation = (statistics.median(each) for each in zip(*timings, strict=True))
    print(
        f"{len(ratios)} tests: the median launch takes {statistics.median(ratios):.2f} times "
        f"as long as its compile (medians: "
        f"{emulation * 1000:.0f} ms and {compilation * 1000:.0f} ms of wall time); "
        f"{sum(ratio > 1 for ratio in ratios)} take longer"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["kernels", "scaling", "tests"])
    parser.add_argument("--only", default="*", metavar="GLOB", help="of the kernels' names")
    parser.add_argument("--sample", type=int, default=60, metavar="N", help="test files, one variant of each")
    arguments = parser.parse_args()
    parts = {
        "kernels": lambda: against_triton(arguments.only),
        "scaling": scaling,
        "tests": lambda: against_compiles(arguments.sample),
    }
    for name, part in parts.items():
        if arguments.part in (None, name):
            part()


if __name__ == "__main__":
    main()
