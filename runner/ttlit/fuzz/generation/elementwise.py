"""Steps that treat each element alone. None can divide by zero, shift too far or convert out of range."""

from __future__ import annotations

from ttlit.fuzz.generation import dtypes, indices, layouts, memory
from ttlit.fuzz.generation.builder import Builder
from ttlit.fuzz.generation.forms import Form, Term, plain

_ON_FLOATS = ("addf", "addf", "addf", "subf", "mulf", "maxnumf", "minnumf", "maximumf", "minimumf")
_ON_INTEGERS = (
    "addi",
    "addi",
    "subi",
    "muli",
    "xori",
    "xori",
    "andi",
    "ori",
    "maxsi",
    "minsi",
    "maxui",
    "minui",
)
_DIVISIONS, _SHIFTS = ("divsi", "divui", "remsi", "remui"), ("shli", "shrsi", "shrui")
_EVERY_NAN = 0xFFFF
_FUNCTIONS = ("math.exp2", "math.exp", "math.log2", "math.sqrt", "math.rsqrt", "math.sin", "tt.precise_sqrt")


def operand(b: Builder, form: Form) -> Term:
    """Another value of that type: an earlier one, a load, an index or a scalar."""
    earlier = b.earlier(form.shape)
    if earlier and b.dice.chance(0.35):
        return dtypes.conform(b, b.dice.pick(earlier), form)
    if layouts.fits_any_shape(form.layout) and b.dice.chance(0.5) and b.uses("index_arithmetic"):
        return dtypes.cast(b, indices.expression(b, form).value, form.dtype)
    if b.dice.chance(0.75):
        return memory.load(b, form)
    if b.dice.chance(0.4):
        return b.constant(form, b.dice.pick((1, 2, 3, -1)))
    scalar = memory.load(b, plain(form.dtype)) if b.dice.chance(0.5) else b.positions()[-1].value
    return b.splat(dtypes.cast(b, scalar, form.dtype), form)


def mixed(b: Builder, left: Term, right: Term) -> Term:
    """A value of the left's type in which an error in either still shows."""
    wide = dtypes.for_arithmetic(b, left)
    name = b.dice.pick(("addf", "addf", "subf") if wide.form.is_float else ("addi", "subi", "xori"))
    return dtypes.cast(b, b.apply(name, wide, dtypes.conform(b, right, wide.form)), left.form.dtype)


def binary(b: Builder, value: Term) -> Term:
    if value.form.bits == 1:
        return b.apply(b.dice.pick(("andi", "ori", "xori")), value, operand(b, value.form))
    value = dtypes.for_arithmetic(b, value)
    other = operand(b, value.form)
    if value.form.is_float or b.dice.chance(0.8):
        name = b.dice.pick(_ON_FLOATS if value.form.is_float else _ON_INTEGERS)
        return b.apply(name, *b.dice.shuffled((value, other)))
    if b.dice.chance(0.5):
        return b.apply(b.dice.pick(_SHIFTS), value, b.apply("andi", other, value.form.bits - 1))
    return b.apply(b.dice.pick(_DIVISIONS), value, b.apply("addi", b.apply("andi", other, 15), 1))


def unary(b: Builder, value: Term) -> Term:
    value = dtypes.for_arithmetic(b, value)
    if not value.form.is_float:
        if value.form.bits >= 32 and b.dice.chance(0.15):
            return b.apply("tt.mulhiui", value, operand(b, value.form))
        return b.apply("addi", b.apply("muli", value, b.dice.pick((3, -5))), 1)
    if b.dice.chance(0.2):
        limits = b.constant(value.form, -5), b.constant(value.form, 6)
        return b.emit("tt.clampf", [value, *limits], value.form, propagateNan=_EVERY_NAN)
    return (
        b.apply("math.absf", value) if b.dice.chance(0.25) else b.apply("mulf", value, b.dice.pick((-1, 3)))
    )


def function(b: Builder, value: Term) -> Term | None:
    """Its result is inexact, and a later step could leave it undetermined. So it is only stored."""
    if value.form.bits == 1:
        return None
    size = b.apply("math.absf", dtypes.cast(b, value, "f32"))
    memory.store(b, b.apply(b.dice.pick(_FUNCTIONS), b.apply("addf", b.apply("minnumf", size, 20), 1)))
    return value


def cast(b: Builder, value: Term) -> Term | None:
    dtype = dtypes.any_dtype(b)
    return None if dtype == value.form.dtype else dtypes.cast(b, value, dtype)


def select(b: Builder, value: Term) -> Term:
    if layouts.fits_any_shape(value.form.layout) and b.dice.chance(0.5):
        return b.select(indices.mask(b, value.form), value, operand(b, value.form))
    value = dtypes.for_arithmetic(b, value)
    predicates = ("olt", "oge", "one", "ugt") if value.form.is_float else ("slt", "sge", "ult", "ne")
    other = operand(b, value.form)
    return b.select(b.compare(b.dice.pick(predicates), value, other), value, mixed(b, other, value))
