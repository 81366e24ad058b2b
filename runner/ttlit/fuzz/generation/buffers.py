"""Shared and tensor memory in TTGIR, and the products that read them."""

from __future__ import annotations

from functools import partial

from ttlit.fuzz.generation import (
    configuration,
    dots,
    dtypes,
    elementwise,
    indices,
    layouts,
    loops,
    memory,
    spellings,
)
from ttlit.fuzz.generation.builder import Builder
from ttlit.fuzz.generation.forms import I1, I32, Form, Term, array, plain

BARRIER = Form((1,), "i64", layouts.swizzled_text(1, 1, 1, [0]))
_TOKEN = plain("!ttg.async.token")
_TENSOR_MEMORY_ROWS, _SWIZZLED_ROWS = 128, 8


def buffer_of(form: Form, space: str = "#ttg.shared_memory", whole: Form | None = None) -> Form:
    """`whole` is the buffer that this one is a slice of."""
    extent = f", {'x'.join(map(str, whole.shape))}" if whole else ""
    return plain(f"!ttg.memdesc<{form.contents}, {space}, mutable{extent}>")


def wait(b: Builder, barrier: Term, phase: Term, *guarded: Term) -> None:
    b.do("ttng.wait_barrier", barrier, phase, *guarded, operandSegmentSizes=array(1, 1, 0, len(guarded)))


def _to_shared(b: Builder, value: Term, layout: str) -> Term:
    form = buffer_of(value.form.but(layout=layout))
    if b.dice.chance(0.5):
        return b.emit("ttg.local_alloc", [value], form)
    buffer = b.emit("ttg.local_alloc", [], form)
    b.do("ttg.local_store", value, buffer)
    return buffer


