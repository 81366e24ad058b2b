"""IR text that can be edited without touching comments, locations, templates or line numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_TEMPLATE = r"\$\{(?!\{)(?:[^{}\n]|\{[^{}\n]*\})*\}"
_OPAQUE = re.compile(rf'//[^\r\n]*|"(?:{_TEMPLATE}|\\.|[^"\\\n])*"|{_TEMPLATE}')
_NAME_IN_QUOTES = re.compile(r'"[\w.-]*"')
_LOCATION = re.compile(r"(?<![\w.#%@$])loc\s*\(")
_BRACKET = re.compile(r"->|[<>(){}\[\]]")
_LINE_BREAK = re.compile(r"\s*\n\s*")


class Span(NamedTuple):
    start: int
    end: int


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Unspellable(Exception):
    """The other syntax cannot say what the IR at `position` says. The message gives the fix."""

    def __init__(self, position: int, message: str) -> None:
        super().__init__(message)
        self.position = position


@dataclass(frozen=True)
class Source:
    text: str
    # The source before any rewrite, whose spellings tell which releases it was written for.
    ancestor: Source | None = None

    @property
    def original(self) -> Source:
        return self.ancestor or self

    @cached_property
    def code(self) -> str:
        """The text at the same offsets: comments and locations as spaces, strings and templates as `$`."""
        code = _OPAQUE.sub(_mask, self.text)
        pieces, done = [], 0
        for location in _LOCATION.finditer(code):
            if location.start() >= done and (end := closing(code, location.end() - 1)):
                pieces += [code[done : location.start()], re.sub(".", " ", code[location.start() : end])]
                done = end
        return "".join([*pieces, code[done:]])

    def code_at(self, span: Span) -> str:
        return self.code[span.start : span.end]

    def spelling(self, span: Span) -> str:
        """The user's own text on one line, to copy to another place."""
        cuts = [span.start, *(cut for gap in self._line_breaks(span) for cut in gap), span.end]
        return " ".join(self.text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))

    def _line_breaks(self, span: Span) -> list[Span]:
        """Each with the comment before it and the indentation after it."""
        return [Span(*gap.span()) for gap in _LINE_BREAK.finditer(self.code, *span)]

    def line_of(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def edited(self, edits: Iterable[Edit]) -> Source:
        """Applies edits that do not overlap. Line breaks and comments that one covers follow its text."""
        pieces, done = [], 0
        for edit in sorted(set(edits)):
            if edit.start < done:
                raise Unspellable(edit.start, "two rewrites overlap here; simplify this line")
            kept = [self.text[start:end] for start, end in self._line_breaks(Span(edit.start, edit.end))]
            pieces += [self.text[done : edit.start], edit.text, *kept]
            done = edit.end
        return Source("".join([*pieces, self.text[done:]]), self.original)


def closing(code: str, opening: int) -> int | None:
    """The position after the bracket that closes the one at `opening`."""
    depth = 0
    for bracket in _BRACKET.finditer(code, opening):
        if bracket[0] != "->":
            depth += 1 if bracket[0] in "<({[" else -1
            if depth == 0:
                return bracket.end()
    return None


def _mask(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith("//"):
        return " " * len(token)
    if token.startswith("$"):
        return "$" * len(token)
    return token if _NAME_IN_QUOTES.fullmatch(token) else '"' + "$" * (len(token) - 2) + '"'
