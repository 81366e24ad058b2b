"""What only decides when warps run: hints, priorities, and the barriers of ping-pong and warp pipelines."""

from __future__ import annotations

from ttlit.devices.interpreter.gpu.operations.amd.common import amd_means
from ttlit.devices.interpreter.operations.control import nothing
from ttlit.devices.interpreter.table import Compute, Site, means

_HINTS = """
    barrier s.barrier s.setprio s.sleep s.nop sched.barrier sched.group.barrier iglp.opt s.wait.dscnt"""


@amd_means("cond_barrier", "instruction_sched_hint", "cluster_barrier_arrive", "cluster_barrier_wait")
@means(*(f"rocdl.{name}" for name in _HINTS.split()), "llvm.fence")
def _hint(site: Site) -> Compute:
    site.unread.clear()
    return nothing(site)


@means("rocdl.workitem.id.x", "gpu.thread_id", "ttg.warp_id", ignoring="dimension range omitUniformHint")
def _place(site: Site) -> Compute:
    """Ping-pong parts the warps by their place. Nothing else may depend on it."""
    reached = site.code.flow.reach(site.operation.results, lambda user, _: user.results)
    users = {each.name for each in site.code.module.root.walk() if not reached.isdisjoint(each.operands)}
    if not all(name.startswith("arith.") or name.endswith(".cond_barrier") for name in users):
        raise site.lacks()
    result = site.result().filled((1,))
    return lambda task: result
