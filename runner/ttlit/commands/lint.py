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
from ttlit.header.parse import SUFFIXES, read_test
from ttlit.header.run_lines import possible_commands
from ttlit.running.own_runs import own_runs
from ttlit.running.result import Finding, count, printable

# lit looks for no tests in these.
_SKIPPED_FOLDERS = ("Inputs", "Output")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a test file, or a folder of them"
    )


def main(arguments: argparse.Namespace) -> int:
    paths = list(dict.fromkeys(file for path in arguments.paths for file in _test_files(path)))
    total = 0
    for path in paths:
        for problem in sorted(_faults(path), key=lambda problem: problem.line or 1):
            finding = Finding("bad test", "error", problem.message, problem.line or 1)
            common.write_out(finding.render(str(path)) + "\n")
            total += 1
        for line, note in _notes(path):
            common.write_out(printable(f"{path}:{line}: note: {note}") + "\n")
    print(f"{count(len(paths), 'file')}: {count(total, 'finding') if total else 'clean'}", file=sys.stderr)
    return int(total > 0)


def _test_files(path: Path) -> list[Path]:
    if not path.exists():
        raise BadTest(f"{path} does not exist; name a test file, or a folder of them")
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix in SUFFIXES and not file.is_dir()
        if not any(part.startswith(".") or part in _SKIPPED_FOLDERS for part in file.relative_to(path).parts)
    ]
    if not files:
        raise BadTest(f"{path} has no {', '.join(SUFFIXES)} files; name the folder that holds the tests")
    return files


def _notes(path: Path) -> Iterator[tuple[int, str]]:
    """What is weak but legal, and so leaves the exit status alone."""
    with suppress(Problem):
        file = read_test(path)
        yield from lint_text.observed_only(
            file, own_runs(possible_commands(file.directives, file.path), file.path)
        )


def _faults(path: Path) -> Iterator[Problem]:
    from ttlit.authoring.lint_variants import variant_faults

    try:
        file = read_test(path)
        script = possible_commands(file.directives, file.path)
        runs = own_runs(script, file.path)
        yield from lint_text.run_line_faults(file, script, runs)
        yield from lint_text.prefix_faults(file)
        yield from lint_text.unexplained_xfails(file)
        for blank in (expect for expect in file.expects if expect.form == "blank"):
            yield BadTest(f"replace `...` with what `{blank.subject}` should be", blank.line)
        yield from variant_faults(file, runs)
    except Problem as problem:
        yield problem
