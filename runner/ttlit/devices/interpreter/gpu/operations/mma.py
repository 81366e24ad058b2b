"""The tensor cores' asynchronous products: `warp_group_dot`, and tcgen05's MMAs, copies and commits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ttlit.devices.interpreter.gpu.barriers import barrier_in
from ttlit.devices.interpreter.gpu.layouts import copying_bits
from ttlit.devices.interpreter.gpu.operations.common import cta_count, holds, tokens
from ttlit.devices.interpreter.gpu.ordering import Access, Deed, learn, strand_of
from ttlit.devices.interpreter.gpu.reports import race
from ttlit.devices.interpreter.gpu.storage import usable
from ttlit.devices.interpreter.operations.dots import SCALED_FORMATS, product, scaled
from ttlit.devices.interpreter.sums import multiply_add
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor, unsigned
from ttlit.ir.model import Value

_HANDING_ON = ("arith.select", "ttng.warp_group_dot", "ttg.convert_layout", "scf.", "cf.")


class _InFlight(Tensor):
    """The result of an asynchronous `warp_group_dot`. Until its wait it can only be handed on."""

    __slots__ = ("_access", "_value")

    def __init__(self, value: Tensor, access: Access) -> None:
        self._value, self._access = value, access

    def __getattr__(self, name: str) -> Any:
        task = self._access.deed.task
        strand = strand_of(task)
        if not (self._access.event.is_over(strand.known) or task.operation.name.startswith(_HANDING_ON)):
            raise race(self._access, Access(Deed.of(task), strand.now, "reads", self._access.subject))
        return getattr(self._value, name)


@means("ttng.warp_group_dot", ignoring="inputPrecision maxNumImpreciseAcc")
def _warp_group_dot(site: Site) -> Compute:
    """These tensor cores take f32 as tf32, whatever was asked for."""
    multiply = product(site, site.operand(0), site.operand(1), site.result(), "tf32")
    zeros, is_async = site.result().filled(site.shape), site.attribute("isAsync")
    name = f"`%{named}`" if (named := site.operation.results[0].name) else "an accumulator"

    def compute(task: Task, a: Any, b: Any, c: Tensor, *uses_c: Tensor) -> Tensor:
        strand = strand_of(task)
        event = strand.dots.issue()
        strand.dots.close_group()
        left = a if isinstance(a, Tensor) else usable(task, a).read(task, event)
        result = multiply(left, usable(task, b).read(task, event), c if holds(task, *uses_c) else zeros)
        if not is_async:
            learn(strand.known, strand.dots.over_but_for(0))
        elif "race" not in task.run.conditions.allow:
            return _InFlight(result, Access(Deed.of(task), event, "writes", lambda: name))
        return result

    return compute


@means("ttng.warp_group_dot_wait", ignoring="warpGroupLocal")
def _warp_group_dot_wait(site: Site) -> Compute:
    pending = site.attribute("pendings")

    def compute(task: Task, *values: Any) -> Sequence[Any]:
        strand = strand_of(task)
        learn(strand.known, strand.dots.over_but_for(pending))
        return values

    return compute


def _committers(site: Site, multicast: Sequence[Value]) -> int:
    """How many CTAs signal each barrier: those that share an operand with its own. Of a pair, one does."""
    in_pairs = site.attribute("two_ctas") or site.code.module.root.attribute("ttng.two-ctas")
    shared = [copying_bits(each.type) for each in multicast if "#ttg.shared_memory" in each.type.text]
    ctas = range(0, cta_count(site), 2 if in_pairs else 1)
    return sum(any(not cta & ~bits for bits in (0, *shared)) for cta in ctas)


def _tensor_core_product(site: Site, multiply: Callable[..., Tensor]) -> Compute:
    """`multiply` is given the operands that are read, and last the accumulator."""
    memdescs = [group[0] for group in site.operation.operand_groups()[:-4] if group]
    count = _committers(site, memdescs if site.attribute("multicast") else ())
    zeros, results = site.operand(2).filled(site.operation.operands[2].type.shape), tokens(site)
    is_async = site.attribute("is_async") or any(site.operation.operand_groups()[-2])

    def compute(task: Task, *operands: Any) -> list[Any]:
        (a,), (b,), (d,), _, *scales, uses_d, predicate, barriers, signals = site.grouped(operands)
        if not holds(task, *predicate):
            return results
        strand, accumulator = strand_of(task), usable(task, d)
        event = strand.tensor_core.issue()
        factors = [usable(task, each).read(task, event) for each in (a, b, *(scale[0] for scale in scales))]
        start = accumulator.read(task, event) if holds(task, *uses_d) else zeros
        accumulator.write(task, multiply(*factors, start), event)
        for barrier, signal in zip(barriers, signals, strict=True):
            if holds(task, signal):
                barrier_in(task, barrier).arrive(task, count, strand.tensor_core)
        if not is_async:
            strand.known[event.agent] = event.number
        return results

    return compute


@means("ttng.tc_gen5_mma")
def _mma(site: Site) -> Compute:
    multiply = product(site, site.operand(0), site.operand(1), site.operand(2), "tf32")

    def without_sign(tensor: Tensor) -> Tensor:
        return Tensor(unsigned(tensor.data).astype(np.int16), None, tensor.doubt)

    if site.attribute("is_unsigned") and not site.operand(2).type.is_float:
        return _tensor_core_product(site, lambda a, b, c: multiply(without_sign(a), without_sign(b), c))
    return _tensor_core_product(site, multiply)


def _unblocked(scales: Tensor, rows: int) -> Tensor:
    """Scales in blocks of 32 by 4 by 4, as `tmem_copy` describes them, as a matrix."""
    return scales.moved(
        lambda array: array.reshape(rows // 128, -1, 32, 4, 4).transpose(0, 3, 2, 1, 4).reshape(rows, -1)
    )


@means("ttng.tc_gen5_mma_scaled")
def _scaled_mma(site: Site) -> Compute:
    left, right = (site.choice(f"{side}_type", SCALED_FORMATS) for side in "ab")
    if 6 in (left.bits, right.bits):
        raise site.lacks("of fp6")
    (a_rows, _), (_, b_columns), (rows, columns) = (each.type.shape for each in site.operation.operands[:3])
    format_ = site.operand(2).format

    def matrix(scales: Tensor, length: int) -> Tensor:
        is_matrix = scales.data.ndim == 2 and scales.data.shape[0] >= length
        return (scales if is_matrix else _unblocked(scales, max(length, 128)))[:length]

    def multiply(a: Tensor, b: Tensor, a_scales: Tensor, b_scales: Tensor, c: Tensor) -> Tensor:
        first = scaled(a, left, matrix(a_scales, rows), -1, -1 if a_rows == rows else -2)
        second = scaled(b, right, matrix(b_scales, columns), -2, -2 if b_columns == columns else -1)
        return multiply_add(first, second, c, format_, site.line)

    return _tensor_core_product(site, multiply)


@means("ttng.tc_gen5_commit")
def _commit(site: Site) -> Compute:
    operands = site.operation.operands
    has_predicate = any(each.type.bits == 1 for each in operands)
    count = _committers(site, operands[1 + has_predicate :])

    def compute(task: Task, barrier: Any, *rest: Any) -> None:
        if holds(task, *rest[:has_predicate]):
            barrier_in(task, barrier).arrive(task, count, strand_of(task).tensor_core)

    return compute


@means("ttng.tmem_copy")
def _copy(site: Site) -> Compute:
    def compute(task: Task, source: Any, target: Any, barrier: Any = None) -> None:
        queue, view = strand_of(task).tensor_core, usable(task, target)
        event = queue.issue()
        value, shape = usable(task, source).read(task, event), view.window.shape
        view.write(task, value if value.data.shape == shape else _unblocked(value, shape[0]), event)
        if barrier:
            barrier_in(task, barrier).arrive(task, 1, queue)

    return compute
