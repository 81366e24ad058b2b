"""Compile each variant of each file, launch it, check the numbers and run the check lines."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ttlit.base.errors import BadTest, Problem
from ttlit.base.files import write_atomically
from ttlit.base.targets import STAGES
from ttlit.commands import common
from ttlit.devices.registry import NONE
from ttlit.header.model import Case
from ttlit.header.parse import SUFFIXES
from ttlit.running import flags
from ttlit.running.choice import choose
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.result import JSON_FORMAT, Finding, Result, count, printable, worst_exit
from ttlit.running.run import host_for, run_case

if TYPE_CHECKING:
    from ttlit.base.arrays import Array

INTERMIXED = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE")
    flags.add_run_flags(parser)
    flags.add_jobs_flag(parser)
    add("--emit", type=str.lower, choices=STAGES, help="print that stage of one variant, and still judge it")
    add(
        "--list-passes",
        dest="trace",
        action="store_true",
        help="print one variant's passes, and still judge it",
    )
    add("--override", type=Path, metavar="FILE", help="go on from this edited .ttgir, .llir or .ptx")
    add("--save", dest="save_to", type=Path, metavar="FILE", help="keep the buffers, as safetensors")
    add("--compare", type=Path, metavar="FILE", help="require the outputs of a saved run, bit for bit")
    for name in ("atol", "rtol", "ulp"):
        add(f"--{name}", type=flags.at_least(0, float), metavar="X", help="a tolerance for --compare")
    add("--json", type=Path, metavar="FILE", help="write the results for a program to read")
    add("--dump", type=Path, metavar="DIR", help="keep every stage, the IR after each pass, and the buffers")
    add(
        "--probe",
        action="append",
        default=[],
        metavar="NAME|LINE",
        help="show that value of one variant, beside the interpreter's; may be repeated",
    )
    add("--watch", action="store_true", help="run again whenever a test, its data or Triton changes")
    add("-v", "--verbose", action="store_true", help="on a compiler failure, show all that it printed")


def main(arguments: argparse.Namespace) -> int:
    options = replace(flags.options_from(arguments), save=bool(arguments.save_to))
    _check_flags(arguments, options)
    if arguments.dump:
        options = replace(options, keep=True, trace=True)
    if arguments.watch:
        from ttlit.authoring.watch import watch

        watch(arguments.files, options, lambda: run_once(arguments, options))
    return run_once(arguments, options)


def _check_flags(arguments: argparse.Namespace, options: Options) -> None:
    if options.device == NONE and (options.save or options.compare):
        raise BadTest("--save and --compare need a launch; drop `--device none`")
    if options.device == NONE and arguments.probe:
        raise BadTest("--probe needs a launch; use `--device ir` for the interpreter's values alone")
    if options.override and arguments.probe:
        raise BadTest("--probe compiles the test's own IR; drop it, or --override")
    if not options.compare and (options.atol, options.rtol, options.ulp) != (None, None, None):
        raise BadTest("--atol, --rtol and --ulp belong to --compare; an EXPECT has its own, in `close(...)`")
    if len(arguments.files) > 1 and (options.save or options.compare):
        raise BadTest("--save and --compare take one test file")
    if arguments.dump and arguments.dump.exists() and not arguments.dump.is_dir():
        raise BadTest(f"--dump takes a folder, and {arguments.dump} is a file; name another")
    tests = {path.resolve() for path in arguments.files}
    tests |= {options.override.resolve()} if options.override else set()
    if (
        options.override
        and arguments.dump
        and options.override.resolve().is_relative_to(arguments.dump.resolve())
    ):
        raise BadTest(f"--dump could overwrite {options.override}; name another folder")
    for path in (arguments.save_to, arguments.json):
        if path and (path.resolve() in tests or path.suffix in SUFFIXES):
            raise BadTest(f"{path} is a test file, and would be overwritten; name another file")


def run_once(arguments: argparse.Namespace, options: Options) -> int:
    host = host_for(options)
    cases, results = _choose(arguments, host)
    for result in results:
        print(result.render(), file=sys.stderr)
    for flag, is_given in {
        "--emit": options.emit,
        "--list-passes": arguments.trace,
        "--probe": arguments.probe,
        "--override": options.override,
    }.items():
        if cases and is_given:
            common.only_case(cases, flag)

    with common.progress(len(cases), "running") as show:

        def report(result: Result) -> None:
            if arguments.verbose and result.diagnosis:
                show(printable(result.diagnosis.log), 0)
            show(result.render(), 1)

        if len(cases) > 1:
            from ttlit.running.pool import run_many

            results += run_many(cases, options, min(arguments.jobs, len(cases)), report)
        elif cases:
            results.append(run_case(cases[0], options, host))
            _print_requested(results[-1], lists_passes=arguments.trace)
            report(results[-1])

    arguments.results = results
    probed = _probe(cases[0], options, arguments.probe, results) if cases and arguments.probe else {}
    _write_files(arguments, results, probed)
    if len(results) > 1:
        print(_tally(results), file=sys.stderr)
    return worst_exit(result.exit_status for result in results)


def _choose(arguments: argparse.Namespace, host: Host) -> tuple[list[Case], list[Result]]:
    """The cases to run, and a result for each file that gives none through its own fault."""
    choice = choose(arguments.files, arguments, host)
    for path, problem in choice.unchosen if choice.cases else ():
        print(printable(f"{path}: note: not run: {problem.message}"), file=sys.stderr)
    faults = choice.faults + ([] if choice.cases else choice.unchosen)
    return choice.cases, [Result.of(path, problem) for path, problem in faults]


def _print_requested(result: Result, *, lists_passes: bool) -> None:
    if lists_passes:
        common.write_out(
            "".join(f"{run.stage:6}{run.id}{' (skipped)' * run.skipped}\n" for run in result.passes)
        )
    if result.emitted is not None:
        common.write_out(result.emitted)


def _probe(case: Case, options: Options, wanted: list[str], results: list[Result]) -> dict[str, Array]:
    """The verdict is that of the kernel with no probes, unless they cannot be had."""
    from ttlit.triage.observe.probing import probe

    if results[-1].device == NONE:
        return {}
    try:
        probed = probe(case, options, wanted)
    except Problem as problem:
        print(Result.of(case.file.path, problem).render(), file=sys.stderr)
        results[-1] = replace(results[-1], findings=(*results[-1].findings, Finding.of(problem)))
        return {}
    common.write_out(printable(probed.text))
    return probed.tensors


def _write_files(arguments: argparse.Namespace, results: list[Result], probed: dict[str, Array]) -> None:
    runs = {result.variant: result.buffers for result in results if result.buffers is not None}
    if arguments.save_to and runs:
        from ttlit.verdict import saved

        saved.write(arguments.save_to, runs)
        print(printable(f"saved {count(len(runs), 'run')} to {arguments.save_to}"), file=sys.stderr)
    for result in (result for result in results if result.variant and arguments.dump):
        from ttlit.authoring.keep import dump

        print(
            printable(f"dumped to {dump(result, arguments.dump, arguments.files, probed)}"), file=sys.stderr
        )
    if arguments.json:
        report = {"format": JSON_FORMAT, "results": [result.to_json() for result in results]}
        write_atomically(arguments.json, json.dumps(report, indent=2) + "\n")


def _tally(results: list[Result]) -> str:
    statuses = Counter(result.tally_name for result in results)
    return f"{count(len(results), 'variant')}: " + ", ".join(
        f"{n} {status}" for status, n in statuses.items()
    )
