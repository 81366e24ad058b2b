"""Loads, stores and atomics. Each has a buffer of its own, and programs write apart, so none can race."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ttlit.fuzz.generation import descriptors, dtypes, indices, layouts
from ttlit.fuzz.generation.builder import Builder
from ttlit.fuzz.generation.forms import I32, Form, Term, array, term

Contents = Callable[[int], str]  # the header's expression for that many elements

_ATOMICS = {"and": 1, "or": 2, "xor": 3, "add": 4, "fadd": 5, "max": 6, "min": 7, "umax": 8, "umin": 9}
_RELAXED, _ACQUIRE_RELEASE, _GPU_SCOPE = 1, 4, 1


def _advanced(b: Builder, pointers: Term, offsets: Term) -> Term:
    if b.uses("wide_offsets"):
        offsets = b.emit("arith.extsi", [offsets], offsets.form.but(dtype="i64"))
    return b.emit("tt.addptr", [pointers, offsets], pointers.form)


def _strides(b: Builder, form: Form) -> tuple[list[int], int]:
    """Of each axis, and of a whole tile."""
    axes = list(reversed(range(form.rank)))
    strides, extent, gap = [0] * form.rank, 1, 0
    if b.dice.chance(0.2):
        axes = b.dice.shuffled(axes)
    if b.uses("odd_strides"):
        extent, gap = b.dice.pick(((1, 1), (1, 2), (1, 4), (1, 16), (2, 0)))
    for axis in axes:
        strides[axis], extent = extent, extent * form.shape[axis] + gap
    return strides, extent


def _grid(b: Builder, base: Term, form: Form, strides: list[int]) -> Term:
    """The pointers of a tile, in either of the ways in which kernels add up their offsets."""

    def offsets(axis: int) -> Term:
        coordinates = indices.along(b, form, axis)
        if strides[axis] == 1:
            return coordinates
        return b.apply("muli", coordinates, b.splat(b.number(strides[axis], 0.2), coordinates.form))

    if not form.shape:
        return base
    if b.dice.chance(0.5):
        with b.outside(b.depth):
            total = b.broadcast(offsets(0), form.shape)
            for axis in range(1, form.rank):
                total = b.apply("addi", total, b.broadcast(offsets(axis), form.shape))
        return _advanced(b, b.splat(base, form), total)
    first = offsets(0)
    pointers = b.broadcast(_advanced(b, b.splat(base, first.form), first), form.shape)
    for axis in range(1, form.rank):
        pointers = _advanced(b, pointers, b.broadcast(offsets(axis), form.shape))
    return pointers


def _tile(b: Builder, role: str, form: Form, contents: Contents, more: int = 0) -> tuple[Term, int]:
    """Its pointers, and the distance to the next tile, of which the buffer has that many `more`."""
    (strides, extent), tile = _strides(b, form), indices.tile(b, is_distinct=role == "OUTPUT")
    base = b.buffer(role, form.dtype, contents((tile.count + more) * extent))
    if tile.count == 1:
        return _grid(b, base, form, strides), extent
    start = b.apply("muli", tile.value, extent)
    if b.dice.chance(0.6):
        return _grid(b, _advanced(b, base, start), form, strides), extent
    with b.outside(b.depth):
        first = _grid(b, base, form, strides)
    return _advanced(b, first, b.splat(start, form)), extent


def pointers_to(b: Builder, role: str, form: Form, contents: Contents) -> Term:
    frame = b.frames[-1]
    if role == "INPUT" and frame.trips is not None and b.uses("carried_pointers"):
        with b.outside(1):
            first, extent = _tile(b, role, form, contents, frame.trips)
        current = term(first.form)
        frame.carried.append((first, current, _advanced(b, current, b.splat(b.number(extent, 0.2), form))))
        return current
    if not form.shape or not b.uses("pointer_shuffles"):
        return _tile(b, role, form, contents)[0]
    if b.has_layouts or b.dice.chance(0.5):
        either, other = (_tile(b, role, form, contents)[0] for _ in range(2))
        return b.select(indices.mask(b, form) if b.dice.chance(0.6) else indices.condition(b), either, other)
    if form.rank == 2 and b.dice.chance(0.5):
        turned = _tile(b, role, form.but(shape=form.shape[::-1]), contents)[0]
        return b.emit("tt.trans", [turned], turned.form.but(shape=form.shape), order=array(1, 0))
    flat = _tile(b, role, form.but(shape=(form.size,) if form.rank > 1 else (1, form.size)), contents)[0]
    return b.emit("tt.reshape", [flat], flat.form.but(shape=form.shape))


def _indexed(b: Builder, role: str, form: Form, contents: Contents) -> tuple[Term, indices.Index]:
    """Pointers that may repeat, and that every program has."""
    index = indices.expression(b, form)
    before = max(-(index.least // 16), 0) * 16
    base = b.buffer(role, form.dtype, contents(before + max(index.most, 0) + 1))
    base = _advanced(b, base, b.constant(I32, before)) if before else base
    return _advanced(b, b.splat(base, form), index.value), index


def _addressable(b: Builder, form: Form) -> Form:
    """Offsets pass through several shapes, which a linear layout does not fit."""
    return form if layouts.fits_any_shape(form.layout) else form.but(layout=layouts.blocked(b, form.rank))


def _other(b: Builder, form: Form) -> Term:
    if not form.shape or form.is_fp8 or not b.uses("tensor_others"):
        return b.constant(form, b.dice.pick((0, 0, 1, -2)))
    earlier = b.earlier(form.shape)
    value = b.dice.pick(earlier) if earlier and b.dice.chance(0.4) else indices.expression(b, form, 0).value
    return dtypes.conform(b, value, form)


def load(b: Builder, wanted: Form, contents: Contents | None = None) -> Term:
    """With `contents` given, every element that is loaded is one of them, or zero."""
    if wanted.bits == 1:
        return dtypes.cast(b, load(b, wanted.but(dtype="i8")), "i1")
    form, values = _addressable(b, wanted), contents or partial(dtypes.contents, b, wanted.dtype)
    if descriptors.can_move(form) and b.uses("descriptors"):
        return descriptors.load(b, form, values)
    if form.shape and b.uses("index_arithmetic"):
        pointers, index = _indexed(b, "INPUT", form, values)
    else:
        pointers, index = pointers_to(b, "INPUT", form, values), None
    if b.uses("masks"):
        operands = [
            pointers,
            indices.mask(b, form, index),
            b.constant(form, 0) if contents else _other(b, form),
        ]
        loaded = b.emit("tt.load", operands, form, operandSegmentSizes=array(1, 1, 1))
        if not contents and b.dice.chance(0.15):
            loaded = b.select(operands[1], loaded, _other(b, form))
    else:
        loaded = b.emit("tt.load", [pointers], form, operandSegmentSizes=array(1, 0, 0))
    return b.move(loaded, wanted.layout)


def _atomic(b: Builder, pointers: Term, value: Term, mask: Term | None) -> Term:
    name = "fadd" if value.form.is_float else b.dice.pick([each for each in _ATOMICS if each != "fadd"])
    operands, order = [pointers, value, *filter(None, [mask])], b.dice.pick((_RELAXED, _ACQUIRE_RELEASE))
    return b.emit(
        "tt.atomic_rmw", operands, value.form, atomic_rmw_op=_ATOMICS[name], sem=order, scope=_GPU_SCOPE
    )


def store(b: Builder, value: Term) -> None:
    """Outputs start with values, so that an element which is masked off is checked too."""
    if value.form.bits == 1:
        value = dtypes.cast(b, value, "i8")
    form = _addressable(b, value.form)
    value, contents = b.move(value, form.layout), partial(dtypes.whole_numbers, form.dtype)
    if descriptors.can_move(form) and b.uses("descriptors"):
        descriptors.store(b, value, contents)
        return
    is_atomic = form.dtype in ("i32", "i64", "f32", "f16") and b.uses("atomics")
    if is_atomic and form.shape and not form.is_float and b.dice.chance(0.5):
        pointers = _indexed(b, "OUTPUT", form, contents)[0]  # these operations commute
    else:
        pointers = pointers_to(b, "OUTPUT", form, contents)
    mask = indices.mask(b, form) if b.dice.chance(0.5) and b.uses("masks") else None
    if is_atomic:
        _atomic(b, pointers, value, mask)
    else:
        b.do("tt.store", pointers, value, *filter(None, [mask]))


def exchange(b: Builder, value: Term) -> Term | None:
    """An atomic on addresses that nothing else has, so that what it returns is determined."""
    if value.form.dtype not in ("i32", "i64", "f32"):
        return None
    form = _addressable(b, value.form)
    value = b.move(value, form.layout)
    pointers = pointers_to(b, "OUTPUT", form, partial(dtypes.whole_numbers, form.dtype))
    if not form.is_float and b.dice.chance(0.3):
        operands = [pointers, b.constant(form, 1), value]
        return b.emit("tt.atomic_cas", operands, form, sem=_ACQUIRE_RELEASE, scope=_GPU_SCOPE)
    mask = indices.mask(b, form) if b.uses("masks") else None
    old = _atomic(b, pointers, value, mask)
    return b.select(mask, old, value) if mask else old
