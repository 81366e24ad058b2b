"""The three ways in which a test does not pass. Each has its own exit status."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, get_args

Kind = Literal[
    "mismatch",
    "unwritten",
    "out of bounds",
    "misaligned",
    "race",
    "deadlock",
    "uninitialized",
    "leak",
    "undefined",
    "assertion",
    "fault",
    "timeout",
    "crash",
    "compile error",
    "check failed",
]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Problem(Exception):
    """Something to tell the user, about a line of the test file where one is known."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message, line)
        self.message = message
        self.line = line
        self.file = ""  # that the line is in, if not the test

    def __str__(self) -> str:
        return self.message


class BadTest(Problem):
    """The test or the command line is at fault (exit 2). The message gives the fix."""


class OverLimit(BadTest):
    """The test asks for more than `limits.py` allows."""


class CannotJudge(Problem):
    """Nothing can be said about the test here (exit 125)."""


class NotApplicable(CannotJudge):
    """The test asks for something that this machine lacks, such as a GPU. lit shows UNSUPPORTED."""


class Unusable(CannotJudge):
    """A device is there, but something is wrong with it."""


class Failure(Problem):
    """The compiler or the kernel is wrong (exit 1). The message's first line stands alone."""

    def __init__(self, kind: Kind, message: str, line: int | None = None) -> None:
        super().__init__(message, line)
        self.args = (kind, message, line)
        self.kind = kind


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing."""
    import difflib  # not at the top, since every `ttlit` under lit imports this module

    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.6)
    return f"; did you mean `{by_lower[close[0]]}`?" if close else ""
