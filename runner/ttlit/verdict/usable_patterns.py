"""Refuses the patterns that FileCheck cannot use, and those that could never match."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ttlit.base.errors import BadTest
from ttlit.header.keywords import is_classic_check, is_negative
from ttlit.header.scope import Scope
from ttlit.verdict.patterns import Piece, Regex, Sum, Text, Use, is_global, read_pattern
from ttlit.verdict.posix_regex import BadPattern, Unsupported

_INSTEAD_OF_ESCAPE = {
    **{"d": "[0-9]", "D": "[^0-9]", "w": "[[:alnum:]_]", "W": "[^[:alnum:]_]", "s": "[[:space:]]"},
    **{"S": "[^[:space:]]", "n": "[[:space:]]", "t": "[[:blank:]]", "b": "[[:<:]]` or `[[:>:]]"},
    **{"A": "^", "Z": "$"},
}
_LOOK_ALIKES = {"HYPHEN": "-", "DASH": "-", "MINUS": "-", "DOUBLE QUOTATION": '"', "MULTIPLICATION": "x"}
# A stage's strings have escapes such as `\0A`, but nothing else that looks like a regex.
_REGEX_IN_TEXT = re.compile(r"\\(?![0-9A-F]{2}|\\).?|\.[*+]|\[\^?(?:0-9|a-z|A-Z)[^\]]*\]")


def require_usable(pattern: str, line: int, *, negative: bool, literal: bool = False) -> None:
    """Raises BadTest. A `negative` line (`-NOT`, `-NEVER`) with a slip would hold on any input."""
    try:
        pieces = [Text(pattern)] if literal else read_pattern(pattern)
    except BadPattern as error:
        raise BadTest(f"FileCheck cannot use `{pattern}`: {error}", line) from None
    except Unsupported:
        pieces = []
    slips = [*_foreign_characters(pattern), *_foreign_escapes(pieces), *_misplaced_anchors(pieces)]
    if negative and not literal:
        slips += _unlikely_text(pieces)
    if slips:
        effect = ", and so the line would hold on any code" if negative else ""
        raise BadTest(f"`{pattern}` cannot match as meant{effect}: {slips[0]}", line)


def require_usable_classic(scope: Scope, prefixes: set[str]) -> None:
    """Of the classic lines. FileCheck itself tells of a positive one that cannot match."""
    for directive in scope.case.file.classic_checks:
        if is_classic_check(directive.keyword, prefixes) and is_negative(directive.keyword):
            pattern = scope.substitute(directive.text, directive.line)
            require_usable(pattern, directive.line, negative=True, literal="{" in directive.keyword)


def _foreign_characters(pattern: str) -> Iterator[str]:
    for character in re.findall(r"[^\t -~]", pattern):
        name = unicodedata.name(character, "a control character")
        plain = unicodedata.normalize("NFKC", character)
        plain = next((like for word, like in _LOOK_ALIKES.items() if word in name), plain)
        fix = (
            "a plain space"
            if plain == " "
            else f"`{plain}`"
            if plain.isascii()
            else "the ASCII that you meant"
        )
        yield f"it has U+{ord(character):04X} ({name.lower()}), and a stage is ASCII; type {fix}"


def _foreign_escapes(pieces: Sequence[Piece]) -> Iterator[str]:
    for atom in (atom for piece in pieces if isinstance(piece, Regex) for atom in piece.atoms):
        for letter in re.findall(r"\\(.)", atom.posix):
            if letter.isalpha():
                fix = _INSTEAD_OF_ESCAPE.get(letter)
                advice = f"write `{fix}`" if fix else "remove the backslash"
                yield f"in a POSIX regex, `\\{letter}` is the letter {letter}; {advice}"


def _misplaced_anchors(pieces: Sequence[Piece]) -> Iterator[str]:
    atoms = [
        atom
        for piece in pieces
        for atom in ([atom.posix for atom in piece.atoms] if isinstance(piece, Regex) else ["text"])
        if not isinstance(piece, Use)
    ]
    for first, second in pairwise(atoms):
        if first == "$" and second.isalnum():
            yield "`$` is the end of a line, but text follows it; write `\\$` for a dollar sign"
        if second == "^" and first.isalnum():
            yield "`^` is the start of a line, but text is before it; write `\\^` for a caret"


def _unlikely_text(pieces: Sequence[Piece]) -> Iterator[str]:
    for text in (piece.text for piece in pieces if isinstance(piece, Text)):
        if found := _REGEX_IN_TEXT.search(text):
            yield f"`{found[0]}` is plain text outside `{{{{...}}}}`; put a regex in those braces"
        if re.search(r"\s//", text):
            yield "the `//` comment is part of the pattern; give it a line of its own"


def require_defined(checks: Sequence[tuple[int, str, str]]) -> None:
    """For one FileCheck run, as each line's number, kind and pattern. An earlier failure would hide this."""
    known: set[str] = set()
    for line, kind, pattern in checks:
        own: set[str] = set()
        try:
            pieces = read_pattern(pattern)
        except Unsupported:
            return
        for piece in pieces:
            used = [piece.name] if isinstance(piece, Use) else []
            if isinstance(piece, Sum):
                used = [term for _, term in piece.terms if term.startswith("#")]
            for name in sorted(set(used) - known - own):
                raise BadTest(
                    f"FileCheck cannot use `{pattern}`: undefined variable: {name.lstrip('#')}; define it "
                    "on an earlier line of the same prefix and label, or start its name with `$` to "
                    "outlive a label",
                    line,
                )
            if isinstance(piece, Regex):
                own.add(piece.defines)
        known = set(filter(is_global, known)) if kind == "LABEL" else known | own
