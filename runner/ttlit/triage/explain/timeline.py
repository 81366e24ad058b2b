"""What the partitions of one program did, up to a hazard."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

from ttlit.base.errors import Problem
from ttlit.devices.interpreter.gpu.storage import MemDesc
from ttlit.devices.interpreter.tasks import Observers, Program, Task
from ttlit.ir.effects import Effect, declared
from ttlit.ir.model import Module, Operation
from ttlit.triage.explain.explanation import Event, Explanation
from ttlit.triage.observe.bench import Bench

_KEPT_EVENTS = 240


def _event(task: Task, operation: Operation) -> Event:
    trips = ", ".join(f"%{index.name or 'index'} = {number}" for index, number in task.trips)
    views = [view for value in operation.operands if isinstance(view := task.frame.get(value), MemDesc)]
    buffers = ", ".join(str(view).replace("`", "") for view in views)
    return Event(task.name or "default", operation.name, operation.line, trips, buffers)


def _is_shown(operation: Operation) -> bool:
    is_local = declared(operation.name) & (Effect.READS_LOCAL | Effect.WRITES_LOCAL)
    is_structure = operation.regions or operation.name.endswith(("yield", "return"))
    return bool(is_local) and operation.name.startswith(("ttg.", "ttng.", "nvws.")) and not is_structure


def add_timeline(found: Explanation, bench: Bench, module: Module, kind: str, line: int | None) -> None:
    """The last events of the program that fails in the interpreter, or else of the last one."""
    events: deque[Event] = deque(maxlen=_KEPT_EVENTS)
    program: Program | None = None

    def observe(task: Task, operation: Operation, _: Sequence[Any]) -> None:
        nonlocal program
        if task.program is not program:
            program = task.program
            events.clear()
        if _is_shown(operation):
            events.append(_event(task, operation))

    try:
        bench.interpret(module, Observers(observe))
    except Problem:
        stopped = [task for task in (program.tasks if program else ()) if _is_shown(task.operation)]
        blocked = [task for task in stopped if task.wait or task.line == line]
        events.extend(_event(task, task.operation) for task in blocked)
    found.events, found.hazard, found.hazard_line = list(events), kind, line
