"""Views of memdescs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ttlit.base.errors import Failure
from ttlit.devices.interpreter.doubts import Undecided
from ttlit.devices.interpreter.gpu.layouts import placement
from ttlit.devices.interpreter.gpu.storage import BadView, MemDesc
from ttlit.devices.interpreter.gpu.windows import window_at
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor


def _lazily_failing(view: Callable[..., MemDesc]) -> Compute:
    def compute(task: Task, source: Any, *operands: Tensor) -> Any:
        try:
            return view(task, source, *operands) if isinstance(source, MemDesc) else source
        except (Failure, Undecided) as fault:
            return BadView(fault)

    return compute


def _outside(task: Task, source: MemDesc, step: str, mistake: str = "") -> Exception:
    if "out of bounds" in task.run.conditions.allow:
        return task.lacks(f"a meaning for `{step}` of {source}, which is out of bounds")
    shape = "x".join(map(str, source.window.shape))
    head = f"`{task.operation.name}` takes `{step}` of {source}, whose shape is {shape}"
    lines = [head, task.place, *([f"the likely mistake is {mistake}"] if mistake else [])]
    return Failure("out of bounds", "\n  ".join(lines), task.line)


def slot(task: Task, ring: MemDesc, index: int) -> MemDesc:
    if not 0 <= index < ring.window.shape[0]:
        raise _outside(
            task, ring, f"[{index}]", f"an index outside its ring, not taken modulo {ring.window.shape[0]}"
        )
    shape = ring.window.shape[1:] or (1,)
    return ring.viewed(ring.window.derived(index, lambda at: at[index].reshape(shape)), f"[{index}]")


@means("ttg.memdesc_index")
def _index(site: Site) -> Compute:
    return _lazily_failing(lambda task, ring, index: slot(task, ring, task.number(index, "an address")))


def part(task: Task, source: MemDesc, starts: Sequence[int], shape: Sequence[int]) -> MemDesc:
    spans, whole = tuple((at, at + size) for at, size in zip(starts, shape, strict=True)), source.window.shape
    if spans == tuple((0, size) for size in whole):
        return source
    parts = [
        ":" if span == (0, size) else "{}:{}".format(*span) for span, size in zip(spans, whole, strict=True)
    ]
    index, step = tuple(slice(*span) for span in spans), f"[{', '.join(parts)}]"
    if any(start < 0 or end > size for (start, end), size in zip(spans, whole, strict=True)):
        raise _outside(task, source, step)
    return source.viewed(source.window.derived(spans, lambda at: at[index]), step)


def _slice(site: Site, starts: tuple[int, ...]) -> Compute:
    return _lazily_failing(lambda task, source: part(task, source, starts, site.shape))


@means("ttg.memdesc_subview")
def _subview(site: Site) -> Compute:
    """Before Triton 3.5, this was both an index and a slice."""

    def view(task: Task, source: MemDesc, *offsets: Tensor) -> MemDesc:
        starts = [task.number(each, "an address") for each in offsets]
        while len(starts) > len(site.shape):
            source = slot(task, source, starts.pop(0))
        return part(task, source, starts, site.shape)

    return _lazily_failing(view)


@means("ttg.memdesc_subslice")
def _subslice(site: Site) -> Compute:
    return _slice(site, site.attribute("offsets"))


@means("ttng.tmem_subslice")
def _tensor_memory_subslice(site: Site) -> Compute:
    rank, start = len(site.shape), site.attribute("offset", site.attribute("N"))
    along = site.attribute("dim", rank - 1)
    return _slice(site, tuple(start if axis == along else 0 for axis in range(rank)))


@means("ttg.memdesc_trans")
def _transpose(site: Site) -> Compute:
    order = site.attribute("order")
    return _lazily_failing(
        lambda task, source: source.viewed(
            source.window.derived(("trans", order), lambda at: at.transpose(order))
        )
    )


@means("ttg.memdesc_reshape")
def _reshape(site: Site) -> Compute:
    shape = site.shape
    return _lazily_failing(
        lambda task, source: source.viewed(
            source.window.derived(("shape", shape), lambda at: at.reshape(shape))
        )
    )


@means("ttg.memdesc_reinterpret")
def _reinterpret(site: Site) -> Compute:
    type_ = site.operation.results[0].type

    def view(task: Task, source: MemDesc) -> MemDesc:
        if not (source.allocation.is_laid_out and placement(type_).is_known):
            raise site.lacks(f"from `{site.operation.operands[0].type}` to `{type_}`")
        window = window_at(type_, source.window.space, source.window.origin)
        if window.footprint.bit_length() > source.allocation.storage.data.size:
            raise _outside(task, source, f"{'x'.join(map(str, type_.shape))}x{type_.element}")
        source.allocation.is_reinterpreted = True
        return source.viewed(window)

    return _lazily_failing(view)
