"""Waits for copies, and mbarriers, at which every thread arrives by itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from ttlit.devices.interpreter.gpu.barriers import barrier_in
from ttlit.devices.interpreter.gpu.operations import mbarriers
from ttlit.devices.interpreter.gpu.operations.amd.common import amd_means
from ttlit.devices.interpreter.gpu.operations.common import TOKEN, await_tokens, thread_count
from ttlit.devices.interpreter.gpu.ordering import learn, strand_of
from ttlit.devices.interpreter.operations.control import nothing
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor

_VMCNT_BITS = 0xC00F

amd_means("init_barrier")(mbarriers.initialize)
amd_means("wait_barrier")(mbarriers.wait)


@amd_means("async_tdm_wait")
def _wait_for_mover(site: Site) -> Compute:
    pending = site.attribute("num")

    def compute(task: Task, *tokens: Any) -> Any:
        if tokens:
            await_tokens(task, tokens)
        else:
            learn(strand_of(task).known, strand_of(task).tensor_copies.over_but_for(pending))
        return TOKEN

    return compute


@amd_means("async_wait", "async_tdm_intrinsic_wait")
def _wait_for_instructions(site: Site) -> Compute:
    """Only the lowering knows how many instructions a copy takes, so this goes by the count's source."""
    is_mover = "tdm" in site.name
    count = site.attribute("count" if is_mover else "num_inst")
    pending = site.attribute("ttg.num_tdm_ops" if is_mover else "ttg.num_commit_groups")
    if count and pending is None and not site.operation.operands:
        raise site.lacks("that leaves instructions pending, and has no tokens")

    def compute(task: Task, *tokens: Any) -> Any:
        strand = strand_of(task)
        queue = strand.tensor_copies if is_mover else strand.copies
        if not count:
            learn(strand.known, {queue: queue.last})
        elif tokens:
            await_tokens(task, tokens)
        else:
            learn(strand.known, queue.over_but_for(pending))
        return TOKEN

    return compute


def _wait_for_loads(site: Site, pending: int | None) -> Compute:
    """Before gfx1250, copies count as loads."""

    def compute(task: Task) -> None:
        strand = strand_of(task)
        if pending == 0:
            learn(strand.known, {strand.copies: strand.copies.last})
        elif strand.known.get(strand.copies, 0) < strand.copies.last:
            raise site.lacks("that leaves instructions pending while a copy is in flight")

    return nothing(site) if pending is None or site.code.target.has_descriptors else compute


@amd_means("memory_counter_wait", ignoring="store ds exp")
def _wait_for_counters(site: Site) -> Compute:
    return _wait_for_loads(site, site.attribute("load"))


@means("rocdl.s.waitcnt")
def _wait_for_packed_counters(site: Site) -> Compute:
    loads = site.attribute("bitfield") & _VMCNT_BITS
    return _wait_for_loads(site, None if loads == _VMCNT_BITS else loads)


@amd_means("arrive_barrier")
def _arrive(site: Site) -> Compute:
    count = site.attribute("count")

    def compute(task: Task, value: Any) -> Tensor:
        barrier = barrier_in(task, value)
        parity = barrier.parity
        barrier.arrive(task, count * thread_count(site, task))
        return Tensor(np.array([parity], np.int32))

    return compute


@amd_means("async_copy_mbarrier_arrive")
def _arrive_after_copies(site: Site) -> Compute:
    return lambda task, value: barrier_in(task, value).arrive(
        task, thread_count(site, task), strand_of(task).copies
    )
