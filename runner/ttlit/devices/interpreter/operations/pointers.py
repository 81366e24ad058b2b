"""Loads and stores through pointers and block pointers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.doubts import gravest
from ttlit.devices.interpreter.operations import atomics
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor, element_of, signed
from ttlit.ir.types import Type

CACHE_HINTS = "cache evict cachePolicy"


def _pointee(site: Site) -> Type:
    pointee = site.operation.operands[0].type.element.pointee
    assert pointee
    return pointee


@means("tt.addptr", is_pure=True)
def _add(site: Site) -> Compute:
    size = element_of(_pointee(site)).size

    def compute(task: Task, pointers: Tensor, offsets: Tensor) -> Tensor:
        moved = pointers.data + np.multiply(signed(offsets.data), size, dtype=np.int64)
        return Tensor(moved, None, gravest(pointers.doubt, offsets.doubt))

    return compute


def window(
    base: int, shape: Sequence[int | None], strides: Sequence[int], coordinates: Sequence[Any], size: int
) -> tuple[Tensor, Tensor | None]:
    """The pointers to a strided tensor's elements at all combinations of coordinates, and which are inside.

    An axis whose extent is None is not checked.
    """
    addresses: Any = base
    inside: Any = None
    for along, extent, stride in zip(np.ix_(*coordinates), shape, strides, strict=True):
        addresses = addresses + along * np.int64(stride) * size
        if extent is not None and not (fits := (along >= 0) & (along < extent)).all():
            inside = fits if inside is None else inside & fits
    return Tensor(addresses), None if inside is None else Tensor(inside).spread(addresses.shape)


@dataclass(frozen=True)
class _BlockPointer:
    base: int
    shape: Sequence[int]
    strides: Sequence[int]
    offsets: Sequence[int]

    def window(self, block: Type, checked: Sequence[int]) -> tuple[Tensor, Tensor | None]:
        coordinates = [at + np.arange(size) for at, size in zip(self.offsets, block.shape, strict=True)]
        shape = [extent if axis in checked else None for axis, extent in enumerate(self.shape)]
        return window(self.base, shape, self.strides, coordinates, element_of(block).size)


@means("tt.make_tensor_ptr", ignoring="order")
def _make_block_pointer(site: Site) -> Compute:
    def compute(task: Task, *operands: Tensor) -> _BlockPointer:
        base, *rest = (task.number(each, "an address") for each in operands)
        rank = len(rest) // 3
        return _BlockPointer(base, rest[:rank], rest[rank : 2 * rank], rest[2 * rank :])

    return compute


@means("tt.advance")
def _advance(site: Site) -> Compute:
    def compute(task: Task, pointer: _BlockPointer, *steps: Tensor) -> _BlockPointer:
        moves = zip(pointer.offsets, steps, strict=True)
        return replace(pointer, offsets=[at + task.number(step, "an address") for at, step in moves])

    return compute


@means("tt.load", "tt.atomic_load", ignoring=f"{CACHE_HINTS} sem scope")
def _load(site: Site) -> Compute:
    pointee, element, checked = _pointee(site), site.result(), site.attribute("boundaryCheck", ())
    polls = site.attribute("isVolatile", site.name == "tt.atomic_load")
    padding = site.choice("padding", {None: None, 1: 0.0, 2: np.nan})
    filler = element.filled((1,), padding or 0, doubts.MASKED.at(site.line) if padding is None else None)

    def compute(task: Task, pointers: Any, mask: Tensor | None = None, other: Tensor = filler) -> Tensor:
        if pointee.is_tensor:
            pointers, mask = pointers.window(pointee, checked)
        if polls:
            task.note_poll()
        value = task.run.memory.load(task, pointers, mask, other, element)
        return value.doubting(doubts.ATOMIC_ORDER.at(site.line)) if polls and task.run.is_rerun else value

    return compute


@means("tt.store", "tt.atomic_store", ignoring=f"{CACHE_HINTS} sem scope ignore_cta")
def _store(site: Site) -> Compute:
    pointee, element, checked = _pointee(site), site.operand(1), site.attribute("boundaryCheck", ())

    def compute(task: Task, pointers: Any, value: Tensor, mask: Tensor | None = None) -> None:
        if pointee.is_tensor:
            pointers, mask = pointers.window(pointee, checked)
        if site.name == "tt.atomic_store":
            atomics.update(task, "exch", pointers, mask, [value], element, is_used=False)
        else:
            task.run.memory.store(task, pointers, mask, value, element)

    return compute
