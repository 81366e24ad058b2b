"""TDM, which copies a descriptor's block between global and shared memory. Its copies end in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ttlit.devices.interpreter.gpu.barriers import barrier_in
from ttlit.devices.interpreter.gpu.global_order import lasting_until
from ttlit.devices.interpreter.gpu.operations import views
from ttlit.devices.interpreter.gpu.operations.amd.common import amd_means
from ttlit.devices.interpreter.gpu.operations.common import Token, holds, warp_count
from ttlit.devices.interpreter.gpu.ordering import Event, strand_of
from ttlit.devices.interpreter.gpu.storage import MemDesc, usable
from ttlit.devices.interpreter.operations.control import nothing
from ttlit.devices.interpreter.operations.descriptors import Descriptor, block_at, described, rows_at
from ttlit.devices.interpreter.operations.pointers import CACHE_HINTS
from ttlit.devices.interpreter.table import Compute, Site
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor, element_of, unsigned
from ttlit.ir.types import Type

_ZERO = Tensor(np.zeros(1, np.int32))


@amd_means("update_tensor_descriptor")
def _update(site: Site) -> Compute:
    clamps, size = site.attribute("clamp_bounds"), site.operand().size

    def compute(task: Task, given: Any, *operands: Tensor) -> Any:
        if not isinstance(given, Descriptor):  # poison, which is a fault only where it is used
            return given
        steps, bounds, predicate = (
            [task.number(each, "an address") for each in group]
            for group in site.grouped((given, *operands))[1:]
        )
        shape = bounds or given.shape
        if clamps:  # nothing can come before a block's start, so a negative step leaves it empty
            shape = [max(extent - step, 0) * (step >= 0) for extent, step in zip(shape, steps, strict=True)]
        moved = sum(step * stride for step, stride in zip(steps, given.strides, strict=False)) * size
        is_enabled = all(predicate) if predicate else given.is_enabled
        return replace(given, base=given.base + moved, shape=shape, is_enabled=is_enabled)

    return compute


class _Operands(NamedTuple):
    """Those after the descriptor. From Triton 3.8, it holds the indices and the predicate itself."""

    at: Sequence[Tensor]
    buffer: Any
    predicate: Sequence[Tensor]
    barrier: Sequence[Any]


def _parted(site: Site, operands: Sequence[Any]) -> _Operands:
    types = [each.type for each in site.operation.operands[1:]]
    first, *barrier = [at for at, type_ in enumerate(types) if type_.kind == "!ttg.memdesc"]
    after = [each for at, each in enumerate(operands) if at > first and at not in barrier]
    return _Operands(operands[:first], operands[first], after, [operands[at] for at in barrier])


def _issued(task: Task) -> Event:
    """A copy counts for the waits even if it is switched off."""
    queue = strand_of(task).tensor_copies
    event = queue.issue()
    queue.close_group()
    return event


def _coordinates(task: Task, type_: Type, at: Sequence[Tensor], *, by_rows: bool) -> list[Any]:
    if by_rows:
        rows = Tensor(unsigned(at[0].data), None, at[0].doubt)
        coordinates = rows_at(task, type_, rows, at[1] if at[1:] else _ZERO)
    else:
        coordinates = block_at(task, type_, at or [_ZERO] * len(type_.shape))
    if any(along[0] < 0 for along in coordinates):
        raise task.lacks("a meaning for a TDM copy that starts before its tensor")
    return coordinates


def _reached(task: Task, buffer: Any, coordinates: Sequence[Any]) -> MemDesc:
    """A gather or a scatter may have fewer indices than its buffer has rows."""
    view = usable(task, buffer)
    if len(coordinates) != 2 or len(view.window.shape) != 2:
        return view
    return views.part(task, view, (0, 0), (len(coordinates[0]), view.window.shape[1]))


def _fetch(
    task: Task, descriptor: Descriptor, type_: Type, coordinates: Sequence[Any], buffer: Any, event: Event
) -> None:
    view = _reached(task, buffer, coordinates)
    view.write(task, descriptor.load(task, coordinates, element_of(type_)).reshaped(view.window.shape), event)


@amd_means(
    *("async_tdm_copy_global_to_local", "async_tdm_copy_local_to_global"),
    *("async_tdm_gather", "async_tdm_scatter"),
    ignoring=CACHE_HINTS,
)
def _copy(site: Site) -> Compute:
    type_, is_hinted = site.operation.operands[0].type, site.attribute("warp_used_hint")
    by_rows, is_load = site.name.endswith(("gather", "scatter")), site.name.endswith(("gather", "to_local"))
    if is_hinted and _parted(site, site.operation.operands[1:]).barrier:
        raise site.lacks("with both a barrier and `warp_used_hint`")

    def compute(task: Task, given: Any, *operands: Any) -> Token:
        (at, buffer, predicate, barrier), event = _parted(site, operands), _issued(task)
        if holds(task, *predicate) and (descriptor := described(task, given)).is_enabled:
            coordinates, strand = _coordinates(task, type_, at, by_rows=by_rows), strand_of(task)
            if is_load:
                _fetch(task, descriptor, type_, coordinates, buffer, event)
            else:
                value = _reached(task, buffer, coordinates).read(task, event)
                with lasting_until(task, event):
                    descriptor.store(task, coordinates, value, element_of(type_))
            for each in barrier:  # every warp copies a part, and then arrives
                barrier_in(task, each).arrive(task, strand.warps or warp_count(site), strand.tensor_copies)
        return Token.of(event)

    return compute


@amd_means("async_tdm_fused_copy_global_to_local", ignoring=f"{CACHE_HINTS} warp_used_hints")
def _fused_copy(site: Site) -> Compute:
    types = [each.type for each in site.operation.operands if each.type.is_descriptor]

    def compute(task: Task, *operands: Any) -> Token:
        event = _issued(task)
        for type_, given, buffer in zip(types, operands, operands[len(types) :], strict=False):
            if (descriptor := described(task, given)).is_enabled:
                _fetch(task, descriptor, type_, _coordinates(task, type_, (), by_rows=False), buffer, event)
        return Token.of(event)

    return compute


@amd_means("tdm_prefetch", ignoring="speculative")
def _prefetch(site: Site) -> Compute:
    return nothing(site)
