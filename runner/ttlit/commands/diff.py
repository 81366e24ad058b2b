"""Say what a change to the compiler does to a suite: verdicts, resources, instructions and times."""

from __future__ import annotations

import argparse
import hashlib
import json
import re
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from ttlit.base.errors import BadTest, CannotJudge, Problem
from ttlit.base.files import write_atomically
from ttlit.commands import common, investigation
from ttlit.compiler.releases import find_triton
from ttlit.devices.cuda.device import Cuda
from ttlit.devices.cuda.gpus import find_gpus
from ttlit.devices.registry import AUTO
from ttlit.header.files import files_under
from ttlit.header.model import Case
from ttlit.running import flags
from ttlit.running.choice import choose
from ttlit.running.options import Options
from ttlit.running.pool import in_worker, runner_service
from ttlit.running.result import JSON_FORMAT, Finding, printable
from ttlit.running.run import host_for
from ttlit.triage import tritons
from ttlit.triage.diff.limits import Limit
from ttlit.triage.diff.pairs import Pair, Side
from ttlit.triage.diff.summary import Summary
from ttlit.triage.report import Report
from ttlit.triage.subject import say
from ttlit.workers.service import WorkerDied

INTERMIXED = True
_MARK = "# ttlit diff: "  # starts each file in the folder, so that only those are cleared

