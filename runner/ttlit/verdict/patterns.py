"""A FileCheck pattern: plain text, `{{regexes}}` and `[[variables]]`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ttlit.verdict.posix_regex import Atom, BadPattern, Unsupported, read_regex

_NAME = r"\$?[A-Za-z_]\w*"
_NUMERIC = re.compile(
    rf"# *(?:%(?:\.(?P<width>\d+))?(?P<format>[udxX]) *,)? *(?:(?P<name>{_NAME}) *:)?"
    rf"(?P<sum> *(?:@LINE|{_NAME}|[1-9]\d*|0)(?: *[-+] *(?:@LINE|{_NAME}|[1-9]\d*|0))*)? *"
)
_DIGITS = {"u": "[0-9]", "d": "[0-9]", "x": "[0-9a-f]", "X": "[0-9A-F]"}


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Regex:
    atoms: tuple[Atom, ...]
    defines: str = ""  # a numeric variable's name starts with `#`
    format: str = ""  # of a number, as Python's `format` takes it


@dataclass(frozen=True)
class Use:
    name: str


@dataclass(frozen=True)
class Sum:
    terms: tuple[tuple[int, str], ...]  # a sign, and a number, `@LINE` or a numeric variable
    format: str = ""


Piece = Text | Regex | Use | Sum


def read_pattern(pattern: str) -> list[Piece]:
    pieces: list[Piece] = []
    at = 0
    while block := re.compile(r"\{\{|\[\[(?!\[)").search(pattern, at):
        if block.start() > at:
            pieces.append(Text(pattern[at : block.start()]))
        if block[0] == "[[":
            end = _end_of_variable(pattern, block.end())
            pieces.append(_variable(pattern[block.end() : end]))
        elif (end := pattern.find("}}", block.end())) < 0:
            raise BadPattern("found start of regex string with no end '}}'")
        else:
            pieces.append(Regex(tuple(read_regex(pattern[block.end() : end]))))
        at = end + 2
    return [*pieces, Text(pattern[at:])] if pattern[at:] else pieces


def _end_of_variable(pattern: str, start: int) -> int:
    depth = 0
    for mark in re.compile(r"\\.|[\[\]]").finditer(pattern, start):
        if not depth and pattern.startswith("]]", mark.start()):
            return mark.start()
        depth += {"[": 1, "]": -1}.get(mark[0], 0)
        if depth < 0:
            break
    raise BadPattern("invalid substitution block, no ]] found")


def _variable(body: str) -> Piece:
    if re.fullmatch(r"@LINE([-+]\d+)?", body):
        body = f"#{body}"
    if body.startswith("#"):
        return _number(body)
    name, defines, regex = body.partition(":")
    if not re.fullmatch(_NAME, name, re.A):
        raise BadPattern(f"invalid variable name `{name}`; write `{{{{\\[\\[}}}}` for two brackets")
    return Regex(tuple(read_regex(regex)) if regex else (), name) if defines else Use(name)


def _number(body: str) -> Piece:
    found = _NUMERIC.fullmatch(body)
    if not found or (found["name"] and found["sum"]):
        raise Unsupported(f"the numeric expression `[[{body}]]`")
    kind, width = found["format"] or "u", found["width"]
    spec = (f"0{width}" if width else "") + kind.replace("u", "d")
    if found["sum"]:
        terms = re.findall(r"([-+]?) *([^-+ ]+)", found["sum"])
        signed = tuple((-1 if sign == "-" else 1, re.sub(f"^(?={_NAME})", "#", term)) for sign, term in terms)
        return Sum(signed, spec if found["format"] else "")
    digit = _DIGITS[kind]
    digits = f"([1{digit[2:]}{digit}*)?{digit}{{{width}}}" if width else f"{digit}+"
    atoms = read_regex(f"-?{digits}" if kind == "d" else digits)
    return Regex(tuple(atoms), f"#{found['name']}" if found["name"] else "", spec)


def is_global(name: str) -> bool:
    return name.lstrip("#").startswith("$")
