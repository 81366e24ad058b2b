"""Find the release, the pass or the commit that breaks a test."""

from __future__ import annotations

import argparse
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ttlit.base.errors import Problem
from ttlit.commands import investigation
from ttlit.devices.registry import NONE
from ttlit.running import flags
from ttlit.running.flags import Parser
from ttlit.triage import launches, tritons
from ttlit.triage.report import Report
from ttlit.triage.subject import first_failing, load_subject, say
from ttlit.workers.service import WorkerDied

_KINDS = {
    "releases": "run the test on published releases or on folders, and name every change",
    "passes": "find the pass, or the part of the back end, that brings the failure in",
    "commits": "drive `git bisect` with your build command, in a worktree of its own",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "\n".join(f"  {kind:10}{summary}" for kind, summary in _KINDS.items())
    parser.add_argument("kind", choices=_KINDS)
    # Parsed apart, because argparse's subcommands do not let flags stand between the releases.
    parser.add_argument(
        "rest", nargs=argparse.REMAINDER, metavar="FILE ...", help="see `ttlit bisect KIND -h`"
    )


def _parser(kind: str) -> Parser:
    parser = Parser(prog=f"ttlit bisect {kind}", description=_KINDS[kind], allow_abbrev=False)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE")
    if kind == "releases":
        add("tritons", nargs="*", metavar="FIRST..LAST|VERSION|DIR", help="default: every release from 3.3.1")
    if kind == "commits":
        add("--repo", type=Path, required=True, metavar="DIR", help="a git repository of Triton")
        add("--good", required=True, metavar="REV", help="a commit at which the test passes")
        add("--bad", required=True, metavar="REV", help="a later one at which it fails")
        add(
            "--build", required=True, metavar="CMD", help="a shell command that builds Triton in the worktree"
        )
        add("--any-failure", action="store_true", help="count a different failure as bad, not as a skip")
        add("--keep", action="store_true", help="keep the worktree and its build for the next bisection")
    else:
        flags.add_jobs_flag(parser)
    add("-o", dest="folder", type=Path, metavar="DIR", help="for IR, diffs and logs (default: ./NAME.bisect)")
    investigation.add_flags(parser)
    return parser


def main(arguments: argparse.Namespace) -> int:
    _parser(arguments.kind).parse_intermixed_args(arguments.rest, arguments)
    arguments.folder = arguments.folder or Path(f"{arguments.file.stem}.bisect")
    investigate, arguments.blank_facts = {
        "releases": (_releases, {"results": []}),
        "passes": (_passes, {"pass": None}),
        "commits": (_commits, {"commit": None}),
    }[arguments.kind]
    return investigation.conclude(arguments, lambda: investigate(arguments))


def _releases(arguments: argparse.Namespace) -> Report:
    from ttlit.triage.bisect.releases import bisect_releases

    names = tritons.expand(arguments.tritons)
    names = tritons.expand([*names, arguments.triton]) if arguments.triton else names
    return bisect_releases(load_subject(arguments), names, arguments.jobs, arguments.folder)


def _passes(arguments: argparse.Namespace) -> Report:
    from ttlit.triage.bisect.pass_report import pass_report
    from ttlit.triage.bisect.passes import bisect_passes
    from ttlit.triage.explain.answer import explain_launch

    subject = load_subject(arguments)
    failing = first_failing(subject.cases, subject.options)
    if not failing.symptom.is_check:
        failing = launches.first_to_fail(failing).failing or failing
    findings = bisect_passes(failing, arguments.jobs)
    if findings.probe.options.device != NONE and not findings.own_fault and not findings.change:
        say("watching the values on the device")
        with suppress(Problem, WorkerDied):  # the answer stands without it
            findings.lowered = explain_launch(findings.failing)
    return pass_report(findings, arguments.folder)


def _commits(arguments: argparse.Namespace) -> Report:
    from ttlit.triage.bisect.commits import Plan, bisect_commits

    plan = Plan(
        arguments.repo, arguments.good, arguments.bad, arguments.build, arguments.any_failure, arguments.keep
    )
    # Here --triton is a folder in the worktree, which does not exist yet.
    inside, arguments.triton = arguments.triton, None
    subject = load_subject(arguments)
    subject = replace(subject, options=replace(subject.options, triton=inside))
    return bisect_commits(subject, plan, arguments.folder)