Sides = tuple[Options, Options]
Cases = tuple[Case | None, Case | None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", metavar="OLD", help="a release, or a folder with a `triton` package")
    add("new", metavar="NEW")
    add("paths", nargs="+", type=Path, metavar="PATH", help="a test file, or a folder of them")
    add(
        "-o",
        dest="folder",
        type=Path,
        default=Path("ttlit-diff"),
        metavar="DIR",
        help="for the diffs (%(default)s)",
    )
    add("--time", action="store_true", help="also time each changed kernel on the GPU")
    add(
        "--limit",
        dest="limits",
        type=Limit.parse,
        action="append",
        default=[],
        metavar="METRIC=N[%]",
        help="exit 1 if any variant gets worse by more, as in spills=0 or registers=10%%; may be repeated",
    )
    flags.add_jobs_flag(parser)
    investigation.add_flags(parser)


def main(arguments: argparse.Namespace) -> int:
    sides = _sides(arguments)
    runner_service().start()
    variants, faults = _variants(arguments, sides)
    for options in sides:
        host_for(options).warm_up(arguments.jobs)
    pairs = _compare(variants, sides, arguments.jobs)
    faults += [_finding(pair) for pair in pairs if pair.old.status == pair.new.status == "bad test"]
    for fault in dict.fromkeys(faults):
        say(fault)
    _require_common(pairs)
    if arguments.time:
        pairs = [_timed(pair, sides) for pair in pairs]

    summary = Summary(pairs, (arguments.old, arguments.new), arguments.limits, arguments.folder)
    left_out = (
        f"**Left out:** {len(set(faults))} with an error of their own, which the log shows." if faults else ""
    )
    common.write_out(printable(Report([*summary.paragraphs(), left_out], {}).markdown))
    _write_diffs(pairs, arguments.folder)
    if arguments.json:
        report = {"format": JSON_FORMAT, "old": arguments.old, "new": arguments.new}
        results = [pair.to_json() for pair in pairs]
        write_atomically(arguments.json, json.dumps({**report, "results": results}, indent=2) + "\n")
    is_worse = any(pair.direction == "worse" for pair in pairs)
    return 1 if is_worse or any(limit.breaches(pairs) for limit in arguments.limits) else 2 if faults else 0


def _sides(arguments: argparse.Namespace) -> Sides:
    options = flags.options_from(arguments)
    if options.triton:
        raise BadTest("OLD and NEW choose the compilers; drop --triton")
    if arguments.folder.exists() and not arguments.folder.is_dir():
        raise BadTest(f"-o takes a folder, and {arguments.folder} is a file; name another")
    investigation.require_no_test("--json", arguments.json, arguments.paths[0])
    if not arguments.time and any(limit.name == "gpu_seconds" for limit in arguments.limits):
        raise BadTest("a limit on `gpu_seconds` needs the times; add --time")
    if arguments.time and options.device not in (AUTO, Cuda.name):
        raise BadTest(f"--time measures on the GPU; drop `--device {options.device}`")
    if arguments.time and not find_gpus():
        raise CannotJudge("--time needs a GPU, and there is none here; drop it")
    old, new = (replace(options, triton=tritons.choice_for(name)) for name in (arguments.old, arguments.new))
    for side in (old, new):
        find_triton(side.triton)
    return old, new


def _variants(arguments: argparse.Namespace, sides: Sides) -> tuple[list[Cases], list[str]]:
    """Each side lists its own, since SKIP can ask for the release. Also gives the errors of faulty files."""
    paths = [file for path in arguments.paths for file in files_under(path)]
    choices = [choose(paths, arguments, host_for(options)) for options in sides]
    old, new = ({(case.file.path, case.label): case for case in choice.cases} for choice in choices)
    faults = [fault for choice in choices for fault in choice.faults]
    if not old | new:
        path, problem = (faults or choices[0].unchosen or [(paths[0], BadTest("there is no test here"))])[0]
        problem.file, problem.line = str(path), problem.line or 1
        raise problem
    variants = [(old.get(key), new.get(key)) for key in old | new]
    return variants, [Finding.of(problem).render(str(path)) for path, problem in faults]


def _compare(variants: Sequence[Cases], sides: Sides, jobs: int) -> list[Pair]:
    with common.progress(len(variants), "comparing") as show:

        def one(cases: Cases) -> Pair:
            try:
                pair: Pair = in_worker("ttlit.triage.diff.sides:compare", cases, sides)
            except (Problem, WorkerDied) as problem:
                case, side = (
                    cases[0] or cases[1],
                    Side("cannot judge", message=f"its worker stopped: {problem}"),
                )
                assert case
                pair = Pair(case, side, side)
            show("", 1)
            return pair

        pool = ThreadPoolExecutor(jobs)
        try:
            return list(pool.map(one, variants))
        finally:
            pool.shutdown(wait=sys.exc_info()[0] is None, cancel_futures=True)


def _finding(pair: Pair) -> str:
    return Finding("bad test", "error", pair.new.message, pair.new.line).render(str(pair.case.file.path))


def _require_common(pairs: Sequence[Pair]) -> None:
    if any((pair.old.is_judged and pair.new.is_judged) or pair.direction == "worse" for pair in pairs):
        return
    name, side = ("NEW", pairs[0].new) if pairs[0].old.is_judged else ("OLD", pairs[0].old)
    kind = CannotJudge if side.status == "cannot judge" else BadTest
    problem = kind(
        f"no variant is judged under both compilers, so there is nothing to compare; under {name}, "
        f"[{pairs[0].case.label}] is left out: {side.message}\nname other tests, or Tritons that run these",
        side.line or 1,
    )
    problem.file = str(pairs[0].case.file.path)
    raise problem


def _timed(pair: Pair, sides: Sides) -> Pair:
    """One at a time, and after all else, so that nothing shares the card."""
    if not pair.changed or any(not s.is_good or s.device != Cuda.name for s in (pair.old, pair.new)):
        return pair
    try:
        timed: Pair = in_worker("ttlit.triage.diff.timing:timed", replace(pair, diff=""), sides)
    except (Problem, WorkerDied) as problem:
        say(f"{pair.case.file.path} [{pair.case.label}]: note: not timed: {problem}")
        return pair
    return replace(timed, diff=pair.diff)


def _write_diffs(pairs: Sequence[Pair], folder: Path) -> None:
    for stale in folder.glob("*.diff"):
        if stale.is_file() and stale.read_bytes().startswith(_MARK.encode()):
            stale.unlink()
    for pair in (pair for pair in pairs if pair.changed):
        path, label = pair.case.file.path, pair.case.label
        name = re.sub(r"[^\w=,.+-]", "_", f"{path.stem}.{label}", flags=re.A)[:120]
        if (folder / f"{name}.diff").exists():
            name += "-" + hashlib.sha256(f"{path}{label}".encode()).hexdigest()[:8]
        write_atomically(folder / f"{name}.diff", printable(f"{_MARK}{path} [{label}]\n") + pair.diff)
