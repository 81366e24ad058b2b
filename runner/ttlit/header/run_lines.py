"""Reads RUN lines into commands, with lit's own substitutions and shell parser."""

from __future__ import annotations

import itertools
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ttlit.base.errors import BadTest
from ttlit.header.expressions import syntax
from ttlit.header.model import Directive

KEYWORDS = ("RUN", "DEFINE", "REDEFINE")

# While lit substitutes and parses, a path or a value is a private-use token, so that it stays text.
_TOKEN = re.compile("\ue000(\\d+)\ue001")
_CONDITION = re.compile(r"(?<!%)%if (.*?)%\{")
_MOST_BRANCHINGS = 256


class Glob(str):
    """A word with a `*` or `?` that is not quoted."""


@dataclass(frozen=True)
class Command:
    line: int
    wrappers: tuple[str, ...]  # `not`, and `env` with its settings
    words: tuple[str, ...]
    redirections: tuple[str, ...]  # as shell text
    joint: str  # what follows it in its line: "|", "&&", "||", ";" or nothing

    def __str__(self) -> str:
        words = [*map(_quote, (*self.wrappers, *self.words)), *self.redirections, self.joint]
        return " ".join(filter(None, words))

    @property
    def is_negated(self) -> bool:
        return any(word in ("not", "!") for word in self.wrappers)

    @property
    def variables(self) -> dict[str, str]:
        return dict(word.split("=", 1) for word in self.wrappers if "=" in word)

    @property
    def is_filecheck(self) -> bool:
        return os.path.basename("".join(self.words[:1])) in ("FileCheck", "filecheck")

    def ttlit(self, subcommand: str) -> tuple[str, ...] | None:
        """The arguments, if this calls that subcommand, even through `timeout` or `python -m`."""
        for index, (word, following) in enumerate(itertools.pairwise(self.words)):
            if os.path.basename(word) == "ttlit" and following == subcommand:
                return self.words[index + 2 :]
        return None

    def names(self, path: Path) -> bool:
        return any(is_path_of(word, path) for word in self.words)

    def checks(self, path: Path) -> bool:
        """Whether it is FileCheck itself, on the check lines of that file."""
        return self.is_filecheck and self.names(path)

    def may_check(self, path: Path) -> bool:
        """False for FileCheck on a file that plainly is another."""
        files = [word for word in self.words[1:] if os.path.isfile(path.parent / word)]
        is_other = self.is_filecheck and files and not self.names(path)
        return not is_other or any(word.startswith((Suite.temporary, "%")) for word in self.words)


def is_path_of(word: str, path: Path) -> bool:
    """lit runs a test's commands in its folder."""
    return word.endswith(path.name) and os.path.realpath(path.parent / word) == os.path.realpath(path)


def _quote(word: str) -> str:
    if not isinstance(word, Glob):
        return word if word == "!" else shlex.quote(word)
    return re.sub(r"[^*?]+", lambda found: shlex.quote(found[0]), word)


@dataclass(frozen=True)
class Suite:
    """What only lit knows of a test."""

    temporary: str = "/Output/test"  # what `%t` is made from
    substitutions: Sequence[tuple[str, str]] = ()
    recursion_limit: int | None = None


def read_commands(
    directives: Sequence[Directive],
    path: Path,
    features: Collection[str],
    value: Callable[[str, int], str] = lambda placeholder, line: placeholder,
    suite: Suite | None = None,
) -> list[Command]:
    """`value` gives the text of one `${...}`. With no suite, the suite's substitutions stay as written."""
    from lit import TestRunner  # slow to import, and most runs have no use for it

    tokens = _Tokens()
    directives = [directive for directive in directives if directive.keyword in KEYWORDS]
    suite = suite or Suite(substitutions=_only_redefined(directives))
    test = SimpleNamespace(getSourcePath=lambda: os.path.abspath(path), config=Suite())
    paths = TestRunner.getDefaultSubstitutions(test, os.path.dirname(suite.temporary), suite.temporary)
    substitutions = [*suite.substitutions, *((pattern, tokens.of(text)) for pattern, text in paths)]

    script: list[Any] = []
    kinds = {"RUN": "COMMAND", "DEFINE": "DEFINE", "REDEFINE": "REDEFINE"}
    commands: list[Command] = []
    line = 1
    try:
        for directive in directives:
            line, kind = directive.line, TestRunner.ParserKind[kinds[directive.keyword]]
            parser = TestRunner.IntegratedTestKeywordParser(
                f"{directive.keyword}:", kind, initial_value=script
            )
            parser.parseLine(line, " " + tokens.for_values(directive, value))
        for step in script:
            line = step.start_line_number
            if step.needs_continuation():
                raise ValueError("it ends in `\\`, but no line with its keyword continues it")
            for text in TestRunner.applySubstitutions([step], substitutions, features, suite.recursion_limit):
                commands += _commands(re.sub(r"^%dbg\([^)]*\)", "", text), line, tokens)
    except (ValueError, AssertionError, IndexError) as error:
        raise BadTest(
            f"lit cannot read this line: {tokens.text(str(error)) or 'fix its quotes'}", line
        ) from None
    return commands