def _viewed(b: Builder, buffer: Term, form: Form) -> tuple[Term, Form]:
    """A half of the buffer, where its swizzle allows that, or its transpose."""
    layout = buffer.type.layout
    assert layout
    fields, axis = layout.fields, b.dice.between(0, form.rank - 1)
    order = fields.get("order", (1, 0))
    period = fields["perPhase"] * fields["maxPhase"] if "order" in fields else _SWIZZLED_ROWS
    is_whole_periods = form.rank == 2 and axis == order[1] and form.shape[axis] > period
    if form.shape[axis] > 1 and (fields.get("maxPhase") == 1 or is_whole_periods):
        half = form.with_side(axis, form.shape[axis] // 2)
        offsets = [
            half.shape[axis] * b.dice.between(0, 1) if each == axis else 0 for each in range(form.rank)
        ]
        return b.emit(
            "ttg.memdesc_subslice", [buffer], buffer_of(half, whole=form), offsets=array(*offsets)
        ), half
    if form.rank != 2:
        return buffer, form
    text = form.layout.replace(str(list(order)), str(list(order[::-1])))
    turned = Form(form.shape[::-1], form.dtype, text.replace("transposed = false", "transposed = true"))
    return b.emit("ttg.memdesc_trans", [buffer], buffer_of(turned), order=array(1, 0)), turned


def _from_shared(b: Builder, buffer: Term, form: Form) -> Term:
    return b.emit("ttg.local_load", [buffer], form.but(layout=layouts.distributed(b, form.shape)))


def through_shared(b: Builder, value: Term) -> Term:
    value = dtypes.for_arithmetic(b, value) if value.form.bits == 1 else value
    form = value.form.but(layout=layouts.shared(b, value.form))
    buffer = _to_shared(b, value, form.layout)
    if b.dice.chance(0.12):  # either of two, so both must stay allocated while other buffers come and go
        other = _to_shared(b, elementwise.operand(b, value.form), form.layout)
        buffer = b.select(indices.condition(b), buffer, other)
        memory.store(b, b.move(value, layouts.blocked(b, form.rank)))
    if b.dice.chance(0.3):  # written again, for which Triton must place barriers
        first = _from_shared(b, buffer, form)
        b.do("ttg.local_store", elementwise.mixed(b, first, elementwise.operand(b, first.form)), buffer)
    if not b.is_nested and b.dice.chance(0.6):
        buffer, form = _viewed(b, buffer, form)
    return _from_shared(b, buffer, form)


def copy_to_shared(b: Builder, value: Term) -> Term:
    """Of words, since `cp.async` moves nothing smaller."""
    form = Form(value.form.shape, b.dice.pick(("i32", "f32")), layouts.blocked(b, value.form.rank))
    buffer = b.emit("ttg.local_alloc", [], buffer_of(form.but(layout=layouts.shared(b, form))))
    pointers = memory.pointers_to(b, "INPUT", form, partial(dtypes.contents, b, form.dtype))
    guard = [indices.mask(b, form), b.constant(form, 0)] if b.uses("masks") else []
    sizes = array(1, 1, *[len(guard) // 2] * 2)
    copy = b.emit(
        "ttg.async_copy_global_to_local", [pointers, buffer, *guard], _TOKEN, operandSegmentSizes=sizes
    )
    b.emit("ttg.async_wait", [b.emit("ttg.async_commit_group", [copy], _TOKEN)], _TOKEN, num=0)
    return elementwise.mixed(b, value, _from_shared(b, buffer, form))


def _by_rows(form: Form) -> Form:
    """Each of 128 threads has a row, as tensor memory wants."""
    return form.but(layout=layouts.blocked_text((1, form.shape[1]), (32, 1), (4, 1), (0, 1)))


def _in_tensor_memory(form: Form, columns: int, whole: Form | None = None) -> Form:
    fields = f"blockM = {_TENSOR_MEMORY_ROWS}, blockN = {columns}, colStride = 1"
    return buffer_of(form.but(layout=f"#ttng.tensor_memory_encoding<{fields}>"), "#ttng.tensor_memory", whole)


def _from_tensor_memory(b: Builder, buffer: Term, form: Form) -> Term:
    return spellings.load_from_tensor_memory(b, buffer, _by_rows(form))


def through_tensor_memory(b: Builder, value: Term) -> Term | None:
    form = value.form
    if (
        b.warps != 4
        or b.is_nested
        or form.rank != 2
        or form.shape[0] != _TENSOR_MEMORY_ROWS
        or form.shape[1] < 4
    ):
        return None
    form = _by_rows(form.but(dtype=form.dtype if form.bits in (16, 32) else "f32"))
    value, columns = dtypes.conform(b, value, form), form.shape[1]
    buffer = b.emit("ttng.tmem_alloc", [value], _in_tensor_memory(form, columns))
    if b.dice.chance(0.6):
        part = _by_rows(form.with_side(1, columns // 2))
        start = part.shape[1] * b.dice.between(0, 1)
        kind = _in_tensor_memory(part, columns if b.release >= (3, 8) else part.shape[1], form)
        piece = b.emit("ttng.tmem_subslice", [buffer], kind, N=start, offset=start, dim=1)
        changed = elementwise.mixed(b, _from_tensor_memory(b, piece, part), memory.load(b, part))
        b.do("ttng.tmem_store", piece, changed, b.compare("sgt", b.parameter(b.dice.pick((0, 1, 1))), 0))
    return _from_tensor_memory(b, buffer, form)


def _staged(b: Builder, value: Term, *, depth_is_first: bool) -> Term:
    # Only 16-bit operands may have their depth as the slow axis.
    transposed = b.dice.chance(0.5) if value.form.bits == 16 else depth_is_first
    return _to_shared(b, value, layouts.for_tensor_cores(b, value.form, transposed=transposed))


def _as_operand(b: Builder, value: Term, index: int, parent: str) -> Term:
    layout = f"#ttg.dot_op<{{opIdx = {index}, parent = {parent}, kWidth = {32 // value.form.bits}}}>"
    if b.dice.chance(0.5):
        return b.move(value, layout)
    buffer = _to_shared(b, value, layouts.shared(b, value.form))
    return b.emit("ttg.local_load", [buffer], value.form.but(layout=layout))


def _in_registers(b: Builder, left: Term, right: Term, total: Term) -> Term:
    operands = [_as_operand(b, each, index, total.form.layout) for index, each in enumerate((left, right))]
    return b.emit("tt.dot", [*operands, total], total.form, inputPrecision=dots.TF32)


def _by_warp_group(b: Builder, left: Term, right: Term, total: Term) -> Term:
    is_in_registers = b.dice.chance(0.35)
    left = (
        _as_operand(b, left, 0, total.form.layout)
        if is_in_registers
        else _staged(b, left, depth_is_first=False)
    )
    operands = [left, _staged(b, right, depth_is_first=True), total]
    b.do("ttng.fence_async_shared", bCluster=False)
    return b.emit(
        "ttng.warp_group_dot", operands, total.form, inputPrecision=dots.TF32, maxNumImpreciseAcc=1 << 30
    )


def _through_tensor_memory(b: Builder, left: Term, right: Term, total: Term) -> Term:
    factors = _staged(b, left, depth_is_first=False), _staged(b, right, depth_is_first=True)
    sums = b.emit("ttng.tmem_alloc", [total], _in_tensor_memory(total.form, total.form.shape[1]))
    done, true = b.emit("ttg.local_alloc", [], buffer_of(BARRIER)), b.constant(I1, 1)
    b.do("ttng.init_barrier", done, count=1)
    b.do("ttng.fence_async_shared", bCluster=False)
    sizes = array(1, 1, 1, 0, 1, 1, 1, 1)
    b.do(
        "ttng.tc_gen5_mma", *factors, sums, true, true, done, true, is_async="unit", operandSegmentSizes=sizes
    )
    wait(b, done, b.constant(I32, 0), *factors)
    b.do("ttng.inval_barrier", done)
    return _from_tensor_memory(b, sums, total.form)


def written_dot(b: Builder) -> Term:
    """A product with its layouts and instructions written out, as in Gluon."""
    dtype = dtypes.resolved(b, b.dice.pick(configuration.DOT_DTYPES))
    bits, columns = plain(dtype).bits, b.dice.pick((16, 32))
    total = Form((b.dice.pick((16, 32, 64)), columns), "i32" if dtype == "i8" else "f32", layouts.mma(b))
    depth, multiply = b.dice.pick((256, 512)) // bits, _in_registers
    if b.target.capability == 90 and b.dice.chance(0.7):
        layout = layouts.mma(b, 3, (16, b.dice.pick((8, 16)), 256 // bits))
        total, multiply = total.but(shape=(16 * b.warps, columns), layout=layout), _by_warp_group
    elif b.target.tensor_memory_columns and b.warps == 4 and dtype != "i8" and b.dice.chance(0.7):
        total, multiply = _by_rows(total.with_side(0, _TENSOR_MEMORY_ROWS)), _through_tensor_memory

    def add(totals: list[Term]) -> list[Term]:
        shapes = (total.shape[0], depth), (depth, columns)
        left, right = (dots.small_load(b, Form(shape, dtype, layouts.blocked(b, 2))) for shape in shapes)
        return [multiply(b, left, right, totals[0])]

    b.traits.add("dots")
    firsts = [b.constant(total, b.dice.between(0, 1))]
    return (loops.counted(b, firsts, add) if b.dice.chance(0.4) else add(firsts))[0]


def tensor_memory_tile(b: Builder) -> Term:
    shape = _TENSOR_MEMORY_ROWS, b.dice.pick((4, 8, 16, 32))
    value = memory.load(b, Form(shape, b.dice.pick(("f32", "i32", "f16")), layouts.blocked(b, 2)))
    b.traits.add("tensor_memory")
    return through_tensor_memory(b, value) or value
