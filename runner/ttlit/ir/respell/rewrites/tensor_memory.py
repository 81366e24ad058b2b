"""Tensor memory: packing of narrow elements, slices, copies and the MMA operations."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ttlit.ir.respell.encodings import Buffer, Changes, buffer_at, buffers, encodings, specialize, views
from ttlit.ir.respell.source import Edit, Source, Span, Unspellable
from ttlit.ir.respell.syntax import VALUE, Operation, integer, items, module_attributes, operations

_ENCODING = "tensor_memory_encoding"
_MMAS = ("ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")
_COLUMN_BITS = 32


def _unused(source: Source, key: str, entry: str) -> Iterator[Edit]:
    """An alias that no type uses must still parse, and any value will do."""
    used = {buffer.encoding.span for buffer in buffers(source)}
    for encoding in encodings(source, _ENCODING):
        if key in encoding.fields and encoding.span not in used:
            alias = re.search(r"(#[\w$.-]+)\s*=\s*$", source.code[: encoding.span.start])
            if alias and len(re.findall(rf"{re.escape(alias[1])}(?![\w$.-])", source.code)) == 1:
                yield from encoding.fields.changed({key: entry})


def unpacked_to_column_stride(source: Source) -> Iterator[Edit]:
    def stride_for(buffer: Buffer) -> Changes:
        unpacked = buffer.encoding.fields.get("unpacked")
        if unpacked == "false":
            return {"unpacked": "colStride = 1"}
        if unpacked == "true" and buffer.bits in (8, 16, 32):
            return {"unpacked": f"colStride = {_COLUMN_BITS // buffer.bits}"}
        return {}

    if "unpacked" in source.code:
        yield from specialize(source, stride_for)
        yield from _unused(source, "unpacked", "colStride = 1")


def column_stride_to_unpacked(source: Source) -> Iterator[Edit]:
    def packing_for(buffer: Buffer) -> Changes:
        stride = integer(buffer.encoding.fields.get("colStride"))
        if not stride or not buffer.bits:
            return {}
        if stride * buffer.bits == _COLUMN_BITS:
            return {"colStride": "unpacked = true"}
        return {"colStride": "unpacked = false"} if stride == 1 else {}

    if "colStride" in source.code:
        yield from specialize(source, packing_for)
        yield from _unused(source, "colStride", "unpacked = true")


def slices_keep_encoding(source: Source) -> Iterator[Edit]:
    """A slice had an encoding as narrow as itself. Now it has its source's, and its allocation's shape."""
    origins: dict[tuple[object, ...], Buffer] = {}
    for operand, part in views(source, "ttng.tmem_subslice"):
        whole = origins.get(operand.identity, operand)
        if whole.shape == part.shape or _slice_type(whole) == _slice_type(part):
            continue
        if _slice_type(origins.setdefault(part.identity, whole)) != _slice_type(whole):
            raise Unspellable(
                part.parts[0].start,
                "slices of different tensor memory buffers share this type, but this Triton gives each the "
                "encoding and the allocation shape of its source; write those in each slice's type",
            )
    for buffer in buffers(source) if origins else ():
        if buffer.identity in origins:
            whole = origins[buffer.identity]
            if buffer.encoding.span != whole.encoding.span:
                yield Edit(*buffer.parts[1], source.spelling(whole.parts[1]))
            end = buffer.parts[-1].end
            start = buffer.parts[-2].end if buffer.allocation else end
            yield Edit(start, end, f", {_slice_type(whole)[1]}")


def _slice_type(whole: Buffer) -> tuple[object, str]:
    """The encoding and the allocation shape that a slice of `whole` has."""
    return whole.identity[1], whole.encoding.fields.source.spelling(whole.allocation or whole.sizes)


def slices_narrow_encoding(source: Source) -> Iterator[Edit]:
    def block_for(buffer: Buffer) -> Changes:
        fields = buffer.encoding.fields
        block, split = integer(fields.get("blockN")), integer(fields.get("CTASplitN") or "1")
        columns = buffer.shape[-1]
        if buffer.allocation and block and split and columns and 0 < columns // split < block:
            return {"blockN": f"blockN = {columns // split}"}
        return {}

    if "ttng.tmem_subslice" in source.code:
        yield from specialize(source, block_for)


def subslice_offset_to_n(source: Source) -> Iterator[Edit]:
    for operation in operations(source, "ttng.tmem_subslice"):
        if not (holder := operation.holder_of("offset")):
            continue
        whole = _operand_type(operation)
        if integer(operation.attribute("dim") or "1") != 1 or (whole and len(whole.shape) != 2):
            raise Unspellable(
                operation.name.start,
                "this Triton slices only the columns of two-dimensional tensor memory; use a newer release",
            )
        yield holder.rename("offset", "N")
        yield from operation.removing("dim")


def _operand_type(operation: Operation) -> Buffer | None:
    return buffer_at(operation.source, operation.types[0]) if operation.types else None


def copy_barrier_to_commit(source: Source) -> Iterator[Edit]:
    for operation in operations(source, "ttng.tmem_copy"):
        operands = items(source, Span(operation.head.start, operation.operands_end))
        types = operation.types
        if len(operands) == len(types) == 3:
            yield Edit(operands[1].end, operands[2].end, "")
            yield Edit(
                types[1].end, types[2].start, f" ttng.tc_gen5_commit {source.spelling(operands[2])} : "
            )


def _has_barriers(operation: Operation) -> bool:
    """A barrier is written `%barrier[%predicate]`, as is the accumulator with its token in third place."""
    operands = items(operation.source, Span(operation.head.start, operation.operands_end))
    return any(re.fullmatch(rf"{VALUE}\s*\[.*\]", operation.source.code_at(span)) for span in operands[3:])


def mark_asynchronous(source: Source) -> Iterator[Edit]:
    for operation in operations(source, *_MMAS):
        if _has_barriers(operation) and operation.attribute("is_async") is None:
            yield from operation.adding("is_async")


def unmark_asynchronous(source: Source) -> Iterator[Edit]:
    for operation in operations(source, *_MMAS):
        if operation.attribute("is_async") is not None and _has_barriers(operation):
            yield from operation.removing("is_async")


def declare_two_ctas(source: Source) -> Iterator[Edit]:
    """The pass that sets this attribute moved to a stage that `triton.compile` skips for TTGIR."""
    if "two_ctas" not in source.code:
        return
    module = module_attributes(source)
    paired = any(operation.attribute("two_ctas") is not None for operation in operations(source, *_MMAS))
    if paired and module and "ttng.two-ctas" not in module:
        yield from module.changed({"ttng.two-ctas": '"ttng.two-ctas" = true'})
