"""Conversions. Each is exact: one ulp off is wrong."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ttlit.base.formats import F32, F64, TO_INTEGRAL, Array, Values
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.bounds import Interval, bits_of, rounded
from ttlit.devices.interpreter.doubts import POISON, Cause, gravest, is_known
from ttlit.devices.interpreter.operations.floats import float_format, odd_sum
from ttlit.devices.interpreter.operations.integers import OVERFLOW
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor, signed, unsigned, wrapped

_OUT_OF_RANGE = Cause(POISON, "a conversion of a float that the integer type cannot hold")
_NO_INFINITY = Cause(doubts.UNDETERMINED, "an infinity that is converted to a FNUZ type")


@means("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast", "arith.index_castui", is_pure=True)
def _resize(site: Site) -> Compute:
    read, dtype = unsigned if site.name.endswith("ui") else signed, site.result().dtype
    kept = [signed if flag == "nsw" else unsigned for flag in site.flags("overflowFlags", ("nsw", "nuw"))]

    def compute(task: Task, x: Tensor) -> Tensor:
        result = Tensor(wrapped(read(x.data), dtype), None, x.doubt)
        for view in kept:
            is_lost = (view(result.data) != view(x.data)) & is_known(x.doubt)
            result = result.doubting(OVERFLOW.where(is_lost, site.line))
        return result

    return compute


def float_to_float(site: Site, mode: str, *, flushes: bool = False) -> Compute:
    source, result = float_format(site), site.result().format
    saturates = result.bits == 8  # as Triton defines its conversions to fp8
    is_widening = result.mantissa_bits >= source.mantissa_bits and result.min_exponent <= source.min_exponent
    is_widening &= result.bits > 8

    def compute(task: Task, x: Tensor) -> Tensor:
        if is_widening and result is F32 and source.bits <= 16:  # most casts, and they need no float64
            return Tensor(F32.nearest(source.floats(x.data)), x.error, x.doubt)
        if is_widening:
            return Tensor(result.round(source.values(x.data)), x.error, x.doubt)
        numbers = Interval.of(x, source).flushable(result) if flushes else Interval.of(x, source)
        doubt = x.doubt
        if not result.has_negative_zero:
            doubt = gravest(doubt, _NO_INFINITY.where(np.isinf(numbers.centre), site.line))
        return rounded(numbers, result, doubt, site.line, mode, saturates)

    return compute


@means("arith.extf", "arith.truncf", "arith.convertf")
def _arith_float(site: Site) -> Compute:
    return float_to_float(site, site.choice("roundingmode", {0: "rn", 1: "rm", 2: "rp", 3: "rz"}, 0))


@means("tt.fp_to_fp")
def _triton_float(site: Site) -> Compute:
    if len(site.operation.operands) > 1:
        raise site.lacks("with stochastic rounding")
    return float_to_float(site, site.choice("rounding", {0: "rz", 1: "rn"}, 1))


def integer_to_float(site: Site, read: Callable[[Array], Array], mode: str = "rn") -> Compute:
    format_ = site.result().format
    if format_ is F64 and mode != "rn":
        raise site.lacks("with directed rounding to f64")

    def compute(task: Task, x: Tensor) -> Tensor:
        numbers = read(x.data)
        exact = numbers.astype(np.float64)
        if numbers.itemsize == 8 and format_ is not F64:
            exact = odd_sum(
                (numbers >> 32 << 32).astype(np.float64), (numbers & 0xFFFFFFFF).astype(np.float64)
            )
        return Tensor(format_.round(exact, mode), None, x.doubt)

    return compute


@means("arith.sitofp", "arith.uitofp")
def _to_float(site: Site) -> Compute:
    return integer_to_float(site, signed if site.name == "arith.sitofp" else unsigned)


def float_to_integer(site: Site, is_signed: bool, whole: Callable[[Values], Any], beyond: Cause) -> Compute:
    format_, result = float_format(site), site.result()
    low = -(2.0 ** (result.type.bits - 1)) if is_signed else 0.0

    def compute(task: Task, x: Tensor) -> Tensor:
        numbers, doubt = Interval.of(x, format_), x.doubt
        if beyond is not _OUT_OF_RANGE:  # a library's, which may flush
            numbers = numbers.flushable(format_)
        if numbers.radius is not None:
            least, most = map(whole, numbers.ends())
            doubt = gravest(doubt, doubts.NEAR_TIE.where(least < most, site.line))
        value = whole(numbers.centre)
        fits = (value >= low) & (value < low + 2.0**result.type.bits)
        data = np.where(fits, value, 0).astype(np.int64 if is_signed else np.uint64)
        doubt = gravest(doubt, beyond.where(~fits & is_known(doubt), site.line))
        return Tensor(wrapped(data, result.dtype), None, doubt)

    return compute


@means("arith.fptosi", "arith.fptoui")
def _to_integer(site: Site) -> Compute:
    return float_to_integer(site, site.name == "arith.fptosi", TO_INTEGRAL["rz"], _OUT_OF_RANGE)


@means("arith.bitcast", "tt.bitcast")
def reinterpret(site: Site) -> Compute:
    source, result = site.operand(), site.result()
    if source is result:
        return lambda task, x: x

    def compute(task: Task, x: Tensor) -> Tensor:
        return Tensor(x.data.view(result.dtype), None, bits_of(x, source, site.line).doubt)

    return compute


@means("tt.ptr_to_int")
def _pointer_to_integer(site: Site) -> Compute:
    return lambda task, x: x.doubting(doubts.ADDRESS.at(site.line))


@means("tt.int_to_ptr")
def _integer_to_pointer(site: Site) -> Compute:
    return lambda task, x: Tensor(x.data, None, doubts.ADDRESS.removed_from(x.doubt))
