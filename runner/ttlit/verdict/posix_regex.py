"""Reads LLVM's dialect of POSIX regexes, and refuses what LLVM refuses."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass

_CLASSES = {
    **{"alpha": "A-Za-z", "upper": "A-Z", "lower": "a-z", "digit": "0-9", "alnum": "A-Za-z0-9"},
    **{"xdigit": "A-Fa-f0-9", "space": r" \t-\r", "blank": r" \t", "punct": r"!-/:-@\[-`{-~"},
    **{"print": " -~", "graph": "!-~", "cntrl": r"\x00-\x1f\x7f"},
}
_WORD_EDGES = {"[[:<:]]": r"\b(?=\w)", "[[:>:]]": r"\b(?<=\w)"}
_REPEAT = re.compile(r"[*+?]|\{(?=\d)(?:(\d+)(?:,(\d*))?\})?")
_MEMBER = re.compile(r"\[:(?P<name>\w*):\]|\[[:.=]|(?P<low>.)(?:-(?P<high>[^\]]))?")
_MOST_REPEATS = 255


class BadPattern(ValueError):
    """LLVM's FileCheck refuses it too."""


class Unsupported(ValueError):
    """Only LLVM's FileCheck can use it."""


@dataclass(frozen=True)
class Atom:
    """A character, a set, an anchor or a group, with its repetition."""

    posix: str
    python: str
    branches: tuple[tuple[Atom, ...], ...] = ()  # of a group
    times: tuple[int, int] = (1, 1)  # at least, and at most


def read_regex(text: str) -> list[Atom]:
    """The regex's atoms in order. Alternatives at the top make one atom."""
    atoms, end = _alternatives(text, 0)
    if end < len(text):
        raise BadPattern("parentheses not balanced")
    return atoms


def _alternatives(text: str, start: int) -> tuple[list[Atom], int]:
    branches: list[list[Atom]] = [[]]
    at = start
    while at < len(text) and text[at] != ")":
        if text[at] == "|":
            branches.append([])
            at += 1
            continue
        atom, at = _repeated(text, at)
        branches[-1].append(atom)
    if not all(branches):
        raise BadPattern("empty (sub)expression")
    if len(branches) == 1:
        return branches[0], at
    choices = "|".join("".join(atom.python for atom in branch) for branch in branches)
    return [Atom(text[start:at], f"(?:{choices})", tuple(map(tuple, branches)))], at


def _repeated(text: str, at: int) -> tuple[Atom, int]:
    if text[at] == "(":
        atoms, end = ([], at + 1) if text.startswith("()", at) else _alternatives(text, at + 1)
        if end == len(text):
            raise BadPattern("parentheses not balanced")
        end += 1
        atom = Atom(text[at:end], "".join(atom.python for atom in atoms), (tuple(atoms),))
    else:
        python, end = _element(text, at)
        atom = Atom(text[at:end], python)
    if not (repeat := _REPEAT.match(text, end)):
        return atom, end
    low, high = int(repeat[1] or 0), int(repeat[2] or _MOST_REPEATS)
    if text[at] == "^" or repeat[0] == "{" or not low <= high <= _MOST_REPEATS:
        raise BadPattern(f"invalid repetition after `{atom.posix}`")
    counted = (low, low if repeat[2] is None else int(repeat[2] or sys.maxsize))
    times = {"*": (0, sys.maxsize), "+": (1, sys.maxsize), "?": (0, 1)}.get(repeat[0], counted)
    python = f"(?:{atom.python}){repeat[0]}"
    return Atom(text[at : repeat.end()], python, atom.branches, times), repeat.end()


def _element(text: str, at: int) -> tuple[str, int]:
    character = text[at]
    if _REPEAT.match(text, at):
        raise BadPattern(f"`{character}` has nothing to repeat; POSIX has no `(?` and no lazy `*?`")
    if character == "[":
        edge = _WORD_EDGES.get(text[at : at + 7])
        return (edge, at + 7) if edge else _bracket(text, at + 1)
    if character != "\\":
        return character if character in "^$." else re.escape(character), at + 1
    if at + 1 == len(text):
        raise BadPattern("trailing backslash")
    if text[at + 1] in "123456789":
        raise Unsupported("a back reference")
    return re.escape(text[at + 1]), at + 2


def _bracket(text: str, at: int) -> tuple[str, int]:
    members = "^\\n" if text.startswith("^", at) else ""
    at += bool(members)
    if text.startswith(("]", "-"), at):
        members, at = f"{members}\\{text[at]}", at + 1
    while not text.startswith(("]", "-]"), at):
        if not (found := _MEMBER.match(text, at)):
            raise BadPattern("brackets ([ ]) not balanced")
        if found[0] in ("[.", "[=") or (found["high"] and text.startswith("[.", found.start("high"))):
            raise Unsupported("a collating element")
        if not (low := found["low"]):
            if found["name"] not in _CLASSES:
                raise BadPattern("invalid character class")
            members += _CLASSES[found["name"]]
        elif low == "-" or (found["high"] or low) < low:
            raise BadPattern("invalid character range")
        else:
            members += f"{re.escape(low)}-{re.escape(found['high'] or low)}"
        at = found.end()
    return (f"[{members}]", at + 1) if text[at] == "]" else (f"[{members}\\-]", at + 2)
