"""Element types: which to use, what inputs of each hold, and defined ways from any one to another."""

from __future__ import annotations

from ttlit.base.targets import HIP
from ttlit.fuzz.generation import configuration
from ttlit.fuzz.generation.builder import Builder
from ttlit.fuzz.generation.forms import Form, Term, plain

_TO_NEAREST = 1
_FLOAT_EDGES = "[0.0, -0.0, inf, -inf, nan, 0.5, -1.5, finfo({0}).max, finfo({0}).tiny]"


def resolved(b: Builder, dtype: str) -> str:
    """`fp8` stands for one of the target's own."""
    if dtype != "fp8":
        return dtype
    if b.target.name == "gfx942":
        return b.dice.pick(("f8E4M3FNUZ", "f8E5M2FNUZ"))
    return b.dice.pick(("f8E4M3FN", "f8E5M2")) if has_e4m3(b) else "f16"


def has_e4m3(b: Builder) -> bool:
    return b.target.backend == HIP or b.target.capability >= 89


def any_dtype(b: Builder) -> str:
    if b.uses("narrow_types"):
        return resolved(b, b.dice.pick(configuration.NARROW_DTYPES))
    return b.dice.pick(configuration.WIDE_DTYPES if b.uses("wide_types") else configuration.DTYPES)


def whole_numbers(dtype: str, count: int, least: int = -3, most: int = 4) -> str:
    """Small ones, whose sums and products are exact in any order."""
    return f"randint({least}, {most + 1}, ({count},), dtype={dtype})"


def contents(b: Builder, dtype: str, count: int) -> str:
    form = plain(dtype)
    if form.is_float:
        if form.is_fp8 or not b.uses("edge_values"):
            return whole_numbers(dtype, count, -7, 8)
        edges, usual = _FLOAT_EDGES.format(dtype), whole_numbers(dtype, count, -7, 8)
    else:
        limit = 1 << min(form.bits, 32) - 1
        usual = whole_numbers(dtype, count, -limit, limit - 1)
        if not b.uses("edge_values"):
            return usual
        edges = f"[0, 1, -1, iinfo({dtype}).min, iinfo({dtype}).max]"
    rare = f"tensor({edges}, dtype={dtype})[randint(0, {edges.count(',') + 1}, ({count},))]"
    return f"where(rand({count}) < {0.02 if form.is_float else 0.3}, {rare}, {usual})"


def _clamped(b: Builder, value: Term, limit: int) -> Term:
    """With no NaN left either."""
    return b.apply("minnumf", b.apply("maxnumf", value, -limit), limit)


def cast(b: Builder, value: Term, dtype: str) -> Term:
    source, result = value.form, value.form.but(dtype=dtype)
    if source == result:
        return value
    if source.is_fp8:
        wider = dtype if dtype in ("f16", "f32") else "f32"
        return cast(b, b.emit("tt.fp_to_fp", [value], source.but(dtype=wider)), dtype)
    if result.is_fp8:
        near = cast(b, value, source.dtype if source.dtype == "f16" else "f32")
        return b.emit("tt.fp_to_fp", [_clamped(b, near, 192)], result, rounding=_TO_NEAREST)
    if dtype == "i1":
        return b.compare("ogt" if source.is_float else "sgt", value, 0)
    if source.is_float and result.is_float:
        if source.bits == result.bits or {source.bits, result.bits} == {16, 64}:
            return cast(b, cast(b, value, "f32"), dtype)
        return b.emit("arith.extf" if source.bits < result.bits else "arith.truncf", [value], result)
    if source.is_float:
        fitting = _clamped(b, value, 120 if result.bits == 8 else 16384)
        return b.emit("arith.fptosi", [fitting], result)
    if result.is_float:
        if source.bits == 1:
            return b.emit("arith.uitofp", [value], result)
        return b.emit("arith.sitofp", [b.apply("remsi", value, 61) if source.bits > 8 else value], result)
    wider = b.dice.pick(("arith.extsi", "arith.extui"))
    return b.emit(wider if source.bits < result.bits else "arith.trunci", [value], result)


def for_arithmetic(b: Builder, value: Term) -> Term:
    if value.form.is_fp8:
        return cast(b, value, b.dice.pick(("f16", "f32")))
    return cast(b, value, b.dice.pick(("i8", "i32"))) if value.form.bits == 1 else value


def conform(b: Builder, value: Term, form: Form) -> Term:
    """The shapes are already alike."""
    return b.move(cast(b, value, form.dtype), form.layout)
