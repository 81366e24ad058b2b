"""Floating-point formats: reading their bits as values, and rounding values to their bits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np

from .lanes import Compute, Lanes, element_of, unsigned

TO_INTEGRAL: dict[str, Compute] = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    mantissa_bits: int
    dtype: Any  # holds the same bits
    largest: int  # the bits of the largest finite value; one more is infinity, where there is one
    nan: int  # what the hardware gives for an invalid result

    @cached_property
    def raw(self) -> np.dtype[Any]:
        return unsigned(8 * np.dtype(self.dtype).itemsize)

    @cached_property
    def sign(self) -> int:
        return 1 << (self.exponent_bits + self.mantissa_bits)

    @cached_property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @cached_property
    def one(self) -> int:
        return self.bias << self.mantissa_bits

    def values(self, bits: Lanes) -> Lanes:
        values: Lanes = bits.view(self.dtype).astype(np.float64)
        return values

    def is_nan(self, bits: Lanes) -> Lanes:
        return (bits & (self.sign - 1)) > self.largest + 1

    def canonical(self, result: Lanes) -> Lanes:
        """The bits of a fresh array of `dtype`, with the hardware's NaN for each of NumPy's."""
        bits = result.view(self.raw)
        invalid = np.isnan(result)
        if np.count_nonzero(invalid):
            bits[invalid] = self.nan
        return bits

    def flush(self, bits: Lanes) -> Lanes:
        """Subnormals become zeros of the same sign."""
        return np.where(bits & (self.sign - (1 << self.mantissa_bits)), bits, bits & self.sign)

    def flush_rounded(self, bits: Lanes, unrounded: Callable[[], Lanes], mode: str) -> Lanes:
        """Flush results. The hardware rounds as if exponents had no lower limit, and flushes after."""
        smallest_normal = 1 << self.mantissa_bits
        size = bits & (self.sign - 1)
        if not np.count_nonzero(size <= smallest_normal):
            return bits
        tiny = size < smallest_normal
        if np.count_nonzero(borderline := size == smallest_normal):
            tiny |= borderline & (self.round(2 * unrounded(), mode) & (self.sign - 1) < 2 * smallest_normal)
        return np.where(tiny, bits & self.sign, bits)

    def saturate(self, bits: Lanes) -> Lanes:
        """Clamp to [+0, 1]; NaN becomes +0."""
        clamped: Lanes = np.minimum(bits, self.one) * (bits <= self.largest + 1)
        return clamped

    def relu(self, bits: Lanes) -> Lanes:
        """Negative values become +0. NaNs must be canonical already, and so positive."""
        clamped: Lanes = bits * (bits < self.sign)
        return clamped

    def round(self, x: Lanes, mode: str = "rn", finite: bool = False) -> Lanes:
        """The bits for float64 values, in a narrower format. `finite` is `.satfinite`."""
        if mode == "rn" and not finite and self.dtype in (np.float32, np.float16):
            return self.canonical(x.astype(self.dtype))
        exponent = np.maximum((x.view(np.int64) >> 52 & 0x7FF) - 1023, 1 - self.bias)
        scale = (self.mantissa_bits - exponent).astype(np.int32)
        significand = np.abs(TO_INTEGRAL[mode](np.ldexp(x, scale)))
        # A significand that rounded up to a power of two carries into the exponent by itself.
        code = ((exponent + (self.bias - 1)) << self.mantissa_bits) + significand
        negative = np.signbit(x)
        limit: Lanes | int = self.largest
        if not finite:
            away = {"rz": False, "rm": negative, "rp": ~negative}.get(mode, True)
            limit = self.largest + (np.isinf(x) | away)
        bits: Lanes = (np.fmin(code, limit) + negative * self.sign).astype(self.raw)
        bits[np.isnan(x)] = self.nan
        return bits


F16 = Format(5, 10, np.float16, 0x7BFF, 0x7FFF)
BF16 = Format(8, 7, ml_dtypes.bfloat16, 0x7F7F, 0x7FFF)
F32 = Format(8, 23, np.float32, 0x7F7FFFFF, 0x7FFFFFFF)
F64 = Format(11, 52, np.float64, 0x7FEFFFFFFFFFFFFF, 0xFFF8000000000000)

_FORMATS = {
    "f16": F16,
    "bf16": BF16,
    "f32": F32,
    "f64": F64,
    "e4m3": Format(4, 3, ml_dtypes.float8_e4m3fn, 0x7E, 0x7F),
    "e5m2": Format(5, 2, ml_dtypes.float8_e5m2, 0x7B, 0x7F),
    # These have no NaN, and take their largest value for it.
    "e2m3": Format(2, 3, ml_dtypes.float6_e2m3fn, 0x1F, 0x1F),
    "e3m2": Format(3, 2, ml_dtypes.float6_e3m2fn, 0x1F, 0x1F),
    "e2m1": Format(2, 1, ml_dtypes.float4_e2m1fn, 0x7, 0x7),
}


def format_of(type_name: str) -> Format:
    return _FORMATS[element_of(type_name)]


def is_float(type_name: str) -> bool:
    return element_of(type_name) in _FORMATS


def flushing(compute: Compute, source: Format, result: Format | None) -> Compute:
    """What `.ftz` makes of a function whose sources are all of one format."""
    if result is None:
        return lambda *sources: compute(*map(source.flush, sources))
    return lambda *sources: result.flush(compute(*map(source.flush, sources)))
