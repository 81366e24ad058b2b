"""`cvt`: between integers and floats, and to and from the packed formats of the tensor cores."""

from __future__ import annotations

import numpy as np

from ttlit.base.formats import BF16, F16, F32, F64, FORMATS, TF32, TO_INTEGRAL, UE8M0, Array, Float
from ttlit.devices.emulator.alu import exact
from ttlit.devices.emulator.alu.forms import Operation, Spelling, form
from ttlit.devices.emulator.alu.types import (
    Compute,
    element_of,
    format_of,
    integer_type,
    then,
    unsigned,
    width_of,
)

_INTEGERS = "u8|u16|u32|u64|s8|s16|s32|s64"
_FLOATS = "f16|bf16|f32|f64"
_ROUND, _INTEGRAL = "rn|rz|rm|rp", "rni|rzi|rmi|rpi"
_SMALL_PAIRS = "e4m3x2|e5m2x2|e2m3x2|e3m2x2|e2m1x2"


def _flush_as_arithmetic(a: Array) -> Array:
    """The hardware flushes with an addition, which also makes NaNs canonical."""
    return F32.nearest(F32.flush(a).view(np.float32).copy())


def _flushing(spelling: Spelling, convert: Compute) -> Compute:
    result, source = spelling.types
    if source == "f64":
        mode = spelling.choice(TO_INTEGRAL)
        return lambda a: F32.flush_rounded(convert(a), lambda: F64.values(a), mode)
    if source != "f32":
        return then(convert, _flush_as_arithmetic)
    # Against the ISA's word, an H100 does not flush on the way to f16.
    return convert if result == "f16" else then(_flush_as_arithmetic, convert)


def _single(spelling: Spelling, convert: Compute) -> Operation | None:
    """Wrap a conversion of one value in `.ftz`, and in `.sat` and `.relu` for a float result."""
    result, source = spelling.types
    if "ftz" in spelling:
        if "f32" not in spelling.types:
            return None
        convert = _flushing(spelling, convert)
    if "sat" in spelling and "bf16" in spelling.types:
        return None
    if "sat" in spelling and result[0] == "f":
        convert = then(convert, format_of(result).saturate)
    if "relu" in spelling:
        convert = then(convert, format_of(result).relu)
    return Operation((source,), (result,), convert)


@form("cvt", f"[sat] {_INTEGERS} {_INTEGERS}")
def _integer_from_integer(spelling: Spelling) -> Operation | None:
    result, source = map(integer_type, spelling.types)
    raw = unsigned(8 * result.itemsize)
    if "sat" not in spelling:
        if source.kind == "u":
            return _single(spelling, lambda a: a.astype(raw))
        return _single(spelling, lambda a: a.view(source).astype(raw))
    if np.can_cast(source, result):
        return None
    low = max(np.iinfo(result).min, np.iinfo(source).min)
    high = min(np.iinfo(result).max, np.iinfo(source).max)
    return _single(spelling, lambda a: a.view(source).clip(low, high).astype(raw))


@form("cvt", f"{_ROUND} [ftz] [sat] {_FLOATS} {_INTEGERS}")
def _float_from_integer(spelling: Spelling) -> Operation | None:
    fmt, source = format_of(spelling.type), integer_type(spelling.types[1])
    mode = spelling.choice(TO_INTEGRAL)
    if fmt is F64:
        return _single(spelling, lambda a: exact.integer_to_f64(a.view(source), mode).view(np.uint64))
    if fmt is F32 and mode == "rn" and source.itemsize < 8:
        return _single(spelling, lambda a: a.view(source).astype(np.float32).view(np.uint32))
    return _single(spelling, lambda a: fmt.round(exact.integer_to_odd(a.view(source)), mode))


def _to_integral(spelling: Spelling) -> Compute:
    return TO_INTEGRAL[spelling.choice(_INTEGRAL.split("|"))[:2]]


