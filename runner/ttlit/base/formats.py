"""Number formats: reading their bits as values, and rounding values to their bits, with NumPy alone.

ml_dtypes has most of these, but importing it takes longer than emulating a typical test.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Values = NDArray[np.float64]

TO_INTEGRAL: dict[str, Callable[..., Any]] = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}


class Format:
    """An element type, under its PTX name. This class itself serves the integers."""

    min_exponent = 0  # that of the smallest normal number, which subnormal numbers share

    def __init__(self, name: str, bits: int) -> None:
        self.name = name
        self.bits = bits
        self.raw = np.min_scalar_type((1 << bits) - 1)
        self.is_float = isinstance(self, Float)

    def _widened(self, bits: Array) -> Values:
        unused = 64 - self.bits
        signed = self.name[0] == "s"
        return (bits.astype(np.int64) << unused >> unused if signed else bits).astype(np.float64)

    @cached_property
    def _values(self) -> Values:
        with np.errstate(invalid="ignore"):
            return self._widened(np.arange(1 << self.bits).astype(self.raw))

    def values(self, bits: Array) -> Values:
        """The numbers that these bit patterns stand for. A float64 holds each exactly."""
        return self._values.take(bits) if self.bits <= 16 else self._widened(bits)

    def split(self, packed: Array, bytewise: bool = False) -> Array:
        """The bit patterns packed along the last axis, lowest bits first.

        With `bytewise`, a narrower element has a byte of its own, with its sign in bit 5.
        """
        if self.bits >= 8:
            return packed.view(f"<u{self.bits // 8}")
        data = packed.view(np.uint8)
        if bytewise:
            return (data & 0x3F) >> 6 - self.bits
        if self.bits == 4:
            return np.stack([data & 15, data >> 4], axis=-1).reshape(*data.shape[:-1], 2 * data.shape[-1])
        bits = np.unpackbits(data, axis=-1, bitorder="little").reshape(*data.shape[:-1], -1, self.bits)
        return np.packbits(bits, axis=-1, bitorder="little")[..., 0]


class Float(Format):
    """A sign, an exponent and a mantissa, each of any size."""

    has_negative_zero = True

    def __init__(self, name: str, exponent_bits: int, mantissa_bits: int, largest: int, nan: int) -> None:
        super().__init__(name, 1 + exponent_bits + mantissa_bits)
        self.mantissa_bits = mantissa_bits
        self.largest = largest  # the bits of the largest finite value; next is infinity, if there is one
        self.nan = nan  # what the hardware gives for an invalid result
        self.sign = 1 << (exponent_bits + mantissa_bits)
        self.bias = (1 << (exponent_bits - 1)) - 1
        self.min_exponent = 1 - self.bias
        self.one = self.bias << mantissa_bits
        self._exponent_mask = np.array(self.sign - (1 << mantissa_bits), self.raw)

    @cached_property
    def _table(self) -> Array:
        exponent, mantissa = np.divmod(np.arange(self.sign, dtype=np.int32), 1 << self.mantissa_bits)
        significand = mantissa / (1 << self.mantissa_bits) + (exponent > 0)
        sizes = np.ldexp(significand, np.maximum(exponent, 1) - self.bias).astype(np.float32)
        sizes[self.largest + 1 :] = np.where(mantissa[self.largest + 1 :], np.nan, np.inf)
        return np.concatenate([sizes, sizes if self.name[0] == "u" else -sizes])

    def _widened(self, bits: Array) -> Values:
        return self.floats(bits).astype(np.float64)

    def floats(self, bits: Array) -> Array:
        """The values, in the NumPy type that is cheapest to get."""
        return self._table.take(bits)

    def nearest(self, result: Array) -> Array:
        """The bits for a fresh array of the type that `floats` gives, with the hardware's NaN."""
        return self.round(result.astype(np.float64))

    def snapped(self, x: Values, mode: str = "rn", finite: bool = False) -> Array:
        """What `round` gives, as `floats` would read it."""
        return self.floats(self.round(x, mode, finite))

    def is_nan(self, bits: Array) -> Array:
        return (bits & (self.sign - 1)) > self.largest + 1

    def flush(self, bits: Array) -> Array:
        """Subnormals become zeros of the same sign. The result may be `bits` itself."""
        exponents = bits & self._exponent_mask
        normal = np.count_nonzero(exponents)
        if normal == bits.size or normal == np.count_nonzero(bits):  # zeros need nothing
            return bits
        return np.where(exponents, bits, bits & self.sign)

    def flush_rounded(self, bits: Array, unrounded: Callable[[], Array], mode: str) -> Array:
        """Flush results. The hardware rounds as if exponents had no lower limit, and flushes after."""
        smallest_normal = 1 << self.mantissa_bits
        size = bits & (self.sign - 1)
        small = np.count_nonzero(size <= smallest_normal)
        if not small or small + np.count_nonzero(size) == size.size:  # zeros need nothing
            return bits
        tiny = size < smallest_normal
        if np.count_nonzero(borderline := size == smallest_normal):
            tiny |= borderline & (self.round(2 * unrounded(), mode) & (self.sign - 1) < 2 * smallest_normal)
        return np.where(tiny, bits & self.sign, bits)

    def saturate(self, bits: Array) -> Array:
        """Clamp to [+0, 1]; NaN becomes +0."""
        clamped: Array = np.minimum(bits, self.one) * (bits <= self.largest + 1)
        return clamped

    def relu(self, bits: Array) -> Array:
        """Negative values become +0. NaNs must be canonical already, and so positive."""
        clamped: Array = bits * (bits < self.sign)
        return clamped

    def round(self, x: Array, mode: str = "rn", finite: bool = False) -> Array:
        """The bits for float64 values, in a narrower format. `finite` is `.satfinite`."""
        exponent = np.maximum((x.view(np.int64) >> 52 & 0x7FF) - 1023, self.min_exponent)
        scale = (self.mantissa_bits - exponent).astype(np.int32)
        significand = np.abs(TO_INTEGRAL[mode](np.ldexp(x, scale)))
        # A significand that rounded up to a power of two carries into the exponent by itself.
        code = ((exponent + (self.bias - 1)) << self.mantissa_bits) + significand
        negative = np.signbit(x)
        limit: Array | int = self.largest
        if not finite:
            away = {"rz": False, "rm": negative, "rp": ~negative}.get(mode, True)
            limit = self.largest + (np.isinf(x) | away)
        bits: Array = (np.fmin(code, limit) + negative * self.sign).astype(self.raw)
        bits[np.isnan(x)] = self.nan
        return bits


