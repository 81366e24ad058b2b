"""Buffer operations, which reach memory by a base and 32-bit offsets, and copies by pointers.

An offset counts bytes in 32 unsigned bits. The hardware drops a lane that passes the end of the buffer's
range, as a negative one does: it reads zero and writes nothing. Masks work in the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ttlit.devices.interpreter import claims
from ttlit.devices.interpreter.doubts import POISON, Cause, gravest, is_known
from ttlit.devices.interpreter.gpu.global_order import lasting_until
from ttlit.devices.interpreter.gpu.operations.amd.common import amd_means
from ttlit.devices.interpreter.gpu.operations.common import Token
from ttlit.devices.interpreter.gpu.ordering import strand_of
from ttlit.devices.interpreter.gpu.storage import usable
from ttlit.devices.interpreter.operations import atomics
from ttlit.devices.interpreter.operations.pointers import CACHE_HINTS
from ttlit.devices.interpreter.table import Compute, Site
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Element, Tensor, unsigned, where

_RANGE_BYTES = 2**31 - 2
_TORN_VECTOR = Cause(POISON, "an offset or a mask that breaks its operation's `contiguity`")


def _torn(offsets: Tensor, mask: Sequence[Tensor], length: int) -> Any:
    """A vector goes by its first offset and mask. The layout gives its axis, so one axis must hold."""
    shape = offsets.data.shape
    active = mask[0].data if mask else np.ones(shape, bool)
    known = np.broadcast_to(is_known(gravest(offsets.doubt, *(each.doubt for each in mask))), shape)
    torn = []
    for axis in (axis for axis in reversed(range(len(shape))) if shape[axis] >= length > 1):
        breaks = claims.breaks(offsets.data, known & active, axis, length, 1)
        torn.append(breaks | claims.breaks(active, known, axis, length, 0) if mask else breaks)
        if not torn[-1].any():
            return None
    return min(torn, key=np.count_nonzero, default=None)


def _addressing(site: Site, element: Element) -> Callable[..., tuple[Tensor, Tensor]]:
    """From a base, offsets and an optional mask, to pointers and the lanes that reach memory."""
    length, size = site.attribute("contiguity", 1), element.size

    def addressed(base: Tensor, offsets: Tensor, mask: Sequence[Tensor] = ()) -> tuple[Tensor, Tensor]:
        distances = (unsigned(offsets.data) * np.uint32(size)).astype(np.int64)
        reaches = (distances + size <= _RANGE_BYTES) | ~is_known(offsets.doubt)
        doubt = mask[0].doubt if mask else None
        if (torn := _torn(offsets, mask, length)) is not None:
            doubt = gravest(doubt, _TORN_VECTOR.where(torn, site.line))
        return (
            Tensor(base.data + distances, None, gravest(base.doubt, offsets.doubt)),
            Tensor(reaches & mask[0].data if mask else reaches, None, doubt),
        )

    return addressed


def _loading(site: Site, element: Element) -> Callable[..., Tensor]:
    addressed, zero = _addressing(site, element), element.filled((1,))

    def load(
        task: Task, base: Tensor, offsets: Tensor, mask: Sequence[Tensor], other: Sequence[Tensor]
    ) -> Tensor:
        filler = where(mask[0].data, zero, other[0]) if mask and other else zero
        return task.run.memory.load(task, *addressed(base, offsets, mask), filler, element)

    return load


@amd_means("buffer_load", ignoring=CACHE_HINTS)
def _load(site: Site) -> Compute:
    load = _loading(site, site.result())

    def compute(task: Task, *operands: Tensor) -> Tensor:
        (base,), (offsets,), _, mask, other = site.grouped(operands)
        return load(task, base, offsets, mask, other)

    return compute


@amd_means("buffer_load_to_local", ignoring=CACHE_HINTS)
def _load_to_local(site: Site) -> Compute:
    load = _loading(site, site.operand())

    def compute(task: Task, *operands: Any) -> Token:
        (target,), (base,), (offsets,), mask, other, _ = site.grouped(operands)
        value, event = load(task, base, offsets, mask, other), strand_of(task).copies.issue()
        usable(task, target).write(task, value, event)
        return Token.of(event)

    return compute


@amd_means("buffer_store", ignoring=CACHE_HINTS)
def _store(site: Site) -> Compute:
    element = site.operand()
    addressed = _addressing(site, element)

    def compute(task: Task, *operands: Tensor) -> None:
        (value,), (base,), (offsets,), _, mask = site.grouped(operands)
        task.run.memory.store(task, *addressed(base, offsets, mask), value, element)

    return compute


@amd_means("buffer_atomic_rmw", ignoring="sem scope")
def _read_modify_write(site: Site) -> Compute:
    kind, element = site.choice("atomic_rmw_op", atomics.KINDS), site.result()
    addressed, is_used = _addressing(site, element), site.operation.results[0] in site.code.used

    def compute(task: Task, *operands: Tensor) -> Tensor:
        (base,), (offsets,), value, _, mask = site.grouped(operands)
        return atomics.update(task, kind, *addressed(base, offsets, mask), value, element, is_used=is_used)

    return compute


@amd_means("buffer_atomic_cas", ignoring="sem scope")
def _compare_and_swap(site: Site) -> Compute:
    element = site.result()
    addressed = _addressing(site, element)
    return lambda task, base, offsets, expected, value, stride=None: atomics.update(
        task, "cas", *addressed(base, offsets), [expected, value], element, is_used=True
    )


@amd_means("async_copy_local_to_global", ignoring=f"{CACHE_HINTS} contiguity")
def _copy_to_global(site: Site) -> Compute:
    element = site.operand()

    def compute(task: Task, source: Any, pointers: Tensor, mask: Tensor | None = None) -> Token:
        event = strand_of(task).copies.issue()
        value = usable(task, source).read(task, event)
        with lasting_until(task, event):
            task.run.memory.store(task, pointers, mask, value, element)
        return Token.of(event)

    return compute
