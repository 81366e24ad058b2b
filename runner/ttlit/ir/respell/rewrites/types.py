"""Tensor descriptor and pointer types."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ttlit.ir.respell.source import Edit, Source, Span, closing
from ttlit.ir.respell.syntax import inside, items, operations

_ADDRESS_SPACES = {"0": '"descriptor"', "1": '"global"', "4": '"constant"'}


def _descriptor_bodies(source: Source) -> Iterator[Span]:
    openings = [match.end() - 1 for match in re.finditer(r"!tt(?:ng)?\.tensordesc(?:_im2col)?<", source.code)]
    for operation in operations(source, "tt.make_tensor_descriptor"):
        # This operation prints its result type without the name.
        openings += [span.start for span in operation.types[1:] if source.code[span.start] == "<"]
    return filter(None, (inside(source, opening) for opening in openings))


def unwrap_descriptor_block(source: Source) -> Iterator[Edit]:
    for body in _descriptor_bodies(source):
        if tensor := re.compile(r"\s*(tensor<)").match(source.code, body.start):
            if end := closing(source.code, tensor.end() - 1):
                yield from (Edit(*tensor.span(1), ""), Edit(end - 1, end, ""))
        elif (block := _aliased_tensor(source, source.code_at(body).strip())) is not None:
            yield Edit(*body, source.spelling(block))


def _aliased_tensor(source: Source, name: str) -> Span | None:
    if not name.startswith("!"):
        return None
    definition = re.search(rf"{re.escape(name)}\s*=\s*tensor<", source.code)
    return inside(source, definition.end() - 1) if definition else None


def wrap_descriptor_block(source: Source) -> Iterator[Edit]:
    for body in _descriptor_bodies(source):
        if re.match(r"\s*[\d$]", source.code_at(body)):
            yield from (Edit(body.start, body.start, "tensor<"), Edit(body.end, body.end, ">"))


def _address_spaces(source: Source, spellings: dict[str, str]) -> Iterator[Edit]:
    for pointer in re.finditer(r"!tt\.ptr<(?=[^>]*[,<])", source.code):
        body = inside(source, pointer.end() - 1)
        for space in items(source, body)[1:] if body else ():
            if source.code_at(space) in spellings:
                yield Edit(*space, spellings[source.code_at(space)])


def name_address_spaces(source: Source) -> Iterator[Edit]:
    return _address_spaces(source, _ADDRESS_SPACES)


def number_address_spaces(source: Source) -> Iterator[Edit]:
    return _address_spaces(source, {name: number for number, name in _ADDRESS_SPACES.items()})
