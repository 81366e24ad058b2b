"""Reads what MLIR prints in the generic form: one operation or one block's label to a line."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field

from ttlit.base.errors import CannotJudge
from ttlit.compiler.client import Compiler
from ttlit.ir import scanner
from ttlit.ir.model import Block, Module, Operation, Value
from ttlit.workers.service import WorkerDied

_PRINT_SECONDS = 60
_HEAD = re.compile(r'(?:(?P<results>%[^"]*?) = )?"(?P<name>[\w.$-]+)"\((?P<operands>[^)]*)\)(?:\[(.*?)\])?')
_PLACE = re.compile(r'loc\("[^"]*":(\d+):(\d+)\)')
_ALIAS = re.compile(r"(#loc\d*) = (.*)")
_TRAILING_LOCATION = re.compile(r' loc\((?:#loc\d*|unknown|"[^"]*":\d+:\d+)\)$')


@dataclass
class _RawBlock:
    label: str
    arguments: dict[str, Value]
    operations: list[_RawOperation] = field(default_factory=list)


@dataclass
class _RawOperation:
    head: re.Match[str]
    properties: tuple[str, ...]
    regions: list[list[_RawBlock]]
    attributes: tuple[str, ...]
    results: dict[str, Value]


def reprint(text: str, compiler: Compiler, *, generic: bool = False) -> str | None:
    """The text as this Triton prints it, or None if it does not verify."""
    job = compiler.service.submit("ttlit.compiler.inside.printing:reprint", text, generic)
    try:
        printed: str | None = job.result(_PRINT_SECONDS)
    except (WorkerDied, TimeoutError):
        return None
    return printed


def parse_module(text: str, compiler: Compiler) -> Module | None:
    """The text has no locations, so that those which Triton prints lead back to the user's names."""
    printed = reprint(text, compiler, generic=True)
    try:
        return _Reader(printed, text).module() if printed else None
    except (StopIteration, IndexError, KeyError, TypeError, ValueError) as error:
        raise CannotJudge(f"cannot read this Triton's generic form of the IR: {error!r}") from None


def _dictionary(text: str, opening: str) -> tuple[tuple[str, ...], str]:
    """The entries of the dictionary that the text starts with, if it does, and the rest of the text."""
    if not text.startswith(opening):
        return (), text
    end = scanner.closing_bracket(text, len(opening) - 1)
    if end is None:
        raise ValueError(text)
    return tuple(scanner.split_commas(text[len(opening) : end])), text[end + len(opening) :].lstrip()


class _Reader:
    def __init__(self, printed: str, written: str) -> None:
        lines = [line.strip() for line in printed.split("\n") if line.strip()]
        self.places = {found[1]: found[2] for line in lines if (found := _ALIAS.fullmatch(line))}
        self.aliases = tuple(line for line in lines if line[0] in "#!" and not _ALIAS.fullmatch(line))
        self.lines: Iterator[str] = (line for line in lines if line[0] not in "#!/")
        self.written = written.split("\n")

    def module(self) -> Module:
        return Module(self.aliases, _resolved(self._operation(next(self.lines)), ChainMap()))

    def _located(self, text: str, *, is_result: bool) -> tuple[str, str]:
        """The text without its location, and the name that the user wrote there."""
        location = _TRAILING_LOCATION.search(text)
        if not location:
            return scanner.without_locations(text), ""
        place = _PLACE.search(self.places.get(location[0][5:-1], location[0]))
        line = self.written[int(place[1]) - 1] if place and 0 < int(place[1]) <= len(self.written) else ""
        column = int(place[2]) - 1 if place else 0
        name = re.search(r"%([\w$.-]+)[^=]*=\s*$", line[:column]) if is_result else None
        name = name if is_result else re.match(r"%([\w$.-]+)", line[column:])
        is_chosen = name and not re.fullmatch(r"\d+|arg\d+|cst(_\d+)?|c-?\d+_i\d+|true|false", name[1])
        return text[: location.start()], name[1] if name and is_chosen else ""

    def _operation(self, line: str) -> _RawOperation:
        head = _HEAD.match(line)
        if not head:
            raise ValueError(line)
        properties, rest = _dictionary(line[head.end() :].lstrip(), "<{")
        regions = []
        while rest in ("({", "}, {"):
            blocks, rest = self._region()
            regions.append(blocks)
        rest, name = self._located(rest.removeprefix("})").lstrip(), is_result=True)
        attributes, signature = _dictionary(rest, "{")
        returned = signature[(scanner.closing_bracket(signature, 2) or 0) + len(") -> ") :]
        types = scanner.split_commas(returned[1:-1]) if returned.startswith("(") else [returned]
        names = []
        for group in scanner.split_commas(head["results"] or ""):
            base, _, size = group.partition(":")
            names += [f"{base}#{index}" for index in range(int(size))] if size else [base]
        results = {key: Value(type_, name) for key, type_ in zip(names, types, strict=True)}
        return _RawOperation(head, properties, regions, attributes, results)

    def _region(self) -> tuple[list[_RawBlock], str]:
        blocks: list[_RawBlock] = []
        while not (line := next(self.lines)).startswith("}"):
            if line.startswith("^"):
                blocks.append(self._block(scanner.without_comments(line).rstrip().removesuffix(":")))
            else:
                blocks = blocks or [_RawBlock("^bb0", {})]
                blocks[-1].operations.append(self._operation(line))
        return blocks, line

    def _block(self, line: str) -> _RawBlock:
        label, _, listed = line.partition("(")
        arguments = {}
        for argument in scanner.split_commas(listed[:-1]):
            key, _, rest = argument.partition(": ")
            arguments[key] = Value(*self._located(rest, is_result=False))
        return _RawBlock(label, arguments)


def _resolved(raw: _RawOperation, scope: ChainMap[str, Value]) -> Operation:
    """A block may use a value that a later one defines, so names are looked up only now."""
    regions = []
    for blocks in raw.regions:
        inner = scope.new_child()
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
        operands=tuple(scope[name] for name in scanner.split_commas(raw.head["operands"])),
        results=tuple(raw.results.values()),
        properties=raw.properties,
        attributes=raw.attributes,
        regions=tuple(regions),
        successors=tuple(scanner.split_commas(raw.head[4] or "")),
    )
