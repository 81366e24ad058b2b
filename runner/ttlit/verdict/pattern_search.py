"""Finds a FileCheck pattern by POSIX's rule: of the matches that start first, the longest."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from ttlit.verdict.patterns import Piece, Regex, Sum, Text, Use
from ttlit.verdict.posix_regex import Atom, Unsupported

Span = tuple[int, int]
Variables = dict[str, str | tuple[int, str]]  # a number has its format
_Step = Atom | str | Span  # a span repeats what the steps in that range matched

_FLAGS = re.MULTILINE | re.ASCII


class Undefined(LookupError):
    pass


def search(pieces: Sequence[Piece], text: str, variables: Variables, line: int) -> Span | None:
    """Also sets the variables that the pattern defines."""
    steps: list[_Step] = []
    defined: dict[str, tuple[Regex, Span]] = {}
    for piece in pieces:
        if isinstance(piece, Regex):
            steps += piece.atoms
            if piece.defines:
                defined[piece.defines] = piece, (len(steps) - len(piece.atoms), len(steps))
        elif isinstance(piece, Use) and piece.name in defined:
            steps.append(defined[piece.name][1])
        elif isinstance(piece, Sum) and any(term in defined for _, term in piece.terms):
            raise Unsupported("a number that is used on the line that defines it")
        else:
            steps.append(_text_of(piece, variables, line))
    if not (edges := _first_match(steps, text)):
        return None
    for name, (piece, (first, last)) in defined.items():
        value, base = text[edges[first] : edges[last]], 10 if piece.format.endswith("d") else 16
        variables[name] = (int(value, base), piece.format) if piece.format else value
    return edges[0], edges[-1]


def _text_of(piece: Text | Use | Sum, variables: Variables, line: int) -> str:
    if isinstance(piece, Text):
        return piece.text
    if isinstance(piece, Use):
        if piece.name not in variables:
            raise Undefined(piece.name)
        return str(variables[piece.name])
    total, formats = 0, set()
    for sign, term in piece.terms:
        number = (
            variables.get(term) if term[0] == "#" else (line, "d") if term == "@LINE" else (int(term), "")
        )
        if not isinstance(number, tuple):
            raise Undefined(term[1:])
        total += sign * number[0]
        formats |= {number[1]} - {""}
    if total < 0 or (len(formats) > 1 and not piece.format):
        raise Unsupported("a sum that is negative, or of mixed formats")
    return format(total, piece.format or "".join(formats))


def _first_match(steps: Sequence[_Step], text: str) -> tuple[int, ...]:
    """Where each step starts and the last ends. `re` would take the first alternative, not the longest."""
    refers_back = any(isinstance(step, tuple) for step in steps)

    @functools.cache
    def rest(index: int, at: int, before: tuple[int, ...]) -> tuple[int, ...]:
        if index == len(steps):
            return (at,)
        step, edges = steps[index], (*before, at) if refers_back else ()
        if isinstance(step, Atom):
            ends = _ends(step, text, {at})
        else:
            plain = step if isinstance(step, str) else text[edges[step[0]] : edges[step[1]]]
            ends = {at + len(plain)} if text.startswith(plain, at) else set()
        found = [tail for end in ends if (tail := rest(index + 1, end, edges))]
        # Among the longest, each step from the left takes the most that it can.
        return (at, *max(found, key=lambda tail: (tail[-1], tail))) if found else ()

    opening, at = _opening(steps), 0
    while at <= len(text) and (start := opening.search(text, at)):
        if edges := rest(0, start.start(), ()):
            return edges
        at = start.start() + 1
    return ()


def _opening(steps: Sequence[_Step]) -> re.Pattern[str]:
    """Finds where to try. It stops before a repeated group, on which `re` can take exponential time."""
    parts = []
    for step in steps:
        if isinstance(step, tuple) or (isinstance(step, Atom) and _repeats_a_group(step)):
            break
        parts.append(re.escape(step) if isinstance(step, str) else step.python)
    return re.compile("".join(parts), _FLAGS)


def _repeats_a_group(atom: Atom) -> bool:
    inner = (part for branch in atom.branches for part in branch)
    return bool(atom.branches) and (atom.times[1] > 1 or any(map(_repeats_a_group, inner)))


def _ends(atom: Atom, text: str, starts: set[int]) -> set[int]:
    low, high = atom.times
    ends: set[int] = set()
    if not atom.branches:
        match = re.compile(atom.python, _FLAGS).match
        for found in filter(None, (match(text, at) for at in starts)):
            ends.update(range(min(found.start() + low, found.end()), found.end() + 1))
        return ends
    count = 0
    while starts and count <= high:
        if count >= low:
            starts = starts - ends
            ends |= starts
        count += 1
        if count <= high:
            starts = set().union(*(_after(branch, text, starts) for branch in atom.branches))
    return ends


def _after(atoms: Sequence[Atom], text: str, starts: set[int]) -> set[int]:
    for atom in atoms:
        starts = _ends(atom, text, starts)
    return starts
