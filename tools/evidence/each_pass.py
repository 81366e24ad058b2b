"""Shows that the IR after each pass means what the input does, as the interpreter reads both.

A variant that disagrees is then run with no GPU. If it fails there too, the pass is to blame.
"""

from __future__ import annotations

import argparse
import functools
import os
import random
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from tools.evidence import corpus
from ttlit.base.errors import BadTest, CannotJudge, Failure, Problem
from ttlit.compiler.model import Kernel, Request
from ttlit.devices.device import Conditions
from ttlit.devices.emulator.device import Emulator
from ttlit.header import features
from ttlit.header.model import Case
from ttlit.header.parse import SUFFIXES, read_test
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.pool import in_worker
from ttlit.running.run import compile_request, host_for, run_case
from ttlit.running.trial import Trial
from ttlit.triage.each_pass import Reference, reader
from ttlit.triage.one_launch import alone

AGREES, SKIPPED, FAILS_ANYWAY = "agree", "do not launch", "disagree, and fail when run too"
DISAGREES, UNJUDGED = "disagree, but pass when run", "cannot be judged"


@dataclass(frozen=True)
class Finding:
    verdict: str
    modules: int = 0
    compared: int = 0
    lost: int = 0
    detail: str = ""


def examine(cases: Sequence[Case], options: Options) -> list[Finding]:
    """Variants of one file. Those that differ only in their launch share a compile."""
    host = host_for(options)

    @functools.cache
    def traced(request: Request) -> Kernel:
        return host.compiler.compile(request, options.timeout, locate=False)

    cached_reader = functools.lru_cache(4)(lambda source: functools.cache(reader(host.compiler, source)))

    def one(case: Case) -> Finding:
        own = corpus.on_its_device(options, case)
        scope = Scope(case, host_for(own), options.seed)
        if features.obstacle(scope) or scope.expected_errors():
            return Finding(SKIPPED)
        if calls := case.file.calls:
            found = [one(alone(case, own, index)) for index in range(len(calls))]
            return next((each for each in found if each.verdict != AGREES), found[0])
        request = compile_request(scope, replace(options, trace=True))
        try:
            kernel, trial = traced(request), Trial(scope, own)
            launch, read = trial.launch(kernel, trial.initial_contents()), cached_reader(request.ir)
        except (BadTest, Failure):
            return Finding(SKIPPED)
        found, where = Finding(AGREES), "the input"
        try:
            conditions = Conditions(options.timeout, case.file.allow)
            reference = Reference(read(kernel.passes[0].ir_before), launch, conditions, case.target)
            for after in reference.each_pass(kernel.passes, read):
                where = after.run.id
                if after.problem:
                    raise after.problem
                found = Finding(
                    AGREES, found.modules + 1, found.compared + after.compared, found.lost + after.lost
                )
        except Problem as problem:
            verdict = UNJUDGED if isinstance(problem, CannotJudge) else DISAGREES
            if run_case(case, own).findings:
                verdict = FAILS_ANYWAY
            return replace(found, verdict=verdict, detail=f"{where}, line {problem.line}: {problem}")
        return found

    return [one(case) for case in cases]


def chosen_cases(paths: Sequence[Path], options: Options, sample: int | None, seed: int) -> list[list[Case]]:
    """By file. A sample takes one variant of each file in turn, so that a large file does not fill it."""
    found = [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])]
    files = sorted(file for file in found if file.suffix in SUFFIXES and "Output" not in file.parts)
    host, chance = host_for(options), random.Random(seed)
    by_file = [list(list_cases(read_test(file), host)) for file in files]
    if sample is None:
        return by_file
    turns = [
        (turn, chance.random(), case)
        for cases in by_file
        for turn, case in enumerate(chance.sample(cases, len(cases)))
    ]
    taken = {id(case) for *_, case in sorted(turns, key=lambda each: each[:2])[:sample]}
    return [kept for cases in by_file if (kept := [case for case in cases if id(case) in taken])]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument(
        "--triton", nargs="+", default=[None], help="releases, each with a summary of its own"
    )
    parser.add_argument("--sample", type=int, help="only so many variants")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def report(options: Options, cases: Sequence[Case]) -> list[Finding]:
        findings: list[Finding] = in_worker("tools.evidence.each_pass:examine", cases, options)
        for case, found in zip(cases, findings, strict=True):
            if found.detail or found.lost:
                detail = found.detail or f"{found.lost:,} elements became undetermined"
                print(f"{case.file.path} [{case.label}] ({found.verdict}) {detail}", flush=True)
        return findings

    is_good = True
    for release in arguments.triton:
        options = Options(device=Emulator.name, triton=release, locate_pass=False)
        files = chosen_cases(arguments.paths, options, arguments.sample, arguments.seed)
        with ThreadPoolExecutor(arguments.jobs) as pool:
            findings = [each for part in pool.map(functools.partial(report, options), files) for each in part]
        verdicts = Counter(each.verdict for each in findings)
        modules, compared, lost = (
            sum(getattr(each, key) for each in findings) for key in ("modules", "compared", "lost")
        )
        print(
            f"Triton {host_for(options).triton.version}, {len(findings):,} variants: "
            + "; ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())
            + f"\n{modules:,} modules, {compared:,} elements compared, {lost:,} no longer determined",
            flush=True,
        )
        is_good &= bool(verdicts[AGREES]) and not verdicts[DISAGREES] and not verdicts[UNJUDGED]
    return int(not is_good)


if __name__ == "__main__":
    sys.exit(main())
