"""What only Gluon can say: conversions, shared and tensor memory, copies and barriers."""

from __future__ import annotations

from ttlit.fuzz.programs.layouts import layout_of
from ttlit.fuzz.programs.writer import Unsayable, Writer, call, says, template, without_tokens
from ttlit.ir.model import Operation

template("ttg.local_store", "{1}.store({0})")
template("ttg.local_dealloc", "{0}._keep_alive()")
template("ttg.memdesc_trans", "{0}.permute({order})")
template("ttg.async_commit_group", "async_copy.commit_group()")
template("ttg.async_wait", "async_copy.wait_group({num})")
template("ttng.init_barrier", "mbarrier.init({0}, {count})")
template("ttng.inval_barrier", "mbarrier.invalidate({0})")
template("ttng.fence_async_shared", "hopper.fence_async_shared({bCluster})")
template("ttng.async_tma_store_wait", "tma.store_wait({pendings})")
template("ttng.tc_gen5_commit", "blackwell.tcgen05_commit({0})")


def _renamed(w: Writer, module: str, new: str, old: str) -> str:
    """The program must also run on the release that has the fix."""
    return w.define(f"{module}_{new}", f'getattr({module}, "{new}", None) or {module}.{old}')


@says("gpu.barrier", "ttg.barrier", "ttg.local_barrier")
def _barrier(w: Writer, op: Operation) -> str:
    return call(_renamed(w, "gl", "barrier", "thread_barrier") if w.is_gluon else "tl.debug_barrier")


@says("ttg.convert_layout")
def _convert(w: Writer, op: Operation) -> str:
    return call("gl.convert_layout", w.text(op.operands[0]), layout_of(w, op.results[0].type))


@says("ttg.local_alloc", "ttng.tmem_alloc")
def _allocate(w: Writer, op: Operation) -> None:
    buffer, type_ = op.results[0], op.results[0].type
    function = "gl.allocate_shared_memory" if op.name[:4] == "ttg." else "blackwell.allocate_tensor_memory"
    text = call(function, w.dtype(type_), list(type_.shape), layout_of(w, type_), *map(w.text, op.operands))
    w.line(f"{w.name(buffer, 'buffer')} = {text}")


@says("ttg.local_load", "ttng.tmem_load")
def _load(w: Writer, op: Operation) -> str:
    return f"{w.text(op.operands[0])}.load({layout_of(w, op.results[0].type)})"


@says("ttng.tmem_store")
def _store(w: Writer, op: Operation) -> str:
    buffer, value, predicate = without_tokens(op.operands)
    return call(f"{w.text(buffer)}.store", w.text(value), w.short(predicate))


@says("ttg.memdesc_index")
def _index(w: Writer, op: Operation) -> str:
    return f"{w.text(op.operands[0])}.index({w.short(op.operands[1])})"


@says("ttg.memdesc_reshape")
def _reshape(w: Writer, op: Operation) -> str:
    return f"{w.text(op.operands[0])}.reshape({list(op.results[0].type.shape)})"


@says("ttg.memdesc_subslice")
def _slice(w: Writer, op: Operation) -> str:
    sides = enumerate(
        zip(op.attribute("offsets"), op.results[0].type.shape, op.operands[0].type.shape, strict=True)
    )
    cuts = (call(".slice", start, side, axis) for axis, (start, side, whole) in sides if side != whole)
    return w.text(op.operands[0]) + "".join(cuts)


@says("ttng.tmem_subslice")
def _slice_columns(w: Writer, op: Operation) -> str:
    start, axis = op.attribute("offset", op.attribute("N")), op.attribute("dim", 1)
    return call(
        f"{w.text(op.operands[0])}.slice", start, op.results[0].type.shape[axis], dim=None if axis else 0
    )


@says("ttg.async_copy_global_to_local")
def _copy(w: Writer, op: Operation) -> str:
    (pointers,), (buffer,), mask, other = op.operand_groups()
    if any(w.terms[each].short not in ("0", "0.0") for each in other) and not w.is_guarded:
        raise Unsayable("an asynchronous copy that fills with other than zeros")
    function = _renamed(w, "async_copy", "async_load", "async_copy_global_to_shared")
    return call(function, *map(w.text, (buffer, pointers, *mask)))


@says("ttng.async_tma_copy_global_to_local")
def _copy_in_by_tma(w: Writer, op: Operation) -> str:
    descriptor, at = op.operands[0], op.operands[1 : 1 + len(op.operands[0].type.shape)]
    function = _renamed(w, "tma", "async_load", "async_copy_global_to_shared")
    return call(function, w.text(descriptor), w.listed(at), *map(w.short, op.operands[-3:]))


@says("ttng.async_tma_copy_local_to_global")
def _copy_out_by_tma(w: Writer, op: Operation) -> str:
    descriptor, *at, buffer = op.operands
    function = _renamed(w, "tma", "async_store", "async_copy_shared_to_global")
    return call(function, w.text(descriptor), w.listed(at), w.text(buffer))


@says("ttng.barrier_expect")
def _expect(w: Writer, op: Operation) -> str:
    return call("mbarrier.expect", w.text(op.operands[0]), op.attribute("size"), w.short(op.operands[1]))


@says("ttng.arrive_barrier")
def _arrive(w: Writer, op: Operation) -> str:
    predicate = w.short(op.operands[1]) if op.operands[1:] else None
    return call("mbarrier.arrive", w.text(op.operands[0]), count=op.attribute("count"), pred=predicate)


@says("ttng.wait_barrier")
def _wait(w: Writer, op: Operation) -> str:
    barrier, phase, predicate, guarded = op.operand_groups()
    return call(
        "mbarrier.wait",
        *map(w.short, barrier + phase + predicate),
        deps=w.listed(guarded) if guarded else None,
    )


@says("ttng.tc_gen5_mma")
def _multiply(w: Writer, op: Operation) -> str:
    left, right, total, _, (uses_total,), (predicate,), barriers, predicates = op.operand_groups()
    keywords = {"mbarriers": w.listed(barriers), "mbarrier_preds": w.listed(predicates)} if barriers else {}
    keywords |= {"use_acc": w.short(uses_total), "pred": w.short(predicate)}
    return call("blackwell.tcgen05_mma", *map(w.text, left + right + total), **keywords)
