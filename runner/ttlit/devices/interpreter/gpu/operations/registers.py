"""Operations on tensors alone. A layout says which thread holds an element, and never what it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ttlit.base.formats import FLOATS, Float
from ttlit.devices.interpreter.bounds import Interval, image, rounded
from ttlit.devices.interpreter.doubts import gravest
from ttlit.devices.interpreter.operations.dots import fp4_halves
from ttlit.devices.interpreter.operations.floats import odd_sum
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor

_FP4 = FLOATS["e2m1"]
_PACKED: dict[str, Callable[..., Any]] = {
    "add": odd_sum,
    "sub": lambda a, b: odd_sum(a, -b),
    "mul": np.multiply,
    "fma": lambda a, b, c: odd_sum(a * b, c),
    "min": np.fmin,
    "max": np.fmax,
}


@means("ttg.convert_layout", "gluon.set_auto_layout")
def same(site: Site) -> Compute:
    return lambda task, value: value


def _unpacked(packed: Tensor, axis: int, format_: Float) -> Tensor:
    halves = fp4_halves(packed, axis)
    return Tensor(format_.round(_FP4.values(halves.data)), None, halves.doubt)


@means("ttg.fp4_to_fp")
def _fp4_to_fp(site: Site) -> Compute:
    axis, format_ = site.attribute("axis"), site.result().format
    return lambda task, packed: _unpacked(packed, axis, format_)


@means("ttng.packed_arith")
def _packed_arithmetic(site: Site) -> Compute:
    function, format_ = site.choice("op_kind", dict(enumerate(_PACKED.values()))), site.result().format
    elements = [site.operand(index) for index in range(len(site.operation.operands))]
    if any(each.size == 1 for each in (*elements, site.result())):
        raise site.lacks("of fp8 or fp4")

    def compute(task: Task, *operands: Tensor) -> Tensor:
        numbers = [
            Interval.of(each, element.format) for each, element in zip(operands, elements, strict=True)
        ]
        return rounded(
            image(function, numbers), format_, gravest(*(each.doubt for each in operands)), site.line
        )

    return compute
