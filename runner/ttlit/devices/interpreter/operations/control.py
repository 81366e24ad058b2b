"""Branches, loops and calls."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from ttlit.devices.interpreter import claims
from ttlit.devices.interpreter.bounds import either
from ttlit.devices.interpreter.doubts import POISON, UNDETERMINED, Undecided, some
from ttlit.devices.interpreter.spinning import Loop
from ttlit.devices.interpreter.table import Code, Compute, Fork, Jump, Site, means
from ttlit.devices.interpreter.tasks import Steps, Task
from ttlit.devices.interpreter.values import Tensor, element_of, where
from ttlit.ir.effects import Effect, effects
from ttlit.ir.model import Operation
from ttlit.ir.types import Type


@means(
    *("scf.yield", "scf.condition", "tt.return"),
    *("tt.reduce.return", "tt.scan.return", "tt.map_elementwise.return"),
)
def leave(site: Site) -> Compute:
    """The entry of any terminator that hands its operands to the operation around it."""
    return lambda task, *operands: operands


@means("gpu.barrier", "ttg.barrier", ignoring="addrSpace")
@means("tt.grid_dependency_wait", "tt.grid_dependency_launch_dependents")
def nothing(site: Site) -> Compute:
    """A task's warps are in step anyway, and no other launch is in flight."""
    return lambda task, *_: None


def selected(task: Task, condition: Tensor, a: Any, b: Any, type_: Type) -> Any:
    if not isinstance(a, Tensor):
        return a if a is b or task.number(condition, "an address") else b
    chosen = where(condition.data, a, b)
    if (doubt := condition.doubt) is None:
        return chosen
    is_open = (doubt >= UNDETERMINED) & (doubt < POISON)
    other = where(condition.data ^ is_open, a, b)
    result = either(chosen, other, element_of(type_), doubt * is_open, only_these=True)
    if result.doubt is not None:  # poison that may not be chosen proves nothing
        result = Tensor(
            result.data, result.error, np.where(is_open & (result.doubt != 0), doubt, result.doubt)
        )
    return result.doubting(some(doubt * ~is_open))


@means("arith.select")
def _select(site: Site) -> Compute:
    type_ = site.operation.results[0].type
    return lambda task, condition, a, b: selected(task, condition, a, b, type_)


@means("scf.if")
def _if(site: Site) -> Compute:
    then, otherwise = site.body(0), site.body(1)

    def compute(task: Task, condition: Tensor) -> Steps:
        try:
            body = then if task.number(condition) else otherwise
        except Undecided as undecided:
            if effects(site.operation) not in Effect.GLOBAL:
                raise
            return (yield from both(task, condition, undecided))
        return (yield from body.run(task))

    def both(task: Task, condition: Tensor, undecided: Undecided) -> Steps:
        with task.guessing(undecided):
            sides = (yield from then.run(task)), (yield from otherwise.run(task))
        results = zip(*sides, site.operation.results, strict=True)
        return [selected(task, condition, a, b, result.type) for a, b, result in results]

    return compute


@means("scf.for")
def _for(site: Site) -> Compute:
    body, dtype = site.body(), site.operand().dtype
    variable = site.operation.blocks[0].arguments[0]
    modulus = 256**dtype.itemsize if site.attribute("unsignedCmp") else None

    def compute(task: Task, *operands: Any) -> Steps:
        start, stop, step = (task.number(each, "a loop's bounds") for each in operands[:3])
        if modulus:
            start, stop, step = start % modulus, stop % modulus, step % modulus
        if step <= 0 and start < stop:
            raise task.undefined(f"the loop's step is {step}")
        carried, outer = operands[3:], task.trips
        began, indices = time.monotonic(), range(start, stop, max(step, 1))
        for done, index in enumerate(indices):
            task.run.check_time(site.line)
            if not outer and not task.polls:  # one that polls may have been waiting for other programs
                task.run.check_pace(began, done, -((start - stop) // indices.step), site.line)
            task.trips = (*outer, (variable, index))
            carried = yield from body.run(task, (Tensor(np.array([index]).astype(dtype)), *carried))
        task.trips = outer
        return carried

    return compute


@means("scf.while")
def _while(site: Site) -> Compute:
    before, after = site.body(0), site.body(1)

    def compute(task: Task, *carried: Any) -> Steps:
        loop = Loop()
        while True:
            yield from loop.turn(task, carried)
            condition, *passed = yield from before.run(task, carried)
            if not task.number(condition):
                return passed
            carried = yield from after.run(task, passed)

    return compute


@means("scf.execute_region", ignoring="no_inline")
def _execute_region(site: Site) -> Compute:
    def compute(task: Task) -> Steps:
        return (yield from site.body().run(task))

    return compute


@means("scf.index_switch")
def _index_switch(site: Site) -> Compute:
    regions = {case: index for index, case in enumerate(site.attribute("cases"), 1)}

    def compute(task: Task, index: Tensor) -> Steps:
        return (yield from site.body(regions.get(task.number(index), 0)).run(task))

    return compute


@means("cf.br")
def _branch(site: Site) -> Compute:
    return lambda task, *operands: Jump(site.operation.successors[0], operands)


@means("cf.cond_br", ignoring="branch_weights")
def _conditional_branch(site: Site) -> Compute:
    def compute(task: Task, *operands: Any) -> Jump | Fork:
        sides = list(map(Jump, site.operation.successors, site.grouped(operands)[1:]))
        try:
            return sides[0 if task.number(operands[0]) else 1]
        except Undecided as undecided:
            return Fork(sides, undecided)

    return compute


@means("cf.switch")
def _switch(site: Site) -> Compute:
    values, sizes = site.attribute("case_values"), site.attribute("case_operand_segments", ())
    cases = list(values.elements) if values else []

    def compute(task: Task, *operands: Any) -> Jump:
        _, default, rest = site.grouped(operands)
        if (flag := task.number(operands[0])) not in cases:
            return Jump(site.operation.successors[0], default)
        case = cases.index(flag)
        return Jump(site.operation.successors[1 + case], rest[sum(sizes[:case]) : sum(sizes[: case + 1])])

    return compute


@means("ub.unreachable")
def _unreachable(site: Site) -> Compute:
    def compute(task: Task) -> None:
        raise task.undefined("`ub.unreachable` is reached")

    return compute


def call(task: Task, code: Code, function: Operation, arguments: Sequence[Any]) -> Steps:
    if len(parameters := function.blocks[0].arguments) != len(arguments):
        raise task.lacks(f"a way to give {len(arguments)} arguments to {len(parameters)} parameters")
    if function is not code.module.kernel:  # whose claims were checked when its arguments were bound
        claimed = zip(
            function.attribute("arg_attrs", [{}] * len(parameters)), parameters, arguments, strict=True
        )
        arguments = [
            claims.checked(each, p.type, p.line, value) if each else value for each, p, value in claimed
        ]
    caller, task.frame = task.frame, {}
    try:
        return (yield from code.body(function.regions[0]).run(task, arguments))
    finally:
        task.frame = caller


@means("tt.call", ignoring="arg_attrs res_attrs")
def _call(site: Site) -> Compute:
    name = site.attribute("callee")
    if not (function := site.code.module.function(name)):
        raise site.lacks(f"of @{name}, which has no body")

    def compute(task: Task, *arguments: Any) -> Steps:
        try:
            return (yield from call(task, site.code, function, arguments))
        except RecursionError:
            raise task.lacks("room for calls this deep") from None

    return compute