@form("cvt", f"{_INTEGRAL} [ftz] [sat] {_INTEGERS} {_FLOATS}")
def _integer_from_float(spelling: Spelling) -> Operation | None:
    dtype, fmt = integer_type(spelling.type), format_of(spelling.types[1])
    width, limits, to_integral = 8 * dtype.itemsize, np.iinfo(dtype), _to_integral(spelling)
    for_nan = 1 << (width - 1) if fmt is F64 or width == 64 else 0
    beyond, raw = float(limits.max + 1), unsigned(width)

    def convert(a: Array) -> Array:
        whole = to_integral(fmt.values(a))
        bits: Array = np.maximum(whole, limits.min).astype(dtype).view(raw)
        if np.count_nonzero(whole < beyond) < whole.size:
            bits[whole >= beyond] = limits.max
            bits[np.isnan(whole)] = for_nan
        return bits

    return _single(spelling, convert)


def _with_nans(bits: Array, a: Array, result: Float, source: Float) -> Array:
    """Conversions to or from f64 keep the sign and the upper payload of a NaN."""
    invalid = source.is_nan(a)
    if np.count_nonzero(invalid):
        wide = a[invalid].astype(np.uint64)
        payload = wide << (64 - source.mantissa_bits) >> (64 - result.mantissa_bits)
        quiet_nan = (result.largest + 1) | 1 << (result.mantissa_bits - 1)
        bits[invalid] = payload | quiet_nan | wide // source.sign * result.sign
    return bits


def _from_values(result: Float, source: Float, mode: str, change: Compute) -> Compute:
    def convert(a: Array) -> Array:
        values = change(source.values(a))
        bits = values.view(np.uint64) if result is F64 else result.round(values, mode)
        return _with_nans(bits, a, result, source) if F64 in (result, source) else bits

    return convert


def _rounding(result: Float, source: Float, mode: str, finite: bool = False) -> Compute:
    if finite:
        return lambda a: result.round(source.values(a), mode, finite=True)
    if result is source and result in (F32, F64):
        return np.copy
    if (result, source) == (F32, BF16):
        return lambda a: np.left_shift(a, 16, dtype=np.uint32)
    if (result, source) == (F32, F16):
        return lambda a: F32.nearest(F16.floats(a))
    if source is F32 and mode == "rn" and result is not F64:
        return then(F32.floats, result.nearest)
    return _from_values(result, source, mode, lambda values: values)


@form("cvt", f"[{_ROUND}|{_INTEGRAL}] [ftz] [sat] {_FLOATS} {_FLOATS}")
def _float_from_float(spelling: Spelling) -> Operation | None:
    result, source = map(format_of, spelling.types)
    mode = spelling.choice(TO_INTEGRAL)
    if spelling.choice(_INTEGRAL.split("|")):
        if result is not source:
            return None
        return _single(spelling, _from_values(result, source, "rn", _to_integral(spelling)))
    narrows = result.raw.itemsize < source.raw.itemsize
    optional = result is not source and (source is BF16 or (result, source) == (BF16, F16))
    if narrows != bool(mode) and not optional:
        return None
    return _single(spelling, _rounding(result, source, mode or "rn"))


def _narrowing(spelling: Spelling, source: Float = F32) -> Compute:
    """The conversion of one element, for the forms that take `.relu` and `.satfinite`."""
    fmt = format_of(spelling.type)
    mode, finite = spelling.choice(TO_INTEGRAL), "satfinite" in spelling
    convert = _rounding(fmt, source, mode, finite)
    return then(convert, fmt.relu) if "relu" in spelling else convert


@form("cvt", "rn|rz relu [satfinite] f16|bf16 f32", "rn|rz satfinite f16|bf16 f32")
def _half_from_f32(spelling: Spelling) -> Operation:
    return Operation(("f32",), (spelling.type,), _narrowing(spelling))


@form("cvt", "rna [satfinite] tf32 f32", "rn|rz [satfinite] [relu] tf32 f32")
def _tf32_from_f32(spelling: Spelling) -> Operation:
    mode, finite = spelling.choice(TO_INTEGRAL), "satfinite" in spelling

    def away(a: Array) -> Array:
        # Integer arithmetic, as on the hardware: NaNs are cut short, and `.satfinite` steps them down too.
        bits = np.where(np.isfinite(a.view(np.float32)), a + 0x1000, a) & 0xFFFFE000
        return np.where(np.isfinite(bits.view(np.float32)), bits, bits - 0x2000) if finite else bits

    def convert(a: Array) -> Array:
        bits = TF32.round(F32.values(a), mode, finite)
        return TF32.relu(bits) if "relu" in spelling else bits

    return Operation(("f32",), ("b32",), away if "rna" in spelling else convert)


