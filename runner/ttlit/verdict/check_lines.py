"""Runs a variant's check lines against its stages."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ttlit.base.errors import BadTest, CannotJudge, Failure, Problem
from ttlit.compiler.releases import Triton, find_triton
from ttlit.header.model import Check
from ttlit.verdict.usable_patterns import require_defined, require_usable

IMPLEMENTATIONS = ("auto", "llvm", "python")
PYTHON_COMMAND = (sys.executable, "-m", "ttlit.verdict.python_filecheck")

# A prefix that no pattern contains, and a comment prefix that none does either.
_PREFIX, _NO_COMMENTS = "TTLITCHECK", "--comment-prefixes=TTLITCOMMENT"
_TIMEOUT = 120
_UNMATCHED = re.compile(
    r"expected string not found|excluded string found|is not on the (same )?line|is on the same line"
)


def llvm_binary(choice: str, triton: Triton) -> str | None:
    """LLVM's FileCheck from a Triton wheel, or None for the one in Python."""
    if choice == "python":
        return None
    packages = [triton.package]
    if triton.chosen:
        with suppress(Problem):
            packages.append(find_triton().package)
    for package in packages:
        if os.access(package / "FileCheck", os.X_OK):
            return str(package / "FileCheck")
    if choice == "llvm":
        raise CannotJudge("this Triton ships no FileCheck; use `--filecheck python`")
    return None


@dataclass(frozen=True)
class _Outcome:
    passed: bool
    output: str


def _run(binary: str | None, checks: Sequence[tuple[int, str, str]], text: str, stage: str) -> _Outcome:
    """Each check is a line number, a suffix and a pattern, and goes on that line of the check file."""
    if not text:
        raise CannotJudge(f"the {stage} is empty, so no check line can be judged")
    lines: list[str] = []
    for line, suffix, pattern in checks:
        lines += [""] * (line - 1 - len(lines)) + [f"{_PREFIX}{suffix}: {pattern}"]
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="ttlit-", suffix=".check") as file:
        file.write("\n".join(lines) + "\n")
        file.flush()
        flags = [file.name, f"--check-prefix={_PREFIX}", _NO_COMMENTS, "--enable-var-scope"]
        if binary is None:
            from ttlit.verdict import python_filecheck

            status, output = python_filecheck.check(flags, text)
        else:
            try:
                done = subprocess.run(
                    [binary, *flags, "--dump-input=never"],
                    input=text.encode(),
                    capture_output=True,
                    env={name: value for name, value in os.environ.items() if name != "FILECHECK_OPTS"},
                    timeout=_TIMEOUT,
                    check=False,
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise CannotJudge(f"FileCheck did not finish: {error}; try `--filecheck python`") from None
            status, output = done.returncode, done.stderr.decode(errors="replace")
        if status not in (0, 1, 2) or (status and file.name not in output):
            raise CannotJudge(f"FileCheck stopped with status {status}; try `--filecheck python`\n{output}")
    output = re.sub(r"\x1b\[[\d;]*m", "", output)
    return _Outcome(status == 0, output.replace(file.name, "\0").replace("<stdin>", f"<{stage}>"))


def _suffix(check: Check, kind: str) -> str:
    return (f"-{kind}" if kind else "") + ("{LITERAL}" if check.literal else "")


def run_checks(
    checks: Sequence[Check], stage_text: Callable[[str], str], binary: str | None
) -> Iterator[Failure]:
    """`checks` are those that apply to the variant, with `${...}` replaced."""
    for check in checks:
        if not check.pattern.strip() and check.kind != "EMPTY":
            raise BadTest("the pattern is empty in this variant; guard the line with a WHEN name", check.line)
    checks = [replace(c, kind="NEVER") if re.fullmatch("TOTAL-0+", c.kind) else c for c in checks]
    groups: dict[tuple[str, str], list[Check]] = {}
    for check in checks:
        require_usable(
            check.pattern, check.line, negative=check.kind in ("NOT", "NEVER"), literal=check.literal
        )
        if check.kind.startswith("TOTAL"):
            key = ("total", str(check.line))
        else:
            key = ("never", check.stage) if check.kind == "NEVER" else ("", check.prefix)
        groups.setdefault(key, []).append(check)
    for group in groups.values():
        require_defined([(c.line, c.kind, "" if c.literal else c.pattern) for c in group])

    for (form, _), whole in groups.items():
        stage = whole[0].stage.lower()
        group = [check for check in whole if not _holds_by_counting(check, stage_text(stage))]
        if form == "total" and group:
            yield from _check_total(group[0], stage_text(stage), binary)
        elif group:
            lines = [(c.line, _suffix(c, "NOT" if form else c.kind), c.pattern) for c in group]
            outcome = _run(binary, lines, stage_text(stage), stage)
            if not outcome.passed:
                yield _failure(outcome, group)


def _holds_by_counting(check: Check, text: str) -> bool:
    """Saves a process (3 ms) for each `NEVER` or `TOTAL` of one plain word, which only needs counting."""
    if not check.kind.startswith(("NEVER", "TOTAL")) or not re.fullmatch(r"[\w.:]+", check.pattern):
        return False
    return bool(text) and text.count(check.pattern) == int(check.kind[6:] or 0)


def _check_total(check: Check, text: str, binary: str | None) -> Iterator[Failure]:
    wanted, stage = int(check.kind[6:]), check.stage.lower()

    def count(n: int) -> tuple[int, str, str]:
        return check.line, _suffix(check, f"COUNT-{n}"), check.pattern

    outcome = _run(binary, [count(wanted), (check.line, _suffix(check, "NOT"), check.pattern)], text, stage)
    if outcome.passed:
        return
    _failure(outcome, [check])  # raises if the pattern itself is at fault
    low, high = 0, len(text) + 1
    while high - low > 1:
        middle = min(2 * low + 1, (low + high) // 2)
        low, high = (middle, high) if _run(binary, [count(middle)], text, stage).passed else (low, middle)
    message = f"`{check.prefix}-{check.kind}: {check.pattern}`: the {check.stage} has {low}, not {wanted}"
    yield Failure("check failed", message, check.line)


def _failure(outcome: _Outcome, group: Sequence[Check]) -> Failure:
    """Raises BadTest instead where FileCheck could not read a pattern."""
    error = re.search(r"\0:(\d+):(?:\d+:?)? *(?:error:)?(.*)", outcome.output)
    line, reason = (int(error[1]), error[2].strip()) if error else (group[0].line, outcome.output.strip())
    check = next((c for c in reversed(group) if c.line <= line), group[0])
    written = f"{check.prefix}{_suffix(check, check.kind)}"
    reason = re.sub(rf"^{_PREFIX}\S*: ", "", reason).replace(_PREFIX, check.prefix)
    if not _UNMATCHED.search(reason):
        raise BadTest(f"FileCheck cannot use `{written}: {check.pattern}`: {reason}", check.line)
    # What follows the first error shows the input; its own echo of the check line is left out.
    context = re.split(r"\n(?=\0)", outcome.output[error.end() :] if error else "")[0].split("\n")[1:]
    if context and _PREFIX in context[0]:
        context = context[2:]
    shown = [row[:240] for row in context if row.strip()][:12]
    return Failure("check failed", "\n".join([f"`{written}: {check.pattern}`: {reason}", *shown]), check.line)
