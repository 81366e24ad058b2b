"""The element types that tensor cores multiply."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    bits: int
    exponent_bits: int = 0  # none for integers

    @property
    def is_float(self) -> bool:
        return self.exponent_bits > 0

    @property
    def min_exponent(self) -> int:
        """The exponent of the smallest normal number, which subnormal numbers share."""
        return 2 - (1 << self.exponent_bits - 1)

    def values(self, codes: NDArray[Any]) -> Values:
        """The numbers that these bit patterns stand for. A float64 holds each exactly."""
        if self.bits <= 16:
            return _table(self).take(codes)
        if self.name == "tf32":  # tensor cores ignore the low bits; they do not round
            codes = codes & np.uint32(0xFFFFE000)
        stored = {"f64": np.float64, "s32": np.int32}.get(self.name, np.float32)
        return codes.view(stored).astype(np.float64)

    def split(self, packed: NDArray[Any], bytewise: bool = False) -> NDArray[Any]:
        """The bit patterns packed along the last axis, lowest bits first.

        With `bytewise`, a narrower element has a byte of its own, with its sign in bit 5.
        """
        if self.bits >= 8:
            return packed.view(f"<u{self.bits // 8}")
        data = packed.view(np.uint8)
        if bytewise:
            return (data & 0x3F) >> 6 - self.bits
        if self.bits == 4:
            return np.stack([data & 15, data >> 4], axis=-1).reshape(*data.shape[:-1], -1)
        bits = np.unpackbits(data, axis=-1, bitorder="little").reshape(*data.shape[:-1], -1, self.bits)
        return np.packbits(bits, axis=-1, bitorder="little")[..., 0]


FORMATS = {
    name: Format(name, bits, exponent_bits)
    for name, bits, exponent_bits in (
        ("f64", 64, 11),
        ("f32", 32, 8),
        ("tf32", 32, 8),
        ("f16", 16, 5),
        ("bf16", 16, 8),
        ("e4m3", 8, 4),
        ("e5m2", 8, 5),
        ("e3m2", 6, 3),
        ("e2m3", 6, 2),
        ("e2m1", 4, 2),
        ("ue8m0", 8, 8),
        ("ue4m3", 8, 4),
        ("s32", 32, 0),
        ("s8", 8, 0),
        ("u8", 8, 0),
        ("s4", 4, 0),
        ("u4", 4, 0),
        ("b1", 1, 0),
    )
}


@cache
def _table(element: Format) -> Values:
    codes = np.arange(1 << element.bits)
    sign = codes >> element.bits - 1
    if not element.is_float:
        signed = element.name.startswith("s")
        return (codes - signed * (sign << element.bits)).astype(np.float64)
    if element.name == "ue8m0":
        return np.where(codes == 255, np.nan, np.ldexp(1.0, codes - 127))
    fraction_bits = element.bits - 1 - element.exponent_bits
    top = (1 << element.exponent_bits) - 1
    exponent, fraction = codes >> fraction_bits & top, codes & (1 << fraction_bits) - 1
    significand = fraction + ((exponent > 0) << fraction_bits)
    table: Values = np.ldexp(
        significand * 1.0, np.maximum(exponent - 1, 0) + element.min_exponent - fraction_bits
    )
    if element.name in ("f16", "bf16", "e5m2"):
        table[exponent == top] = np.where(fraction[exponent == top], np.nan, np.inf)
    elif element.name.endswith("e4m3"):
        table[codes & 0x7F == 0x7F] = np.nan
    return table if element.name == "ue4m3" else np.where(sign, -table, table)
