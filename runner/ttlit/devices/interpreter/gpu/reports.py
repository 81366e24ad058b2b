"""Races and deadlocks in the author's terms: what the barriers last saw, and the likely mistake."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ttlit.base.errors import Failure
from ttlit.devices.interpreter.gpu.ordering import Access, Deed, Knowledge
from ttlit.devices.interpreter.tasks import Program, Task
from ttlit.ir.model import Operation

_KEPT_STEPS, _SHOWN_STEPS, _SHOWN_BARRIERS, _SHOWN_SUSPICIONS = 256, 4, 3, 2


class Step(NamedTuple):
    """An operation on a barrier."""

    deed: Deed
    barrier: str
    phase: int
    verb: str  # before "phase 2"
    covers: Knowledge | None  # what is over once that phase is. A wait has none.


class Journal:
    def __init__(self, program: Program) -> None:
        self.steps: deque[Step] = deque(maxlen=_KEPT_STEPS)
        self.blocking: dict[Task, Any] = {}  # the barrier of each task that waits for one
        # What is odd, but wrong only if a race or a deadlock follows. Each is put in words only then.
        self.suspicions: dict[Operation, Callable[[], str]] = {}

    def diagnosis(self, barriers: Iterable[str], otherwise: str) -> list[str]:
        lines = []
        for name in list(dict.fromkeys(barriers))[:_SHOWN_BARRIERS]:
            steps = [step for step in self.steps if step.barrier == name][-_SHOWN_STEPS:]
            lines.append(
                f"the last operations on {name}:" if steps else f"nothing has lately signalled {name}"
            )
            lines += [f"  {step.deed} {step.verb} phase {step.phase}" for step in steps]
        mistakes = [describe() for describe in self.suspicions.values()][:_SHOWN_SUSPICIONS]
        return lines + [f"the likely mistake is {mistake}" for mistake in mistakes or [otherwise]]


def race(earlier: Access, later: Access) -> Failure:
    """The later one is blamed."""
    mine, theirs, journal = later.deed, earlier.deed, later.deed.task.program.state(Journal)
    head = (
        f"`{mine.operation.name}` {later.verb} {later.subject()}, but is not ordered after the "
        f"`{theirs.operation.name}` of line {theirs.operation.line or '?'}, which {earlier.verb} it"
    )
    places = [f"{each.deed} {each.verb} {each.subject()}" for each in (earlier, later)]
    concerned, mistake = _missing_order(earlier, later, journal.steps)
    why = earlier.event.ending or "no barrier leads from the one to the other"
    return Failure(
        "race", "\n  ".join([head, *places, why, *journal.diagnosis(concerned, mistake)]), mine.operation.line
    )


def _missing_order(earlier: Access, later: Access, steps: Sequence[Step]) -> tuple[list[str], str]:
    """The barriers that could have ordered the two, and why they did not."""
    theirs, mine, concerned, mistakes = earlier.deed, later.deed, [], []
    signals = [(step, step.covers) for step in steps if step.covers and step.deed.task is theirs.task]
    if covering := next((step for step, covers in signals if earlier.event.is_over(covers)), None):
        concerned.append(covering.barrier)
        mistakes.append(f"a missing wait, for phase {covering.phase} of {covering.barrier}")
    if mine.operation is theirs.operation:
        return concerned, "a missing wait before the buffer is filled again"
    waited = [(step.barrier, step.phase) for step in steps if not step.covers and step.deed.task is mine.task]
    heard = next((step for step, _ in reversed(signals) if (step.barrier, step.phase) in waited[-1:]), None)
    if heard and mine.task is not theirs.task:
        concerned.append(heard.barrier)
        mistakes.append(
            f"an arrival too soon: line {heard.deed.operation.line or '?'} signals {heard.barrier} "
            f"before the `{theirs.operation.name}` is over"
        )
    return concerned, "; or ".join(mistakes) or "a missing wait"
