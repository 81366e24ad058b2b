"""FileCheck for a Triton that ships none. It gives LLVM's verdict, or refuses. Also runs as a script."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ttlit.verdict.pattern_search import Span, Undefined, Variables, search
from ttlit.verdict.patterns import Piece, Regex, Text, is_global, read_pattern
from ttlit.verdict.posix_regex import BadPattern, Unsupported, read_regex

_SUFFIX = (
    r"(?:(?P<joint>[-_])(?P<kind>NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-(?P<count>\d+)))?"
    r"(?P<literal>\{ *LITERAL *(?:, *LITERAL *)*\})?:(?P<pattern>[^\n\r]*)"
)
_MISSPELT = r"[-_](?:(?:DAG|NEXT|SAME|EMPTY)-NOT:|NOT-(?:DAG|NEXT|SAME|EMPTY):|COUNT-)"


@dataclass(frozen=True)
class _Check:
    line: int
    kind: str
    count: int
    pieces: Sequence[Piece]


class _Stop(Exception):
    def __init__(self, status: int, line: int, message: str) -> None:
        self.status, self.line, self.message = status, line, message


def _read_checks(text: str, options: argparse.Namespace) -> Iterator[_Check]:
    prefixes, comments = options.prefixes or ["CHECK"], options.comments or ["COM", "RUN"]
    checks, skipped = ("|".join(map(re.escape, words)) for words in (prefixes, comments))
    directive = re.compile(
        rf"(?<![\w-])(?:(?:{skipped}):|(?P<prefix>{checks})(?:{_SUFFIX}|{_MISSPELT}))", re.A
    )
    unused, anchored = set(prefixes), False
    for line, row in enumerate(text.split("\n"), 1):
        if not (found := directive.search(row)) or not found["prefix"]:
            continue
        unused.discard(found["prefix"])
        try:
            check = _read_check(found, line, options)
        except BadPattern as error:
            raise _Stop(2, line, f"invalid pattern: {error}") from None
        except Unsupported as error:
            raise _Stop(2, line, f"only LLVM's FileCheck can do {error}") from None
        if check.kind in ("NEXT", "SAME", "EMPTY") and not anchored:
            raise _Stop(2, line, f"found '-{check.kind}' without a previous '{found['prefix']}:' line")
        anchored |= check.kind not in ("NOT", "DAG")
        yield check
    for prefix in sorted(unused):
        raise _Stop(2, 1, f"no check strings found with prefix '{prefix}:'")


def _read_check(found: re.Match[str], line: int, options: argparse.Namespace) -> _Check:
    if found["pattern"] is None or found["joint"] == "_" or not int(found["count"] or 1):
        raise BadPattern(f"`{found[0].split(':')[0]}` is no directive")
    kind, pattern = found["kind"] or "", found["pattern"]
    if not (options.strict_whitespace and options.match_full_lines):
        pattern = pattern.strip(" \t")
    if (kind == "EMPTY") == bool(pattern):
        raise BadPattern("an empty check takes no pattern" if pattern else "found empty check string")
    pieces = [Text(pattern)] if found["literal"] else read_pattern(pattern)
    if kind == "LABEL" and not all(
        isinstance(p, Text) or (isinstance(p, Regex) and (p.format or not p.defines)) for p in pieces
    ):
        raise BadPattern("a label cannot define or use a variable")
    if options.match_full_lines and kind != "NOT" and not found["literal"]:
        edges = ("^", "$") if options.strict_whitespace else ("^ *", " *$")
        first, last = (Regex(tuple(read_regex(edge))) for edge in edges)
        pieces = [first, *pieces, last]
    return _Check(line, kind, int(found["count"] or 1), pieces)


class _Matcher:
    def __init__(self, text: str, variables: Variables) -> None:
        self.text = text
        self.variables = variables
        self.position = 0

    def run(self, checks: Sequence[_Check], *, scoped: bool) -> None:
        """Labels are found first, and cut the input into blocks that are checked one by one."""
        block: list[_Check] = []
        for check in checks:
            block.append(check)
            if check.kind == "LABEL":
                end = self._find(check, self.position, len(self.text))[1]
                self._block(block, end)
                block, self.position = [], end
                if scoped:
                    self.variables = {k: v for k, v in self.variables.items() if is_global(k)}
        self._block(block, len(self.text))

    def _block(self, checks: Sequence[_Check], end: int) -> None:
        excluded: list[_Check] = []
        for kind, group in groupby(checks, lambda check: check.kind):
            if kind == "NOT":
                excluded = list(group)
                continue
            for unit in [list(group)] if kind == "DAG" else [[check] for check in group]:
                first, last = self._unordered(unit, end) if kind == "DAG" else self._ordered(unit[0], end)
                self._exclude(excluded, first)
                excluded, self.position = [], last
        self._exclude(excluded, end)

    def _ordered(self, check: _Check, end: int) -> Span:
        first, last = self._find(check, self.position, end)
        for _ in range(check.count - 1):
            last = self._find(check, last, end)[1]
        breaks = self.text.count("\n", self.position, first)
        if breaks != {"NEXT": 1, "EMPTY": 1, "SAME": 0}.get(check.kind, breaks):
            where = "same line as" if check.kind == "SAME" else "line after"
            raise _Stop(1, check.line, f"is not on the {where} the previous match")
        return first, last

    def _unordered(self, checks: Sequence[_Check], end: int) -> Span:
        taken: list[Span] = []
        for check in checks:
            first, last = self._find(check, self.position, end)
            while clash := next(((a, b) for a, b in sorted(taken) if first < b and a < last), None):
                first, last = self._find(check, clash[1], end)
            taken.append((first, last))
        return min(taken)[0], max(last for _, last in taken)

    def _exclude(self, checks: Sequence[_Check], end: int) -> None:
        for check in checks:
            if found := self._search(check, self.position, end):
                raise _Stop(1, check.line, f"excluded string found in input\n{self._show(found[0])}")

    def _find(self, check: _Check, start: int, end: int) -> Span:
        found = self._search(check, start, end)
        if not found:
            raise _Stop(1, check.line, f"expected string not found in input, from\n{self._show(start)}")
        return found

    def _search(self, check: _Check, start: int, end: int) -> Span | None:
        text = self.text[start:end]  # sliced, so that `^` matches at `start`, as in LLVM
        if check.kind == "EMPTY":
            blank = re.search(r"(?<=\n)$", text, re.M)
            return blank and (start + blank.end(), start + blank.end())
        try:
            found = search(check.pieces, text, self.variables, check.line)
        except Undefined as error:
            raise _Stop(1, check.line, f"undefined variable: {error}") from None
        except Unsupported as error:
            raise _Stop(2, check.line, f"only LLVM's FileCheck can do {error}") from None
        return found and (start + found[0], start + found[1])

    def _show(self, position: int) -> str:
        row = self.text.count("\n", 0, position)
        return f"<stdin>:{row + 1}: " + self.text.split("\n")[row]


def _parse_flags(flags: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("FileCheck", allow_abbrev=False, epilog="LLVM's has more flags.")
    parser.add_argument("file", type=Path)
    parser.add_argument("-D", dest="variables", action="append", default=[], type=lambda s: s.split("=", 1))
    for switch in ("strict-whitespace", "match-full-lines", "enable-var-scope", "allow-empty"):
        parser.add_argument(f"--{switch}", f"-{switch}", action="store_true")
    for name in ("input-file", "dump-input"):
        parser.add_argument(f"--{name}", f"-{name}", default="-")
    for name, dest in (
        ("check-prefix", "prefixes"),
        ("check-prefixes", "prefixes"),
        ("comment-prefixes", "comments"),
    ):
        parser.add_argument(f"--{name}", f"-{name}", dest=dest, action="extend", type=lambda s: s.split(","))
    options = parser.parse_args(flags)
    if any(len(pair) < 2 or pair[0].startswith("#") for pair in options.variables):
        parser.error("write -DNAME=TEXT; only LLVM's FileCheck can define a number")
    return options


def check(flags: Sequence[str], text: str | None = None) -> tuple[int, str]:
    """FileCheck's exit status and messages, for `text` or else the input that the flags name."""
    options = _parse_flags(flags)

    def canonical(text: str) -> str:
        text = text.replace("\r\n", "\n")
        return text if options.strict_whitespace else re.sub(r"[ \t]+", " ", text)

    try:
        checks = list(_read_checks(canonical(options.file.read_bytes().decode(errors="replace")), options))
        if text is None:
            with open(0 if options.input_file == "-" else options.input_file, "rb") as file:
                text = file.read().decode(errors="replace")
        if not text and not options.allow_empty:
            raise _Stop(2, 1, "the input is empty")
        _Matcher(canonical(text), dict(options.variables)).run(checks, scoped=options.enable_var_scope)
    except _Stop as stop:
        return stop.status, f"{options.file}:{stop.line}: error: {stop.message}\n"
    except OSError as error:
        return 2, f"FileCheck: {error}\n"
    return 0, ""


if __name__ == "__main__":
    exit_status, report = check(sys.argv[1:])
    sys.stderr.write(report)
    sys.exit(exit_status)
