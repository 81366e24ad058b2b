"""A matrix that a tensor core reads, and what it means for the result if parts of it are undefined."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ttlit.base.formats import Format, Values
from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.registers import Data, Origin, Undefined, rearranged


class Matrix(NamedTuple):
    """A as [..., M, K], B as [..., N, K], or C as [..., M, N]."""

    values: Values
    format: Format
    undefined: Undefined | None = None
    scales: Matrix | None = None  # one for each block of a row

    @staticmethod
    def of(data: Data, element: Format, codes: Callable[[Array], Array]) -> Matrix:
        """`codes` finds each element's bits in the data."""
        bits, undefined = rearranged(data, codes)
        return Matrix(element.values(bits), element, undefined)

    def times(self, factor: float) -> Matrix:
        return self if factor == 1 else self._replace(values=self.values * factor)

    def select(self, rows: Array) -> Matrix:
        values, undefined = rearranged((self.values, self.undefined), lambda each: each.take(rows, axis=-2))
        return Matrix(values, self.format, undefined)

    def per_element(self, per_block: Array) -> Array:
        return per_block.repeat(self.values.shape[-1] // per_block.shape[-1], axis=-1)

    def scaled(self) -> Values:
        if self.scales is None:
            return self.values
        scaled: Values = self.values * self.per_element(self.scales.values)
        return scaled


def stacked(first: Matrix, second: Matrix) -> Matrix:
    values = np.concatenate(np.broadcast_arrays(first.values, second.values), axis=-2)
    undefined = first.undefined or second.undefined
    if undefined is not None:
        parts = [each.undefined.bits if each.undefined else 0 * undefined.bits for each in (first, second)]
        undefined = Undefined(np.concatenate(parts, axis=-2), undefined.origin)
    return Matrix(values, first.format, undefined)


def undefined_in_product(codes: Array, a: Matrix, b: Matrix, c: Matrix | None) -> Undefined | None:
    """An undefined element or scale spoils the whole row or column of the result that it goes into."""
    spoiled: list[tuple[Array, Origin]] = []
    for matrix, along in ((a, -1), (a.scales, -1), (b, -2), (b.scales, -2)):
        if matrix and matrix.undefined:
            spoiled.append((np.expand_dims(matrix.undefined.bits.any(-1), along), matrix.undefined.origin))
    if c and c.undefined:
        spoiled.append((c.undefined.bits != 0, c.undefined.origin))
    spoiled = [(flags, origin) for flags, origin in spoiled if flags.any()]
    if not spoiled:
        return None
    bits = np.zeros_like(codes)
    for flags, _ in spoiled:
        bits |= -flags.astype(codes.dtype)
    return Undefined(bits, spoiled[0][1])
