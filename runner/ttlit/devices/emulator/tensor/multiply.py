"""D = A B + C, for every kind of tensor core instruction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttlit.devices.emulator.tensor.formats import Format, Values
from ttlit.devices.emulator.tensor.matrix import Data, Matrix, undefined_in_product
from ttlit.devices.emulator.tensor.rounding import Adder, exact_sum

_STORED: dict[str, Any] = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
_NAN = {"f16": 0x7FFF, "f32": 0x7FFFFFFF}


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
                total += c.values
        codes = self.encode(total)
        return codes, undefined_in_product(codes, a, b, c)

    def encode(self, total: Values) -> NDArray[Any]:
        if not self.result.is_float:
            if self.saturate:
                total = total.clip(-(2**31), 2**31 - 1)
            return total.astype(np.int64).astype(np.uint32)
        rounded = total.astype(_STORED[self.result.name])
        codes = rounded.view(f"<u{rounded.itemsize}")
        if self.result.name in _NAN and np.isnan(total.max()):
            codes[np.isnan(total)] = _NAN[self.result.name]
        return codes
