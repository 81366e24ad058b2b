"""A test file as data. Expressions stay text until a variant evaluates them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ttlit.base import targets
from ttlit.base.errors import Kind
from ttlit.base.targets import Target
from ttlit.base.waivers import Waiver
from ttlit.header.expressions.vocabulary import is_bare_word

Role = Literal["LET", "WHEN", "INPUT", "OUTPUT", "SCRATCH"]
Form = Literal["equal", "close", "same", "interpreted", "blank"]  # blank: `y == ...`, to be filled in
STAGES = tuple(stage.upper() for stage in targets.STAGES if stage != "ttir")  # that check lines can read


@dataclass(frozen=True)
class Located:
    text: str
    line: int


@dataclass(frozen=True)
class Directive:
    """A comment line with a keyword, joined with its continuation lines."""

    keyword: str
    text: str
    line: int
    last_line: int


@dataclass(frozen=True)
class Definition:
    role: Role
    name: str
    text: str
    line: int

    @property
    def is_argument(self) -> bool:
        return self.role not in ("LET", "WHEN")


@dataclass(frozen=True)
class Param:
    names: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]  # each value in its one canonical spelling
    line: int


@dataclass(frozen=True)
class Call:
    """A LAUNCH line."""

    kernel: str
    arguments: tuple[str, ...]
    grid: Located | None  # or else the file's
    options: tuple[tuple[str, Located], ...]  # on top of the file's
    line: int


@dataclass(frozen=True)
class Expect:
    form: Form
    subject: str
    output: str
    reference: str
    keywords: tuple[tuple[str, str], ...]  # tolerances, or the overrides of `same`
    text: str
    line: int


@dataclass(frozen=True)
class ExpectError:
    message: str
    condition: str
    line: int


@dataclass(frozen=True)
class FailsWith:
    kind: Kind
    condition: str
    line: int


@dataclass(frozen=True)
class Check:
    stage: str
    conditions: tuple[str, ...]  # targets such as SM90, and WHEN names
    kind: str  # "", "NEXT", "COUNT-3", "NEVER", "TOTAL-6", "TOTAL-${N // 8}", ...
    literal: bool
    pattern: str
    line: int

    @property
    def prefix(self) -> str:
        return "-".join((self.stage, *self.conditions))


@dataclass(frozen=True)
class TestFile:
    __test__ = False  # not one of pytest's

    path: Path
    text: str  # with no byte-order mark, and with "\n" line ends
    directives: tuple[Directive, ...]
    stage: str = "ttir"  # the language of the IR, or else "ttgir" or "glir"
    split: int = 0  # which of the file's tests this is, from 1. The lines of the others are empty
    data_beside: Path | None = None  # where `load` looks, if not beside `path`
    targets: tuple[Target, ...] = ()
    params: tuple[Param, ...] = ()
    skips: tuple[Located, ...] = ()
    definitions: tuple[Definition, ...] = ()
    options: tuple[tuple[str, Located], ...] = ()
    frontend_passes: bool = False
    passes: tuple[Located, ...] = ()
    grid: Located | None = None
    calls: tuple[Call, ...] = ()
    expects: tuple[Expect, ...] = ()
    expect_errors: tuple[ExpectError, ...] = ()
    fails_with: tuple[FailsWith, ...] = ()
    allow: frozenset[Waiver] = frozenset()
    checks: tuple[Check, ...] = ()
    classic_checks: tuple[Directive, ...] = ()  # for a FileCheck that a RUN line calls
    runs: tuple[Located, ...] = ()
    requires: tuple[Located, ...] = ()
    unsupported: tuple[Located, ...] = ()
    xfails: tuple[Located, ...] = ()

    @property
    def is_for_other_tools(self) -> bool:
        return bool(self.split) and any(condition.text == "true" for condition in self.unsupported)

    @property
    def arguments(self) -> tuple[Definition, ...]:
        return tuple(definition for definition in self.definitions if definition.is_argument)

    @property
    def whens(self) -> tuple[Definition, ...]:
        return tuple(definition for definition in self.definitions if definition.role == "WHEN")

    @property
    def overridable(self) -> list[str]:
        """The names that `-D` and `same` can set: every PARAM, then every LET."""
        lets = [definition.name for definition in self.definitions if definition.role == "LET"]
        return [name for param in self.params for name in param.names] + lets

    def listed_values(self, name: str) -> set[str]:
        """Of a PARAM. Any other name has none."""
        return {row[p.names.index(name)] for p in self.params if name in p.names for row in p.rows}

    def option_line(self, name: str) -> int:
        given = (*self.options, *(option for call in self.calls for option in call.options))
        return next(value.line for option, value in given if option == name)

    def line_of(self, keyword: str) -> int | None:
        return next((directive.line for directive in self.directives if directive.keyword == keyword), None)


@dataclass(frozen=True)
class Case:
    """One variant of a file."""

    file: TestFile
    target: Target
    values: tuple[tuple[str, str], ...] = ()  # every PARAM, then any overridden LET

    @property
    def label(self) -> str:
        split = [f"split={self.file.split}"] if self.file.split else []
        return ",".join([self.target.name, *split, *(f"{name}={_bare(text)}" for name, text in self.values)])

    @property
    def is_retargeted(self) -> bool:
        return bool(self.file.targets) and self.target not in self.file.targets

    @property
    def flags(self) -> list[str]:
        """The flags of `ttlit run` that choose this variant."""
        defines = [word for name, text in self.values for word in ("-D", f"{name}={_bare(text)}")]
        retarget = ["--retarget"] if self.is_retargeted else []
        split = ["--split", str(self.file.split)] if self.file.split else []
        return ["--target", self.target.name, *retarget, *split, *defines]


def _bare(text: str) -> str:
    """A string without its quotes, where `-D` reads it back as the same string."""
    return text[1:-1] if text[:1] == text[-1:] == '"' and is_bare_word(text[1:-1]) else text
