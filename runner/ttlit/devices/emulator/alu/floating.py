"""Floating-point arithmetic whose results the ISA defines exactly."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from ttlit.base.formats import F32, F64, Array, Float
from ttlit.devices.emulator.alu import exact
from ttlit.devices.emulator.alu.forms import Operation, Spelling, form
from ttlit.devices.emulator.alu.types import Compute, flushing, format_of, per_element, then

_MODES = ("rn", "rz", "rm", "rp")
_ROUND = "|".join(_MODES)
_HALF, _BRAIN = "f16|f16x2", "bf16|bf16x2"
_QUIET_F64 = 1 << 51

_NATIVE: dict[str, Compute] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}

# Of float64 values and a mode, for narrower formats. Products are exact, and quotients and roots
# have too many spare bits to land on a rounding boundary by accident.
_WIDENED: dict[str, Callable[..., Array]] = {
    "add": exact.sum_to_odd,
    "sub": lambda a, b, mode: exact.sum_to_odd(a, -b, mode),
    "mul": lambda a, b, mode: a * b,
    "fma": lambda a, b, c, mode: exact.sum_to_odd(a * b, c, mode),
    "div": lambda a, b, mode: a / b,
    "rcp": lambda a, mode: 1 / a,
    "sqrt": lambda a, mode: np.sqrt(a),
}

_DOUBLE: dict[str, Callable[..., Array]] = {
    "add": lambda a, b, mode: exact.fma_f64(a, np.ones_like(a), b, mode),
    "sub": lambda a, b, mode: exact.fma_f64(a, np.ones_like(a), -b, mode),
    "mul": lambda a, b, mode: exact.fma_f64(a, b, np.full_like(a, 0.0 if mode == "rm" else -0.0), mode),
    "fma": exact.fma_f64,
    "div": exact.divide_f64,
    "rcp": lambda a, mode: exact.divide_f64(np.ones_like(a), a, mode),
    "sqrt": exact.sqrt_f64,
}

_ARITY = {"rcp": 1, "sqrt": 1, "fma": 3}


def _fma_f32(a: Array, b: Array, c: Array) -> Array:
    product = np.multiply(a.view(np.float32), b.view(np.float32), dtype=np.float64)
    total = product + c.view(np.float32)
    result: Array = total.astype(np.float32)
    # Rounding twice goes wrong only where the first lands on a tie. NaNs pass this test too.
    doubtful = (total.view(np.uint64) << 36 == 0) & (result != total)
    bits = result.view(np.uint32)
    if np.count_nonzero(doubtful):
        lanes = np.flatnonzero(doubtful)
        bits.put(lanes, F32.round(exact.sum_to_odd(product.take(lanes), F32.values(c.take(lanes)))))
    return bits


def _narrow(name: str, formats: list[Float], result: Float, mode: str) -> Compute:
    if mode == "rn" and set(formats) == {result}:
        floats, nearest = result.floats, result.nearest
        if name == "fma" and result is F32:
            return _fma_f32
        if name in _NATIVE:
            # Halves go through f32, which has bits enough for two roundings to act as one.
            native = _NATIVE[name]
            if len(formats) == 1:
                return lambda a: nearest(native(floats(a)))
            return lambda a, b: nearest(native(floats(a), floats(b)))
    widened = _WIDENED[name]
    return lambda *sources: result.round(widened(*map(Float.values, formats, sources), mode), mode)


def flush_to_zero(name: str, fmt: Float, mode: str, compute: Compute) -> Compute:
    """Add `.ftz` to an operation of one format."""

    def flushed(*sources: Array) -> Array:
        sources = tuple(map(fmt.flush, sources))
        result: Array = compute(*sources)
        return fmt.flush_rounded(result, lambda: _WIDENED[name](*map(fmt.values, sources), mode), mode)

    return flushed


def with_payloads(result: Array, *sources: Array) -> Array:
    """The bits of a float64 result. Only f64 hands on a source's NaN; here the last one wins."""
    bits = result.view(np.uint64)
    invalid = np.isnan(result)
    if np.count_nonzero(invalid):
        bits[invalid] = F64.nan
        for source in sources:
            np.copyto(bits, source | _QUIET_F64, where=invalid & F64.is_nan(source))
    return bits


def _double(name: str, mode: str) -> Compute:
    native = mode == "rn" and name in _NATIVE
    rising_priority = {"fma": (0, 2, 1), "div": (1, 0)}.get(name, range(_ARITY.get(name, 2)))

    def compute(*sources: Array) -> Array:
        values = [source.view(np.float64) for source in sources]
        result = _NATIVE[name](*values) if native else _DOUBLE[name](*values, mode)
        return with_payloads(result, *[sources[index] for index in rising_priority])

    return compute


