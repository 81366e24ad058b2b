"""D = A B + C, for every kind of tensor core instruction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttlit.base.formats import F32, F64, Float, Format, Values
from ttlit.devices.emulator.registers import Data
from ttlit.devices.emulator.tensor.matrix import Matrix, undefined_in_product
from ttlit.devices.emulator.tensor.rounding import Adder, exact_sum

_SUMS_AT_ONCE = 1 << 15  # so that they stay in the cache until they are rounded


@dataclass(frozen=True)
class Arithmetic:
    """How one instruction sums."""

    result: Format
    adder: Adder
    saturate: bool = False

    def multiply(
        self, a: Matrix, b: Matrix, c: Matrix | None, exact: bool, into: NDArray[Any] | None = None
    ) -> Data:
        """The bit patterns of D. They go `into` that array, which may be C's own, if they fit it.

        Unless `exact`, it sums in float64 and rounds once, so that BLAS's order of terms hardly ever shows.
        """
        stacks = {each.values.shape[:-2] for each in (a, b, c, a.scales, b.scales) if each}
        stack = np.broadcast_shapes(*stacks) if len(stacks) > 1 else stacks.pop()
        shape = (*stack, a.values.shape[-2], b.values.shape[-2])
        codes = into if into is not None and into.shape == shape else np.empty(shape, self.result.raw)
        if codes.size <= _SUMS_AT_ONCE or not stack:
            self._fill(codes, a, b, c, exact)
        else:
            axes, step = codes.ndim, max(_SUMS_AT_ONCE // codes[0].size, 1)
            for start in range(0, len(codes), step):
                part = slice(start, start + step)
                self._fill(
                    codes[part], a.part(part, axes), b.part(part, axes), c and c.part(part, axes), exact
                )
        return codes, undefined_in_product(codes, a, b, c)

    def _fill(self, codes: NDArray[Any], a: Matrix, b: Matrix, c: Matrix | None, exact: bool) -> None:
        sums = None if c is None else c.values.astype(np.float64, copy=False)
        if exact and self.result.is_float:
            total = exact_sum(a, b, sums, self.adder, self.result)
        else:
            total = a.scaled() @ b.scaled().swapaxes(-1, -2)
            if sums is not None:
                total = np.add(total, sums, out=total if total.shape == codes.shape else None)
        if self.result is F32:  # the usual case is rounded straight into its place
            F32.floats(codes)[...] = total
            F32.nearest(F32.floats(codes))
        else:
            codes[...] = self.encode(total)

    def encode(self, total: Values) -> NDArray[Any]:
        if isinstance(self.result, Float):
            return total.view(np.uint64) if self.result is F64 else self.result.round(total)
        if self.saturate:
            total = total.clip(-(2**31), 2**31 - 1)
        return total.astype(np.int64).astype(np.uint32)
