"""How tensor cores round.

They multiply exactly, line up the products and C under the largest exponent, cut each term off a fixed number
of bits below it, and add. An f32 result is then rounded toward zero, and an f16 result to nearest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttlit.base.formats import Format, Values
from ttlit.devices.emulator.tensor.matrix import Matrix

_NO_TERM = -4096  # the exponent of a zero, which takes no part in lining up
_LOWEST = -133  # smaller terms are lined up under this exponent


@dataclass(frozen=True)
class Adder:
    kept_bits: int  # of each term, below the largest exponent
    terms: int = 64  # products in one step; a deeper instruction chains steps
    result_bits: int = 23  # of an f32 result's fraction
    presummed: int = 1  # products that are summed exactly, and then lined up by their scales alone


HOPPER_ADDER = Adder(kept_bits=25)  # and Blackwell's
FP4_ADDER = Adder(kept_bits=35, presummed=16)


def _exponents(matrix: Matrix) -> NDArray[Any]:
    values, lowest = matrix.values, matrix.format.min_exponent
    own = np.where(values == 0, _NO_TERM, np.maximum(np.frexp(values)[1] - 1, lowest)).astype(np.int16)
    if matrix.scales is not None:
        own = own + matrix.per_element(_exponents(matrix.scales))
    return own


def _pairs(a: NDArray[Any], b: NDArray[Any], axes: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Views that broadcast to [K, ..., M, N], so that sums over K run over whole planes."""
    a, b = a[(None,) * (axes - a.ndim)], b[(None,) * (axes - b.ndim)]
    return np.moveaxis(a, -1, 0).copy()[..., :, None], np.moveaxis(b, -1, 0).copy()[..., None, :]


def exact_sum(a: Matrix, b: Matrix, c: Values | None, adder: Adder, result: Format) -> Values:
    """A B + C as the hardware has it: each value fits `result`, unless it overflows."""
    axes = max(each.values.ndim for each in (a, b, a.scales, b.scales) if each)
    axes = axes if c is None else max(axes, c.ndim)
    products = np.multiply(*_pairs(a.scaled(), b.scaled(), axes))
    if adder.presummed > 1 and a.scales and b.scales:
        products = products.reshape(-1, adder.presummed, *products.shape[1:]).sum(axis=1)
        exponents = np.add(*_pairs(_exponents(a.scales), _exponents(b.scales), axes))
        exponents = np.where(
            products == 0, _NO_TERM, exponents.repeat(len(products) // len(exponents), axis=0)
        )
    else:
        exponents = np.add(*_pairs(_exponents(a), _exponents(b), axes))
    total = np.zeros(products.shape[1:]) if c is None else c
    for start in range(0, len(products), adder.terms):
        step = slice(start, start + adder.terms)
        total = _add(products[step], exponents[step], total, adder, result)
    return total


def _add(products: Values, exponents: NDArray[Any], c: Values, adder: Adder, result: Format) -> Values:
    largest = np.maximum(exponents.max(axis=0), _exponents(Matrix(c, result))).clip(_LOWEST, None)
    unit = np.ldexp(1.0, largest - adder.kept_bits)
    # Infinities and NaNs pass through these steps as they do through an IEEE sum.
    total = (np.trunc(products / unit).sum(axis=0) + np.trunc(c / unit)) * unit
    if result.name == "f16":
        rounded = total.astype(np.float16).astype(np.float64)
    else:
        last_place = np.ldexp(
            1.0, np.maximum(np.frexp(total)[1] - 1, result.min_exponent) - adder.result_bits
        )
        rounded = (np.trunc(total / last_place) * last_place).astype(np.float32).astype(np.float64)
    return np.where(rounded == 0, 0.0, rounded)  # a zero result is positive
