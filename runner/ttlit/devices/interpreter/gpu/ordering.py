"""What is known to be over, and to whom: vector clocks over a program's tasks and asynchronous queues."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from ttlit.devices.interpreter.tasks import Program, Task, Trips, place_of
from ttlit.ir.model import Operation

# For each agent, its last event that is known to be over, and so all of its earlier ones.
Knowledge = dict[Hashable, int]
_tickets = itertools.count(1)
_MOST_GROUPS = 256


def ticket() -> int:
    """Events are numbered in one series, so that an agent's name can be used again."""
    return next(_tickets)


def learn(known: Knowledge, other: Knowledge) -> None:
    for agent, number in other.items():
        if known.get(agent, 0) < number:
            known[agent] = number


class Event(NamedTuple):
    agent: Hashable
    number: int
    ending: str = ""  # of an asynchronous one: says how it would be waited for

    def is_over(self, known: Knowledge) -> bool:
        return known.get(self.agent, 0) >= self.number


@dataclass(eq=False)
class Queue:
    """One kind of asynchronous operation of one strand. To wait for one is to wait for those before it."""

    ending: str
    runs_in_order: bool = False  # so each may use what those before it have written
    last: int = 0
    _groups: deque[int] = field(default_factory=lambda: deque(maxlen=_MOST_GROUPS))

    def issue(self) -> Event:
        self.last = ticket()
        return Event(self, self.last, self.ending)

    def close_group(self) -> None:
        self._groups.append(self.last)

    def over_but_for(self, pending: int) -> Knowledge:
        return {self: self._groups[-pending - 1]} if pending < len(self._groups) else {}


class Strand:
    """A task, as the others see it."""

    def __init__(self) -> None:
        self.known: Knowledge = {self: ticket()}
        self.warps: int | None = None  # of a partition
        self.copies = Queue(
            "a copy is over only after an `async_commit_group`, and an `async_wait` that leaves "
            "fewer groups pending"
        )
        self.stores = Queue("a TMA store reads its source until an `async_tma_store_wait` that covers it")
        self.written = Queue(
            "a TMA store writes until an `async_tma_store_wait` that covers it and is not `read_only`"
        )
        self.tensor_copies = Queue("a TDM copy runs until an `async_tdm_wait` or a barrier covers it", True)
        self.dots = Queue("a `warp_group_dot` runs until a `warp_group_dot_wait` that covers it", True)
        self.tensor_core = Queue(
            "a tcgen05 operation runs until a barrier that it is committed to has been waited for", True
        )

    @property
    def now(self) -> Event:
        return Event(self, self.known[self])

    def release(self) -> Knowledge:
        """What another may learn from this one. It does not cover what this one does next."""
        told = dict(self.known)
        self.known[self] = ticket()
        return told


class Strands:
    def __init__(self, program: Program) -> None:
        self.by_name: dict[str, Strand] = {}


def strand_named(program: Program, name: str) -> Strand:
    strands = program.state(Strands).by_name
    return strands.get(name) or strands.setdefault(name, Strand())


def strand_of(task: Task) -> Strand:
    """A partition keeps its strand from one `warp_specialize` to the next, as it keeps its warps."""
    return strand_named(task.program, task.name)


class Deed(NamedTuple):
    """An operation, as it was executed once."""

    task: Task
    operation: Operation
    trips: Trips

    @classmethod
    def of(cls, task: Task) -> Deed:
        return cls(task, task.operation, task.trips)

    def __str__(self) -> str:
        return f"{place_of(self.task, self.operation.line, self.trips)}: `{self.operation.name}`"


class Access(NamedTuple):
    deed: Deed
    event: Event
    verb: str  # "reads", "writes" or "updates", which is atomic
    subject: Callable[[], str]

    def may_clash(self, later: Access, known: Knowledge) -> bool:
        """If they share memory. `known` is what was over when the later one began."""
        if (self.verb == later.verb != "writes") or self.event.is_over(known):
            return False
        agent = self.event.agent
        return not (agent is later.event.agent and isinstance(agent, Queue) and agent.runs_in_order)
