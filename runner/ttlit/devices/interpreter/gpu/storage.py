"""Shared and tensor memory: allocations, and the memdescs through which they are read and written."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.bounds import either
from ttlit.devices.interpreter.doubts import POISON, UNDETERMINED, Cause
from ttlit.devices.interpreter.gpu.ordering import Access, Deed, Event, strand_of
from ttlit.devices.interpreter.gpu.reports import race
from ttlit.devices.interpreter.gpu.windows import Window
from ttlit.devices.interpreter.memory import Buffer
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor
from ttlit.ir.model import Operation

# Pipelined loops read ahead into what was never filled, so it is a fault only where it is used.
_UNINITIALIZED = Cause(POISON, "shared or tensor memory that nothing wrote", "uninitialized")
_UNLIKE_COPIES = Cause(UNDETERMINED, "a layout whose copies of an element differ")


class Storage(Buffer):
    """One allocation, or all that a pass has given offsets in one memory."""

    def __init__(self, task: Task, length: int) -> None:
        super().__init__("", np.zeros(length, np.uint8), task.run.clock, initialized=False)
        if "uninitialized" not in task.run.conditions.allow:
            self.unwritten_cause = _UNINITIALIZED
        self.barriers: dict[int, Any] = {}  # by the footprint of each; or the Access that overwrote it
        self.barrier_bytes = 0
        self._accesses: dict[Hashable, tuple[Access, int]] = {}

    def note(self, task: Task, access: Access, window: Window, key: Hashable, stored: Tensor | None) -> None:
        """An access takes the place of the last with the same agent, verb and key."""
        if "race" in task.run.conditions.allow:
            return
        known, footprint = strand_of(task).known, window.footprint
        for earlier, covered in reversed(self._accesses.values()):
            if earlier.may_clash(access, known) and covered & footprint:
                self._clash(earlier, access, window, stored)
        self._accesses[access.event.agent, access.verb, key] = access, footprint
        if access.verb == "writes" and footprint & self.barrier_bytes:
            self.barriers.update({bytes_: access for bytes_ in self.barriers if bytes_ & footprint})
            self.barrier_bytes &= ~footprint

    def _clash(self, earlier: Access, later: Access, window: Window, stored: Tensor | None) -> None:
        index, element = window.indices[0], window.element
        is_unwritten = self.is_unwritten(index, element).all()
        if earlier.verb == "reads" and is_unwritten and earlier.deed.task is not later.deed.task:
            raise race(later, earlier)  # it only happened to come first, and was meant to see this write
        if (
            stored is None
            or earlier.verb != "writes"
            or (self.read(index, element, None).data != stored.data).any()
        ):
            raise race(earlier, later)


@dataclass(eq=False)
class Allocation:
    operation: Operation
    storage: Storage
    is_laid_out: bool
    is_reinterpreted: bool = False
    freed_by: Operation | None = None


@dataclass(frozen=True)
class MemDesc:
    allocation: Allocation
    window: Window
    path: str = ""  # from the allocation to this view, as in "[1]"

    def __str__(self) -> str:
        made = self.allocation.operation.results[0]
        if made.name:
            return f"`%{made.name}{self.path}`"
        whole = f"the {self.window.space.name} allocated on line {made.line or '?'}"
        return f"`{self.path}` of {whole}" if self.path else whole

    def viewed(self, window: Window, step: str = "") -> MemDesc:
        return replace(self, window=window, path=self.path + step)

    def touch(
        self,
        task: Task,
        verb: str,
        event: Event | None = None,
        key: Hashable = None,
        stored: Tensor | None = None,
    ) -> None:
        """Raises a race, unless all that this access conflicts with is over. It lasts until the event."""
        access = Access(Deed.of(task), event or strand_of(task).now, verb, self.__str__)
        self.allocation.storage.note(task, access, self.window, key or self.window, stored)

    def read(self, task: Task, event: Event | None = None, key: Hashable = None) -> Tensor:
        self.touch(task, "reads", event, key)
        storage, element, (first, *copies) = self.allocation.storage, self.window.element, self.window.indices
        value = storage.read(first, element, task.line)
        for index in copies if self.allocation.is_reinterpreted else ():
            other = storage.read(index, element, task.line)
            value = either(value, other, element, _UNLIKE_COPIES.at(task.line), only_these=False)
        return _packed(value) if self.window.spreads_fp4 else value

    def write(self, task: Task, value: Tensor, event: Event | None = None, key: Hashable = None) -> None:
        """Two writes in no set order are harmless if they store the same."""
        element, value = self.window.element, _spread(value) if self.window.spreads_fp4 else value
        value = value.doubting(doubts.ADDRESS.at(task.line)) if element.type.pointee else value
        self.touch(task, "writes", event, key, value)
        for index in self.window.indices:
            self.allocation.storage.write(index, value.spread(index.shape), element, task.line)


def _spread(pairs: Tensor) -> Tensor:
    """In tensor memory, padded fp4 has each element in bits 2 to 5 of a byte of its own."""
    bits = pairs.data.astype(np.int16)
    return Tensor((bits & 0xF) << 2 | (bits & 0xF0) << 6, None, pairs.doubt)


def _packed(words: Tensor) -> Tensor:
    return Tensor((words.data >> 2 & 0xF | words.data >> 6 & 0xF0).astype(np.int8), None, words.doubt)


@dataclass(frozen=True)
class BadView:
    """Views are pure, and are made ahead of the predicates that guard their use."""

    fault: Exception


def usable(task: Task, value: Any) -> MemDesc:
    if isinstance(value, BadView):
        raise value.fault
    if not isinstance(value, MemDesc):
        raise task.undefined("a memdesc that is poison is used")
    if freed_by := value.allocation.freed_by:
        raise task.undefined(f"{value} is used after the `local_dealloc` of line {freed_by.line or '?'}")
    return value
