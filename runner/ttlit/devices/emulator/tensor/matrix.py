"""A matrix that a tensor core reads, and what it means for the result if parts of it are undefined."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ttlit.base.formats import F32, Format, Values
from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.registers import Data, Origin, Undefined, rearranged


class Matrix(NamedTuple):
    """A as [..., M, K], B as [..., N, K], or C as [..., M, N]. A C of f32 may hold its values as float32."""

    values: Values
    format: Format
    undefined: Undefined | None = None
    scales: Matrix | None = None  # one for each block of a row

    @staticmethod
    def of(data: Data, element: Format, codes: Callable[[Array], Array], is_b: bool = False) -> Matrix:
        """`codes` finds each element's bits in the data. BLAS is quicker if B is stored with K first."""
        bits, undefined = rearranged(data, codes)
        if is_b:
            return Matrix(element.values(bits.swapaxes(-1, -2)).swapaxes(-1, -2), element, undefined)
        return Matrix(element.values(bits), element, undefined)

    @staticmethod
    def of_sums(codes: Data, element: Format) -> Matrix:
        bits, undefined = codes
        return Matrix(F32.floats(bits) if element is F32 else element.values(bits), element, undefined)

    def times(self, factor: float) -> Matrix:
        return self if factor == 1 else self._replace(values=self.values * np.float64(factor))

    def arranged(self, move: Callable[[Array], Array]) -> Matrix:
        values, undefined = rearranged((self.values, self.undefined), move)
        return Matrix(values, self.format, undefined)

    def part(self, chosen: slice, axes: int) -> Matrix:
        """The values for some of a stack of products, which has that many axes."""
        values = self.values[chosen] if self.values.ndim == axes and len(self.values) > 1 else self.values
        return Matrix(values, self.format, None, self.scales and self.scales.part(chosen, axes))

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
