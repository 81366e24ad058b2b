"""Tensor descriptors. What lies outside the tensor reads as padding, and is not written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ttlit.base.formats import F32, TF32
from ttlit.base.targets import CUDA, Target
from ttlit.devices.interpreter.bounds import Interval, rounded
from ttlit.devices.interpreter.doubts import UNDETERMINED, Cause
from ttlit.devices.interpreter.operations import atomics
from ttlit.devices.interpreter.operations.pointers import CACHE_HINTS, window
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Element, Tensor, element_of
from ttlit.ir.types import Type

_ALIGNMENT = 16
_OVERHANG = Cause(UNDETERMINED, "the rest of the 16 bytes in which a descriptor's row ends")
REDUCTIONS = dict(enumerate(("add", "min", "max", "inc", "dec", "and", "or", "xor"), 1))


def _has_tma(target: Target) -> bool:
    return target.has_descriptors and target.backend == CUDA


@dataclass(frozen=True)
class Descriptor:
    base: int
    shape: Sequence[int]
    strides: Sequence[int]  # in elements
    pads_with_nan: bool = False
    rounds_to_tf32: bool = False
    is_enabled: bool = True  # AMD's can switch its copies off

    def window(
        self, task: Task, coordinates: Sequence[Any], element: Element
    ) -> tuple[Tensor, Tensor | None]:
        """`coordinates` has an array for each axis."""
        if min(self.shape) < 1 and _has_tma(task.run.target):
            raise task.undefined(f"a descriptor of shape {list(self.shape)} is used; TMA has no empty axes")
        return window(self.base, self.shape, self.strides, coordinates, element.size)

    def load(self, task: Task, coordinates: Sequence[Any], element: Element) -> Tensor:
        padding = element.filled((1,), np.nan if self.pads_with_nan else 0)
        value = task.run.memory.load(task, *self.window(task, coordinates, element), padding, element)
        if self.rounds_to_tf32 and element.type.text == "f32":
            return rounded(Interval.of(value, F32), TF32, value.doubt, task.line)
        return value

    def store(self, task: Task, coordinates: Sequence[Any], value: Tensor, element: Element) -> None:
        pointers, inside = self.window(task, coordinates, element)
        task.run.memory.store(task, pointers, inside, value.reshaped(pointers.data.shape), element)
        self._overhang(task, coordinates, element)

    def _overhang(self, task: Task, coordinates: Sequence[Any], element: Element) -> None:
        """TMA writes the whole of the 16 bytes in which a row ends."""
        *outer, columns = coordinates
        extra = -self.shape[-1] % (_ALIGNMENT // element.size)
        if extra and _has_tma(task.run.target):
            beyond = columns[(columns >= self.shape[-1]) & (columns < self.shape[-1] + extra)]
            pointers, inside = window(
                self.base, [*self.shape[:-1], None], self.strides, [*outer, beyond], element.size
            )
            addresses = pointers.data if inside is None else pointers.data[inside.data]
            task.run.memory.doubt(addresses, element, _OVERHANG.at(task.line))

    def reduce(self, task: Task, coordinates: Sequence[Any], value: Tensor, kind: str, type_: Type) -> None:
        """`kind` is one of REDUCTIONS. The descriptor's `type_` has the sign of its integers."""
        element = element_of(type_)
        pointers, inside = self.window(task, coordinates, element)
        kind = f"u{kind}" if kind in ("min", "max") and type_.element.text.startswith("u") else kind
        atomics.update(
            task, kind, pointers, inside, [value.reshaped(pointers.data.shape)], element, is_used=False
        )
        self._overhang(task, coordinates, element)


def block_at(task: Task, type_: Type, indices: Sequence[Tensor]) -> list[Any]:
    """The coordinates of the block of a descriptor's `type_` that starts at these indices."""
    return [
        task.number(at, "an address") + np.arange(size) for at, size in zip(indices, type_.shape, strict=True)
    ]


def rows_at(task: Task, type_: Type, rows: Tensor, column: Tensor) -> list[Any]:
    """The coordinates of a gather or a scatter."""
    if rows.doubt is not None:
        task.number(Tensor(rows.data[:1], None, rows.doubt.max()), "an address")
    return [rows.data.astype(np.int64), task.number(column, "an address") + np.arange(type_.shape[-1])]


def described(task: Task, descriptor: Any) -> Descriptor:
    if not isinstance(descriptor, Descriptor):
        raise task.undefined("a descriptor that is poison is used")
    return descriptor


def check_alignment(task: Task, base: int, strides: Sequence[int], size: int) -> None:
    starts = (base, *(stride * size for stride in strides[:-1]))
    if strides[-1] != 1 or any(at % _ALIGNMENT for at in starts):
        raise task.undefined(
            f"a descriptor needs a last stride of 1, and its base and other strides in multiples of "
            f"{_ALIGNMENT} bytes; this one has strides {strides}, and starts "
            f"{base % _ALIGNMENT} bytes past a multiple"
        )


@means("tt.make_tensor_descriptor")
def _make(site: Site) -> Compute:
    pads_with_nan, size = site.choice("padding", {1: False, 2: True}, 1), site.result().size

    def compute(task: Task, *operands: Tensor) -> Descriptor:
        base, *rest = (task.number(each, "an address") for each in operands)
        shape, strides = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        if _has_tma(site.code.target):
            check_alignment(task, base, strides, size)
        return Descriptor(base, shape, strides, pads_with_nan)

    return compute


@means("tt.descriptor_load", "tt.descriptor_gather", ignoring=CACHE_HINTS)
def _load(site: Site) -> Compute:
    type_, element = site.operation.operands[0].type, site.result()

    def compute(task: Task, descriptor: Any, *at: Tensor) -> Tensor:
        coordinates = rows_at(task, type_, *at) if "gather" in site.name else block_at(task, type_, at)
        return described(task, descriptor).load(task, coordinates, element).reshaped(site.shape)

    return compute


@means("tt.descriptor_store")
def _store(site: Site) -> Compute:
    type_, element = site.operation.operands[0].type, site.operand(1)
    return lambda task, descriptor, value, *at: described(task, descriptor).store(
        task, block_at(task, type_, at), value, element
    )


@means("tt.descriptor_scatter")
def _scatter(site: Site) -> Compute:
    type_, element = site.operation.operands[0].type, site.operand(3)
    return lambda task, descriptor, rows, column, value: described(task, descriptor).store(
        task, rows_at(task, type_, rows, column), value, element
    )


@means("tt.descriptor_reduce")
def _reduce(site: Site) -> Compute:
    type_, kind = site.operation.operands[0].type, site.choice("kind", REDUCTIONS)
    return lambda task, descriptor, value, *at: described(task, descriptor).reduce(
        task, block_at(task, type_, at), value, kind, type_
    )
