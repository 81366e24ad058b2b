"""Holds a device to the interpreter: launches each test with `interpreted(...)` in place of its references.

It lists each launch that does not agree, and fails if any has other numbers than the IR means.
"""

from __future__ import annotations

import argparse
import os
import random
import sys
from collections import Counter
from pathlib import Path

from tools.evidence import corpus
from ttlit.devices.registry import AUTO
from ttlit.header.parse import read_test
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.pool import run_many
from ttlit.running.result import Result
from ttlit.running.run import host_for

_WRONG = ("mismatch", "unwritten")


def _verdict(result: Result) -> str:
    if result.status == "passed":
        return "agree"
    if any("determines no element" in finding.message for finding in result.findings):
        return "have an undetermined output"
    if result.status != "failed":
        return f"are `{result.status}`"
    finder = "interpreter" if "the interpreter found this" in result.findings[0].message else "device"
    return "differ" if result.kinds[0] in _WRONG else f"have the fault `{result.kinds[0]}` ({finder})"


def _show(result: Result) -> None:
    if _verdict(result) != "agree":
        print("\n".join(result.render().split("\n")[:9]), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--device", default=AUTO)
    parser.add_argument("--triton")
    parser.add_argument("--timeout", type=float, default=120)
    parser.add_argument("--sample", type=int, metavar="N", help="a seeded sample of the launches")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    options = Options(device=arguments.device, triton=arguments.triton, timeout=arguments.timeout)
    host, files = host_for(options), map(read_test, corpus.files_under(arguments.paths))
    cases = [corpus.interpreted(case) for file in files if file.expects for case in list_cases(file, host)]
    cases = random.Random(0).sample(cases, min(arguments.sample or len(cases), len(cases)))
    results = run_many(cases, options, arguments.jobs, _show)
    verdicts = Counter(map(_verdict, results))
    print(f"{len(results)} launches:")
    for verdict, count in verdicts.most_common():
        print(f"  {count} {verdict} ({count / len(results):.1%})")
    shares = [each.undetermined / (each.undetermined + each.elements) for each in results if each.elements]
    print(f"undetermined: {sum(shares) / max(len(shares), 1):.2%} of a launch's elements, on average")
    return int(bool(verdicts["differ"] or not results))


if __name__ == "__main__":
    sys.exit(main())
