"""Describes wrong elements: how many, how far off, which are worst, and where they lie."""

from __future__ import annotations

from typing import Any

import numpy as np

from ttlit.base.arrays import Array, as_bits, numeric
from ttlit.verdict.numbers import Mask, ulps, widen
from ttlit.workload.expectation import Tolerance

_WORST = 5
_MAP_ROWS, _MAP_COLUMNS = 16, 64
_MEASURED = 1 << 22  # wrong elements at a time


def share(mask: Mask) -> str:
    count = int(np.count_nonzero(mask))
    return f"{count} of {mask.size} elements ({100 * count / mask.size:.3g}%)"


def element(name: str, flat: int, shape: tuple[int, ...]) -> str:
    if not shape:
        return name
    return f"{name}[{', '.join(map(str, np.unravel_index(flat, shape)))}]"


def number(value: Any, *, with_bits: bool = False) -> str:
    value = np.asarray(value)
    if value.dtype.kind in "iu":
        return str(value)
    text = str(value[()] if value.dtype.itemsize > 2 else np.float32(numeric(value)))
    return f"{text} (0x{int(as_bits(value)):0{2 * value.itemsize}x})" if with_bits else text


def describe(name: str, actual: Array, reference: Array, wrong: Mask, tolerance: Tolerance) -> list[str]:
    reference = np.broadcast_to(reference, actual.shape)
    everywhere = np.flatnonzero(wrong)
    largest, worst = np.zeros(3), list[tuple[float, int]]()
    not_finite = 0
    with np.errstate(all="ignore"):
        for start in range(0, everywhere.size, _MEASURED):
            where = everywhere[start : start + _MEASURED]
            got, wanted = actual.flat[where], reference.flat[where]
            wide_got, wide_wanted = widen(got, wanted)
            absolute = np.abs(wide_got - wide_wanted)
            errors = np.array([absolute, absolute / np.abs(wide_wanted), ulps(got, wanted)], np.float64)
            finite = np.isfinite(absolute)
            not_finite += int(np.count_nonzero(~finite))
            largest = np.fmax(largest, np.fmax.reduce(errors[:, finite], axis=1, initial=0))
            rank = np.where(finite, errors[0], np.inf)
            worst += [(-rank[i], int(where[i])) for i in np.argsort(-rank, kind="stable")[:_WORST]]

    lines = []
    if not_finite < everywhere.size:
        lines.append(
            f"largest error: {largest[0]:.6g} absolute, {largest[1]:.3g} relative, {largest[2]:.0f} ULP"
        )
    if not_finite:
        lines.append(f"{not_finite} of the wrong elements are NaN or infinite on one side")
    lines.append("worst elements:")
    for _, flat in sorted(worst)[:_WORST]:
        shown = [number(side.flat[flat], with_bits=tolerance.bitwise) for side in (actual, reference)]
        lines.append(f"  {element(name, flat, actual.shape)} is {shown[0]}, expected {shown[1]}")
    return lines + error_map(wrong)


def error_map(wrong: Mask) -> list[str]:
    if wrong.size < 2:
        return []
    grid = wrong.reshape(-1, wrong.shape[-1])
    steps = [-(-size // most) for size, most in zip(grid.shape, (_MAP_ROWS, _MAP_COLUMNS), strict=True)]
    starts = [np.arange(0, size, step) for size, step in zip(grid.shape, steps, strict=True)]
    counts = np.array([np.add.reduceat(grid[row : row + steps[0]].sum(0), starts[1]) for row in starts[0]])
    sizes = np.outer(*(np.diff([*at, size]) for at, size in zip(starts, grid.shape, strict=True)))
    marks = np.where(counts == 0, ".", np.where(counts == sizes, "#", "x"))

    cell = f"{steps[0]}x{steps[1]}" if wrong.ndim > 1 else str(steps[1])
    labels = [element("", int(row), wrong.shape[:-1])[1:-1] for row in starts[0]]
    width = max(map(len, labels))
    rows = [f"  {label:>{width}} |{''.join(row)}|" for label, row in zip(labels, marks, strict=True)]
    return [f"map of {list(wrong.shape)}, {cell} to a character (# all wrong, x some, . none):", *rows]
