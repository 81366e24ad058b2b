"""The form in which a register-to-register instruction is handed to the interpreter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Operation:
    """A pure function of lanes.

    `sources` and `results` give each operand's PTX type ("s32", "f16x2", "pred", ...), with vector
    operands and `p|q` flattened. `compute` takes one contiguous array per source, all of one shape,
    holding raw bits as unsigned integers of exactly that type's width (bool for "pred"). It returns
    arrays of the same kind: one, or a tuple for several results. It never changes its arguments,
    and runs with NumPy's floating-point warnings off.
    """

    sources: tuple[str, ...]
    results: tuple[str, ...]
    compute: Callable[..., Any]
    reads_carry: bool = False  # the carry flag is one more "pred" source, last
    writes_carry: bool = False  # the carry flag is one more "pred" result, last
