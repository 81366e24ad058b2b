"""Measures what `ttlit fuzz` adds to compiling its kernels, and how many get a verdict. Needs no GPU."""

from __future__ import annotations

import argparse
from collections import Counter

from ttlit.base.targets import CUDA, parse_target
from ttlit.fuzz.attempt import Attempt
from ttlit.fuzz.campaign import fuzzing_options
from ttlit.fuzz.plan import Plan
from ttlit.running.pool import in_worker, runner_service

_WARM_UP = 3


def _measure(plan: Plan, count: int) -> str:
    attempts: list[Attempt] = [
        in_worker("ttlit.fuzz.judging:attempt", plan, number, (), None) for number in range(_WARM_UP + count)
    ][_WARM_UP:]
    numeric = [
        each
        for each in attempts
        if each.outcome == "passed" or (each.failing and not each.failing.symptom.in_compiler)
    ]
    in_all, compiling = sum(each.seconds for each in numeric), sum(each.compile_seconds for each in numeric)
    return (
        f"{plan.target}: {len(numeric) / count:.1%} compile and get a verdict on their numbers; "
        f"the rest adds {in_all / compiling - 1:.0%} to {compiling / len(numeric):.2f} s of compiling; "
        f"{dict(Counter(each.outcome for each in attempts))}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["sm_90", "sm_100", "gfx942"])
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--triton")
    arguments = parser.parse_args()
    runner_service().start()
    for target in map(parse_target, arguments.targets):
        options = fuzzing_options("emu" if target.backend == CUDA else "auto", arguments.triton)
        print(_measure(Plan(arguments.seed, target, options), arguments.count), flush=True)


if __name__ == "__main__":
    main()
