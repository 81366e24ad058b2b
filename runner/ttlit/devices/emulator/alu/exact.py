"""Correct rounding in every mode, from float64 arithmetic that only rounds to nearest."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from ttlit.base.formats import Array


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Knuth's rounded sum and its error."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's rounded product and its error, where nothing overflows or underflows."""
    a_scaled, b_scaled = a * (2.0**27 + 1), b * (2.0**27 + 1)
    a_high, b_high = a_scaled - (a_scaled - a), b_scaled - (b_scaled - b)
    a_low, b_low = a - a_high, b - b_high
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def sum_to_odd(a: Array, b: Array, mode: str = "rn") -> Array:
    """The sum, with its last bit set if it is inexact: a narrower format then rounds it correctly.

    `mode` only decides the sign of a zero.
    """
    if mode == "rm":
        return -sum_to_odd(-a, -b)
    total, error = _two_sum(a, b)
    inexact = np.abs(error) > 0
    if not np.count_nonzero(inexact):
        return total
    rounded_away = inexact & (np.signbit(error) != np.signbit(total))
    odd: Array = ((total.view(np.int64) - rounded_away) | inexact).view(np.float64)
    return odd


def integer_to_odd(a: Array) -> Array:
    """Integers as float64, rounded to odd."""
    if a.itemsize < 8:
        return a.astype(np.float64)
    return sum_to_odd((a >> 32) * 2.0**32, (a & 0xFFFFFFFF).astype(np.float64))


def integer_to_f64(a: Array, mode: str) -> Array:
    if a.itemsize < 8 or mode == "rn":
        return a.astype(np.float64)
    return _redirect(*_two_sum((a >> 32) * 2.0**32, (a & 0xFFFFFFFF).astype(np.float64)), mode)


def _redirect(nearest: Array, error: Array, mode: str) -> Array:
    """Round in `mode`, given the nearest float64 and the side of it on which the exact value lies."""
    if mode == "rn":
        return nearest
    if mode == "rz":
        return np.where(np.sign(error) * np.sign(nearest) < 0, np.nextafter(nearest, 0), nearest)
    direction = 1 if mode == "rp" else -1
    return np.where(error * direction > 0, np.nextafter(nearest, direction * np.inf), nearest)


def _nearest_and_side(exact: Fraction) -> tuple[float, int]:
    try:
        nearest = float(exact)
    except OverflowError:
        return (math.inf, -1) if exact > 0 else (-math.inf, 1)
    return nearest, (exact > nearest) - (exact < nearest)


def fma_f64(a: Array, b: Array, c: Array, mode: str) -> Array:
    """Boldo and Melquiond's emulation, with rational arithmetic at the ends of the range."""
    if mode == "rm":
        return -fma_f64(-a, b, -c, "rp")
    product, product_error = _two_product(a, b)
    total, total_error = _two_sum(product, c)
    rest = sum_to_odd(total_error, product_error)
    nearest, error = _two_sum(total, rest)
    nearest = np.where(rest == 0, total, nearest)  # keeps the sign of a zero
    doubtful = ~np.isfinite(error) | (np.abs(product) < 2.0**-900)
    if np.count_nonzero(doubtful):
        finite_product = np.isfinite(a) & np.isfinite(b)
        trivial = ~(finite_product & np.isfinite(c)) | (a == 0) | (b == 0)
        nearest[trivial] = np.where(finite_product & np.isinf(c), c, total)[trivial]
        error[trivial] = 0
        for lane in np.flatnonzero(doubtful & ~trivial).tolist():
            exact = Fraction(a.item(lane)) * Fraction(b.item(lane)) + Fraction(c.item(lane))
            nearest.flat[lane], error.flat[lane] = _nearest_and_side(exact)
    return _redirect(nearest, error, mode)


def divide_f64(a: Array, b: Array, mode: str) -> Array:
    nearest: Array = a / b
    if mode == "rn":
        return nearest
    side = np.zeros_like(nearest)
    for lane in np.flatnonzero(np.isfinite(a) & np.isfinite(b) & (b != 0)).tolist():
        side.flat[lane] = _nearest_and_side(Fraction(a.item(lane)) / Fraction(b.item(lane)))[1]
    return _redirect(nearest, side, mode)


def sqrt_f64(a: Array, mode: str) -> Array:
    nearest: Array = np.sqrt(a)
    if mode == "rn":
        return nearest
    side = np.zeros_like(nearest)
    for lane in np.flatnonzero(np.isfinite(nearest)).tolist():
        square = Fraction(nearest.item(lane)) ** 2
        side.flat[lane] = (a.item(lane) > square) - (a.item(lane) < square)
    return _redirect(nearest, side, mode)
