"""One value at one moment, as the interpreter gives it and as a device's threads held it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ttlit.base.arrays import Array
from ttlit.devices.interpreter.global_memory import address_of
from ttlit.devices.interpreter.gpu.storage import MemDesc
from ttlit.devices.interpreter.meaning import Reading
from ttlit.devices.interpreter.values import Tensor, element_of, unsigned
from ttlit.triage.observe.sites import Site


@dataclass(frozen=True)
class Moment:
    program: tuple[int, int, int]
    partition: str  # empty outside the partitions of a `ttg.warp_specialize`
    trips: tuple[tuple[str, int], ...]  # the name and value of each enclosing loop's index
    visit: int  # how often that program and partition had been here before

    def __str__(self) -> str:
        loops = [f"{f'%{name}' if name else 'index'} = {number}" for name, number in self.trips]
        visit = [f"iteration {self.visit}"] if self.trips or self.visit else []
        return ", ".join([f"program {self.program}", *filter(None, [self.partition]), *visit, *loops])


@dataclass(frozen=True, eq=False)
class Held:
    """A value's registers, or its places in memory. One element may have several copies."""

    bits: Array
    elements: Array  # the flat index of each
    threads: Array | None  # numbered through the CTAs of a cluster; None for memory


def elements_of(
    bases: Sequence[Sequence[Sequence[int]]], shape: tuple[int, ...], registers: int
) -> Array | None:
    """The flat index of the element at [CTA, warp, lane, register]. None if the counts differ."""
    steps = [[int(np.ravel_multi_index(tuple(base), shape)) for base in each] for each in bases]
    if registers != 1 << len(steps[0]):  # Triton may leave out those that only repeat others
        steps[0] = [step for step in steps[0] if step]
    if registers != 1 << len(steps[0]):
        return None
    # Sizes are powers of two, so the indices of the axes have bits of their own.
    spans = [
        functools.reduce(lambda a, step: np.concatenate([a, a ^ step]), each, np.zeros(1, int))
        for each in steps
    ]
    return np.asarray(functools.reduce(np.bitwise_xor, np.ix_(*spans[::-1])))


def storages_of(addresses: Array) -> Array:
    """Numbered from 1. An address may lie before its buffer."""
    return np.asarray((addresses + address_of(0) // 2) // address_of(0))


@dataclass(frozen=True, eq=False)
class Sample:
    site: Site
    moment: Moment
    meant: Tensor
    step: int  # how many operations had been executed
    view: MemDesc | None = None  # if it is in memory
    held: Held | None = None  # None if the device never came here

    @functools.cached_property
    def reading(self) -> Reading:
        data = self.meant.data
        return Reading.of(self.meant, element_of(self.site.value.type), data, np.zeros(data.shape, bool))

    @functools.cached_property
    def wrong_registers(self) -> Array:
        assert self.held
        reading, at = self.reading, self.held.elements
        if np.array_equal(self.held.bits, unsigned(reading.values).reshape(-1)[at]):
            return np.zeros(at.shape, bool)
        arrays: tuple[Array, ...] = (reading.values, reading.bound, reading.doubts, reading.unwritten)
        values, bound, doubts, unwritten = (array.reshape(-1)[at] for array in arrays)
        return Reading(values, bound, doubts, unwritten, reading.element).wrong(self.held.bits)

    @property
    def is_wrong(self) -> bool:
        return self.held is not None and bool(self.wrong_registers.any())

    def _spread(self, per_register: Array, fill: int = 0) -> Array:
        """Of an element's copies, a wrong one stands for it."""
        assert self.held
        whole = np.full(self.meant.data.size, fill, per_register.dtype)
        for chosen in (slice(None, None, -1), self.wrong_registers):
            whole[self.held.elements[chosen]] = per_register[chosen]
        return whole.reshape(self.meant.data.shape)

    @property
    def wrong(self) -> Array:
        return self._spread(self.wrong_registers)

    @property
    def owners(self) -> Array | None:
        assert self.held
        return None if self.held.threads is None else self._spread(self.held.threads, -1)

    @property
    def expected(self) -> Array:
        return self._numbers(unsigned(self.meant.data))

    @property
    def actual(self) -> Array:
        assert self.held
        return self._numbers(self._spread(self.held.bits))

    def _numbers(self, bits: Array) -> Array:
        element = self.reading.element
        if element.type.pointee:  # as offsets, in bytes, into the buffers that they are meant for
            return np.asarray(bits.view(np.int64) - storages_of(self.meant.data) * address_of(0))
        if not element.type.is_float:
            return bits.view(element.dtype) if element.size > 1 or element.type.bits > 1 else bits
        with np.errstate(all="ignore"):
            return element.format.values(bits).astype(np.float64 if element.size > 4 else np.float32)
