"""Finds encodings, and the memory and tensor descriptor types that use them, through any aliases."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from ttlit.ir.respell.source import Edit, Source, Span, closing
from ttlit.ir.respell.syntax import Fields, inside, integer, items, operations

Changes = Mapping[str, "str | None"]

_ALIAS = re.compile(r"([#!][\w$.-]+)\s*=\s*(?=([#!]?[\w$.-]+))")
_ENCODING = re.compile(r"#ttn?g\.(\w+)<(\s*\{)?")
_BUFFER = re.compile(
    r"(?:!ttg\.memdesc|(?P<descriptor>!tt\.tensordesc|!ttng\.tensordesc_im2col)|(?<![\w$.]))"
    r"(?:<\s*(?P<wrapped>tensor))?(?P<opening><)\s*(?=[\d$])"
)
_SHAPE = re.compile(r"((?:[\d$]+x)+)(.+)", re.DOTALL)


@dataclass(frozen=True)
class Encoding:
    kind: str
    span: Span
    fields: Fields

    def spelled_with(self, changes: Changes) -> str:
        source, start = self.fields.source, self.span.start
        edits = [
            Edit(edit.start - start, edit.end - start, edit.text) for edit in self.fields.changed(changes)
        ]
        copy = Source(source.text[start : self.span.end]).edited(edits)
        return copy.spelling(Span(0, len(copy.text)))


@dataclass(frozen=True)
class Buffer:
    """A `!ttg.memdesc` or `!tt.tensordesc` type, as written in one place."""

    # What its angle brackets hold: shape and element, encoding, then memory space and the rest.
    parts: tuple[Span, ...]
    # A size is None where a template gives it.
    shape: tuple[int | None, ...]
    element: str
    encoding: Encoding
    is_descriptor: bool
    allocation: Span | None

    @property
    def bits(self) -> int | None:
        width = re.fullmatch(r"(?:[su]?i|b?f)(\d+)(?:E\w+)?", self.element)
        return int(width[1]) if width else None

    @property
    def sizes(self) -> Span:
        return Span(self.parts[0].start, self.parts[0].end - len(self.element) - 1)

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for two places that write the same type."""
        source = self.encoding.fields.source
        layout = "".join(source.spelling(self.encoding.span).split())
        return (source.spelling(self.parts[0]), layout, self.allocation and source.spelling(self.allocation))


def encodings(source: Source, *kinds: str) -> Iterator[Encoding]:
    for match in _ENCODING.finditer(source.code):
        if match[1] in kinds and (encoding := _encoding_at(source, match.start())):
            yield encoding


@lru_cache(maxsize=2)
def buffers(source: Source) -> tuple[Buffer, ...]:
    """Every such type with an encoding, including those written without their `!ttg.memdesc`."""
    found = (_buffer(source, match) for match in _BUFFER.finditer(source.code))
    return tuple(buffer for buffer in found if buffer)


def buffer_at(source: Source, span: Span) -> Buffer | None:
    match = _BUFFER.match(source.code, resolved(source, span).start)
    return _buffer(source, match) if match else None


def views(source: Source, *names: str) -> Iterator[tuple[Buffer, Buffer]]:
    """The operand's and the result's type of each of these operations."""
    for operation in operations(source, *names):
        if types := operation.types:
            whole, part = buffer_at(source, types[0]), buffer_at(source, types[-1])
            if whole and part:
                yield whole, part


def specialize(source: Source, changes_for: Callable[[Buffer], Changes]) -> Iterator[Edit]:
    """Changes encodings as each type that uses them needs.

    One alias may serve types that now need different encodings. Its definition then keeps the
    most frequent, and the other types get theirs in place.
    """
    users: dict[Span, dict[tuple[tuple[str, str | None], ...], list[Buffer]]] = defaultdict(dict)
    for buffer in buffers(source):
        users[buffer.encoding.span].setdefault(tuple(changes_for(buffer).items()), []).append(buffer)
    for groups in users.values():
        common = () if () in groups else max(groups, key=lambda changes: len(groups[changes]))
        yield from groups[common][0].encoding.fields.changed(dict(common))
        for changes, group in groups.items():
            if changes != common:
                yield from (Edit(*user.parts[1], user.encoding.spelled_with(dict(changes))) for user in group)


@lru_cache(maxsize=2)
def _aliases(source: Source) -> dict[str, Span]:
    found = {}
    for alias in _ALIAS.finditer(source.code):
        end = alias.end(2)
        if source.code.startswith("<", end):
            end = closing(source.code, end) or end
        found[alias[1]] = Span(alias.start(2), end)
    return found


def resolved(source: Source, span: Span) -> Span:
    aliases, seen = _aliases(source), set()
    while (name := source.code_at(span)) in aliases and name not in seen:
        seen.add(name)
        span = aliases[name]
    return span


@lru_cache(maxsize=256)
def _encoding_at(source: Source, position: int) -> Encoding | None:
    match = _ENCODING.match(source.code, position)
    if not match:
        return None
    end, body = closing(source.code, match.end(1)), inside(source, match.end() - 1)
    return Encoding(match[1], Span(position, end), Fields(source, body)) if end and body else None


def _buffer(source: Source, match: re.Match[str]) -> Buffer | None:
    body = inside(source, match.start("opening"))
    parts = items(source, body) if body else []
    shape = _SHAPE.fullmatch(source.code_at(parts[0])) if len(parts) > 1 else None
    encoding = _encoding_at(source, resolved(source, parts[1]).start) if shape else None
    if not shape or not encoding:
        return None
    has_allocation = len(parts) > 3 and re.match(r"[\d$]", source.code_at(parts[-1]))
    return Buffer(
        parts=tuple(parts),
        shape=tuple(integer(size) for size in shape[1].split("x")[:-1]),
        element=shape[2],
        encoding=encoding,
        is_descriptor=len(parts) == 2,
        allocation=parts[-1] if has_allocation else None,
    )
