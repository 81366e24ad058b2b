"""AMD's operations on tensors: slices, and conversions of microscaled numbers."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ttlit.base.formats import BF16, FLOATS, UE8M0, Values
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.bounds import Interval, bits_of, largest, rounded, times
from ttlit.devices.interpreter.doubts import UNDETERMINED, Cause, gravest, some
from ttlit.devices.interpreter.gpu.operations.amd.common import amd_means
from ttlit.devices.interpreter.gpu.operations.registers import same
from ttlit.devices.interpreter.gpu.storage import usable
from ttlit.devices.interpreter.operations import dots
from ttlit.devices.interpreter.table import Compute, Site
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Element, Tensor, combined, unsigned

_FP4 = FLOATS["e2m1"]
_ODD_SCALE = Cause(UNDETERMINED, "a scale that is NaN or no power of two")
_UNHELD = Cause(UNDETERMINED, "a scaled conversion of a float that the type cannot hold")

amd_means("in_thread_transpose")(same)


@amd_means("extract_slice")
def _slice(site: Site) -> Compute:
    spans = zip(site.attribute("static_offsets"), site.shape, strict=True)
    index = tuple(slice(start, start + size) for start, size in spans)
    return lambda task, source: source[index]


@amd_means("concat")
def _concatenate(site: Site) -> Compute:
    """The parts fill a grid row by row."""
    part = site.operation.operands[0].type.shape
    grid = [whole // size for whole, size in zip(site.shape, part, strict=True)]
    order = [axis + side * len(grid) for axis in range(len(grid)) for side in (0, 1)]
    return lambda task, *parts: combined(
        lambda *arrays: np.stack(arrays).reshape(*grid, *part).transpose(order).reshape(site.shape), *parts
    )


def _packed(halves: Tensor, axis: int) -> Tensor:
    low, high = (halves[(slice(None),) * axis + (slice(side, None, 2),)] for side in (0, 1))
    return Tensor((low.data | high.data << 4).view(np.int8), None, gravest(low.doubt, high.doubt))


@amd_means("local_load_packed_tranposed", "local_load_packed_transposed")
def _load_repacked(site: Site) -> Compute:
    """Pairs of fp4 along the axis that doubles become pairs along the one that halves."""
    growth = np.divide(site.shape, site.operation.operands[0].type.shape)
    return lambda task, source, token=None: _packed(
        dots.fp4_halves(usable(task, source).read(task), int(growth.argmax())), int(growth.argmin())
    )


def _factors(site: Site, scale: Tensor, element: Element, shape: tuple[int, ...]) -> tuple[Interval, Any]:
    """One for each element. A scale is an e8m0, alone or as a bf16's exponent. The least may act as zero."""
    for axis, size in enumerate(shape):
        scale = scale.moved(functools.partial(np.repeat, repeats=size // scale.data.shape[axis], axis=axis))
    bits, doubt = unsigned(scale.data), bits_of(scale, element, site.line).doubt
    exponents = (bits >> 7 if element.type.is_float else bits).astype(np.uint8)
    is_odd = (exponents == 0xFF) | (element.type.is_float and bits & 0x807F != 0)
    numbers: Values = UE8M0.values(exponents)
    radius = some(np.where(exponents == 0, numbers, 0))
    return Interval(numbers, radius), gravest(doubt, _ODD_SCALE.where(is_odd, site.line))


@amd_means("scaled_upcast_fp4", "scaled_upcast_fp8")
def _upcast(site: Site) -> Compute:
    is_fp4, axis, format_ = site.name.endswith("fp4"), site.attribute("axis"), site.result().format
    source = _FP4 if is_fp4 else site.operand().format

    def compute(task: Task, x: Tensor, scale: Tensor) -> Tensor:
        x = dots.fp4_halves(x, axis) if is_fp4 else x
        factors, doubt = _factors(site, scale, site.operand(1), site.shape)
        exact = times(Interval.of(x, source), factors)
        exact = exact.flushable(format_) if format_ is BF16 else exact
        return rounded(exact, format_, gravest(x.doubt, doubt), site.line)

    return compute


@amd_means("scaled_downcast_fp4", "scaled_downcast_fp8")
def _downcast(site: Site) -> Compute:
    is_fp4, axis, source = site.name.endswith("fp4"), site.attribute("axis"), site.operand().format
    format_ = _FP4 if is_fp4 else site.result().format

    def compute(task: Task, x: Tensor, scale: Tensor) -> Tensor:
        (factors, may_vanish), doubt = _factors(site, scale, site.operand(1), x.data.shape)
        exact = times(Interval.of(x, source).flushable(source), Interval(1 / factors))
        # fp4 saturates. Whether fp8 does is a mode of the hardware.
        is_open = np.isnan(exact.centre) if is_fp4 else np.abs(exact.centre) > largest(format_)
        doubt = gravest(
            x.doubt, doubt, _UNHELD.where(is_open | (may_vanish is not None and may_vanish > 0), site.line)
        )
        result = rounded(exact, format_, doubt, site.line, saturate=True)
        if not is_fp4:
            return result
        is_inexact = result.error is not None and result.error > 0
        return _packed(result.doubting(doubts.INEXACT_BITS.where(np.asarray(is_inexact), site.line)), axis)

    return compute


@amd_means("upcast_mxfp")
def _upcast_operand(site: Site) -> Compute:
    source, format_ = site.choice("fp_type", dots.SCALED_FORMATS), site.result().format
    layout, is_fast = site.operation.results[0].type.layout, site.attribute("fastMath")
    if not layout or "opIdx" not in layout.fields or source.bits == 6:
        raise site.lacks("of fp6, or of what is no dot's operand")
    depth_axis = -1 - layout.fields["opIdx"]

    def compute(task: Task, x: Tensor, scale: Tensor) -> Tensor:
        factor = dots.scaled(x, source, scale, depth_axis, narrow=format_)
        is_open = np.isnan(factor.numbers.centre) & is_fast
        return rounded(
            factor.numbers, format_, gravest(factor.doubt, _ODD_SCALE.where(is_open, site.line)), site.line
        )

    return compute
