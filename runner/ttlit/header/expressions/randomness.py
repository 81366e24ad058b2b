"""Random numbers that are the same on every machine.

They use PCG64's raw bits, which NumPy keeps stable, and only operations that IEEE 754 rounds exactly.
"""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.typing import NDArray


class Stream:
    def __init__(self, seed: int, name: str) -> None:
        digest = hashlib.sha256(f"{seed}:{name}".encode()).digest()
        self._generator = np.random.PCG64(int.from_bytes(digest[:16], "little"))

    def bits(self, count: int) -> NDArray[np.uint64]:
        return np.asarray(self._generator.random_raw(count), np.uint64)

    def uniform(self, count: int, precision: int = 53) -> NDArray[np.float64]:
        """Multiples of 2**-precision in [0, 1), so that a narrow type cannot round them up to 1."""
        return (self.bits(count) >> np.uint64(64 - precision)).astype(np.float64) * 2.0**-precision

    def integers(self, count: int, low: int, high: int) -> NDArray[np.uint64]:
        """Values in [low, high), modulo 2**64."""
        bits = self.bits(count)
        if high - low < 2**64:
            bits %= np.uint64(high - low)
        return bits + np.uint64(low % 2**64)

    def normal(self, count: int) -> NDArray[np.float64]:
        """Marsaglia's polar method."""
        found, missing = [], count
        while missing > 0:
            points = self.uniform(2 * (missing * 2 // 3 + 8)).reshape(-1, 2) * 2 - 1
            radius = points[:, 0] * points[:, 0] + points[:, 1] * points[:, 1]
            inside = (radius > 0) & (radius < 1)
            radius = radius[inside]
            found.append((points[inside] * np.sqrt(-2 * _log(radius) / radius)[:, None]).ravel())
            missing -= found[-1].size
        return np.concatenate(found)[:count] if found else np.empty(0)


def _log(x: NDArray[np.float64]) -> NDArray[np.float64]:
    """By series, because the last bit of a library's logarithm depends on the machine."""
    mantissa, exponent = np.frexp(x)
    low = mantissa < 0.7071067811865476
    mantissa *= 1 + low
    z = (mantissa - 1) / (mantissa + 1)
    square, series = z * z, np.zeros_like(z)
    for odd in range(15, 0, -2):
        series *= square
        series += 1 / odd
    return np.asarray(2 * z * series + (exponent - low) * 0.6931471805599453)
