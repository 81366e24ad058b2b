"""Puts samples into words, in a few lines whatever their size."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ttlit.base.arrays import Array
from ttlit.ir.model import Value
from ttlit.triage.observe.samples import Sample
from ttlit.verdict import mismatch

_SHOWN_ELEMENTS = 3
_SHOWN_RUNS = 6


def name_of(value: Value) -> str:
    return f"%{value.name}" if value.name else "buffer" if value.type.kind == "!ttg.memdesc" else "result"


def name_in(sample: Sample) -> str:
    """Memory goes by its allocation, as in `%ring[1]`."""
    if view := sample.view:
        return name_of(view.allocation.operation.results[0]) + view.path
    return name_of(sample.site.value)


def differences(sample: Sample) -> Iterator[str]:
    name, shape = name_in(sample), sample.site.value.type.shape
    actual, expected, owners = sample.actual, sample.expected, sample.owners
    unit = " bytes into its buffer" if sample.site.value.type.element.pointee else ""
    for flat in np.flatnonzero(sample.wrong)[:_SHOWN_ELEMENTS]:
        values = [mismatch.number(side.flat[flat]) + unit for side in (actual, expected)]
        place = mismatch.element(name, int(flat), shape)
        owner = "" if owners is None else f" (thread {owners.flat[flat]})"
        yield f"{place} is {values[0]}, expected {values[1]}{owner}"


def wrong_threads(sample: Sample) -> list[int]:
    assert sample.held
    threads = sample.held.threads
    return [] if threads is None else list(np.unique(threads[sample.wrong_registers]).tolist())


def runs(numbers: list[int]) -> str:
    """Such as `0-15, 32-47`."""
    parts = np.split(np.array(numbers), np.flatnonzero(np.diff(numbers) != 1) + 1)
    shown = [f"{part[0]}-{part[-1]}" if len(part) > 1 else str(part[0]) for part in parts[:_SHOWN_RUNS]]
    return ", ".join(shown) + (f", ... ({len(numbers)} in all)" if len(parts) > _SHOWN_RUNS else "")


def glance(values: Array) -> str:
    return " ".join(np.array2string(values.reshape(-1), threshold=8, edgeitems=3, precision=5).split())
