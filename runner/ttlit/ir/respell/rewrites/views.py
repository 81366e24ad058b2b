"""Views of shared and tensor memory: `memdesc_subview`, and the two operations that replaced it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ttlit.ir.respell.encodings import Buffer, buffer_at, buffers, views
from ttlit.ir.respell.source import Edit, Source, Span, Unspellable
from ttlit.ir.respell.syntax import VALUE, Operation, inside, integer, items, operations


def _offsets(operation: Operation) -> list[Span]:
    opening = operation.source.code.find("[", *operation.head)
    body = inside(operation.source, opening) if opening >= 0 else None
    return items(operation.source, body) if body else []


def _constant(source: Source, use: Span) -> int | None:
    """The value of an operand that `arith.constant` defines. Regions reuse names, so the nearest counts."""
    name = re.escape(source.code_at(use))
    definitions = list(
        re.finditer(rf"{name}\s*(?:=\s*(?:arith\.constant\s+(\d+)\s)?|:)", source.code[: use.start])
    )
    # A colon also follows the last operand of most operations, which is no definition.
    for definition in reversed(definitions):
        if not definition[0].endswith(":"):
            return integer(definition[1])
        if re.search(r"(?:@[\w$.]+|\^\w+|partition\d+)\s*\([^()]*$", source.code[: definition.start()]):
            return None
    return None


def split_subview(source: Source) -> Iterator[Edit]:
    for operation in operations(source, "ttg.memdesc_subview"):
        offsets, types = _offsets(operation), [buffer_at(source, span) for span in operation.types]
        if not offsets or len(types) != 2 or not types[0] or not types[1]:
            continue
        whole, part = types[0], types[1]
        values = [_constant(source, offset) for offset in offsets]
        if whole.shape == part.shape == (1,):
            # A ring of one barrier has the barrier's own type, and no slot but the first.
            values = [0]
        if _is_ring_of_barriers(whole, part) or (whole.shape[1:] == part.shape and set(values[1:]) == {0}):
            yield Edit(*operation.name, "ttg.memdesc_index")
            yield Edit(offsets[0].end, offsets[-1].end, "")
        elif len(whole.shape) == len(part.shape) and None not in values:
            yield Edit(*operation.name, "ttg.memdesc_subslice")
            yield from (Edit(*offset, str(value)) for offset, value in zip(offsets, values, strict=True))
        else:
            raise Unspellable(
                operation.name.start,
                "this Triton has no `ttg.memdesc_subview`; write this view as a `ttg.memdesc_index` of the "
                "first dimension, or a `ttg.memdesc_subslice` at constant offsets, or one after the other",
            )
    yield from _give_barrier_rings_two_dimensions(source)


def _is_ring_of_barriers(whole: Buffer, part: Buffer) -> bool:
    return whole.element == "i64" and len(whole.shape) == 1 and part.shape == (1,) != whole.shape


def _give_barrier_rings_two_dimensions(source: Source) -> Iterator[Edit]:
    """`memdesc_index` drops a dimension, so a ring of three barriers becomes `3x1xi64`."""
    pairs = [pair for pair in views(source, "ttg.memdesc_subview") if _is_ring_of_barriers(*pair)]
    rings = {whole.identity for whole, _ in pairs}
    slots = {part.identity for _, part in pairs}
    for buffer in buffers(source) if pairs else ():
        if buffer.identity in rings:
            yield Edit(buffer.parts[0].end - len("i64"), buffer.parts[0].end, "1xi64")
        elif buffer.identity in slots and buffer.allocation:
            yield Edit(buffer.allocation.end, buffer.allocation.end, "x1")


def join_subview(source: Source) -> Iterator[Edit]:
    """Its offsets are values, so constants are defined in front of it, on the same line."""
    found = operations(source, "ttg.memdesc_index", "ttg.memdesc_subslice")
    for number, operation in enumerate(found):
        offsets, start = _offsets(operation), operation.name.start
        result = re.search(rf"{VALUE}\s*=\s*$", source.code[max(0, start - 200) : start])
        whole = buffer_at(source, operation.types[0]) if operation.types else None
        if not offsets or not whole:
            continue
        if source.code_at(operation.name) == "ttg.memdesc_index":
            constants = {f"%view{number}.zero": "0"}
            yield Edit(offsets[0].end, offsets[0].end, f", %view{number}.zero" * (len(whole.shape) - 1))
        else:
            constants = {
                f"%view{number}.at{axis}": source.spelling(span) for axis, span in enumerate(offsets)
            }
            yield from (Edit(*span, name) for span, name in zip(offsets, constants, strict=True))
        front = start - len(result[0]) if result else start
        yield Edit(
            front, front, "".join(f"{name} = arith.constant {n} : i32 " for name, n in constants.items())
        )
        yield Edit(*operation.name, "ttg.memdesc_subview")


def forget_ring_shape(source: Source) -> Iterator[Edit]:
    """The type of a slot of a ring no longer ends with the shape of the whole ring."""
    for buffer in buffers(source) if "ttg.memdesc_index" in source.code else ():
        sizes = source.code_at(buffer.allocation).split("x") if buffer.allocation else []
        if buffer.allocation and len(sizes) > len(buffer.shape):
            end = buffer.allocation.end
            own = source.spelling(Span(end - len("x".join(sizes[-len(buffer.shape) :])), end))
            yield Edit(buffer.parts[-2].end, end, "" if own == source.spelling(buffer.sizes) else f", {own}")
