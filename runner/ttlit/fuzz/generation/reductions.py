"""Reductions and scans. Every combiner is associative, and that of a reduction commutes too."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ttlit.fuzz.generation import dtypes, elementwise, indices, layouts, loops, memory
from ttlit.fuzz.generation.builder import Builder, Frame
from ttlit.fuzz.generation.forms import Form, Term, plain, term

Combiner = Callable[[Sequence[Term], Sequence[Term]], Sequence[Term]]

_ON_FLOATS = ("addf", "addf", "addf", "maxnumf", "minnumf", "maximumf")
_ON_INTEGERS = ("addi", "addi", "addi", "xori", "maxsi", "minsi", "maxui", "minui", "ori", "andi")


def _operation_for(b: Builder, form: Form) -> str:
    if form.bits == 1:
        return b.dice.pick(("xori", "xori", "ori", "andi"))
    return b.dice.pick(_ON_FLOATS if form.is_float else _ON_INTEGERS)


def _each_by(b: Builder, *names: str) -> Combiner:
    return lambda left, right: [b.apply(*each) for each in zip(names, left, right, strict=True)]


def _combined(b: Builder, name: str, values: Sequence[Term], axis: int, combiner: Combiner) -> list[Term]:
    left, right = ([term(plain(value.form.dtype)) for value in values] for _ in range(2))
    with b.inside(Frame()) as body:
        b.do(f"{name}.return", *combiner(left, right))
    regions = [body.region(left + right)]
    if name == "tt.reduce":
        return b.operation(name, values, [value.form.without(axis) for value in values], regions, axis=axis)
    forms = [value.form for value in values]
    return b.operation(name, values, forms, regions, axis=axis, reverse=b.dice.chance(0.3))


def _prepared(b: Builder, value: Term) -> Term:
    """Sums of 16-bit floats would round."""
    is_short = value.form.is_float and value.form.bits < 32
    return dtypes.cast(b, value, "f32") if is_short and (value.form.is_fp8 or b.dice.chance(0.7)) else value


def _with_companion(b: Builder, value: Term, axis: int, name: str) -> tuple[list[Term], Combiner]:
    """Two tensors, and a combiner for both."""

    def best(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
        tie = b.apply("andi", b.compare("eq", left[0], right[0]), b.compare("slt", left[1], right[1]))
        wins = b.apply("ori", b.compare("sgt", left[0], right[0]), tie)
        return [b.select(wins, one, other) for one, other in zip(left, right, strict=True)]

    def recurrence(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
        total = b.apply("addi", b.apply("muli", left[0], right[1]), right[0])
        return [total, b.apply("muli", left[1], right[1])]

    form = value.form
    if not form.is_float and form.bits > 1 and b.dice.chance(0.6):
        if name == "tt.scan":
            return [value, b.apply("ori", elementwise.operand(b, form), 1)], recurrence
        if layouts.fits_any_shape(form.layout):
            return [value, b.broadcast(indices.along(b, form, axis), form.shape)], best
    other = elementwise.operand(b, form.but(dtype=b.dice.pick(("i32", "f32", "i8", "i64"))))
    return [value, other], _each_by(b, _operation_for(b, form), _operation_for(b, other.form))


def _along(b: Builder, name: str, value: Term, axis: int) -> Term:
    if b.uses("several_results"):
        values, combiner = _with_companion(b, value, axis, name)
        first, second = _combined(b, name, values, axis, combiner)
        memory.store(b, second)
        return first
    return _combined(b, name, [value], axis, _each_by(b, _operation_for(b, value.form)))[0]


def reduce(b: Builder, value: Term) -> Term:
    value, axis = _prepared(b, value), b.dice.between(0, value.form.rank - 1)
    if b.has_layouts and b.dice.chance(0.4):
        value = b.move(value, layouts.distributed(b, value.form.shape))
    reduced = _along(b, "tt.reduce", value, axis)
    if reduced.form.shape and not b.is_nested and b.dice.chance(0.4):
        return reduced
    if not layouts.fits_any_shape(value.form.layout):
        memory.store(b, reduced)
        return value
    return elementwise.mixed(b, value, b.spread(reduced, axis, value.form))


def scan(b: Builder, value: Term) -> Term:
    if not value.form.layout.startswith("#ttg.blocked"):  # Triton refuses any other
        value = b.move(value, layouts.blocked(b, value.form.rank))
    return _along(b, "tt.scan", _prepared(b, value), b.dice.between(0, value.form.rank - 1))


def mix_in_vector(b: Builder, value: Term) -> Term | None:
    """Such as a bias, or a scale for each row. The vector's own steps then meet the tensor's layout."""
    if value.form.rank < 2 or not layouts.fits_any_shape(value.form.layout):
        return None
    value, axis = dtypes.for_arithmetic(b, value), b.dice.between(0, value.form.rank - 1)
    form = value.form.without(axis)
    vector = memory.load(b, form)
    is_scanned = b.dice.chance(0.6) and b.uses("scans")
    vector = scan(b, vector) if is_scanned else b.grow_in_shape(vector, b.dice.between(0, 1))
    spread = b.spread(dtypes.conform(b, vector, form), axis, value.form)
    if b.dice.chance(0.5):
        return b.apply("mulf" if form.is_float else "muli", value, spread)
    return elementwise.mixed(b, value, spread)


def reduce_in_loop(b: Builder, value: Term) -> Term | None:
    """Reduces a tile in each iteration, and accumulates the results."""
    if value.form.rank < 2 or b.depth > 1 or not layouts.fits_any_shape(value.form.layout):
        return None
    form = value.form.but(dtype=b.dice.pick(("f32", "f32", "i32")))
    axis = form.rank - 1 if b.dice.chance(0.7) else b.dice.between(0, form.rank - 1)
    inner = _operation_for(b, form)
    outer = inner if b.dice.chance(0.85) else _operation_for(b, form)
    b.traits.add("reduction_in_loop" if inner == outer else "reduction_in_loop_of_another_kind")

    def body(carried: list[Term]) -> list[Term]:
        reduced = _combined(b, "tt.reduce", [memory.load(b, form)], axis, _each_by(b, inner))[0]
        if b.dice.chance(0.3) and b.uses("stores_in_loops"):
            memory.store(b, b.dice.pick((reduced, carried[0])))
        return [b.apply(outer, *b.dice.shuffled((carried[0], reduced)))]

    kept = form.without(axis)
    first = memory.load(b, kept) if b.dice.chance(0.3) else b.constant(kept, b.dice.pick((0, 0, 2)))
    (total,) = loops.counted(b, [first], body)
    return elementwise.mixed(b, value, b.spread(total, axis, form))


def summed_product(b: Builder, value: Term) -> Term | None:
    """Two matrices, broadcast against each other, multiplied, and summed along some axis."""
    if b.is_nested or b.threads < 128:
        return None
    memory.store(b, value)
    whole = Form(
        tuple(b.dice.pick((16, 16, 16, 16, 16, 32, 4)) for _ in range(3)), b.dice.pick(("f32", "f32", "i32"))
    )
    axes = (2, 0) if b.dice.chance(0.75) else b.dice.shuffled(range(3))[:2]
    left, right = (b.spread(memory.load(b, whole.without(axis)), axis, whole) for axis in axes)
    multiply, add = ("mulf", "addf") if whole.is_float else ("muli", "addi")
    return _combined(
        b, "tt.reduce", [b.apply(multiply, left, right)], b.dice.between(0, 2), _each_by(b, add)
    )[0]
