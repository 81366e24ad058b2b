"""The table of instruction forms, and the matching of an instruction's modifiers against it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from ttlit.base.errors import CannotJudge

_TYPE = re.compile(r"pred|(?:[bsuf]|bf|tf)\d+(?:x2)?|u?e\dm\dx[24]")


@dataclass(frozen=True)
class Operation:
    """A pure function of lanes.

    `sources` and `results` give each operand's PTX type ("s32", "f16x2", "pred", ...), with vector
    operands and `p|q` flattened. `compute` takes one contiguous array per source, all of one shape,
    holding raw bits as unsigned integers of exactly that type's width (bool for "pred"). It returns
    arrays of the same kind: one, or a tuple for several results. It never changes its arguments,
    and runs with NumPy's floating-point warnings off.
    """

    sources: tuple[str, ...]
    results: tuple[str, ...]
    compute: Callable[..., Any]
    reads_carry: bool = False  # the carry flag is one more "pred" source, last
    writes_carry: bool = False  # the carry flag is one more "pred" result, last


@dataclass(frozen=True)
class Spelling:
    """An instruction without its operands. As for ptxas, order matters only among the types."""

    opcode: str
    flags: frozenset[str]
    types: tuple[str, ...]
    result_count: int
    source_count: int | None

    @property
    def type(self) -> str:
        return self.types[0]

    def __contains__(self, flag: str) -> bool:
        return flag in self.flags

    def choice(self, among: Iterable[str], default: str = "") -> str:
        return next((flag for flag in among if flag in self.flags), default)


# A builder returns None for a combination that its pattern admits and the ISA does not.
Builder = Callable[[Spelling], Operation | None]


@dataclass(frozen=True)
class _Form:
    flag_slots: tuple[tuple[str, ...], ...]  # "" stands for leaving an optional slot out
    type_slots: tuple[tuple[str, ...], ...]
    build: Builder

    def admits(self, spelling: Spelling) -> bool:
        if len(spelling.types) != len(self.type_slots):
            return False
        if any(name not in slot for name, slot in zip(spelling.types, self.type_slots, strict=True)):
            return False
        chosen = [spelling.choice(slot) for slot in self.flag_slots]
        filled = all(flag in slot for flag, slot in zip(chosen, self.flag_slots, strict=True))
        return filled and spelling.flags <= set(chosen)


_FORMS: dict[str, list[_Form]] = {}


def form(opcodes: str, *patterns: str) -> Callable[[Builder], Builder]:
    """Enter a builder for patterns such as "[rn|rz] [ftz] f32|f64", where brackets mean optional."""

    def enter(build: Builder) -> Builder:
        for pattern in patterns:
            slots = [
                ("", *word[1:-1].split("|")) if word.startswith("[") else tuple(word.split("|"))
                for word in pattern.split()
            ]
            flags = tuple(slot for slot in slots if not _TYPE.fullmatch(slot[-1]))
            types = tuple(slot for slot in slots if _TYPE.fullmatch(slot[-1]))
            for opcode in opcodes.split("|"):
                _FORMS.setdefault(opcode, []).append(_Form(flags, types, build))
        return build

    return enter


@cache
def decode(
    opcode: str, modifiers: tuple[str, ...], result_count: int, source_count: int | None = None
) -> Operation | None:
    """The instruction's meaning, or None where the opcode belongs to another unit.

    The counts are those of the flattened operands, without the carry flag. Only `min` and `max` need
    `source_count`, as they take two sources or three.
    """
    forms = _FORMS.get(opcode)
    if forms is None:
        return None
    types = tuple(word for word in modifiers if _TYPE.fullmatch(word))
    flags = frozenset(modifiers) - set(types)
    spelling = Spelling(opcode, flags, types, result_count, source_count)
    text = ".".join((opcode, *modifiers))
    if len(flags) + len(types) == len(modifiers):
        for candidate in forms:
            if candidate.admits(spelling) and (operation := candidate.build(spelling)):
                _check_counts(text, spelling, operation)
                return operation
    known = {word for each in forms for slot in each.flag_slots + each.type_slots for word in slot}
    for word in modifiers:
        if word not in known:
            raise CannotJudge(f"the emulator does not know the modifier `.{word}` of `{text}`")
    raise CannotJudge(f"the emulator does not know this combination of modifiers: `{text}`")


def _check_counts(text: str, spelling: Spelling, operation: Operation) -> None:
    for what, given, expected in (
        ("destination", spelling.result_count, len(operation.results) - operation.writes_carry),
        ("source", spelling.source_count, len(operation.sources) - operation.reads_carry),
    ):
        if given is not None and given != expected:
            raise CannotJudge(f"the emulator knows `{text}` with {expected} {what} operands, not {given}")


def spellings() -> Iterator[tuple[str, tuple[str, ...], int]]:
    """Every opcode, modifiers and result count that `decode` takes, for tests to go through."""
    for opcode, forms in _FORMS.items():
        for each in forms:
            for words in itertools.product(*each.flag_slots, *each.type_slots):
                modifiers = tuple(word for word in words if word)
                for result_count in (1, 2):
                    try:
                        decode(opcode, modifiers, result_count)
                    except CannotJudge:
                        continue
                    yield opcode, modifiers, result_count