def possible_commands(
    directives: Sequence[Directive],
    path: Path,
    decided: Mapping[str, bool] | None = None,
    values: Mapping[str, str] | None = None,
) -> list[Command]:
    """Each `%if` that is not `decided` goes both ways, and a `${...}` with no value stays as written."""
    written = [d for d in directives if d.keyword in KEYWORDS]
    decided, values = decided or {}, values or {}
    free = list(dict.fromkeys(text for text, _ in conditions_of(written) if text not in decided))
    found: dict[Command, None] = {}
    for truths in itertools.islice(itertools.product((True, False), repeat=len(free)), _MOST_BRANCHINGS):
        chosen = {**decided, **dict(zip(free, truths, strict=True))}

        def decide(condition: re.Match[str], chosen: dict[str, bool] = chosen) -> str:
            return "%if true %{" if chosen[condition[1].strip()] else "%if !true %{"

        lines = [Directive(d.keyword, _CONDITION.sub(decide, d.text), d.line, d.last_line) for d in written]
        found |= dict.fromkeys(read_commands(lines, path, (), lambda text, _: values.get(text, text)))
    return sorted(found, key=lambda command: command.line)


def conditions_of(directives: Sequence[Directive]) -> Iterator[tuple[str, int]]:
    """Each `%if`'s condition, with its line."""
    for directive in (directive for directive in directives if directive.keyword in KEYWORDS):
        yield from ((condition.strip(), directive.line) for condition in _CONDITION.findall(directive.text))


def filecheck_prefixes(commands: Sequence[Command]) -> set[str]:
    """ "*" stands for those known only after substitution."""
    prefixes = set()
    for command in commands:
        calls = [
            i for i, word in enumerate(command.words) if re.search(r"\b(FileCheck|filecheck)(\s|$)", word)
        ]
        arguments = " ".join(command.words[calls[0] :]) if calls else ""
        listed = re.findall(r"--?check-prefix(?:es)?[= ](\S+)", arguments)
        named = [name for names in listed for name in names.split(",")]
        prefixes |= set(named or ["CHECK"]) if calls else set()
        if "%{" in arguments or any("${" in name for name in named):
            prefixes.add("*")
    return prefixes


def _only_redefined(directives: Sequence[Directive]) -> list[tuple[str, str]]:
    """A file may redefine what its suite defines."""
    names = {
        word: {d.text.partition("=")[0].strip() for d in directives if d.keyword == word} for word in KEYWORDS
    }
    return [
        (name, name) for name in names["REDEFINE"] - names["DEFINE"] if re.fullmatch(r"%\{[\w:-]+\}", name)
    ]


class _Tokens:
    def __init__(self) -> None:
        self._texts: list[str] = []

    def of(self, text: str) -> str:
        self._texts.append(text)
        return f"\ue000{len(self._texts) - 1}\ue001"

    def text(self, word: str) -> str:
        return _TOKEN.sub(lambda found: self._texts[int(found[1])], word)

    def for_values(self, directive: Directive, value: Callable[[str, int], str]) -> str:
        """Spaces in a value still part words. Nothing else in it means anything to lit or its shell."""
        text = directive.text
        if "\ue000" in text:
            raise ValueError("remove the private-use character U+E000")
        for start, end, _ in reversed(list(syntax.placeholders(text, directive.line))):
            given = value(text[start:end], directive.line)
            is_unknown = given == text[start:end]
            safe = (
                self.of(given) if is_unknown else re.sub(r"[^\w\s@+=:,./-]+", lambda f: self.of(f[0]), given)
            )
            text = text[:start] + safe + text[end:]
        return text


def _commands(text: str, line: int, tokens: _Tokens) -> Iterator[Command]:
    from lit import ShUtil

    def word(item: Any) -> str:
        if isinstance(item, tuple):
            raise ValueError(f"a file's name is missing before `{item[0]}`")
        return tokens.text(item) if isinstance(item, str) else Glob(tokens.text(item.pattern))

    def flattened(node: Any, joint: str) -> Iterator[Command]:
        if isinstance(node, ShUtil.Seq):
            yield from flattened(node.lhs, node.op)
            yield from flattened(node.rhs, joint)
            return
        for command in node.commands:
            words = tuple(map(word, command.args))
            redirections = tuple(
                f"{''.join(map(str, number))}{sign}{'' if sign[-1] == '&' else ' '}{_quote(word(name))}"
                for (sign, *number), name in command.redirects
            )
            start = _after_wrappers(words)
            following = joint if command is node.commands[-1] else "|"
            yield Command(line, words[:start], words[start:], redirections, following)

    if text.strip():
        yield from flattened(ShUtil.ShParser(text).parse(), "")


def _after_wrappers(words: Sequence[str]) -> int:
    for index, (before, word) in enumerate(itertools.pairwise(["", *words])):
        if before != "-u" and not re.fullmatch(r"not|!|--crash|env|-u|-i|\w+=.*", word, re.S):
            return index
    return len(words)
