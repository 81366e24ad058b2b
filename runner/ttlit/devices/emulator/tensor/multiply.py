"""D = A B + C, for every kind of tensor core instruction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttlit.base.formats import F64, Float, Format, Values
from ttlit.devices.emulator.registers import Data
from ttlit.devices.emulator.tensor.matrix import Matrix, undefined_in_product
from ttlit.devices.emulator.tensor.rounding import Adder, exact_sum


@dataclass(frozen=True)
class Arithmetic:
    """How one instruction sums."""

    result: Format
    adder: Adder
    saturate: bool = False

    def multiply(self, a: Matrix, b: Matrix, c: Matrix | None, exact: bool) -> Data:
        """The bit patterns of D.

        Unless `exact`, it sums in float64 and rounds once, so that BLAS's order of terms hardly ever shows.
        """
        if exact and self.result.is_float:
            total = exact_sum(a, b, None if c is None else c.values, self.adder, self.result)
        else:
            total = a.scaled() @ b.scaled().swapaxes(-1, -2)
            if c is not None:
                total = total + c.values
        codes = self.encode(total)
        return codes, undefined_in_product(codes, a, b, c)

    def encode(self, total: Values) -> NDArray[Any]:
        if isinstance(self.result, Float):
            return total.view(np.uint64) if self.result is F64 else self.result.round(total)
        if self.saturate:
            total = total.clip(-(2**31), 2**31 - 1)
        return total.astype(np.int64).astype(np.uint32)
