"""Diffs of IR and assembly in which the choice of names and registers makes no difference."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Iterator

from ttlit.compiler import stages

_SHOWN_LINES = 60
_SHOWN_WIDTH = 200

# The first group that matches is the kind of name, which is kept.
_NAMES = {
    "mlir": re.compile(r"(%|\^)[\w$.-]+|(#[a-z_]+)\d*(?![\w.<])"),
    "llir": re.compile(r"(%)[\w$.-]+|([#!])\d+|^()[\w$.-]+(?=:)"),
    "ptx": re.compile(r"(%(?:rd|rs|r|fd|f|hh|h|p))\d+|(\$L__BB)\w+"),
    "amdgcn": re.compile(r"\b([vsa])(?:\d+\b|\[\d+:\d+\])|(\.LBB)\w+"),
    "sass": re.compile(r"\b(U?[RP])\d+\b|(LBB)\d+"),
}
_NOISE = re.compile(r"^\s*\.reg\s.*<\d+>;\n|^\.version .*\n", re.M)


def _lines(stage: str, text: str) -> list[str]:
    return [line.replace("\t", " ") for line in _NOISE.sub("", stages.clean(stage, text)).splitlines()]


def _kind(name: re.Match[str]) -> str:
    return next(group for group in name.groups() if group is not None)


def _in_scopes(lines: list[str]) -> list[str]:
    """MLIR reuses a name in sibling regions. This gives each definition a name of its own."""
    current: dict[str, str] = {}
    renamed = []
    for number, line in enumerate(lines):
        results = re.match(r"\s*%[^=(]*= ", line)
        arguments = re.findall(r"(%[\w$.-]+)(?= = |: )", line)
        for name in (*re.findall(r"%[\w$.-]+", results[0] if results else ""), *arguments):
            current[name] = f"{name}.{number}"
        renamed.append(re.sub(r"%[\w$.-]+", lambda found: current.get(found[0], found[0]), line))
    return renamed


def normalized(stage: str, old: str, new: str) -> tuple[list[str], list[str]]:
    """Both texts, renamed so that values which like lines define have the same name in each."""
    pattern = _NAMES.get(stage, _NAMES["mlir"])
    sides = [_lines(stage, text) for text in (old, new)]
    if stage not in _NAMES:
        sides = [_in_scopes(lines) for lines in sides]
    shapes = [[pattern.sub(_kind, line).strip() for line in lines] for lines in sides]
    matcher = difflib.SequenceMatcher(None, shapes[0], shapes[1], autojunk=len(shapes[1]) > 3000)
    pairs = [
        list(zip(pattern.finditer(sides[0][a + n]), pattern.finditer(sides[1][b + n]), strict=False))
        for a, b, size in matcher.get_matching_blocks()
        for n in range(size)
    ]
    partner: dict[str, str] = {}
    taken: set[str] = set()
    # A line's first name is the one that it defines, which is the better evidence.
    for ours, theirs in itertools.chain(*(pair[:1] for pair in pairs), *pairs):
        if ours[0] not in partner and theirs[0] not in taken:
            partner[ours[0]] = theirs[0]
            taken.add(theirs[0])

    numbers: dict[str, dict[str, int]] = {}

    def rename(name: re.Match[str], is_old: bool) -> str:
        key = partner.get(name[0], f"old {name[0]}") if is_old else name[0]
        known = numbers.setdefault(_kind(name), {})
        return f"{_kind(name)}{known.setdefault(key, len(known))}"

    new_lines = [pattern.sub(lambda name: rename(name, False), line) for line in sides[1]]
    return [pattern.sub(lambda name: rename(name, True), line) for line in sides[0]], new_lines


def are_alike(stage: str, old: str, new: str) -> bool:
    """Whether two assemblies differ only in names. AMDGCN's registers are physical, so they count."""

    def numbered(text: str) -> list[str]:
        numbers: dict[str, int] = {}

        def rename(name: re.Match[str]) -> str:
            is_free = stage != "amdgcn" or name[0].startswith(".")
            return f"{_kind(name)}{numbers.setdefault(name[0], len(numbers))}" if is_free else name[0]

        return [_NAMES[stage].sub(rename, " ".join(line.split())) for line in _lines(stage, text)]

    return numbered(old) == numbered(new)


def diff(stage: str, old: str, new: str, labels: tuple[str, str]) -> str:
    """Empty if the two differ only in names."""
    before, after = normalized(stage, old, new)
    return "".join(f"{line}\n" for line in _hunks(before, after, labels))


def _hunks(before: list[str], after: list[str], labels: tuple[str, str]) -> Iterator[str]:
    # A line that only moved into or out of a region is not a change.
    old, new = ([line.strip() for line in lines] for lines in (before, after))
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=len(after) > 3000)
    for index, group in enumerate(matcher.get_grouped_opcodes(2)):
        if not index:
            yield from (f"--- {labels[0]}", f"+++ {labels[1]}")
        (_, a, _, b, _), (_, _, a_end, _, b_end) = group[0], group[-1]
        yield f"@@ -{a + 1},{a_end - a} +{b + 1},{b_end - b} @@"
        for tag, start, end, new_start, new_end in group:
            yield from (f"-{line}" for line in before[start:end] if tag != "equal")
            yield from (f"{' ' if tag == 'equal' else '+'}{line}" for line in after[new_start:new_end])


def excerpt(text: str, whole: object) -> str:
    lines = text.splitlines()
    shown = [
        line if len(line) <= _SHOWN_WIDTH else f"{line[:_SHOWN_WIDTH]}..." for line in lines[:_SHOWN_LINES]
    ]
    if len(lines) > _SHOWN_LINES:
        shown.append(f"[{len(lines) - _SHOWN_LINES} more lines in {whole}]")
    return "".join(f"{line}\n" for line in shown)
