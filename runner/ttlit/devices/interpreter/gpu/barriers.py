"""An mbarrier: phases that end when all arrivals and all expected bytes have come."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable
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
from ttlit.devices.interpreter.gpu.reports import Journal, Step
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
    overflow: int = 0  # bytes sent after it had enough, by one who did not know that it had ended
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

    @property
    def parity(self) -> int:
        return self._current.number % 2

    def _signal(self, task: Task, verb: str, events: Knowledge) -> None:
        """Makes the current phase last until now, and until these events."""
        strand, phase = strand_of(task), self._current
        events[strand] = strand.now.number
        task.program.state(Journal).steps.append(Step(Deed.of(task), self.name, phase.number, verb, events))
        learn(phase.events, events)
        learn(phase.told, strand.release() | events)
        if phase.arrivals > self._count:
            mistake = self._miscount(phase) or "too low a count, or a missing wait"
            lines = task.program.state(Journal).diagnosis([self.name], mistake)
            head = f"{self.name} gets more arrivals than it awaits: {self._state()}"
            raise Failure("undefined", "\n  ".join([head, *lines]), task.line)
        if phase.arrivals == self._count and phase.sent == phase.expected:
            phase.told[self._agent] = phase.ticket
            self._phases.append(_Phase(phase.number + 1, told=dict(phase.told)))
            task.run.clock.ticks += 1

    def arrive(self, task: Task, count: int, *queues: Queue) -> None:
        """It arrives once all is over that the queues have been given."""
        self._current.arrivals += count
        self._signal(task, "arrives in", {queue: queue.issue().number for queue in queues})

    def expect(self, task: Task, size: int) -> None:
        phase = self._current
        phase.expected, phase.arrivals, phase.expecter = (
            phase.expected + size,
            phase.arrivals + 1,
            Deed.of(task),
        )
        self._signal(task, f"expects {size:,} bytes in", {})

    def transfer(self) -> Event:
        """The end of a copy that is about to `deliver`."""
        phase = self._current
        ending = f"the copy is over only for those who wait for phase {phase.number} of {self.name}"
        return Event(self._agent, phase.ticket, ending)

    def deliver(self, task: Task, size: int) -> None:
        before, phase = self._phases[-2], self._current
        phase.sent += size
        if (
            before.expecter
            and not phase.expecter
            and strand_of(task).known.get(self._agent, 0) < before.ticket
        ):
            before.overflow += size
            _suspect(task, before.expecter.operation, lambda: self._miscount(before))
        self._signal(task, f"sends {size:,} bytes in", {self._agent: phase.ticket})

    def wait(self, task: Task, parity: int) -> Steps:
        """Learns only from the earliest phase that could have let it through, in any order of the tasks."""
        strand, deed, parity, journal = (
            strand_of(task),
            Deed.of(task),
            parity % 2,
            task.program.state(Journal),
        )
        if self._current.number % 2 == parity:
            journal.blocking[task] = self
            yield Wait(
                lambda: self._current.number % 2 != parity,
                lambda: f"{self.name} to end a phase of parity {parity}; {self._state()}",
                lambda: _deadlock_diagnosis(journal),
            )
            del journal.blocking[task]
        earlier, between, last, _ = self._phases
        if not all(strand.known.get(agent, 0) >= number for agent, number in between.events.items()):
            early = (
                f"can pass before phase {between.number} ends, so it does not wait for phase {last.number}"
            )
            self._suspect_wait(deed, parity, "a stale parity, or a barrier that can get a lap ahead", early)
            last = earlier
        elif last.number >= 0 and deed.operation in last.passed:
            again = f"passed on phase {last.number} a second time, and so waited for nothing"
            self._suspect_wait(deed, parity, "a stale parity", again)
        if last.number >= 0:
            journal.steps.append(Step(deed, self.name, last.number, "sees the end of", None))
        last.passed.add(deed.operation)
        learn(strand.known, last.told)

    def _suspect_wait(self, deed: Deed, parity: int, mistake: str, oddity: str) -> None:
        _suspect(
            deed.task,
            deed.operation,
            lambda: f"{mistake}\n    {deed} on {self.name}, with parity {parity}, {oddity}",
        )

    def _state(self) -> str:
        phase = self._current
        return f"phase {phase.number} has had {phase.arrivals} of {self._count} arrivals"

    def _miscount(self, phase: _Phase) -> str:
        if phase.arrivals < self._count or phase.expected == (sent := phase.sent + phase.overflow):
            return ""
        place = f"{phase.expecter} on {self.name}" if phase.expecter else f"on {self.name}"
        return f"a wrong byte count\n    {place}: {phase.expected:,} bytes were expected and {sent:,} sent"

    @property
    def miscount(self) -> str:
        """Says so if all that its phase still awaits is bytes."""
        return self._miscount(self._current)


def _suspect(task: Task, operation: Operation, describe: Callable[[], str]) -> None:
    task.program.state(Journal).suspicions.setdefault(operation, describe)


def _deadlock_diagnosis(journal: Journal) -> list[str]:
    barriers: list[Barrier] = list(journal.blocking.values())
    miscount = next((barrier.miscount for barrier in barriers if barrier.miscount), None)
    otherwise = miscount or "a missing arrival, too high a count, or a wait on the wrong parity"
    return journal.diagnosis((barrier.name for barrier in barriers), otherwise)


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
