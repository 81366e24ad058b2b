"""Programs mostly compute the same offsets and masks as the one before, so those are computed once."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor


def reusing(compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For what depends on its operands alone. Tensors never change, so the same objects give the same one."""
    given: tuple[Tensor, ...] = ()
    last: Any = None

    def reuse(task: Task, *operands: Tensor) -> Any:
        nonlocal given, last
        if task.in_lanes:
            return compute(task, *operands)
        if not given or not all(map(operator.is_, operands, given)):
            result = compute(task, *operands)
            # A scalar that comes out as before stays the same object, so that its users are spared too.
            given, last = operands, last if given and _is_same_scalar(result, last) else result
        return last

    return reuse


def _is_same_scalar(a: Any, b: Tensor) -> bool:
    if not isinstance(a, Tensor):
        return False
    is_plain = all(x.data.size == 1 and x.doubt is None and x.error is None for x in (a, b))
    return is_plain and a.data.item() == b.data.item()
