"""The `filecheck` package, made to fail wherever LLVM's FileCheck would. Also runs as a script.

The package reads the flags and the patterns. Its own matcher passes some inputs that LLVM's fails, so
matches are placed here, by the rules that LLVM documents.
"""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import filecheck.parser
from filecheck.compiler import compile_uops
from filecheck.error import CheckError, ParseError
from filecheck.finput import FInput
from filecheck.ops import Capture, Subst
from filecheck.options import parse_argv_options
from filecheck.parser import Parser

Span = tuple[int, int]

_BRACKET_OR_ESCAPE = re.compile(r"\\(.)|\[(\^?)(\]?(?:\[:\w+:\]|[^\]])*)\]")
_CLASSES = {
    **{"alpha": "A-Za-z", "upper": "A-Z", "lower": "a-z", "digit": "0-9", "alnum": "A-Za-z0-9"},
    **{"xdigit": "A-Fa-f0-9", "space": r"\s", "blank": r" \t", "punct": r"!-/:-@\[-`{-~"},
    **{"print": " -~", "graph": "!-~", "cntrl": r"\x00-\x1f\x7f"},
}


def _python_regex(posix: str) -> str:
    """The package's own translation breaks `[^]]`, and lets `\\d` mean a digit, which to LLVM is a d."""

    def member(found: re.Match[str]) -> str:
        return _CLASSES[found[1]] if found[1] else re.escape(found[0])

    def translate(found: re.Match[str]) -> str:
        if escaped := found[1]:
            return found[0] if escaped in "123456789" else re.escape(escaped)
        return ("[^\\n" if found[2] else "[") + re.sub(r"\[:(\w+):\]|[^-]", member, found[3]) + "]"

    return _BRACKET_OR_ESCAPE.sub(translate, posix)


filecheck.parser.posix_to_python_regex = _python_regex


class _Matcher:
    def __init__(self, options: Any, text: str) -> None:
        self.options = options
        self.text = text
        self.variables = dict(options.variables)
        self.position = 0

    def run(self, checks: Sequence[Any]) -> None:
        """Labels are found first, and cut the input into blocks that are checked one by one."""
        block: list[Any] = []
        for check in checks:
            block.append(check)
            if check.name == "LABEL":
                self._block(block, self._find(check, self.position, len(self.text))[1])
                block = []
                if self.options.enable_var_scope:
                    self.variables = {k: v for k, v in self.variables.items() if k.startswith("$")}
        self._block(block, len(self.text))

    def _block(self, checks: Sequence[Any], end: int) -> None:
        excluded: list[Any] = []
        for name, group in groupby(checks, lambda check: check.name):
            if name == "NOT":
                excluded = list(group)
                continue
            for unit in [list(group)] if name == "DAG" else [[check] for check in group]:
                first, last = self._unordered(unit, end) if name == "DAG" else self._ordered(unit[0], end)
                self._exclude(excluded, first)
                excluded, self.position = [], last
        self._exclude(excluded, end)

    def _ordered(self, check: Any, end: int) -> Span:
        first, last = self._find(check, self.position, end)
        for _ in range(getattr(check, "count", 1) - 1):
            last = self._find(check, last, end)[1]
        breaks = self.text.count("\n", self.position, first)
        if breaks != {"NEXT": 1, "EMPTY": 1, "SAME": 0}.get(check.name, breaks):
            where = "same line as" if check.name == "SAME" else "line after"
            raise CheckError(f"is not on the {where} the previous match", check)
        return first, last

    def _unordered(self, checks: Sequence[Any], end: int) -> Span:
        taken: list[Span] = []
        for check in checks:
            first, last = self._find(check, self.position, end)
            while clash := next(((a, b) for a, b in sorted(taken) if first < b and a < last), None):
                first, last = self._find(check, clash[1], end)
            taken.append((first, last))
        return min(taken)[0], max(last for _, last in taken)

    def _exclude(self, checks: Sequence[Any], end: int) -> None:
        for check in checks:
            if found := self._search(check, self.position, end):
                raise CheckError(f"excluded string found in input\n{self._show(found[0])}", check)

    def _find(self, check: Any, start: int, end: int) -> Span:
        found = self._search(check, start, end)
        if not found:
            raise CheckError(f"expected string not found in input, from\n{self._show(start)}", check)
        return found

    def _search(self, check: Any, start: int, end: int) -> Span | None:
        pattern, captures = re.compile(r"(?<=\n)$", re.M), {}
        if check.name != "EMPTY":
            pattern, captures = compile_uops(replace(check, name="CHECK"), self.variables, self.options)
        found = pattern.search(self.text[start:end])  # sliced, so that `^` matches at `start`, as in LLVM
        if not found:
            return None
        self.variables.update({name: read(found[group]) for name, (group, read) in captures.items()})
        return start + found.start(), start + found.end()

    def _show(self, position: int) -> str:
        row = self.text.count("\n", 0, position)
        return f"<stdin>:{row + 1}: " + self.text.split("\n")[row]


def _validate(checks: Sequence[Any]) -> None:
    anchored = False
    for check in checks:
        if check.name in ("NEXT", "SAME", "EMPTY") and not anchored:
            raise CheckError(f"found '{check.check_name}' without a previous '{check.prefix}:' line", check)
        if check.name == "LABEL" and any(isinstance(part, Capture | Subst) for part in check.uops):
            raise CheckError("a label cannot define or use a variable", check)
        anchored |= check.name not in ("NOT", "DAG")


def check(flags: Sequence[str], text: str | None = None) -> tuple[int, str]:
    """FileCheck's exit status and messages, for `text` or else the input that the flags name."""
    file = next((flag for flag in flags if not flag.startswith("-")), "")
    try:
        options = parse_argv_options(["filecheck", *flags])
        file, parser = options.match_filename, Parser.from_opts(options)
        text = FInput.from_opts(options).content if text is None else text
        if not options.strict_whitespace:
            # LLVM folds both sides. The package folds only literal text, so a regex would miss a tab.
            text = re.sub(r"[ \t]+", " ", text)
            parser.input = io.StringIO(re.sub(r"[ \t]+", " ", parser.input.getvalue()))
        checks = list(parser)
        for prefix in set(options.check_prefixes) - {check.prefix for check in checks}:
            return 2, f"{file}:1: error: no check strings found with prefix '{prefix}:'\n"
        if not text and not options.allow_empty:
            return 2, f"{file}:1: error: the input is empty\n"
        _validate(checks)
        _Matcher(options, text).run(checks)
    except CheckError as error:
        return 1, f"{file}:{error.op.source_line}: error: {error.message}\n"
    except ParseError as error:
        return 2, f"{file}:{error.line_no}: error: {error.message}\n"
    except Exception as error:  # it raises for each flag and pattern that it does not support
        return 2, f"{file}:1: error: the `filecheck` package cannot do this ({error}); use LLVM's FileCheck\n"
    return 0, ""


if __name__ == "__main__":
    exit_status, report = check(sys.argv[1:])
    sys.stderr.write(report)
    sys.exit(exit_status)