class _Native(Float):
    """A format that NumPy computes in."""

    def __init__(self, dtype: Any, nan: int) -> None:
        limits = np.finfo(dtype)
        largest = int(limits.max.view(f"u{limits.bits // 8}"))
        super().__init__(f"f{limits.bits}", limits.nexp, limits.nmant, largest, nan)
        self._dtype = limits.dtype

    def floats(self, bits: Array) -> Array:
        return bits.view(self._dtype)

    def nearest(self, result: Array) -> Array:
        bits = result.view(self.raw)
        invalid = np.isnan(result)
        if np.count_nonzero(invalid):
            bits[invalid] = self.nan
        return bits

    def round(self, x: Array, mode: str = "rn", finite: bool = False) -> Array:
        if mode == "rn" and not finite:
            return self.nearest(x.astype(self._dtype))
        return super().round(x, mode, finite)

    def snapped(self, x: Values, mode: str = "rn", finite: bool = False) -> Array:
        is_plain = mode == "rn" and not finite and self.name != "tf32"
        return x.astype(self._dtype) if is_plain else super().snapped(x, mode, finite)


class _Half(Float):
    """f16. NumPy converts one at a time, and takes twenty times as long over each that underflows."""

    _FEWEST_AT_ONCE = 512

    def nearest(self, result: Array) -> Array:
        bits: Array
        if result.size < self._FEWEST_AT_ONCE:
            bits = result.astype(np.float16).view(np.uint16)
        else:
            bits = self._code_of_size(result) | np.signbit(result) * np.uint16(self.sign)
        if np.count_nonzero(invalid := np.isnan(result)):
            bits[invalid] = self.nan
        return bits

    def _code_of_size(self, x: Array) -> Array:
        """A power of two with the f16's last place is added. That leaves the significand in the low bits."""
        limits, raw = np.finfo(x.dtype), f"u{x.itemsize}"
        spare = limits.nmant - self.mantissa_bits
        size = np.minimum(np.abs(x), 2.0 ** (self.bias + 1))
        power = np.maximum(size, 2.0**self.min_exponent).view(raw)
        power &= (1 << limits.nexp) - 1 << limits.nmant
        power += spare << limits.nmant
        size += power.view(x.dtype)
        power >>= spare
        power += size.view(raw)
        lowest = limits.maxexp - 1 + self.min_exponent + spare << self.mantissa_bits
        codes: Array = power.astype(np.uint16) - np.uint16(lowest & 0xFFFF)
        return codes

    def round(self, x: Array, mode: str = "rn", finite: bool = False) -> Array:
        return self.nearest(x) if mode == "rn" and not finite else super().round(x, mode, finite)


