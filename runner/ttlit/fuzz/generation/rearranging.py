"""Steps that move elements about."""

from __future__ import annotations

from ttlit.fuzz.generation import configuration, dtypes, elementwise, indices, layouts, memory
from ttlit.fuzz.generation.builder import Builder
from ttlit.fuzz.generation.forms import Form, Shape, Term, array


def permuted(b: Builder, value: Term, order: list[int]) -> Term:
    before, after = layouts.blocked_pair(b, order)
    form = Form(tuple(value.form.shape[axis] for axis in order), value.form.dtype, after)
    return b.emit("tt.trans", [b.move(value, before)], form, order=array(*order))


def _reshaped(b: Builder, value: Term, shape: Shape) -> Term:
    return value if value.form.shape == shape else b.emit("tt.reshape", [value], value.form.but(shape=shape))


def _kept(b: Builder, result: Term, value: Term) -> Term:
    return _reshaped(b, result, value.form.shape) if b.is_nested else result


def transpose(b: Builder, value: Term) -> Term | None:
    shape, order = value.form.shape, b.dice.shuffled(range(value.form.rank))
    order = order[::-1] if order == sorted(order) else order
    if len(shape) < 2 or (b.has_layouts and b.is_nested and tuple(shape[axis] for axis in order) != shape):
        return None
    return _kept(b, permuted(b, value, order), value)


def reshape(b: Builder, value: Term) -> Term | None:
    shape = tuple(b.dice.factors(value.form.size, b.dice.between(1, 4)))
    if b.has_layouts or shape == value.form.shape:
        return None
    return _kept(b, b.grow(_reshaped(b, value, shape), b.is_nested), value)


def join_or_split(b: Builder, value: Term) -> Term | None:
    form = value.form
    if b.has_layouts or form.shape[-1] < 2:
        return None
    if not b.is_nested and form.size < configuration.MOST_ELEMENTS and b.dice.chance(0.4):
        joined = b.emit("tt.join", [value, elementwise.operand(b, form)], form.but(shape=(*form.shape, 2)))
        return _reshaped(b, joined, (*form.shape[:-1], form.shape[-1] * 2)) if b.dice.chance(0.6) else joined
    half = form.with_side(form.rank - 1, form.shape[-1] // 2)
    if b.dice.chance(0.5):
        pairs = _reshaped(b, value, (*half.shape, 2))
    else:  # into a left and a right half, as an epilogue does to store less at once
        halves = _reshaped(b, value, (*form.shape[:-1], 2, half.shape[-1]))
        pairs = permuted(b, halves, [*range(form.rank - 1), form.rank, form.rank - 1])
    first, second = b.operation("tt.split", [pairs], [half, half])
    if b.is_nested or b.dice.chance(0.3):
        return _reshaped(b, b.emit("tt.join", [second, first], pairs.form), form.shape)
    memory.store(b, first)
    return second


def gather(b: Builder, value: Term) -> Term:
    axis = b.dice.between(0, value.form.rank - 1)
    side, form = value.form.shape[axis], value.form.but(dtype="i32")
    if not b.is_nested and b.dice.chance(0.5):
        form = form.with_side(axis, b.dice.pick((max(side // 4, 1), max(side // 2, 1), min(side * 2, 256))))
    if form.shape != value.form.shape or b.dice.chance(0.5):
        form = form.but(layout=layouts.for_any_shape(b, form.rank))
    picks = b.apply("andi", elementwise.operand(b, form), side - 1)
    return b.emit("tt.gather", [value, picks], form.but(dtype=value.form.dtype), axis=axis)


def histogram(b: Builder, value: Term) -> Term:
    bins = b.dice.pick((2, 8, 32, 64, 128))
    flat = b.apply("andi", dtypes.cast(b, _reshaped(b, value, (value.form.size,)), "i32"), bins - 1)
    mask = [indices.mask(b, flat.form)] if b.uses("masks") else []
    counts = b.emit("tt.histogram", [flat, *mask], Form((bins,), "i32"))
    if not b.is_nested:
        return counts
    memory.store(b, counts)
    return value


def convert_layout(b: Builder, value: Term) -> Term:
    return b.move(value, layouts.distributed(b, value.form.shape))
