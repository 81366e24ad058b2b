"""Regions that run at once, and the pipeliner's predicated ones."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ttlit.devices.interpreter.gpu.global_order import watch
from ttlit.devices.interpreter.gpu.operations.common import borrowed, holds
from ttlit.devices.interpreter.gpu.ordering import learn, strand_named, strand_of
from ttlit.devices.interpreter.operations.control import leave
from ttlit.devices.interpreter.table import Body, Compute, Site, means
from ttlit.devices.interpreter.tasks import Steps, Task, Wait
from ttlit.devices.interpreter.values import Tensor
from ttlit.ir.effects import Effect, effects

means("ttg.warp_yield", "ttg.warp_return", "ttg.mask.return")(leave)
means("nvws.warp_group.yield", "nvws.warp_group.return")(leave)


def _at_once(
    task: Task, own: Body, others: Sequence[Body], warps: Sequence[int], arguments: Sequence[Any], first: int
) -> Steps:
    """All start together, and are joined at the end. What they have left in flight stays so."""
    strand, children = strand_of(task), []
    watch(task)
    told = strand.release()
    for number, (body, count) in enumerate(zip(others, warps, strict=True), first):
        children.append(task.spawn(f"partition{number}", functools.partial(body.run, arguments=arguments)))
        partition = strand_named(task.program, children[-1].name)
        partition.warps = count
        learn(partition.known, told)
    results = yield from own.run(task)
    yield Wait(
        lambda: all(child.is_done for child in children),
        lambda: f"the end of {' and '.join(child.name for child in children if not child.is_done)}",
    )
    for child in children:
        learn(strand.known, strand_of(child).release())
    return results


@means("ttg.warp_specialize", ignoring="warpGroupStartIds requestedRegisters actualRegisters")
def _warp_specialize(site: Site) -> Compute:
    holder, warps = site.operation.regions[1][0].operations[0], site.attribute("partitionNumWarps")
    bodies = [site.code.body(region) for region in holder.regions]

    def compute(task: Task, *captures: Any) -> Steps:
        # From Triton 3.7, the captures are the operands of what holds the partitions.
        arguments = captures or [task.frame[each] for each in holder.operands]
        return (yield from _at_once(task, site.body(), bodies, warps, arguments, 0))

    return compute


@means("nvws.warp_group")
def _warp_group(site: Site) -> Compute:
    own, *others = map(site.body, range(len(site.operation.regions)))
    warps = site.attribute("numWarps")[1:]

    def compute(task: Task) -> Steps:
        return (yield from _at_once(task, own, others, warps, (), 1))

    return compute


@means("ttg.predicate_stage")
def _predicate_stage(site: Site) -> Compute:
    """Whether the trip is still within the loop's bounds, for a stage that runs so many trips ahead."""
    ahead = site.attribute("maxStage") - site.attribute("stage")

    def compute(task: Task, *operands: Tensor) -> Tensor:
        index, end, step = (task.number(each, "a predicate") for each in operands)
        return Tensor(np.array([index + ahead * step < end]))

    return compute


@means("ttg.mask")
def _mask(site: Site) -> Compute:
    """Its predicate only holds back effects."""
    body = site.body()
    is_pure = all(effects(each) is Effect.NONE for each in site.operation.blocks[0].operations[:-1])
    nothing = [borrowed(site, "ub.poison", (), result.type) for result in site.operation.results]

    def compute(task: Task, predicate: Tensor) -> Steps:
        if is_pure or holds(task, predicate):
            return (yield from body.run(task))
        return [poison(task) for poison in nothing]

    return compute
