"""Fills `empty` buffers with values that fail their expectations."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ttlit.base.arrays import numeric
from ttlit.base.dtypes import DType
from ttlit.base.errors import BadTest
from ttlit.launch.arguments import Argument, Storage
from ttlit.launch.memory import Bytes
from ttlit.verdict.numbers import wrong_elements
from ttlit.workload.expectation import Expectation

# NaNs that no instruction makes, so that a NaN which the kernel wrote is not taken for poison.
_NANS = {
    "f16": 0xFEA5,
    "bf16": 0xFFE5,
    "f32": 0xFFE5A5A5,
    "f64": 0xFFFDA5A5A5A5A5A5,
    "f8E4M3FN": 0xFF,
    "f8E5M2": 0xFD,
    **dict.fromkeys(("f8E4M3FNUZ", "f8E5M2FNUZ"), 0x80),  # these have only one
}


def _candidates(dtype: DType) -> list[int]:
    """Bit patterns, best first: a recognizable one, then the type's extremes."""
    top = 256**dtype.size
    pattern = top // 255 * 0xA5
    if dtype.is_float:
        return [_NANS[dtype.name], pattern]
    return [pattern, top // 2 - 1, top // 2, 0, top - 1]


def poisoned(
    storages: Sequence[Storage], arguments: Sequence[Argument], expectations: Sequence[Expectation]
) -> list[Bytes]:
    """Each storage's bytes as the kernel will find them."""
    contents = [np.full_like(s.data, 0xA5) if s.is_empty else s.data for s in storages]
    for argument in reversed(arguments):
        if argument.view and storages[argument.view.storage].is_empty:
            argument.view.write_bits(contents[argument.view.storage], _candidates(argument.view.dtype)[0])
    for expectation in expectations:
        if storages[expectation.view.storage].is_empty:
            _defeat(expectation, contents[expectation.view.storage])
    return contents


def _defeat(expectation: Expectation, data: Bytes) -> None:
    view, reference, tolerance = expectation.view, expectation.reference, expectation.tolerance
    compared = np.True_ if expectation.uncompared is None else ~expectation.uncompared
    if view.dtype.is_float and not tolerance.bitwise and (view.bits(data) == _NANS[view.dtype.name]).all():
        # The usual case, and much cheaper.
        passing = np.broadcast_to(np.isnan(numeric(reference)), view.shape) & compared
    else:
        passing = ~wrong_elements(view.values(data), reference, tolerance) & compared
    for candidate in _candidates(view.dtype):
        if not passing.any():
            return
        view.write_bits(data, np.where(passing, candidate, view.bits(data)))
        passing = ~wrong_elements(view.values(data), reference, tolerance) & compared
    if passing.any():
        raise BadTest(
            f"with {tolerance}, every {view.dtype} value passes for `{expectation.subject}`; "
            "tighten the tolerance",
            expectation.line,
        )
