"""What the entries for the GPU's dialects share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ttlit.devices.interpreter.table import TABLE, Compute, Site
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor
from ttlit.ir.model import Operation, Value
from ttlit.ir.types import Type

# Only tells the compiler what not to reorder.
TOKEN = object()


def holds(task: Task, *predicates: Tensor) -> bool:
    """An optional predicate that is not there holds."""
    return all(task.number(each, "a predicate") for each in predicates)


def tokens(site: Site) -> list[Any]:
    return [TOKEN for result in site.operation.results if result.type.text == "!ttg.async.token"]


def cta_count(site: Site) -> int:
    return int(site.code.module.root.attribute("ttg.num-ctas", 1))


def warp_count(site: Site) -> int:
    return int(site.code.module.root.attribute("ttg.num-warps", 4))


def borrowed(site: Site, name: str, operands: Sequence[Type], result: Type) -> Compute:
    """The entry of an operation that is a part of this one."""
    part = Operation(name, tuple(map(Value, operands)), (Value(result),), line=site.line)
    return TABLE[name](Site(site.code, part))
