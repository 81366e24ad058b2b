"""Decides which elements are wrong."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttlit.base.arrays import Array, as_bits, dtype_of, numeric, rounded
from ttlit.workload.expectation import Tolerance

Mask = NDArray[np.bool_]
_CHUNK = 1 << 18


def widen(actual: Array, reference: Array) -> tuple[Array, Array]:
    """Both in a type that holds each exactly. Past 53 bits, that is the extended float."""
    dtypes = (actual.dtype, reference.dtype)
    long = any(d == np.longdouble or (d.kind in "iu" and d.itemsize == 8) for d in dtypes)
    wide = np.longdouble if long else np.float64
    return numeric(actual).astype(wide), numeric(reference).astype(wide)


def ulps(actual: Array, reference: Array) -> Array:
    """How many of `actual`'s values lie between it and the reference, once that is rounded to its type."""
    if actual.dtype.kind in "iu":
        return np.abs(np.subtract(*widen(actual, reference)))
    nearest = rounded(reference, dtype_of(actual))
    sign = 1 << (8 * actual.dtype.itemsize - 1)

    def ordinal(values: Array) -> Array:
        bits = as_bits(values)
        magnitude: Array = (bits & (sign - 1)).astype(np.longdouble if sign > 2**31 else np.float64)
        return np.where(bits & sign, -magnitude, magnitude)

    steps = np.abs(ordinal(actual) - ordinal(nearest))
    got, wanted = numeric(actual), numeric(nearest)
    # An infinity is not one step from the largest number, and a NaN is near nothing.
    return np.where(np.isfinite(got) & np.isfinite(wanted) | (got == wanted), steps, np.inf)


def wrong_elements(actual: Array, reference: Array, tolerance: Tolerance) -> Mask:
    if tolerance.derived:
        return tolerance.derived(actual)
    if tolerance.bitwise:
        return np.asarray(as_bits(actual) != as_bits(reference))
    wrong = np.empty(actual.size, np.bool_)
    flat: tuple[Any, Any] = (actual.reshape(-1), np.broadcast_to(reference, actual.shape).reshape(-1))
    with np.errstate(all="ignore"):
        for start in range(0, actual.size, _CHUNK):
            part = slice(start, start + _CHUNK)
            wrong[part] = _wrong(flat[0][part], flat[1][part], tolerance)
    return wrong.reshape(actual.shape)


def _wrong(actual: Array, reference: Array, tolerance: Tolerance) -> Mask | bool:
    if actual.dtype == reference.dtype and np.array_equal(as_bits(actual), as_bits(reference)):
        return False
    got, wanted = widen(actual, reference)
    right = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    if tolerance.atol or tolerance.rtol:
        error = np.abs(got - wanted)
        right |= np.isfinite(error) & (error <= tolerance.atol + tolerance.rtol * np.abs(wanted))
    if tolerance.ulp is not None:
        right |= ulps(actual, reference) <= tolerance.ulp
    return np.asarray(~right)
