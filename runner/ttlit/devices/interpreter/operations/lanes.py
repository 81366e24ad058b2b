"""Scalar regions, which are run for all elements of a tensor at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ttlit.devices.interpreter.doubts import Undecided
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Divergent, Task
from ttlit.devices.interpreter.values import Element, Tensor, combined


def on_lanes(
    task: Task, site: Site, arguments: Sequence[Tensor], elements: Sequence[Element]
) -> list[Tensor]:
    """Runs a scalar region for all elements at once, or for each group of them that takes one path."""
    shape = arguments[0].data.shape
    flat = [each.reshaped((-1,)) for each in arguments]
    outer, task.in_lanes, lanes = task.in_lanes, True, (flat[0].data.size,)
    results, pending = [element.filled(lanes) for element in elements], [np.arange(lanes[0])]
    try:
        while pending:
            chosen = pending.pop()
            is_all = chosen.size == lanes[0]
            try:
                next(site.body().run(task, flat if is_all else [each[chosen] for each in flat]))
                raise task.lacks("waiting inside a combiner or a mapped function")
            except StopIteration as end:
                made = end.value
            except Undecided as undecided:
                made = [element.filled((1,), 0, undecided.code) for element in elements]
            except Divergent as split:
                pending += [chosen[split.mask], chosen[~split.mask]]
                continue
            pairs = zip(results, made, strict=True)
            results = [
                part.spread(lanes) if is_all else whole.replaced(chosen, part) for whole, part in pairs
            ]
    finally:
        task.in_lanes, task.operation = outer, site.operation
    return [each.reshaped(shape) for each in results]


@means("tt.map_elementwise")
def _map(site: Site) -> Compute:
    pack, count = site.attribute("pack"), len(site.operation.results)
    elements = [site.result(index) for index in range(count) for _ in range(pack)]

    def compute(task: Task, *operands: Tensor) -> list[Tensor]:
        arguments = [each.reshaped((-1, pack))[:, at] for each in operands for at in range(pack)]
        made = on_lanes(task, site, arguments, elements)
        groups = (made[index * pack : (index + 1) * pack] for index in range(count))
        return [combined(lambda *parts: np.stack(parts, -1), *group).reshaped(site.shape) for group in groups]

    return compute
