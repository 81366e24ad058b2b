"""The flags and the output that `explain`, `bisect` and `reduce` share."""

from __future__ import annotations

import argparse
import json
import signal
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.base.files import write_atomically
from ttlit.commands import common
from ttlit.header.parse import SUFFIXES
from ttlit.running import flags
from ttlit.running.result import JSON_FORMAT, count, printable
from ttlit.triage import journal
from ttlit.triage.report import Report
from ttlit.triage.subject import NoAnswer, say

_INTERRUPTED = 130
_NOT_OF_THE_VERDICT = ("json", "jobs", "folder", "rest")


def add_flags(parser: argparse.ArgumentParser) -> None:
    flags.add_run_flags(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the findings for a program to read")


def is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def require_no_test(flag: str, target: Path | None, test: Path) -> None:
    if target and (target.suffix in SUFFIXES or is_same_file(target, test)):
        raise BadTest(f"{flag} {target} is a test file, and would be overwritten; name another file")


def conclude(arguments: argparse.Namespace, investigate: Callable[[], Report]) -> int:
    """The summary goes to standard output last, and all progress to standard error."""
    target = arguments.json
    require_no_test("--json", target, arguments.file)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a build is stopped with us
    report = _resumably(arguments, investigate)
    if report.summary:
        common.write_out(printable("\n".join(filter(None, (report.details, report.markdown)))))
    for path, text in report.files.items():
        write_atomically(path, text)
    if target:
        facts = {"format": JSON_FORMAT, "file": str(arguments.file), **arguments.blank_facts, **report.facts}
        write_atomically(target, json.dumps(facts, indent=2) + "\n")
    return report.status


def _resumably(arguments: argparse.Namespace, investigate: Callable[[], Report]) -> Report:
    given = vars(arguments)
    flags = sorted((name, repr(value)) for name, value in given.items() if name not in _NOT_OF_THE_VERDICT)
    with journal.kept(arguments.file, flags) as runs:
        try:
            report = investigate()
        except NoAnswer as reason:
            say(f"{arguments.file}: no answer: {reason.message}")
            report = Report([], {"no_answer": reason.message}, status=1)
        except BadTest:
            runs.forget()
            raise
    if runs.reused:
        say(f"reused {count(runs.reused, 'run')} from an earlier attempt that was interrupted")
    if report.status != _INTERRUPTED:
        runs.forget()
    return replace(report, facts={**report.facts, "reused_runs": runs.reused})
