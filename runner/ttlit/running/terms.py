"""Puts a device's report in the author's terms: buffers by their names, and what the IR itself gets wrong."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ttlit.base.errors import Failure
from ttlit.compiler.model import PassRun
from ttlit.ir.flow import Flow, views_of
from ttlit.ir.model import Module, Operation

_SHARED = re.compile(r"(shared memory(?: of CTA \([^)]*\))?) \(byte (\d+)\)")
_TENSOR = re.compile(r"(tensor memory) \(lane \d+, column (\d+)\)")
_BARRIER = re.compile(r"mbarrier(?: was)? initialized at (\S.*?:(\d+)) \(byte (\d+)\)")
_OFFSETS = {"ttg.local_alloc": "allocation.offset", "ttng.tmem_alloc": "tensor_memory_col_offset"}
_TMEM_LANES = 128


@dataclass(frozen=True)
class _Buffer:
    operation: Operation
    start: int  # a byte of shared memory, or a column of tensor memory
    size: int
    slots: int  # 0 unless it is a ring
    lines: frozenset[int | None]  # that use it

    def name(self, place: int) -> str:
        value = self.operation.results[0]
        slot = f"[{(place - self.start) * self.slots // self.size}]" if self.slots else ""
        return f"`%{value.name}{slot}`" if value.name else f"the buffer{slot} of line {value.line or '?'}"


def has_places(message: str) -> bool:
    return any(pattern.search(message) for pattern in (_SHARED, _TENSOR, _BARRIER))


def allocated_ir(passes: Sequence[PassRun]) -> str:
    """The last that is not yet LLVM's, in which each buffer has its place."""
    return next((run.ir_before for run in passes if "llvm.func" in run.ir_after), "")


def _buffers(module: Module) -> list[_Buffer]:
    flow, ctas, found = Flow(module), module.root.attribute("ttg.num-ctas", 1), []
    for operation in flow.operations:
        if (start := operation.attribute(_OFFSETS.get(operation.name, ""))) is None:
            continue
        value = operation.results[0]
        users = [user for view in views_of(flow, value) for user in flow.users.get(view, ())]
        is_ring = any(user.name in ("ttg.memdesc_index", "ttg.memdesc_subview") for user in users)
        size = math.prod(value.type.shape) * (value.type.element.bits or 64) // 8
        fields = value.type.layout.fields if value.type.layout else {}
        split = [any(basis) for basis in fields.get("CGALayout", ())]
        size //= 2 ** sum(split) if split else math.prod(fields.get("CTASplitNum", (1,))) if ctas > 1 else 1
        if operation.name == "ttng.tmem_alloc":
            size = -(-size // (4 * min(fields.get("blockM", _TMEM_LANES), _TMEM_LANES)))
        lines = frozenset(each.line for each in (operation, *users))
        found.append(_Buffer(operation, start, max(size, 1), value.type.shape[0] * is_ring, lines))
    return found


def named(failure: Failure, module: Module) -> str:
    """Its message. Buffers may share a place, so one counts only if a line of the report uses it."""
    buffers = _buffers(module)
    lines = {failure.line, *map(int, re.findall(r"(?:line |\S:)(\d+)", failure.message))}

    def names(maker: str, place: int, users: set[int | None]) -> str:
        there = (b for b in buffers if b.operation.name == maker and b.start <= place < b.start + b.size)
        return " or ".join(dict.fromkeys(each.name(place) for each in there if each.lines & users))

    def memory(maker: str, found: re.Match[str]) -> str:
        return f"{name} in {found[1]}" if (name := names(maker, int(found[2]), lines)) else found[0]

    def barrier(found: re.Match[str]) -> str:
        name = names("ttg.local_alloc", int(found[3]), {int(found[2])}).replace("the buffer", "in the buffer")
        return (
            f"mbarrier{' is' if ' was ' in found[0] else ''} {name} (from {found[1]})" if name else found[0]
        )

    text = _BARRIER.sub(barrier, failure.message)
    text = _SHARED.sub(lambda found: memory("ttg.local_alloc", found), text)
    return _TENSOR.sub(lambda found: memory("ttng.tmem_alloc", found), text)


def with_own_fault(failure: Failure, own: Failure, source: str) -> str:
    """The device's advice is about PTX, so it gives way to the interpreter's. Its places stay."""
    head, *details = failure.message.split("\n")
    kept = [line for line in details if line.lstrip().startswith(source) or own.kind != failure.kind]
    return "\n".join([head, *kept, f"the IR as written is itself at fault ({own.kind}): {own.message}"])
