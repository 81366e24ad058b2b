"""Cluster launch control: a program takes over the work of one that has not begun."""

from __future__ import annotations

import numpy as np

from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.doubts import POISON, Cause
from ttlit.devices.interpreter.gpu.barriers import send
from ttlit.devices.interpreter.gpu.storage import usable
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Program, Task
from ttlit.devices.interpreter.values import Tensor

# Any request may be refused. Granting a few to each program takes a kernel down both of its paths.
_MOST_GRANTS = 3
_RESPONSE_BYTES = 16
_REFUSED = Cause(POISON, "the program of a request to cancel that was refused")


class _Requests:
    def __init__(self, program: Program) -> None:
        self.count = 0


def _response(task: Task) -> Tensor:
    """Opaque to the kernel. Here: whether it was granted, and the program's position."""
    requests = task.program.state(_Requests)
    requests.count += 1
    position = task.run.cancel() if requests.count <= _MOST_GRANTS else None
    words = np.array([position is not None, *(position or (0, 0, 0))], np.int32)
    return Tensor(words.view(np.int64), None, doubts.ATOMIC_ORDER.at(task.line))


@means("ttng.clc_try_cancel")
def _try_cancel(site: Site) -> Compute:
    return lambda task, target, signalled: send(task, _response(task), target, signalled, _RESPONSE_BYTES)


@means("nvws.clc_try_cancel")
def _try_cancel_into(site: Site) -> Compute:
    return lambda task, target: usable(task, target).write(task, _response(task))


@means("ttng.clc_try_cancel_sync")
def _try_cancel_and_wait(site: Site) -> Compute:
    return _response


@means("ttng.clc_load_result")
def _load(site: Site) -> Compute:
    return lambda task, source: usable(task, source).read(task)


def _field(response: Tensor, number: int) -> Tensor:
    doubt = (
        None
        if response.doubt is None
        else doubts.ATOMIC_ORDER.removed_from(response.doubt.max(keepdims=True))
    )
    return Tensor(np.ascontiguousarray(response.data).view(np.int32)[number : number + 1], None, doubt)


@means("ttng.clc_is_canceled")
def _is_cancelled(site: Site) -> Compute:
    def compute(task: Task, response: Tensor) -> Tensor:
        granted = _field(response, 0)
        return Tensor(granted.data != 0, None, granted.doubt)

    return compute


@means("ttng.clc_get_program_id")
def _program_id(site: Site) -> Compute:
    axis = site.attribute("dim")

    def compute(task: Task, response: Tensor) -> Tensor:
        is_refused = _field(response, 0).data == 0
        return _field(response, 1 + axis).doubting(_REFUSED.where(is_refused, site.line))

    return compute
