"""An mbarrier: phases that end when all arrivals and all expected bytes have come."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from ttlit.base.errors import Failure
from ttlit.devices.interpreter.gpu.ordering import (
    Access,
    Deed,
    Event,
    Knowledge,
    Queue,
    learn,
    strand_of,
    ticket,
)
from ttlit.devices.interpreter.gpu.storage import usable
from ttlit.devices.interpreter.tasks import Steps, Task, Wait
from ttlit.devices.interpreter.values import Tensor
from ttlit.ir.model import Operation


@dataclass
class _Phase:
    number: int
    ticket: int = field(default_factory=ticket)
    arrivals: int = 0
    expected: int = 0
    sent: int = 0
    expecter: Deed | None = None
    events: Knowledge = field(default_factory=dict)  # it is over once these are
    told: Knowledge = field(default_factory=dict)  # to those who wait for it
    passed: set[Operation] = field(default_factory=set)  # the waits that it has let through


class Barrier:
    """In a cluster it stands for the barrier of each CTA, since they all do the same."""

    def __init__(self, name: str, agent: Hashable, count: int, made: Event | None = None) -> None:
        self.name, self._agent, self._count, self.made = name, agent, count, made
        self._phases = deque([_Phase(-3), _Phase(-2), _Phase(-1), _Phase(0)], maxlen=4)

    @property
    def _current(self) -> _Phase:
        return self._phases[-1]

    def hold(self, task: Task, *queues: Queue) -> None:
        """Makes the current phase last until now, and until all that the queues have been given is over."""
        strand, phase = strand_of(task), self._current
        events: Knowledge = {queue: queue.issue().number for queue in queues}
        events[strand] = strand.now.number
        learn(phase.events, events)
        learn(phase.told, strand.release() | events)

    def arrive(self, task: Task, count: int, *queues: Queue) -> None:
        self.hold(task, *queues)
        self._current.arrivals += count
        if self._current.arrivals > self._count:
            raise task.undefined(f"{self.name} gets more arrivals than it awaits: {self._state()}")
        self._advance(task)

    def expect(self, task: Task, size: int) -> None:
        self._current.expected += size
        self._current.expecter = Deed.of(task)
        self.arrive(task, 1)

    def transfer(self) -> Event:
        """The end of a copy that is about to `deliver`."""
        before, phase = self._phases[-2], self._current

        def ending() -> str:
            text = f"the copy is over only for those who wait for phase {phase.number} of {self.name}"
            if before.expecter and not phase.expecter:
                text += f"\n  {before.expecter} ended the phase before it: {_tally(before, phase.sent)}"
            elif phase.expected != phase.sent:
                text += f", where {_tally(phase)}"
            return text

        return Event(self._agent, phase.ticket, ending)

    def deliver(self, task: Task, size: int) -> None:
        self.hold(task)
        self._current.sent += size
        self._current.events[self._agent] = self._current.ticket
        self._advance(task)

    def _advance(self, task: Task) -> None:
        phase = self._current
        if phase.arrivals == self._count and phase.sent == phase.expected:
            phase.told[self._agent] = phase.ticket
            self._phases.append(_Phase(phase.number + 1, told=dict(phase.told)))
            task.run.clock.ticks += 1

    def wait(self, task: Task, parity: int) -> Steps:
        """Learns only from the earliest phase that could have let it through, in any order of the tasks."""
        strand = strand_of(task)
        if self._current.number % 2 == parity % 2:
            yield Wait(lambda: self._current.number % 2 != parity % 2, lambda: self._reason(parity))
        (earlier, between, last, _), remark = self._phases, ""
        if not all(strand.known.get(agent, 0) >= number for agent, number in between.events.items()):
            remark = (
                f"can pass before phase {between.number} ends, and so does not wait for phase {last.number}"
            )
            last = earlier
        elif last.number >= 0 and task.operation in last.passed:
            remark = f"passed on phase {last.number} a second time, and so waited for nothing"
        if remark and task.operation not in task.program.remarks:
            task.program.remarks[task.operation] = (
                f"{Deed.of(task)} on {self.name}, with parity {parity % 2}, {remark}"
            )
        last.passed.add(task.operation)
        learn(strand.known, last.told)

    def _state(self) -> str:
        phase = self._current
        text = f"phase {phase.number} has had {phase.arrivals} of {self._count} arrivals"
        return f"{text}; {_tally(phase)}" if phase.expected or phase.sent else text

    def _reason(self, parity: int) -> str:
        return f"{self.name} to end a phase of parity {parity % 2}; {self._state()}"


def _tally(phase: _Phase, more: int = 0) -> str:
    return f"{phase.expected:,} bytes were expected and {phase.sent + more:,} sent"


def barrier_in(task: Task, value: object) -> Barrier:
    view = usable(task, value)
    barrier = view.allocation.storage.barriers.get(view.window.footprint)
    if isinstance(barrier, Barrier):
        if not (barrier.made is None or barrier.made.is_over(strand_of(task).known)):
            view.touch(task, "updates")
        return barrier
    head = f"`{task.operation.name}` uses {view} as a barrier, but"
    if isinstance(barrier, Access):
        head += f" line {barrier.deed.operation.line or '?'} has written over it"
        raise Failure(
            "race", f"{head}\n  {barrier.deed} writes {barrier.subject()}\n  {task.place}", task.line
        )
    raise Failure("uninitialized", f"{head} no `init_barrier` is in force there\n  {task.place}", task.line)


def send(task: Task, value: Tensor, target: object, signalled: object, size: int | None = None) -> None:
    """An asynchronous write, which counts its bytes on a barrier."""
    barrier, view = barrier_in(task, signalled), usable(task, target)
    event = barrier.transfer()
    view.write(task, value, event)
    usable(task, signalled).touch(task, "updates", event)
    barrier.deliver(task, size or view.window.bytes_in_a_cta)
