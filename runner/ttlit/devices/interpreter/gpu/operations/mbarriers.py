"""Operations on mbarriers, and the fences and barriers that warps in step do not need."""

from __future__ import annotations

from typing import Any

from ttlit.devices.interpreter.gpu.barriers import Barrier, barrier_in
from ttlit.devices.interpreter.gpu.operations.common import holds, thread_count
from ttlit.devices.interpreter.gpu.ordering import strand_of
from ttlit.devices.interpreter.gpu.storage import usable
from ttlit.devices.interpreter.operations.control import nothing
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Steps, Task
from ttlit.devices.interpreter.values import Tensor

means("ttg.local_barrier", "ttng.fence_mbarrier_init_release_cluster", "nvvm.fence.mbarrier.init")(nothing)
means("ttng.cluster_arrive", "ttng.cluster_wait", "ttng.cluster_barrier", ignoring="relaxed")(nothing)
means("ttng.fence_async_shared", "ttng.tensormap_fenceproxy_acquire", ignoring="bCluster")(nothing)
means("ttng.tmem_wait", ignoring="kind")(nothing)


@means("ttng.init_barrier")
def initialize(site: Site) -> Compute:
    count = site.attribute("count")

    def compute(task: Task, value: Any) -> None:
        view = usable(task, value)
        view.touch(task, "writes")
        storage, footprint = view.allocation.storage, view.window.footprint
        agent = view.allocation.operation, view.window.origin
        storage.barriers[footprint] = Barrier(str(view), agent, count, strand_of(task).now)
        storage.barrier_bytes |= footprint

    return compute


@means("ttng.inval_barrier")
def _invalidate(site: Site) -> Compute:
    def compute(task: Task, value: Any) -> None:
        view = usable(task, value)
        view.allocation.storage.barriers.pop(view.window.footprint, None)

    return compute


@means("ttng.barrier_expect", ignoring="fromCTA")
def _expect(site: Site) -> Compute:
    size = site.attribute("size")

    def compute(task: Task, barrier: Any, predicate: Tensor) -> None:
        if holds(task, predicate):
            barrier_in(task, barrier).expect(task, size)

    return compute


def _executions(site: Site) -> int:
    """Until a pass gives each partition its own copy, an operation stands for all that it is marked for."""
    marks = site.attribute("ttg.partition")
    if not isinstance(marks, tuple) or len(marks) < 2:
        return 1
    is_split = any(
        each.name in ("nvws.warp_group", "ttg.warp_specialize") for each in site.code.module.root.walk()
    )
    return 1 if is_split else len(marks)


@means("ttng.arrive_barrier", ignoring="fromCTA")
def _arrive(site: Site) -> Compute:
    multicast = site.attribute("multicastCTA", 0) | site.attribute("ctaMask", 0)
    count = site.attribute("count") * _executions(site) << multicast.bit_count()

    def compute(task: Task, barrier: Any, *predicate: Tensor) -> None:
        if holds(task, *predicate):
            barrier_in(task, barrier).arrive(task, count)

    return compute


@means("ttng.async_copy_mbarrier_arrive")
def _arrive_after_copies(site: Site) -> Compute:
    """Every thread arrives. Unless it is told not to, each first makes the barrier await one more."""
    counts = site.attribute("noIncrement", False)

    def compute(task: Task, barrier: Any) -> None:
        threads = thread_count(site, task) if counts else 0
        barrier_in(task, barrier).arrive(task, threads, strand_of(task).copies)

    return compute


@means("ttng.wait_barrier")
def wait(site: Site) -> Compute:
    has_predicate = any(site.operation.operand_groups()[2:3])

    def compute(task: Task, barrier: Any, parity: Tensor, *rest: Any) -> Steps:
        if holds(task, *rest[:has_predicate]):
            yield from barrier_in(task, barrier).wait(task, task.number(parity, "a barrier's phase"))

    return compute
