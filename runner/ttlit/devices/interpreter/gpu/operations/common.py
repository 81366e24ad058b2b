"""What the entries for the GPU's dialects share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ttlit.devices.interpreter.gpu.ordering import Event, Knowledge, learn, strand_of
from ttlit.devices.interpreter.table import TABLE, Compute, Site
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor
from ttlit.ir.model import Operation, Value
from ttlit.ir.types import Type


@dataclass(frozen=True, eq=False)
class Token:
    """It tells the compiler what not to reorder. On AMD, it also says what a wait is for."""

    covers: Knowledge

    @classmethod
    def of(cls, event: Event) -> Token:
        return cls({event.agent: event.number})


TOKEN = Token({})


def await_tokens(task: Task, given: Sequence[Any]) -> None:
    for token in given:
        if isinstance(token, Token):  # or else poison, from before a pipelined loop
            learn(strand_of(task).known, token.covers)


def release(task: Task) -> tuple[int, ...]:
    """Of the Triton whose IR this is, for the few operations whose meaning has changed."""
    return tuple(map(int, task.run.launch.kernel.triton.split(".")[:2]))


def holds(task: Task, *predicates: Tensor) -> bool:
    """An optional predicate that is not there holds."""
    return all(task.number(each, "a predicate") for each in predicates)


def tokens(site: Site) -> list[Any]:
    return [TOKEN for result in site.operation.results if result.type.text == "!ttg.async.token"]


def cta_count(site: Site) -> int:
    return int(site.code.module.root.attribute("ttg.num-ctas", 1))


def warp_count(site: Site) -> int:
    return int(site.code.module.root.attribute("ttg.num-warps", 4))


def thread_count(site: Site, task: Task) -> int:
    return (strand_of(task).warps or warp_count(site)) * site.code.target.warp_size


def borrowed(site: Site, name: str, operands: Sequence[Type], result: Type) -> Compute:
    """The entry of an operation that is a part of this one."""
    part = Operation(name, tuple(map(Value, operands)), (Value(result),), line=site.line)
    return TABLE[name](Site(site.code, part))
