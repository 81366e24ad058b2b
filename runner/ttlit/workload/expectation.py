"""What a part of an output must be, and how closely."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from ttlit.base.arrays import Array
from ttlit.base.dtypes import DType
from ttlit.launch.arguments import View


@dataclass(frozen=True)
class Tolerance:
    """An element passes if it is equal, within `atol + rtol * |reference|`, or within `ulp` steps."""

    atol: float = 0.0
    rtol: float = 0.0
    ulp: float | None = None
    bitwise: bool = False
    # In place of all that: finds the elements outside the bounds that the interpreter derived.
    derived: Callable[[Array], Array] | None = None

    def __str__(self) -> str:
        if self.derived:
            return "what the IR allows a compiler"
        limits = [f"{name}={getattr(self, name):g}" for name in ("atol", "rtol") if getattr(self, name)]
        limits += [f"ulp={self.ulp:g}"] if self.ulp is not None else []
        return ", ".join(limits) or ("bit for bit" if self.bitwise else "exact")


@dataclass(frozen=True, eq=False)
class Expectation:
    subject: str
    line: int | None
    view: View
    reference: Array  # of the view's shape, or of no dimensions
    tolerance: Tolerance
    uncompared: Array | None = None  # a mask of the elements that the IR leaves undetermined
    unstored: Array | None = None  # a mask of those among them that it never writes, which must not change

    @property
    def compared(self) -> int:
        return math.prod(self.view.shape) - (0 if self.uncompared is None else int(self.uncompared.sum()))


def default_tolerance(dtype: DType) -> Tolerance:
    """The defaults of `torch.testing.assert_close`."""
    table = {"f16": (1e-5, 1e-3), "bf16": (1e-5, 1.6e-2), "f32": (1e-5, 1.3e-6), "f64": (1e-7, 1e-7)}
    return Tolerance(*table.get(dtype.name, (0.0, 0.0)))