@form(
    "add|sub|mul",
    f"[{_ROUND}] [ftz] [sat] f32",
    f"[{_ROUND}] [ftz] f32x2",
    f"[{_ROUND}] f64",
    f"[rn] [ftz] [sat] {_HALF}",
    f"[rn] {_BRAIN}",
)
@form("fma|mad", f"{_ROUND} [ftz] [sat] f32", f"{_ROUND} f64")
@form("fma", f"{_ROUND} [ftz] f32x2", f"rn [ftz] [sat|relu] {_HALF}", f"rn [relu] {_BRAIN}")
@form("add|sub", f"[{_ROUND}] [sat] f32 f16|bf16")
@form("fma", f"{_ROUND} [sat] f32 f16|bf16")
@form("div|rcp|sqrt", f"{_ROUND} [ftz] f32", f"{_ROUND} f64")
def _arithmetic(spelling: Spelling) -> Operation:
    name = "fma" if spelling.opcode == "mad" else spelling.opcode
    mode, result = spelling.choice(_MODES, "rn"), format_of(spelling.type)
    # In mixed precision, all sources but the last have the second type.
    sources = (spelling.types[-1],) * (_ARITY.get(name, 2) - 1) + (spelling.type,)
    if result is F64:
        compute = _double(name, mode)
    else:
        compute = _narrow(name, [format_of(source) for source in sources], result, mode)
    if "ftz" in spelling:
        compute = flush_to_zero(name, result, mode, compute)
    if "sat" in spelling:
        compute = then(compute, result.saturate)
    if "relu" in spelling:
        compute = then(compute, result.relu)
    return Operation(sources, (spelling.type,), per_element(spelling.type, compute))


@form("abs|neg", f"[ftz] f32|{_HALF}", f"f64|{_BRAIN}")
def _sign(spelling: Spelling) -> Operation:
    fmt, negate = format_of(spelling.type), spelling.opcode == "neg"

    def change(a: Array) -> Array:
        result = fmt.floats(a ^ fmt.sign if negate else a & (fmt.sign - 1))
        return with_payloads(result, a) if fmt is F64 else fmt.nearest(result)

    compute = flushing(change, fmt) if "ftz" in spelling else change
    return Operation(spelling.types, spelling.types, per_element(spelling.type, compute))


@form("copysign", "f32|f64")
def _copy_sign(spelling: Spelling) -> Operation:
    sign = format_of(spelling.type).sign
    return Operation(spelling.types * 2, spelling.types, lambda a, b: (a & sign) | (b & (sign - 1)))


def _extreme_of_two(fmt: Float, smallest: bool, propagate: bool) -> Compute:
    pick: Compute = np.minimum if smallest else np.maximum
    merge_zeros: Compute = np.bitwise_or if smallest else np.bitwise_and

    def compute(a: Array, b: Array) -> Array:
        x, y = fmt.floats(a), fmt.floats(b)
        result = pick(x, y)
        # Only zeros and NaNs need more: -0 is below +0, and a signalling NaN counts as a quiet one.
        if np.count_nonzero(np.abs(result) > 0) == result.size:
            bits: Array = fmt.nearest(result) if fmt.bits == 16 else result.view(fmt.raw)
            return bits
        result = np.where(x == y, fmt.floats(merge_zeros(a, b)), result)
        if not propagate:
            result = np.where(np.isnan(x), y, np.where(np.isnan(y), x, result))
        return with_payloads(result, a, b) if fmt is F64 else fmt.nearest(result)

    return compute


@form("min|max", f"[ftz] [NaN] [xorsign] [abs] f32|{_HALF}", f"[NaN] [xorsign] [abs] {_BRAIN}", "f64")
def _extreme(spelling: Spelling) -> Operation | None:
    fmt, magnitudes, xorsign = format_of(spelling.type), "abs" in spelling, "xorsign" in spelling
    three = spelling.source_count == 3 or (magnitudes and not xorsign)
    if (xorsign and not magnitudes) or (three and (xorsign or spelling.type != "f32")):
        return None
    of_two = _extreme_of_two(fmt, spelling.opcode == "min", "NaN" in spelling)

    def general(*sources: Array) -> Array:
        result: Array = reduce(of_two, [a & (fmt.sign - 1) for a in sources] if magnitudes else sources)
        if xorsign:
            result |= ((sources[0] ^ sources[1]) & fmt.sign) * ~fmt.is_nan(result)
        return result

    compute = general if three or magnitudes else of_two
    if "ftz" in spelling:
        compute = flushing(compute, fmt)
    return Operation(
        spelling.types * (3 if three else 2), spelling.types, per_element(spelling.type, compute)
    )
