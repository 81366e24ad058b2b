"""Measure the interpreter, bounds included, on one core. Each figure is a ratio within this run.

python -m tools.benchmarks.interpreter            # all three parts
python -m tools.benchmarks.interpreter kernels    # four kernels, against TRITON_INTERPRET=1
python -m tools.benchmarks.interpreter scaling    # eight times the grid, and the loop's trips
python -m tools.benchmarks.interpreter tests      # a sample of ir_tests/, against its own compiles
"""

from __future__ import annotations

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import tracemalloc
from collections.abc import Callable

import numpy as np

from tools.benchmarks.emulator import against_compiles, best_seconds, triton_seconds
from tools.evidence.census.specimen import Output, Specimen
from ttlit.base.targets import DEFAULT_TARGET
from ttlit.devices.device import Conditions
from ttlit.devices.interpreter.launching import interpret
from ttlit.launch.arguments import Argument
from ttlit.running.host import Host


def _check(values: np.ndarray, output: Output) -> None:
    np.testing.assert_allclose(values, output.expected, atol=output.tolerance, rtol=output.tolerance)


def interpretation(specimen: Specimen) -> Callable[[], object]:
    """The work to measure, once its numbers have been checked."""
    from tools.evidence.census.build import compile_specimen, make_launch

    kernel = compile_specimen(specimen, DEFAULT_TARGET.capability)
    module, (launch, _) = Host().compiler.read_module(kernel.stages["ttir"]), make_launch(specimen, kernel)
    assert module

    def work() -> object:
        return interpret(module, launch, Conditions(timeout=600), DEFAULT_TARGET)

    meaning = interpret(module, launch, Conditions(timeout=600), DEFAULT_TARGET)
    for given, bound in zip(specimen.arguments, launch.arguments, strict=True):
        if isinstance(given, Output) and isinstance(bound.value, Argument) and bound.value.view:
            reading = meaning.read(bound.value.view)
            _check(reading.values, given)
            assert reading.undetermined.mean() < 0.02, reading.causes()
    return work


def against_triton() -> None:
    from tools.benchmarks.kernels import KERNELS

    for name in ("axpy", "RMS norm", "matmul", "attention"):
        theirs, ours = triton_seconds(name), best_seconds(interpretation(KERNELS[name]()))
        print(f"{name}: {ours:.2f} s, {ours / theirs:.2f} of TRITON_INTERPRET's {theirs:.2f} s", flush=True)


def _peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def scaling() -> None:
    """The outputs keep their sizes, since each of their elements has a bound to remember."""
    from tools.benchmarks.kernels import column_sums, matmul

    pairs = {
        "grid": [column_sums(programs) for programs in (500, 4000)],
        "trips": [matmul(128, depth) for depth in (2048, 16384)],
    }
    for name, specimens in pairs.items():
        works = list(map(interpretation, specimens))
        seconds, peaks = list(map(best_seconds, works)), list(map(_peak_bytes, works))
        print(
            f"Eight times the {name}: time x{seconds[1] / seconds[0]:.1f}, peak memory "
            f"x{peaks[1] / peaks[0]:.2f} ({peaks[0] / 2**20:.2f} to {peaks[1] / 2**20:.2f} MiB)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["kernels", "scaling", "tests"])
    parser.add_argument("--sample", type=int, default=60, metavar="N", help="test files, one variant of each")
    arguments = parser.parse_args()
    parts = {
        "kernels": against_triton,
        "scaling": scaling,
        "tests": lambda: against_compiles(arguments.sample, "ir"),
    }
    for name, part in parts.items():
        if arguments.part in (None, name):
            part()


if __name__ == "__main__":
    main()
