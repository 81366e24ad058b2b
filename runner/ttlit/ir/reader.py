"""Reads what MLIR prints in the generic form: one operation or one block's label to a line."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ttlit.ir import scanner
from ttlit.ir.model import Block, Module, Operation, Value
from ttlit.ir.types import Type, entries

_HEAD = re.compile(r'(?:(?P<results>%[^"]*?) = )?"(?P<name>[\w.$-]+)"\((?P<operands>[^)]*)\)(?:\[(.*?)\])?')
_DEFINITION = re.compile(r"([#!][\w$.-]+) = (.*)")
_ALIAS = re.compile(rf"{scanner.STRING}|[#!][\w$.-]+")
_PLACE = re.compile(rf"{scanner.STRING}(?::(\d+):(\d+))?|(#loc\d*)")
_TRAILING_LOCATION = re.compile(rf" loc\((#loc\d*|{scanner.STRING}:\d+:\d+|unknown)\)$")
_ASSIGNED = re.compile(r"%[\w$.:-]+(?:\s*,\s*%[\w$.:-]+)*\s*=\s*$")
_NAME = re.compile(r"%([\w$.-]+)(?::(\d+))?")


@dataclass
class _RawBlock:
    label: str
    arguments: dict[str, Value]
    operations: list[_RawOperation] = field(default_factory=list)


@dataclass
class _RawOperation:
    head: re.Match[str]
    properties: dict[str, str]
    regions: list[list[_RawBlock]]
    attributes: dict[str, str]
    results: dict[str, Value]
    line: int | None


def read_generic(printed: str, written: str = "") -> Module:
    """Locations lead into the text that was `written`, which has the names. Raises ValueError."""
    try:
        return _Reader(printed, written).module()
    except (StopIteration, LookupError, TypeError) as error:
        raise ValueError(repr(error)) from None


class _Reader:
    def __init__(self, printed: str, written: str) -> None:
        lines = [line for line in map(str.strip, printed.split("\n")) if line]
        self.aliases = {found[1]: found[2] for line in lines if (found := _DEFINITION.match(line))}
        self.lines: Iterator[str] = (line for line in lines if line[0] not in "#!/")
        self.written = written.split("\n")
        # A module repeats few signatures, and equal types then share what has been parsed of them.
        self._type = functools.cache(lambda text: Type(self._expanded(text)))
        self._signature = functools.cache(self._read_signature)
        self._dictionary = functools.cache(lambda text: entries(self._expanded(text)))

    def module(self) -> Module:
        return Module(_resolved(self._operation(next(self.lines)), {}))

    def _expanded(self, text: str) -> str:
        return _ALIAS.sub(
            lambda f: self._expanded(self.aliases[f[0]]) if f[0] in self.aliases else f[0], text
        )

    def _place(self, location: str) -> tuple[int, int] | None:
        """The first line and column that it names. For inlined code, that is in the callee."""
        for line, column, alias in _PLACE.findall(location):
            place = self._place(self.aliases[alias]) if alias else line and (int(line), int(column))
            if place and place[0]:
                return place
        return None

    def _located(self, text: str) -> tuple[str, int | None, str, str]:
        """The text without its location; that line of the user's; and what is before and after the column."""
        simple = _TRAILING_LOCATION.match(text, max(text.rfind(" loc("), 0))
        bare = text[: simple.start()] if simple else scanner.without_locations(text)
        line, column = self._place(text[len(bare) :]) or (0, 1)
        written = self.written[line - 1] if 0 < line <= len(self.written) else ""
        return bare, line or None, written[: column - 1], written[column - 1 :]

    def _leading(self, text: str, opening: str) -> tuple[dict[str, str], str]:
        """The entries of the dictionary that the text starts with, if it does, and the rest of the text."""
        if not text.startswith(opening):
            return {}, text
        end = scanner.closing_bracket(text, len(opening) - 1)
        if end is None:
            raise ValueError(text)
        return self._dictionary(text[len(opening) : end]), text[end + len(opening) :].lstrip()

    def _read_signature(self, text: str) -> list[Type]:
        returned = text[(scanner.closing_bracket(text, 2) or 0) + len(") -> ") :]
        return list(map(self._type, scanner.split_commas(returned[1:-1] if returned[0] == "(" else returned)))

    def _operation(self, text: str) -> _RawOperation:
        head = _HEAD.match(text)
        if not head:
            raise ValueError(text)
        properties, rest = self._leading(text[head.end() :].lstrip(), "<{")
        regions = []
        while rest in ("({", "}, {"):
            blocks, rest = self._region()
            regions.append(blocks)
        rest, line, before, _ = self._located(rest.removeprefix("})").lstrip())
        attributes, signature = self._leading(rest, "{")
        groups = _NAME.findall(head["results"] or "")
        keys = [f"%{key}#{n}" if size else f"%{key}" for key, size in groups for n in range(int(size or 1))]
        assigned = _ASSIGNED.search(before)
        chosen = _NAME.findall(assigned[0]) if assigned else ()
        names = iter([name for name, size in chosen for _ in range(int(size or 1))])
        types = zip(keys, self._signature(signature), strict=True)
        results = {key: Value(type_, next(names, ""), line) for key, type_ in types}
        return _RawOperation(head, properties, regions, attributes, results, line)

    def _region(self) -> tuple[list[_RawBlock], str]:
        blocks: list[_RawBlock] = []
        while not (line := next(self.lines)).startswith("}"):
            if line.startswith("^"):
                blocks.append(self._block(scanner.without_comments(line).rstrip().removesuffix(":")))
            else:
                blocks = blocks or [_RawBlock("^bb0", {})]
                blocks[-1].operations.append(self._operation(line))
        return blocks, line

    def _block(self, text: str) -> _RawBlock:
        label, _, listed = text.partition("(")
        arguments = {}
        for argument in scanner.split_commas(listed[:-1]):
            key, _, rest = argument.partition(": ")
            type_, line, _, after = self._located(rest)
            name = _NAME.match(after)
            arguments[key] = Value(self._type(type_), name[1] if name else "", line)
        return _RawBlock(label, arguments)


def _resolved(raw: _RawOperation, scope: dict[str, Value]) -> Operation:
    """A block may use a value that a later one defines, so names are looked up only now."""
    regions = []
    for blocks in raw.regions:
        inner = dict(scope)
        for block in blocks:
            inner.update(block.arguments)
            for operation in block.operations:
                inner.update(operation.results)
        regions.append(
            tuple(
                Block(
                    b.label, tuple(b.arguments.values()), tuple(_resolved(op, inner) for op in b.operations)
                )
                for b in blocks
            )
        )
    return Operation(
        name=raw.head["name"],
        operands=tuple(scope[name] for name in raw.head["operands"].split(", ") if name),
        results=tuple(raw.results.values()),
        properties=raw.properties,
        attributes=raw.attributes,
        regions=tuple(regions),
        successors=tuple(raw.head[4].split(", ")) if raw.head[4] else (),
        line=raw.line,
    )
