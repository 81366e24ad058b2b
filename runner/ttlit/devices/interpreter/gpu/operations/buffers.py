"""Allocations of shared, tensor and scratch memory, and the accesses that are over at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from ttlit.base.errors import Failure
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.gpu.layouts import is_in_tensor_memory, placement
from ttlit.devices.interpreter.gpu.operations.common import borrowed, cta_count, holds, tokens
from ttlit.devices.interpreter.gpu.storage import Allocation, MemDesc, Storage, usable
from ttlit.devices.interpreter.gpu.windows import Space, window_at
from ttlit.devices.interpreter.operations import atomics
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Program, Task
from ttlit.devices.interpreter.values import Tensor


class _Memories:
    def __init__(self, program: Program) -> None:
        self.whole: dict[Space, Storage] = {}
        self.scratch: dict[int, Tensor] = {}


def _is_in_kernel(site: Site) -> bool:
    module = site.code.module
    return len(module.functions) == 1 or site.operation in module.kernel.walk()


def _assigned_place(site: Site) -> tuple[tuple[int, int], int] | None:
    """Once a pass has placed it: its origin, and the size of the memory. Offsets in a callee are relative."""
    module, type_ = site.code.module, site.operation.results[0].type
    if is_in_tensor_memory(type_):
        bank, offset = (
            site.attribute("tensor_memory_row_offset", 0),
            site.attribute("tensor_memory_col_offset"),
        )
        unit, size = 4, module.root.attribute("ttg.tensor_memory_size")
    else:
        bank, offset = 0, site.attribute("allocation.offset")
        unit, size = 1, module.root.attribute("ttg.shared")
    if not isinstance(offset, int) or not size or not placement(type_).is_known:
        return None
    return ((bank, offset * unit), size * unit) if _is_in_kernel(site) else None


@means("ttg.local_alloc", "ttng.tmem_alloc", ignoring="alignment")
def _allocate(site: Site) -> Compute:
    type_, place, results = site.operation.results[0].type, _assigned_place(site), tokens(site)
    space, placed = Space.of(type_, cta_count(site)), placement(type_)
    origin, size = place or ((0, 0), placed.size)
    window, length = window_at(type_, space, origin), space.length(size)

    def compute(task: Task, value: Tensor | None = None) -> list[Any]:
        if window.footprint.bit_length() > length:
            head = f"`{site.name}` is placed past the {size:,} bytes of {space.name} that the module has"
            raise Failure("out of bounds", f"{head}\n  {task.place}", site.line)
        whole = task.program.state(_Memories).whole if place else {}
        if space not in whole:
            whole[space] = Storage(task, length)
        view = MemDesc(Allocation(site.operation, whole[space], placed.is_known), window)
        if value is not None:
            view.write(task, value)
        return [view, *results]

    return compute


@means("ttg.local_dealloc")
def _free(site: Site) -> Compute:
    def compute(task: Task, view: Any) -> None:
        if isinstance(view, MemDesc):
            view.allocation.freed_by = site.operation

    return compute


@means("ttg.global_scratch_alloc", ignoring="alignment backend third_party_allocation")
def _scratch(site: Site) -> Compute:
    """Each trip of a loop gets the same memory, and each call of a function its own."""
    size, key, is_in_kernel = site.attribute("nbytes"), site.operation.id, _is_in_kernel(site)

    def compute(task: Task) -> Tensor:
        scratch = task.program.state(_Memories).scratch if is_in_kernel else {}
        if key not in scratch:
            scratch[key] = Tensor(
                np.array([task.run.memory.allocate(f"the scratch of line {site.line}", size)])
            )
        return scratch[key]

    return compute


def _loaded(value: Tensor, site: Site) -> Tensor:
    if not site.result().type.pointee:
        return value
    return Tensor(value.data, None, doubts.ADDRESS.removed_from(value.doubt))


@means("ttg.local_load")
def _load(site: Site) -> Compute:
    return lambda task, source, token=None: _loaded(usable(task, source).read(task), site)


@means("ttg.local_store")
def _store(site: Site) -> Compute:
    return lambda task, value, target: usable(task, target).write(task, value)


@means("ttng.tmem_store")
def _tensor_memory_store(site: Site) -> Compute:
    results = tokens(site)

    def compute(task: Task, target: Any, *operands: Tensor) -> list[Any]:
        if holds(task, operands[-1]):
            usable(task, target).write(task, operands[-2])
        return results

    return compute


@means("ttng.tmem_load", ignoring="resultSegmentSizes")
def _tensor_memory_load(site: Site) -> Compute:
    results, type_, reduction = tokens(site), site.operation.results[0].type, site.attribute("redOp")
    of_sizes, keeps_nan = site.attribute("abs"), site.attribute("NaN")
    if not reduction:
        return lambda task, source, token=None: [usable(task, source).read(task), *results]
    (kind,) = reduction.fields
    pick = borrowed(site, f"arith.{kind}{'imumf' if keeps_nan else 'numf'}", [type_, type_], type_)
    size = borrowed(site, "math.absf", [type_], type_)

    def compute(task: Task, source: Any, token: Any = None) -> list[Any]:
        value = usable(task, source).read(task)
        left = size(task, value) if of_sizes else value
        while half := left.data.shape[1] // 2:
            left = pick(task, left[:, :half], left[:, half:])
        return [value, *results, left[:, 0]]

    return compute


def _selected(task: Task, whole: Any, indices: Tensor, axis: int, lanes: Any = ...) -> MemDesc:
    """The elements that a gather or a scatter reaches."""
    view = usable(task, whole)
    at: Any = np.indices(indices.data.shape)
    indices = indices[lanes]
    if indices.doubt is not None:
        task.number(Tensor(np.zeros(1, bool), None, indices.doubt.max(initial=0)), "an address")
    if (stray := (indices.data < 0) | (indices.data >= view.window.shape[axis])).any():
        head = (
            f"`{task.operation.name}` has the index {indices.data[stray][0]} on axis {axis} of {view}, "
            f"which has {view.window.shape[axis]}"
        )
        if "out of bounds" in task.run.conditions.allow:
            raise task.lacks(f"a meaning for what is out of bounds: {head}")
        raise Failure("out of bounds", f"{head}\n  {task.place}", task.line)
    chosen = tuple(indices.data if other == axis else each[lanes] for other, each in enumerate(at))
    return view.viewed(view.window.moved(lambda array: array[chosen]))


@means("ttg.local_gather")
def _gather(site: Site) -> Compute:
    axis = site.attribute("axis")
    return lambda task, source, indices, token=None: _loaded(
        _selected(task, source, indices, axis).read(task, key=site.operation), site
    )


@means("ttg.local_scatter")
def _scatter(site: Site) -> Compute:
    axis = site.attribute("axis")
    return lambda task, target, values, indices, token=None: _selected(task, target, indices, axis).write(
        task, values, key=site.operation
    )


@means("ttg.local_atomic_scatter_rmw")
def _atomic_scatter(site: Site) -> Compute:
    axis, kind, element = site.attribute("axis"), site.choice("atomic_rmw_op", atomics.KINDS), site.result()

    def compute(
        task: Task, target: Any, values: Tensor, indices: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        if mask is not None and mask.doubt is not None:
            task.number(Tensor(np.zeros(1, bool), None, mask.doubt.max()), "a mask")
        lanes = np.ones(site.shape, bool) if mask is None else mask.data
        result = element.filled(site.shape, 0, doubts.MASKED.at(site.line))
        if not lanes.any():
            return result
        view = _selected(task, target, indices, axis, lanes)
        view.touch(task, "updates", key=site.operation)
        storage, values = view.allocation.storage, values[lanes]
        for index in view.window.indices:
            distinct, at, counts = np.unique(index, return_inverse=True, return_counts=True)
            old = storage.read(distinct, element, site.line)
            if kind == "exch":
                storage.write(index, values, element, site.line)
            else:
                new = atomics.updated(kind, storage, distinct, old, at, [values], element, site.line)
                storage.write(distinct, new, element, site.line)
        # Which lane sees which value is open where lanes meet, and between partitions.
        is_open = (counts[at] > 1) | (len(task.program.tasks) > 1)
        return result.replaced(lanes, old[at].doubting(doubts.PROGRAM_ORDER.where(is_open, site.line)))

    return compute
