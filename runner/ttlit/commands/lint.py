"""Find tests that cannot fail, and lines that never run. Nothing is compiled."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ttlit.authoring import lint_text
from ttlit.base.errors import BadTest, Problem
from ttlit.commands import common
from ttlit.header.files import files_under, tests_in
from ttlit.header.model import TestFile
from ttlit.header.run_lines import possible_commands
from ttlit.running import flags
from ttlit.running.own_runs import own_runs
from ttlit.running.result import Finding, count, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a test file, or a folder of them"
    )
    flags.add_suite_feature_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    paths = list(dict.fromkeys(file for path in arguments.paths for file in files_under(path)))
    total = 0
    for path in paths:
        tests = list(tests_in(path))
        faults = (problem for test in tests for problem in _faults(test, tuple(arguments.suite_features)))
        for problem in sorted(faults, key=lambda problem: problem.line or 1):
            finding = Finding("bad test", "error", problem.message, problem.line or 1)
            common.write_out(finding.render(str(path)) + "\n")
            total += 1
        for line, note in (note for test in tests if isinstance(test, TestFile) for note in _notes(test)):
            common.write_out(printable(f"{path}:{line}: note: {note}") + "\n")
    print(f"{count(len(paths), 'file')}: {count(total, 'finding') if total else 'clean'}", file=sys.stderr)
    return int(total > 0)


def _notes(file: TestFile) -> Iterator[tuple[int, str]]:
    """What is weak but legal, and so leaves the exit status alone."""
    with suppress(Problem):
        yield from lint_text.observed_only(
            file, own_runs(possible_commands(file.directives, file.path), file.path)
        )


def _faults(file: TestFile | Problem, suite_features: tuple[str, ...]) -> Iterator[Problem]:
    from ttlit.authoring.lint_variants import variant_faults

    if isinstance(file, Problem):
        yield file
        return
    try:
        script = possible_commands(file.directives, file.path)
        runs = own_runs(script, file.path)
        yield from lint_text.run_line_faults(file, script, runs)
        yield from lint_text.prefix_faults(file)
        yield from lint_text.unexplained_xfails(file)
        for blank in (expect for expect in file.expects if expect.form == "blank"):
            yield BadTest(f"replace `...` with what `{blank.subject}` should be", blank.line)
        yield from variant_faults(file, runs, suite_features)
    except Problem as problem:
        yield problem
