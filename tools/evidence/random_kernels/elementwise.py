"""Steps that keep a tensor's shape and layout. Operands are guarded so that no result is undefined."""

from __future__ import annotations

from tools.evidence.random_kernels.builder import FLOATS, FP8, INTEGERS, Builder, Tensor, width_of
from tools.evidence.random_kernels.memory import load

_FLOAT_BINARY = ("addf", "subf", "mulf", "divf", "maximumf", "minimumf", "maxnumf", "minnumf")
_INTEGER_BINARY = ("addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui")
_FLOAT_TESTS = ("oeq", "one", "olt", "ole", "ogt", "oge", "ueq", "une", "ult", "ule", "ugt", "uge")
_INTEGER_TESTS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_MATH = ("exp", "exp2", "sin", "cos", "erf", "floor", "ceil", "absf", "log", "log2", "sqrt", "rsqrt")
_LIBDEVICE = {
    1: ("tanh", "atan", "expm1", "cbrt", "rint", "round", "trunc", "sinh", "tan", "erfc", "asinh", "lgamma"),
    2: ("pow", "atan2", "fmod", "hypot", "copysign", "remainder", "nextafter"),
}


def _is_float(value: Tensor) -> bool:
    return value.dtype in FLOATS


def _clamp(builder: Builder, value: Tensor, low: int, high: int) -> Tensor:
    value = builder.apply("arith.maxnumf", value, builder.constant(value, low))
    return builder.apply("arith.minnumf", value, builder.constant(value, high))


def cast(builder: Builder, value: Tensor, dtype: str) -> Tensor:
    if value.dtype == dtype:
        return value
    widens, sign = width_of(dtype) > width_of(value.dtype), builder.pick("s", "u")
    if not _is_float(value):
        operation = f"{sign}itofp" if dtype in FLOATS else f"ext{sign}i" if widens else "trunci"
    elif dtype in INTEGERS:
        limit = 2 ** min(width_of(dtype) - 2, 15)
        value, operation = _clamp(builder, value, -limit * (sign == "s"), limit), f"fpto{sign}i"
    elif width_of(dtype) == width_of(value.dtype):
        return cast(builder, cast(builder, value, "f32"), dtype)
    else:
        operation = "extf" if widens else "truncf"
    return builder.convert(f"arith.{operation}", value, dtype=dtype)


def any_cast(builder: Builder, value: Tensor) -> Tensor:
    if _is_float(value) and builder.chance(0.15):
        return builder.convert("tt.bitcast", value, dtype=f"i{width_of(value.dtype)}")
    return cast(builder, value, builder.pick(*INTEGERS, *FLOATS, "f32"))


def narrow_float(builder: Builder, value: Tensor) -> Tensor:
    if builder.chance(0.3):
        wide = cast(builder, value, "f32")
        return builder.convert("tt.fp_to_fp", wide, ", rounding = rtz", dtype=builder.pick("f16", "bf16"))
    wide = cast(builder, value, builder.pick("f16", "bf16", "f32"))
    small = builder.convert("tt.fp_to_fp", wide, ", rounding = rtne", dtype=builder.pick(*FP8))
    return builder.convert("tt.fp_to_fp", small, dtype=builder.pick("f16", "bf16", "f32"))


def binary(builder: Builder, value: Tensor) -> Tensor:
    if _is_float(value):
        name = builder.pick(*_FLOAT_BINARY)
        if name == "divf" and width_of(value.dtype) == 16:
            value = cast(builder, value, "f32")
        return builder.apply(f"arith.{name}", value, load(builder, value))
    other = load(builder, value)
    if builder.chance(0.5):
        wide = width_of(value.dtype) >= 32 and builder.chance(0.15)
        return builder.apply(
            "tt.mulhiui" if wide else f"arith.{builder.pick(*_INTEGER_BINARY)}", value, other
        )
    if builder.chance(0.5):
        distance = builder.apply("arith.andi", other, builder.constant(other, width_of(value.dtype) - 1))
        return builder.apply(f"arith.{builder.pick('shli', 'shrsi', 'shrui')}", value, distance)
    # Neither 0 nor -1.
    divisor = builder.apply("arith.ori", other, builder.constant(other, 2))
    divisor = builder.apply("arith.andi", divisor, builder.constant(other, -5))
    if builder.chance(0.3):
        divisor = builder.constant(other, builder.pick(3, 7, 10, -6, 100))
    return builder.apply(f"arith.{builder.pick('divsi', 'divui', 'remsi', 'remui')}", value, divisor)


def select(builder: Builder, value: Tensor) -> Tensor:
    test = (
        f"cmpf {builder.pick(*_FLOAT_TESTS)}" if _is_float(value) else f"cmpi {builder.pick(*_INTEGER_TESTS)}"
    )
    condition = builder.apply(f"arith.{test},", value, load(builder, value)).but(dtype="i1")
    other = load(builder, value)
    return builder.define(
        value, f"arith.select {condition}, {value}, {other} : {condition.type}, {value.type}"
    )


def math(builder: Builder, value: Tensor) -> Tensor:
    value = cast(builder, value, builder.pick("f32", "f32", "f64"))
    if builder.chance(0.2):
        return builder.apply("math.fma", value, load(builder, value), load(builder, value))
    if value.dtype == "f32" and builder.chance(0.15):
        root = builder.apply("tt.precise_sqrt", builder.apply("math.absf", value))
        return builder.apply("tt.precise_divf", root, load(builder, value))
    name = builder.pick(*_MATH)
    if name in ("log", "log2", "sqrt", "rsqrt"):
        value = builder.apply("math.absf", value)
    return builder.apply(f"math.{name}", value)


def libdevice(builder: Builder, value: Tensor) -> Tensor:
    value, arity = cast(builder, value, builder.pick("f32", "f64")), builder.pick(1, 1, 2)
    symbol = f"__nv_{builder.pick(*_LIBDEVICE[arity])}{'f' * (value.dtype == 'f32')}"
    operands = f"{value}, {load(builder, value)}" if arity == 2 else value
    attributes = f'{{libname = "", libpath = "", pure = true, symbol = "{symbol}"}}'
    types = f"({', '.join([value.type] * arity)}) -> {value.type}"
    return builder.define(value, f"tt.extern_elementwise {operands} {attributes} : {types}")
