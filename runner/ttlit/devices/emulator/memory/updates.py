"""What an atomic does to memory. Those that share an address take their turns in ascending order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ttlit.devices.emulator import alu
from ttlit.devices.emulator.lanes import Array

OWN_OPERATIONS: dict[str, Callable[..., Any]] = {
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where((old == expected).all(axis=1, keepdims=True), new, old),
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1).astype(old.dtype),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


@dataclass(frozen=True, eq=False)
class Update:
    """Its arrays have a row of bytes for each address."""

    combine: Callable[..., Array]  # the new elements, from the old ones and the operands
    dtype: np.dtype[Any]
    sums: bool  # of integers

    def __call__(self, old: Array, *operands: Array) -> Array:
        new = self.combine(*(np.ascontiguousarray(each).view(self.dtype) for each in (old, *operands)))
        return np.ascontiguousarray(new).view(np.uint8)

    def in_turn(self, addresses: Array, before: Array, inputs: list[Array]) -> tuple[Array, Array]:
        """What each one reads, and what its address holds in the end."""
        if len(addresses) <= 1024 and len(set(addresses.tolist())) == len(addresses):
            return before, self(before, *inputs)
        order = np.argsort(addresses, kind="stable")
        starts = np.flatnonzero(np.diff(addresses[order], prepend=-1))
        counts = np.diff(starts, append=len(order))
        if self.sums:
            terms = inputs[0].take(order, axis=0).view(self.dtype)
            earlier = np.cumsum(terms, axis=0, dtype=terms.dtype) - terms
            first = before.take(order[starts], axis=0).view(self.dtype)
            earlier += np.repeat(first - earlier.take(starts, axis=0), counts, axis=0)
            seen, current = earlier.view(np.uint8), (earlier + terms).take(starts + counts - 1, axis=0)
            served, places = order, np.arange(len(starts)).repeat(counts)
        else:
            # With the busiest addresses first, each turn works on the front of one array.
            busiest = np.argsort(-counts, kind="stable")
            widths = len(counts) - np.cumsum(np.bincount(counts))[:-1]
            ends = np.cumsum(widths)
            places = np.arange(len(order)) - (ends - widths).repeat(widths)
            served = order[starts[busiest][places] + np.arange(len(widths)).repeat(widths)]
            inputs = [each.take(served, axis=0) for each in inputs]
            seen, current = np.empty_like(before), before.take(served[: len(counts)], axis=0)
            for width, end in zip(widths.tolist(), ends.tolist(), strict=True):
                seen[end - width : end] = current[:width]
                current[:width] = self(current[:width], *(each[end - width : end] for each in inputs))
        back = np.empty_like(served)
        back[served] = np.arange(len(served))
        return seen.take(back, axis=0), current.view(np.uint8).take(places[back], axis=0)


@cache
def update_of(
    name: str, type_name: str, dtype: np.dtype[Any], flushes: bool, in_shared: bool = False
) -> Update:
    """For atomics and for the copy engine."""
    if name in OWN_OPERATIONS:
        return Update(OWN_OPERATIONS[name], dtype, False)
    operation = alu.decode(name, ("ftz", type_name) if flushes else (type_name,), 1, 2)
    assert operation is not None
    compute = operation.compute
    keeps_nans = type_name == "f64" and not in_shared  # the L2 cache hands on even a signalling one as it is

    def combine(old: Array, new: Array) -> Array:
        result: Array = compute(new.ravel(), old.ravel()).reshape(old.shape)
        if keeps_nans:
            for source in (old, new):
                np.copyto(result, source, where=np.isnan(source.view(np.float64)))
        return result

    return Update(combine, dtype, name == "add" and type_name[0] in "us")