def _slot_width(type_name: str) -> int:
    """The bits that one element takes in a packed register: 6-bit ones are padded to a byte."""
    return {"f16": 16, "bf16": 16, "e2m1": 4}.get(element_of(type_name), 8)


def _packing(spelling: Spelling, convert: Compute) -> Operation:
    """Convert two f32, or the halves of one register, and pack them with the first on top."""
    slot, source = _slot_width(spelling.type), spelling.types[1]
    raw, result = unsigned(2 * slot), f"b{2 * slot}"

    def pack(upper: Array, lower: Array) -> Array:
        packed: Array = np.left_shift(upper, slot, dtype=raw) | lower
        return packed

    def from_halves(a: Array) -> Array:
        both = convert(a.view(np.uint16))
        return pack(both[..., 1::2], both[..., 0::2])

    if source == "f32":
        return Operation(("f32", "f32"), (result,), lambda a, b: pack(convert(a), convert(b)))
    return Operation((source,), (result,), from_halves)


@form("cvt", "rn|rz [relu] [satfinite] f16x2|bf16x2 f32")
def _halves_from_f32(spelling: Spelling) -> Operation:
    return _packing(spelling, _narrowing(spelling))


@form("cvt", f"rn satfinite [relu] {_SMALL_PAIRS} f32|f16x2|bf16x2")
def _small_pair_from_wider(spelling: Spelling) -> Operation:
    with np.errstate(all="ignore"):
        narrow = _narrowing(spelling, F16 if spelling.types[1] == "f16x2" else BF16)
        table = narrow(np.arange(1 << 16, dtype=np.uint16))
    if spelling.types[1] != "f32":
        return _packing(spelling, table.take)
    # An f32 rounds like the bf16 in its upper half, once that remembers whether more bits followed.
    return _packing(spelling, lambda a: table.take(a >> 16 | (a << 16 != 0)))


@form("cvt", "rz|rp [satfinite] ue8m0x2 f32|bf16x2")
def _scales_from_wider(spelling: Spelling) -> Operation:
    source, mode = format_of(spelling.types[1]), spelling.choice(TO_INTEGRAL)
    return _packing(spelling, lambda a: UE8M0.round(source.values(a), mode, "satfinite" in spelling))


@form("cvt", f"rn [relu] f16x2|bf16x2 {_SMALL_PAIRS}", "rn bf16x2 ue8m0x2")
def _pair_from_narrower(spelling: Spelling) -> Operation:
    result, slot = format_of(spelling.type), _slot_width(spelling.types[1])
    source = FORMATS[element_of(spelling.types[1])]
    values = source.values(np.arange(1 << slot) % (1 << source.bits))
    with np.errstate(all="ignore"):
        halves = result.round(values).astype(np.uint32)
    if "relu" in spelling:
        halves = result.relu(halves)
    table = (halves[:, None] << 16 | halves).ravel()
    return Operation((f"b{2 * slot}",), (spelling.type,), table.take)


@form("cvt", "pack sat u16|s16 s32", "pack sat u2|s2|u4|s4|u8|s8 s32 b32")
def _pack_integers(spelling: Spelling) -> Operation:
    width = width_of(spelling.type)
    low = -(1 << (width - 1)) if spelling.type[0] == "s" else 0
    mask = (1 << width) - 1

    def compute(a: Array, b: Array, rest: Array | None = None) -> Array:
        upper, lower = (each.view(np.int32).clip(low, low + mask).view(np.uint32) & mask for each in (a, b))
        packed: Array = upper << width | lower
        return packed if rest is None else rest << (2 * width) | packed

    return Operation(("s32", *spelling.types[1:]) if width < 16 else ("s32", "s32"), ("u32",), compute)
