"""Compares the interpreter's bounds with the tolerances that tests state, and counts what is undetermined."""

from __future__ import annotations

import argparse
import os
import random
import statistics
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tools.evidence import corpus
from ttlit.base.arrays import numeric
from ttlit.devices.device import Conditions
from ttlit.devices.interpreter.device import Interpreted, Interpreter
from ttlit.devices.interpreter.meaning import Meaning
from ttlit.header.model import Case
from ttlit.header.parse import read_test
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.launch.launch import Launch
from ttlit.running.options import Options
from ttlit.running.pool import in_worker
from ttlit.running.run import host_for, run_case
from ttlit.workload.evaluate import evaluate_workload
from ttlit.workload.expectation import Expectation


class Measure(NamedTuple):
    """Of one EXPECT."""

    elements: int
    undetermined: Counter[str]
    is_exact: bool
    ratio: float | None  # the mean bound over the mean tolerance, if it states one


class _Remembering(Interpreter):
    meaning: Meaning | None = None

    def run(self, launch: Launch, conditions: Conditions) -> Interpreted:
        outcome = super().run(launch, conditions)
        self.meaning = outcome.meaning
        return outcome


def _measure(expectation: Expectation, meaning: Meaning) -> Measure:
    reading, tolerance = meaning.read(expectation.view), expectation.tolerance
    causes = Counter[str]()
    for count, cause, _ in reading.causes():
        causes[cause] += count
    sizes, ratio = np.abs(numeric(reading.values).astype(np.float64)), None
    kept = ~reading.undetermined & np.isfinite(sizes)
    if reading.element.type.is_float and kept.any() and (tolerance.atol or tolerance.rtol or tolerance.ulp):
        step = 2.0 ** (np.frexp(sizes[kept])[1] - 1.0 - reading.element.format.mantissa_bits)
        allowed = np.maximum(tolerance.atol + tolerance.rtol * sizes[kept], (tolerance.ulp or 0) * step)
        ratio = float(reading.bound[kept].mean() / allowed.mean())
    return Measure(sizes.size, causes, not reading.bound.any(), ratio)


def measures(case: Case, options: Options) -> list[Measure]:
    host, device = host_for(options), _Remembering(case.target)
    if run_case(case, options, host, device).status != "passed" or not device.meaning:
        return []
    expectations = evaluate_workload(Scope(case, host, options.seed)).expectations
    return [_measure(each, device.meaning) for each in expectations]


def _report(found: list[Measure]) -> None:
    equal, ratios = (
        [m for m in found if m.ratio is None],
        sorted(m.ratio for m in found if m.ratio is not None),
    )
    print(f"{len(equal)} EXPECTs are `==`, and {sum(m.is_exact for m in equal)} of those get a bound of 0")
    if len(ratios) > 1:
        low, middle, high = statistics.quantiles(ratios, n=4)
        print(
            f"{len(ratios)} state a tolerance. The bound is {middle:.2g} times that at the median (quartiles "
            f"{low:.2g} and {high:.2g}, most {ratios[-1]:.2g}), and tighter in {sum(r < 1 for r in ratios)}"
        )
    total, causes = sum(m.elements for m in found), sum((m.undetermined for m in found), Counter[str]())
    worst = max(m.undetermined.total() / m.elements for m in found)
    print(
        f"{causes.total() / total:.3%} of {total:,} elements are undetermined, and at most {worst:.1%} of one"
    )
    for cause, count in causes.most_common():
        print(f"  {count:,}: {cause}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--each", type=int, metavar="N", help="a seeded sample of each file's variants")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    corpus.share_with_workers()
    options, chance, cases = Options(device=Interpreter.name), random.Random(0), []
    for path in corpus.files_under(arguments.paths):
        variants = list_cases(read_test(path), host_for(options))
        cases += chance.sample(variants, min(arguments.each or len(variants), len(variants)))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        found = list(pool.map(lambda case: in_worker("tools.evidence.bounds:measures", case, options), cases))
    print(f"{sum(map(bool, found))} of {len(cases)} variants launch and pass")
    _report([measure for each in found for measure in each])


if __name__ == "__main__":
    main()
