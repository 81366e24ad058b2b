"""Races in global memory within one program: between its partitions, and with its TMA stores."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ttlit.devices.interpreter.global_memory import GlobalBuffer, Part
from ttlit.devices.interpreter.gpu.ordering import Access, Deed, Event, strand_of
from ttlit.devices.interpreter.gpu.reports import race
from ttlit.devices.interpreter.memory import Index, overlapping
from ttlit.devices.interpreter.tasks import Program, Task
from ttlit.devices.interpreter.values import Element, Tensor


class _Trace(NamedTuple):
    """What one operation has done to one buffer."""

    last: Access
    numbers: Index  # for each element, that of the last event that reached it
    size: int  # of those elements


class _Watch:
    def __init__(self, program: Program) -> None:
        self.event: Event | None = None
        self._traces: dict[GlobalBuffer, dict[Hashable, _Trace]] = {}
        self._has_atomics = False
        if "race" not in program.run.conditions.allow:
            program.on_access = self._note

    def _note(
        self, task: Task, parts: Sequence[Part], element: Element, writes: bool, stored: Tensor | None
    ) -> None:
        name, strand = task.operation.name, strand_of(task)
        # Atomics and volatile loads may order what follows them, in ways that are not followed here.
        self._has_atomics |= "atomic" in name or bool(task.operation.attribute("isVolatile"))
        verb = "reads" if not writes else "updates" if "reduce" in name else "writes"
        event = (writes and self.event) or strand.now
        for buffer, lanes, places in () if self._has_atomics else parts:
            if not buffer.allocation.writable:
                continue
            access = Access(Deed.of(task), event, verb, functools.partial("`{}`".format, buffer.name))
            traces = self._traces.setdefault(buffer, {})
            for last, numbers, size in traces.values():
                if last.may_clash(access, strand.known):
                    reached = numbers[overlapping(places, element.size, size)]
                    clashes = reached.max(-1) > strand.known.get(last.event.agent, 0)
                    if stored is not None and last.verb == "writes" and clashes.any():
                        clashes &= buffer.read(places, element, None).data != stored[lanes].data
                    if clashes.any():
                        raise race(last._replace(deed=last.deed._replace(trips=())), access)
            key = event.agent, task.operation, verb
            numbers = (
                traces[key].numbers
                if key in traces
                else np.zeros(buffer.data.size // element.size + 8, np.int64)
            )
            numbers[places] = event.number
            traces[key] = _Trace(access, numbers, element.size)


def watch(task: Task) -> _Watch:
    """From now on. What the program has done so far was done in order."""
    return task.program.state(_Watch)


@contextmanager
def lasting_until(task: Task, event: Event) -> Iterator[None]:
    """What is written inside is not there before the event."""
    watcher = watch(task)
    watcher.event = event
    try:
        yield
    finally:
        watcher.event = None
