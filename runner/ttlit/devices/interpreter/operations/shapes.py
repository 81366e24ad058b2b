"""Constants, and operations that only move elements."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ttlit.base.formats import Array
from ttlit.devices.interpreter.doubts import POISON, UNDETERMINED, Cause, gravest, is_known
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Element, Tensor, combined, wrapped
from ttlit.ir.model import Operation, Value
from ttlit.ir.types import Bits, Dense

_POISON = Cause(POISON, "`ub.poison`")
_BAD_INDEX = Cause(POISON, "a gather from outside its tensor")
_REORDERED = Cause(UNDETERMINED, "an order of elements that the compiler may choose")
_ELEMENTWISE = ("tt.fp_to_fp", "tt.bitcast", "tt.extern_elementwise", "tt.clampf", "ttg.convert_layout")


def _encoded(elements: Any, element: Element, count: int) -> Array:
    if isinstance(elements, bytes):
        if element.dtype == bool and len(elements) < count:
            return np.unpackbits(np.frombuffer(elements, np.uint8), bitorder="little")[:count].view(bool)
        return np.frombuffer(elements, element.dtype)
    raw = np.array([0 if isinstance(each, float) else each % 2**64 for each in elements], np.uint64)
    if not element.type.is_float:
        return wrapped(raw, element.dtype)
    numbers = np.array([0.0 if isinstance(each, Bits) else each for each in elements])
    bits = element.format.round(numbers) if numbers.view(np.int64).any() else 0
    return np.where([isinstance(each, Bits) for each in elements], raw, bits).astype(element.dtype)


@means("arith.constant")
def _constant(site: Site) -> Compute:
    value = site.attribute("value")
    if not isinstance(value, Dense | int | float):
        raise site.lacks("with this kind of value")
    data = _encoded(
        value.elements if isinstance(value, Dense) else [value], site.result(), int(np.prod(site.shape))
    )
    result = Tensor(data).spread(site.shape) if data.size == 1 else Tensor(data.reshape(site.shape))
    return lambda task: result


class Absent:
    """Poison of a type that has no elements, such as a token. An entry that needs a real one says so."""


@means("ub.poison", ignoring="value")
def _poison(site: Site) -> Compute:
    type_ = site.operation.results[0].type
    has_elements = type_.is_tensor or type_.bits or (type_.pointee and not type_.pointee.is_tensor)
    result = site.result().filled(site.shape, 0, _POISON.at(site.line)) if has_elements else Absent()
    return lambda task: result


@means("tt.make_range")
def _range(site: Site) -> Compute:
    result = Tensor(np.arange(site.attribute("start"), site.attribute("end"), dtype=np.int32))
    return lambda task: result


@functools.lru_cache(maxsize=64)
def _number(number: int) -> Tensor:
    """The same object again, so that what was computed from it can be kept."""
    return Tensor(np.array([number], np.int32))


@means("tt.get_program_id")
def _program_id(site: Site) -> Compute:
    axis = site.attribute("axis")
    return lambda task: _number(task.program.position[axis])


@means("tt.get_num_programs")
def _program_count(site: Site) -> Compute:
    axis = site.attribute("axis")
    return lambda task: _number(task.run.launch.grid[axis])


@means("tt.splat", "tt.broadcast", is_pure=True)
def _broadcast(site: Site) -> Compute:
    def compute(task: Task, x: Tensor) -> Tensor:
        if task.in_lanes and x.data.size > 1:
            raise task.lacks("tensors inside a combiner or a mapped function")
        return x.spread(site.shape)

    return compute


@means("tt.expand_dims", "tt.unsplat", ignoring="axis", is_pure=True)
def _same_order(site: Site) -> Compute:
    return lambda task, x: x.reshaped(site.shape)


def _order_matters(site: Site) -> bool:
    """False if its result only comes to be reduced or counted as a whole, through elementwise operations."""
    flow, definitions = site.code.flow, site.code.definitions

    def is_elementwise(user: Operation) -> bool:
        return user.name in _ELEMENTWISE or user.name.startswith(("arith.", "math."))

    def is_alike(value: Value) -> bool:
        """Whether it is moved in the same way, or cannot be told from itself moved."""
        source = definitions.get(value)
        if value in reached or not value.type.is_tensor or not source:
            return value in reached or not value.type.is_tensor
        if source.name == "arith.constant":
            return len(source.attribute("value").elements) == 1
        if source.name == site.name == "tt.reshape" and source.attribute("allow_reorder"):
            return source.operands[0].type.shape == site.operation.operands[0].type.shape
        return source.name == "tt.splat"

    reached = flow.reach(site.operation.results, lambda user, _: user.results if is_elementwise(user) else ())
    for value in reached:
        for user in flow.users.get(value, ()):
            takes_all = user.name in ("tt.reduce", "tt.histogram") and len(value.type.shape) == 1
            if not (takes_all or is_elementwise(user)) or not all(map(is_alike, user.operands)):
                return True
    return False


def _in_any_order(site: Site, x: Tensor) -> Tensor:
    is_uniform = x.error is None and x.doubt is None and (x.data == x.data.flat[0]).all()
    return x if is_uniform else Tensor(x.data, None, _REORDERED.at(site.line))


@means("tt.reshape")
def _reshape(site: Site) -> Compute:
    # With `efficient_layout`, the compiler has chosen an order that suits the reduction that follows.
    users = {user.name for user in site.code.flow.users.get(site.operation.results[0], ())}
    is_settled = site.attribute("efficient_layout") and users == {"tt.reduce"}
    if site.attribute("allow_reorder") and not is_settled and _order_matters(site):
        return lambda task, x: _in_any_order(site, x.reshaped(site.shape))
    return _same_order(site)


@means("tt.cat")
def _concatenate(site: Site) -> Compute:
    is_open = _order_matters(site)

    def compute(task: Task, a: Tensor, b: Tensor) -> Tensor:
        result = combined(lambda *parts: np.concatenate(parts), a, b).reshaped(site.shape)
        return _in_any_order(site, result) if is_open else result

    return compute


@means("tt.trans")
def _transpose(site: Site) -> Compute:
    order = site.attribute("order")
    return lambda task, x: x.moved(lambda array: array.transpose(order))


@means("tt.join")
def _join(site: Site) -> Compute:
    return lambda task, a, b: combined(lambda *parts: np.stack(parts, -1), a, b).reshaped(site.shape)


@means("tt.split")
def _split(site: Site) -> Compute:
    return lambda task, x: [x[..., side : side + 1].reshaped(site.shape) for side in (0, 1)]


@means("tt.gather", ignoring="efficient_layout")
def _gather(site: Site) -> Compute:
    axis = site.attribute("axis")
    within = tuple(slice(None if each == axis else size) for each, size in enumerate(site.shape))

    def compute(task: Task, source: Tensor, indices: Tensor) -> Tensor:
        wanted = indices.data.astype(np.int64)
        is_outside = (wanted < 0) | (wanted >= source.data.shape[axis])
        result = source.moved(lambda array: np.take_along_axis(array[within], wanted * ~is_outside, axis))
        known = is_known(indices.doubt)
        own = None if result.doubt is None else result.doubt * known
        return Tensor(
            result.data,
            result.error,
            gravest(own, indices.doubt, _BAD_INDEX.where(is_outside & known, site.line)),
        )

    return compute


@means("tt.histogram")
def _histogram(site: Site) -> Compute:
    (bins,), dtype = site.shape, site.result().dtype

    def compute(task: Task, x: Tensor, mask: Tensor | None = None) -> Tensor:
        numbers = x.data.astype(np.int64)
        is_counted = np.ones(numbers.shape, bool) if mask is None else mask.data
        doubt = gravest(None if x.doubt is None else x.doubt * is_counted, mask.doubt if mask else None)
        counts = np.bincount(numbers[is_counted & (numbers >= 0) & (numbers < bins)], minlength=bins)
        return Tensor(counts.astype(dtype), None, doubt.max() if doubt is not None and doubt.any() else None)

    return compute
