"""What is wrong with a test's RUN lines and comments. None of it depends on a variant."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Sequence

from ttlit.authoring import block
from ttlit.base.errors import BadTest
from ttlit.capture.plan import OBSERVED
from ttlit.header import comments
from ttlit.header.model import TestFile
from ttlit.header.run_lines import Command
from ttlit.ir import scanner
from ttlit.running.own_runs import OwnRun

_LINK = re.compile(r"https?://\S|\b[\w-]+(\.[\w-]+)*\.(com|org|io)/\S")
_EXPLANATION = re.compile(
    r"\b(bugs?|issues?|crash|fail|wrong|incorrect|miscompil|assert|abort|segfault|hangs?\b|deadlock|rac(e|ing)"
    r"|regress|broken?|breaks|fixed (by|in)|refus|reject|corrupt|out of bounds|overrun|mismatch"
    r"|uninitiali|verifier|stops with)"
    r"|(?<![\w.])3\.\d{1,2}(\.\d+)?(?![\w.]*\w)|#\d{3,}",
    re.I,
)
# `ttlit capture` names a release in every file that it writes.
_PROVENANCE = re.compile(r"observed\b.{0,80}?\bTriton \d[\w.+]*")
_PATTERN_LINE = re.compile(
    r"([A-Z][A-Z0-9_-]*):\s+(?:.*(?:\{\{|\[\[).*|%?[a-z][\w:]*\.[a-z]\S*(?: [^a-z].*)?)"
)


def run_line_faults(file: TestFile, script: Sequence[Command], runs: Sequence[OwnRun]) -> Iterator[BadTest]:
    if not file.runs:
        yield BadTest("the file has no RUN line, so lit checks nothing; add `// RUN: ttlit run %s`", 1)
        return
    first = file.runs[0].line
    # The suite's own substitutions may stand for any command.
    is_opaque = any(word.startswith("%") for command in script for word in command.words[:1])
    if not runs and not is_opaque:
        if file.expects or file.checks or file.expect_errors:
            message = "no RUN line runs this file, so its expectations are never checked"
            yield BadTest(f"{message}; add `// RUN: ttlit run %s`", first)
        elif not any(os.path.abspath(file.path.parent) in str(command) for command in script):
            yield BadTest("no RUN line reads this file; add `// RUN: ttlit run %s`", first)
    elif file.expects and runs and not any(run.launches for run in runs):
        message = f"with `--device none`, the EXPECT on line {file.expects[0].line} never runs"
        yield BadTest(f"{message}; drop the flag, or the EXPECT", runs[0].command.line)
    for command, following in itertools.pairwise(script):
        judges = command.is_filecheck or command.ttlit("run") is not None
        if judges and command.joint == "||" and following.words in (("true",), (":",), ("exit", "0")):
            yield BadTest("the `||` hides every failure; use `not`, or XFAIL for a known bug", command.line)


def _prose(file: TestFile) -> dict[int, str]:
    """The comments that are no directives, by line."""
    taken = {line for d in file.directives for line in range(d.line, d.last_line + 1)}
    return {
        number: line[start:].strip("/ \t")
        for number, line in enumerate(file.text.split("\n"), 1)
        if number not in taken and "//" in line and (start := scanner.comment_start(line)) is not None
        if line.strip() not in (block.FIRST, block.LAST)
    }


def prefix_faults(file: TestFile) -> Iterator[BadTest]:
    """The parser finds `CHECK` and suffixed lines that never run. A bare prefix shows only in its pattern."""
    prefixes = comments.filecheck_prefixes(file.directives, file.path)
    if "*" in prefixes:
        return
    for line, text in _prose(file).items():
        found = _PATTERN_LINE.fullmatch(text)
        if found and found[1] not in ("COM", "NOTE", "TODO", "FIXME", "SEE", "BUG"):
            yield BadTest(
                f"`{found[1]}:` never runs; use a stage's prefix such as `PTX:` or `PTX-SM90:`, "
                "or give FileCheck `--check-prefix`. If it is prose, reword it",
                line,
            )


def unexplained_xfails(file: TestFile) -> Iterator[BadTest]:
    prose = _prose(file)
    everything = _PROVENANCE.sub("", " ".join(prose.values()))
    if _LINK.search(everything) or _EXPLANATION.search(everything):
        return
    own = [d for d in file.directives if d.keyword in ("XFAIL", "FAILS-WITH", "WHEN")]
    run = {line for directive in own for line in range(directive.line, directive.last_line + 1)}
    for line in dict.fromkeys(xfail.line for xfail in file.xfails):
        above = next(other for other in range(line, -1, -1) if other not in run)
        below = next(other for other in range(line, max(run) + 2) if other not in run)
        if all(len(prose.get(other, "").split()) < 3 for other in (above, below)):
            yield BadTest("this XFAIL has no reason; add a comment that links the bug, or explains it", line)


def observed_only(file: TestFile, runs: Sequence[OwnRun]) -> Iterator[tuple[int, str]]:
    """Such a test shows that nothing changed. If the captured run was wrong, it passes the wrong numbers."""
    claims = [expect for expect in file.expects if expect.reference != "nan"]
    is_observed = all(re.fullmatch(rf"\w+{OBSERVED}_*", expect.reference.strip()) for expect in claims)
    if claims and is_observed and not any("--validate" in run.command.words for run in runs):
        fix = f"write `EXPECT: interpreted({claims[0].subject})`, or a reference in torch"
        yield claims[0].line, f"the test expects only observed values, which may be wrong themselves; {fix}"