class _Brain(Float):
    """bf16, the upper half of an f32."""

    def floats(self, bits: Array) -> Array:
        wide: Array = np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)
        return wide

    def nearest(self, result: Array) -> Array:
        wide = result.view(np.uint32)
        bits: Array = ((wide + 0x7FFF + (wide >> 16 & 1)) >> 16).astype(np.uint16)
        bits[np.isnan(result)] = self.nan
        return bits

    def round(self, x: Array, mode: str = "rn", finite: bool = False) -> Array:
        if mode == "rn" and not finite:
            # Going through f32 is harmless unless that step makes a tie.
            single = x.astype(np.float32)
            if not np.count_nonzero((single.view(np.uint32) << 16 == 1 << 31) & (single != x)):
                return self.nearest(single)
        return super().round(x, mode, finite)


class _TensorFloat(_Native):
    """tf32, an f32 whose low 13 bits tensor cores ignore: they do not round."""

    _unpadded = Float("tf32", 8, 10, 0x3FBFF, 0x3FFFF)

    def __init__(self) -> None:
        super().__init__(np.float32, 0x7FFFE000)
        self.name = "tf32"

    def floats(self, bits: Array) -> Array:
        return super().floats(bits & np.uint32(0xFFFFE000))

    def round(self, x: Array, mode: str = "rn", finite: bool = False) -> Array:
        return self._unpadded.round(x, mode, finite) << 13


class _UnsignedZero(Float):
    """AMD's FNUZ formats. They have no infinity, their bias is one more, and what would be -0 is the NaN."""

    has_negative_zero = False

    def __init__(self, name: str, exponent_bits: int, mantissa_bits: int) -> None:
        super().__init__(name, exponent_bits, mantissa_bits, 0x7F, 0x80)
        self.bias += 1
        self.min_exponent, self.one = 1 - self.bias, self.bias << mantissa_bits

    def floats(self, bits: Array) -> Array:
        return np.where(self.is_nan(bits), np.float32(np.nan), super().floats(bits))

    def is_nan(self, bits: Array) -> Array:
        return np.asarray(bits == self.nan)

    def round(self, x: Array, mode: str = "rn", finite: bool = False) -> Array:
        sizes = super().round(np.abs(x), {"rm": "rz", "rp": "rz"}.get(mode, mode), finite)
        if mode in ("rm", "rp"):
            is_away = np.signbit(x) == (mode == "rm")
            sizes = np.where(is_away, super().round(np.abs(x), "rp", finite), sizes)
        return np.where((sizes != 0) & np.signbit(x), sizes | self.sign, sizes)


class _PowerOfTwo(Format):
    """ue8m0, the scale of a block: an exponent alone, or 255 for NaN."""

    min_exponent = -127

    def _widened(self, bits: Array) -> Values:
        return np.where(bits == 0xFF, np.nan, 2.0 ** (bits - 127.0))

    def round(self, x: Array, mode: str = "rn", finite: bool = False) -> Array:
        fraction, exponent = np.frexp(np.abs(x).clip(2.0**-127, 2.0**128))
        up = {"rz": False, "rp": fraction > 0.5, "rn": fraction >= 0.75}[mode]
        code = np.minimum(exponent + 126 + up, 0xFE if finite else 0xFF)
        return np.where(np.isnan(x), 0xFF, code).astype(np.uint8)


F16 = _Half("f16", 5, 10, 0x7BFF, 0x7FFF)
BF16 = _Brain("bf16", 8, 7, 0x7F7F, 0x7FFF)
F32 = _Native(np.float32, 0x7FFFFFFF)
F64 = _Native(np.float64, 0xFFF8000000000000)
TF32 = _TensorFloat()
UE8M0 = _PowerOfTwo("ue8m0", 8)
_SMALL = (
    Float("e4m3", 4, 3, 0x7E, 0x7F),
    Float("ue4m3", 4, 3, 0x7E, 0x7F),
    Float("e5m2", 5, 2, 0x7B, 0x7F),
    _UnsignedZero("e4m3fnuz", 4, 3),
    _UnsignedZero("e5m2fnuz", 5, 2),
    # These have no NaN, and take their largest value for it.
    Float("e2m3", 2, 3, 0x1F, 0x1F),
    Float("e3m2", 3, 2, 0x1F, 0x1F),
    Float("e2m1", 2, 1, 0x7, 0x7),
)
FLOATS = {each.name: each for each in (F16, BF16, F32, F64, TF32, *_SMALL)}
MLIR_FLOATS = {
    **{each.name: each for each in (F16, BF16, F32, F64)},
    **{f"f8{name.upper()}": FLOATS[name] for name in ("e5m2", "e4m3fnuz", "e5m2fnuz")},
    "f8E4M3FN": FLOATS["e4m3"],
}
_INTEGERS = {name: Format(name, int(name[1:])) for name in ("s32", "s8", "u8", "s4", "u4", "b1")}
FORMATS: dict[str, Format] = {**FLOATS, **_INTEGERS, "ue8m0": UE8M0}
