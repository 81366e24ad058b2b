"""Finds lists, `key = value` fields and operations in IR text. Malformed text is passed over."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ttlit.ir.respell.source import Edit, Source, Span, closing

VALUE = r"%[\w$.-]+(?:#\d+)?"
_KEY = re.compile(r'"?([\w.$-]+)"?\s*(?:=\s*)?')
_TYPE_NAME = re.compile(r"\s*([!\w$.]*)")
_NEXT_TYPE = re.compile(r"\s*(?:,|->|\*)")


def _outermost(source: Source, span: Span, marks: str) -> Iterator[int]:
    """The positions of those of `marks` that no bracket encloses."""
    pattern = re.compile(rf"[<({{\[{re.escape(marks)}]")
    position = span.start
    while found := pattern.search(source.code, position, span.end):
        if found[0] in marks:
            yield found.start()
        position = (closing(source.code, found.start()) or span.end) if found[0] in "<({[" else found.end()


def items(source: Source, span: Span) -> list[Span]:
    """The comma-separated parts of `span`, without the space around them."""
    commas = list(_outermost(source, span, ","))
    parts = []
    for start, end in zip([span.start, *(comma + 1 for comma in commas)], [*commas, span.end], strict=True):
        part = source.code[start:end]
        if part.strip():
            parts.append(Span(end - len(part.lstrip()), start + len(part.rstrip())))
    return parts


def inside(source: Source, opening: int) -> Span | None:
    end = closing(source.code, opening)
    return Span(opening + 1, end - 1) if end else None


def integer(text: str | None) -> int | None:
    """The value of `2` or `2 : i32`."""
    number = re.fullmatch(r"\s*(-?\d{1,18})\s*(?::\s*i\d+\s*)?", text or "")
    return int(number[1]) if number else None


def integers(text: str | None) -> list[int] | None:
    """The values of `[1, 2]`."""
    if not re.fullmatch(r"\[\s*(\d{1,18}\s*(,\s*\d{1,18}\s*)*)?\]", text or ""):
        return None
    return [int(number) for number in re.findall(r"\d+", text or "")]


class Fields:
    """The entries of an attribute dictionary or of an encoding's parameters."""

    def __init__(self, source: Source, span: Span) -> None:
        self.source = source
        self.span = span
        self.entries: dict[str, Span] = {}
        self.values: dict[str, Span] = {}
        for entry in items(source, span):
            if key := _KEY.match(source.code, *entry):
                self.entries[key[1]] = entry
                self.values[key[1]] = Span(key.end(), entry.end)

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def get(self, key: str) -> str | None:
        return self.source.code_at(self.values[key]) if key in self else None

    def rename(self, key: str, new_key: str) -> Edit:
        start = self.source.code.index(key, self.entries[key].start)
        return Edit(start, start + len(key), new_key)

    def changed(self, changes: Mapping[str, str | None]) -> list[Edit]:
        """Replaces each key's whole entry with the text given. None removes it, and a new key is appended."""
        spans = items(self.source, self.span)
        gone = {self.entries[key] for key, text in changes.items() if text is None and key in self}
        edits = [Edit(*self.entries[key], text) for key, text in changes.items() if text and key in self]
        kept_before = False
        for index, span in enumerate(spans):
            if span not in gone:
                kept_before = True
            elif kept_before:
                edits.append(Edit(spans[index - 1].end, span.end, ""))
            else:
                edits.append(Edit(span.start, spans[index + 1].start if span != spans[-1] else span.end, ""))
        if added := [text for key, text in changes.items() if text and key not in self]:
            end = spans[-1].end if spans else self.span.start
            edits.append(Edit(end, end, ", " * kept_before + ", ".join(added)))
        return edits


@dataclass(frozen=True)
class Operation:
    """An operation without regions, whose types follow a colon."""

    source: Source
    name: Span
    # From the name to the colon: operands, keywords and attributes.
    head: Span

    @property
    def is_generic(self) -> bool:
        return self.source.code[self.name.end] == '"'

    @property
    def dictionaries(self) -> list[Fields]:
        """One at most in the custom form. The generic form has properties too, in `<{...}>`."""
        found = []
        for opening in _outermost(self.source, self.head, "{<"):
            brace = opening + self.source.code.startswith("<{", opening)
            if self.source.code[brace] == "{" and (body := inside(self.source, brace)):
                found.append(Fields(self.source, body))
        return found

    def holder_of(self, key: str) -> Fields | None:
        return next((fields for fields in self.dictionaries if key in fields), None)

    def attribute(self, key: str) -> str | None:
        """Its value, which is empty for a unit attribute."""
        holder = self.holder_of(key)
        return holder.get(key) if holder else None

    @property
    def operands_end(self) -> int:
        dictionaries = self.dictionaries
        end = dictionaries[0].span.start - 1 if dictionaries else self.head.end
        return self.head.start + len(self.source.code[self.head.start : end].rstrip())

    def adding(self, entry: str) -> list[Edit]:
        for fields in self.dictionaries:
            return fields.changed({entry: entry})
        return [Edit(self.operands_end, self.operands_end, f" {{{entry}}}")]

    def removing(self, *keys: str) -> list[Edit]:
        edits = []
        for fields in self.dictionaries:
            if fields.entries and set(fields.entries) <= set(keys) and not self.is_generic:
                edits.append(Edit(self.operands_end, fields.span.end + 1, ""))
            else:
                edits += fields.changed(dict.fromkeys(keys))
        return edits

    @property
    def types(self) -> list[Span]:
        """The types after the colon, in order; the parentheses of a function type are left out."""
        code, position = self.source.code, self.head.end + 1
        found: list[Span] = []
        while name := _TYPE_NAME.match(code, position):
            end = name.end()
            if code.startswith(("<", "("), end):
                end = closing(code, end) or end
            if code.startswith("(", name.start(1)):
                found += items(self.source, Span(name.start(1) + 1, end - 1))
            elif end > name.start(1):
                found.append(Span(name.start(1), end))
            if not (separator := _NEXT_TYPE.match(code, end)):
                break
            position = separator.end()
        return found


def mentions(source: Source, name: str) -> Iterator[re.Match[str]]:
    """Where the pattern `name` stands as the name of an operation in the custom form."""
    return _not_within_a_word(source, rf"(?:{name})(?![\w.$\"])", '"')


def operations(source: Source, *names: str) -> Iterator[Operation]:
    pattern = "|".join(map(re.escape, names))
    for name in _not_within_a_word(source, rf'(?:{pattern})(?![\w.$"])|(?:{pattern})(?="\s*\()', ""):
        colon = next(_outermost(source, Span(name.end(), len(source.code)), ":"), None)
        if colon is not None:
            yield Operation(source, Span(*name.span()), Span(name.end(), colon))


def _not_within_a_word(source: Source, pattern: str, also: str) -> Iterator[re.Match[str]]:
    # A look-behind in the pattern would cost the search its fast scan for the first letters.
    for match in re.finditer(pattern, source.code):
        before = source.code[match.start() - 1] if match.start() else " "
        if not before.isalnum() and before not in "_.$%#!@^" + also:
            yield match


def module_attributes(source: Source) -> Fields | None:
    module = re.search(r"\bmodule\s+(?:@[\w$.]+\s+)?attributes\s*\{", source.code)
    body = inside(source, module.end() - 1) if module else None
    return Fields(source, body) if body else None
