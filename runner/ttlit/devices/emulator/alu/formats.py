"""Floating-point formats: reading their bits as values, and rounding values to their bits.

ml_dtypes has most of these, but importing it takes longer than emulating a typical test.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ttlit.devices.emulator.alu.lanes import Compute, Lanes, element_of, unsigned

TO_INTEGRAL: dict[str, Compute] = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}


class Format:
    """A format of any size, whose values are looked up in a table."""

    def __init__(self, exponent_bits: int, mantissa_bits: int, largest: int, nan: int) -> None:
        self.mantissa_bits = mantissa_bits
        self.largest = largest  # the bits of the largest finite value; next is infinity, if there is one
        self.nan = nan  # what the hardware gives for an invalid result
        self.sign = 1 << (exponent_bits + mantissa_bits)
        self.raw = unsigned(max(8, 1 << (exponent_bits + mantissa_bits).bit_length()))
        self.bias = (1 << (exponent_bits - 1)) - 1
        self.one = self.bias << mantissa_bits
        self._exponent_mask = np.array(self.sign - (1 << mantissa_bits), self.raw)

    @cached_property
    def _table(self) -> Lanes:
        exponent, mantissa = np.divmod(np.arange(self.sign, dtype=np.int32), 1 << self.mantissa_bits)
        significand = mantissa / (1 << self.mantissa_bits) + (exponent > 0)
        sizes = np.ldexp(significand, np.maximum(exponent, 1) - self.bias).astype(np.float32)
        sizes[self.largest + 1 :] = np.where(mantissa[self.largest + 1 :], np.nan, np.inf)
        return np.concatenate([sizes, -sizes])

    def floats(self, bits: Lanes) -> Lanes:
        """The values, in the NumPy type that is cheapest to get."""
        return self._table.take(bits)

    def nearest(self, result: Lanes) -> Lanes:
        """The bits for a fresh array of the type that `floats` gives, with the hardware's NaN."""
        return self.round(result.astype(np.float64))

    def values(self, bits: Lanes) -> Lanes:
        return self.floats(bits).astype(np.float64)

    def is_nan(self, bits: Lanes) -> Lanes:
        return (bits & (self.sign - 1)) > self.largest + 1

    def flush(self, bits: Lanes) -> Lanes:
        """Subnormals become zeros of the same sign. The result may be `bits` itself."""
        exponents = bits & self._exponent_mask
        if np.count_nonzero(exponents) == bits.size:
            return bits
        return np.where(exponents, bits, bits & self.sign)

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


class _Native(Format):
    """A format that NumPy computes in."""

    def __init__(self, dtype: Any, nan: int) -> None:
        limits = np.finfo(dtype)
        super().__init__(limits.nexp, limits.nmant, int(limits.max.view(unsigned(limits.bits))), nan)
        self._dtype = limits.dtype

    def floats(self, bits: Lanes) -> Lanes:
        return bits.view(self._dtype)

    def nearest(self, result: Lanes) -> Lanes:
        bits = result.view(self.raw)
        invalid = np.isnan(result)
        if np.count_nonzero(invalid):
            bits[invalid] = self.nan
        return bits

    def round(self, x: Lanes, mode: str = "rn", finite: bool = False) -> Lanes:
        if mode == "rn" and not finite:
            return self.nearest(x.astype(self._dtype))
        return super().round(x, mode, finite)


class _Brain(Format):
    """bf16, the upper half of an f32."""

    def floats(self, bits: Lanes) -> Lanes:
        wide: Lanes = np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)
        return wide

    def nearest(self, result: Lanes) -> Lanes:
        wide = result.view(np.uint32)
        bits: Lanes = ((wide + 0x7FFF + (wide >> 16 & 1)) >> 16).astype(np.uint16)
        bits[np.isnan(result)] = self.nan
        return bits

    def round(self, x: Lanes, mode: str = "rn", finite: bool = False) -> Lanes:
        if mode == "rn" and not finite:
            # Going through f32 is harmless unless that step makes a tie.
            single = x.astype(np.float32)
            if not np.count_nonzero((single.view(np.uint32) << 16 == 1 << 31) & (single != x)):
                return self.nearest(single)
        return super().round(x, mode, finite)


F16 = _Native(np.float16, 0x7FFF)
BF16 = _Brain(8, 7, 0x7F7F, 0x7FFF)
F32 = _Native(np.float32, 0x7FFFFFFF)
F64 = _Native(np.float64, 0xFFF8000000000000)

_FORMATS = {
    "f16": F16,
    "bf16": BF16,
    "f32": F32,
    "f64": F64,
    "e4m3": Format(4, 3, 0x7E, 0x7F),
    "e5m2": Format(5, 2, 0x7B, 0x7F),
    # These have no NaN, and take their largest value for it.
    "e2m3": Format(2, 3, 0x1F, 0x1F),
    "e3m2": Format(3, 2, 0x1F, 0x1F),
    "e2m1": Format(2, 1, 0x7, 0x7),
}


def format_of(type_name: str) -> Format:
    return _FORMATS[element_of(type_name)]


def is_float(type_name: str) -> bool:
    return element_of(type_name) in _FORMATS


def flushing(compute: Compute, fmt: Format) -> Compute:
    """Flush the subnormals among a function's sources."""
    return lambda *sources: compute(*map(fmt.flush, sources))
