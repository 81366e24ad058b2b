"""Who executes: one run of a launch has programs, and each of those has tasks that can block and resume."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ttlit.base.errors import CannotJudge, Failure
from ttlit.base.formats import Array
from ttlit.base.targets import Target
from ttlit.devices.device import Conditions
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.doubts import POISON, UNDETERMINED, Doubts, Mask, Undecided
from ttlit.devices.interpreter.global_memory import GlobalBuffer, GlobalMemory, Part
from ttlit.devices.interpreter.memory import Clock, Index
from ttlit.devices.interpreter.values import Element, Tensor
from ttlit.ir.model import Operation, Value
from ttlit.launch.launch import Launch

_State = TypeVar("_State")
# The induction variable of each loop that a task is in, with its value.
Trips = tuple[tuple[Value, int], ...]
_SAMPLE_SECONDS, _SAMPLE_PROGRAMS = 1.0, 3  # after which the rest of a launch is estimated
_MARGIN = 1.5  # later programs may have less to do than the first
_MOST_PARKED = 4096
_SHOWN_WAITS = 8


@dataclass(frozen=True)
class Wait:
    """What a task yields in order to block. With no `is_over`, it only lets all others have a turn."""

    is_over: Callable[[], bool] | None = None
    reason: Callable[[], str] = str  # follows "waits for", in the report of a deadlock
    # The lines that end that report. Those of the first task that has any are shown.
    diagnosis: Callable[[], Sequence[str]] = tuple


Steps = Generator[Wait, None, Any]
# Is shown an operation, with its results, each time that it has been executed.
Observer = Callable[["Task", Operation, Sequence[Any]], None]
# Is shown each access to global memory: whether it writes, and for a plain store what.
AccessObserver = Callable[["Task", Sequence[Part], Element, bool, Tensor | None], None]


class Observers(NamedTuple):
    operations: Observer | None = None
    access: AccessObserver | None = None


UNOBSERVED = Observers()


class Divergent(Exception):
    """The lanes of a combiner go different ways. Those of `mask` go the same."""

    def __init__(self, mask: Mask) -> None:
        self.mask = mask


class Task:
    """One thread of control: a program's own, or a partition's."""

    def __init__(self, program: Program, name: str, start: Callable[[Task], Steps], at: Operation) -> None:
        self.program, self.run, self.name = program, program.run, name
        self.frame: dict[Value, Any] = {}
        self.operation = at  # that it is executing
        self.guess: np.uint32 | None = None  # the doubt on whether it takes the branch that it is in
        self.in_lanes = False  # executing a scalar region for many elements at once
        self.trips: Trips = ()
        self.polls = 0  # its atomic and volatile reads
        self.is_done = False
        self.wait: Wait | None = None
        self._steps = start(self)

    @property
    def line(self) -> int | None:
        return self.operation.line

    @property
    def place(self) -> str:
        return place_of(self, self.line, self.trips)

    def spawn(self, name: str, start: Callable[[Task], Steps]) -> Task:
        """A task that runs beside this one, and starts with the values that this one has."""
        child = Task(self.program, name, start, self.operation)
        child.frame.update(self.frame)
        self.program.tasks.append(child)
        return child

    def resume(self) -> None:
        self.wait = next(self._steps, None)
        self.is_done = self.wait is None

    def note_poll(self) -> None:
        """Before a read that may tell it what another program has done."""
        self.polls += 1
        self.program.has_polled = True

    @contextmanager
    def guessing(self, undecided: Undecided) -> Iterator[None]:
        """For a branch that may not be taken. Its stores are undetermined, and its faults prove nothing."""
        outer, self.guess = self.guess, doubts.gravest(self.guess, undecided.code)
        try:
            yield
        except Failure:
            raise undecided from None
        finally:
            self.guess = outer

    def lacks(self, what: str) -> CannotJudge:
        return CannotJudge(f"the interpreter lacks {what}", self.line)

    def undefined(self, what: str) -> Failure:
        return Failure("undefined", f"the IR's behaviour is undefined: {what}\n  {self.place}", self.line)

    def require_defined(self, doubt: Doubts | None, use: str) -> None:
        if doubt is not None and (worst := int(doubt.max())) >= POISON:
            failure = doubts.undefined(worst, use)
            raise Failure(
                failure.kind, f"{failure.message}\n  {self.place}: used here", failure.line or self.line
            )

    def number(self, scalar: Tensor, use: str = "a branch") -> int:
        """A scalar that decides what is done next, and so must be known."""
        data, doubt = scalar.data, scalar.doubt
        if doubt is not None and (is_open := doubt >= UNDETERMINED).any():
            self.require_defined(doubt, use)
            raise Undecided(doubt.max()) if is_open.all() else Divergent(is_open)
        if data.size > 1 and not (is_same := data == data[0]).all():
            raise Divergent(is_same)
        return int(data.item(0))


def place_of(task: Task, line: int | None, trips: Trips) -> str:
    who = f"{task.name} of program" if task.name else "program"
    loops = "".join(f", {'%' + index.name if index.name else 'index'} = {number}" for index, number in trips)
    return f"{task.run.launch.source}:{line or '?'}: in {who} {task.program.position}{loops}"


@dataclass(eq=False)
class Program:
    """One point of the grid. With several CTAs, it is their whole cluster."""

    run: Run
    number: int  # from 1
    position: tuple[int, int, int]
    tasks: list[Task] = field(default_factory=list)
    has_polled: bool = False
    on_access: AccessObserver | None = None
    _states: dict[Any, Any] = field(default_factory=dict)

    def state(self, kind: Callable[[Program], _State]) -> _State:
        """The program's one object of a class, such as its shared memory. It is made on first use."""
        if kind not in self._states:
            self._states[kind] = kind(self)
        state: _State = self._states[kind]
        return state

    def advance(self) -> bool:
        """Runs its tasks until none can go on. False if none could."""
        has_moved, paused = False, set[Task]()
        while ready := [task for task in self.tasks if task not in paused and _can_resume(task)]:
            task, has_moved = self.run.chance.choice(ready) if self.run.chance else ready[0], True
            task.resume()
            self.tasks.remove(task)
            if task.wait:
                self.tasks.append(task)
                if not task.wait.is_over:
                    paused.add(task)
        return has_moved


def _can_resume(task: Task) -> bool:
    return not task.wait or not task.wait.is_over or task.wait.is_over()


class Run:
    """One execution of a launch. Each `order` gives programs, and the lanes of an atomic, other turns."""

    ORDERS = 3

    def __init__(
        self,
        launch: Launch,
        conditions: Conditions,
        target: Target,
        deadline: float,
        order: int,
        observers: Observers,
        earlier: Run | None = None,
    ) -> None:
        self.launch, self.conditions, self.target, self.observers = launch, conditions, target, observers
        self.clock: Clock = earlier.clock if earlier else Clock()
        self.memory: GlobalMemory = (
            earlier.memory.handed_on(len(launch.allocations))
            if earlier
            else GlobalMemory(launch.allocations, self.clock)
        )
        self.printed: list[str] = earlier.printed if earlier else []
        self.chance = None if conditions.schedule is None else random.Random(conditions.schedule)
        self.is_rerun = order > 0
        self._order, self._began, self._deadline = order, time.monotonic(), deadline
        self.depends_on_order: bool = earlier.depends_on_order if earlier else self.is_rerun
        self._count, self._started = launch.grid[0] * launch.grid[1] * launch.grid[2], 0
        self._unstarted = self.turns(self._count)

    def turns(self, count: int) -> Iterator[int]:
        """Forwards, backwards or from the second on, so that nothing keeps its place in all three."""
        for turn in range(count):
            yield (turn, count - 1 - turn, (turn + 1) % count)[self._order]

    def cancel(self) -> tuple[int, int, int] | None:
        """The position of a program that has not begun, and now never will."""
        turn = next(self._unstarted, None)
        return None if turn is None else self.position(turn)

    def position(self, turn: int) -> tuple[int, int, int]:
        width, height, _ = self.launch.grid
        return turn % width, turn // width % height, turn // (width * height)

    def note_access(
        self, buffer: GlobalBuffer, index: Index, element: Element, user: int, *, writes: bool
    ) -> Array | None:
        """For each element, the other program whose plain store it holds, as `Users.note` gives them."""
        if self._count == 1 or not buffer.allocation.writable:
            return None
        is_shared, writers = buffer.users.note(index, element.size, user, writes=writes)
        self.depends_on_order |= is_shared
        return writers

    def check_time(self, line: int | None) -> None:
        now, taken = time.monotonic(), time.monotonic() - self._began
        if taken > _SAMPLE_SECONDS and self._started > _SAMPLE_PROGRAMS:
            self._require_time(taken / self._started * (self._count - self._started), now, line)
        if now > self._deadline:
            raise CannotJudge(
                f"the interpreter had begun {self._started:,} of {self._count:,} programs after "
                f"{self.conditions.timeout:g} s; use a smaller launch, or a longer --timeout",
                line,
            )

    def check_pace(self, began: float, done: int, trips: int, line: int | None) -> None:
        """Of an outermost loop. A persistent kernel has too few programs to tell by those."""
        now = time.monotonic()
        if now - began > _SAMPLE_SECONDS and done > _SAMPLE_PROGRAMS:
            trips_left = trips - done + trips * (self._count - self._started)
            self._require_time((now - began) / done * trips_left, now, line)

    def _require_time(self, seconds_left: float, now: float, line: int | None) -> None:
        timeout, patience = self.conditions.timeout, self.conditions.patience
        if seconds_left > min(_MARGIN * (self._deadline - now), patience) > 0:
            needed = timeout - (self._deadline - now) + seconds_left
            raise CannotJudge(
                f"interpreting would take about {math.ceil(needed)} s, past {min(timeout, patience):g} s; "
                "use a smaller launch, or a longer --timeout",
                line,
            )

    def execute(self, kernel: Operation, start: Callable[[Task], Steps]) -> None:
        """One program at a time. One that must wait for others is parked until they have had their turn."""
        parked: list[Program] = []
        for turn in self._unstarted:
            self.check_time(kernel.line)
            self._started += 1
            program = Program(self, turn + 1, self.position(turn))
            program.tasks.append(Task(program, "", start, kernel))
            program.advance()
            if program.tasks:
                parked.append(program)
            while len(parked) >= _MOST_PARKED:
                parked = self._revisit(parked)
        while parked:
            parked = self._revisit(parked)

    def _revisit(self, parked: list[Program]) -> list[Program]:
        """Sweeps one way and then the other, so that a chain of waits in either direction ends at once."""
        if not sum(program.advance() for program in reversed(parked)):
            raise _deadlock([task for program in parked for task in program.tasks])
        return [program for program in reversed(parked) if program.tasks]


def _deadlock(tasks: Sequence[Task]) -> Failure:
    """Programs mostly wait alike, so only the first is shown that waits at each place."""
    firsts: dict[tuple[str, Operation], tuple[Task, Wait]] = {}
    for task in sorted(tasks, key=lambda task: task.program.number):
        assert task.wait
        firsts.setdefault((task.name, task.operation), (task, task.wait))
    shown = list(firsts.values())[:_SHOWN_WAITS]
    lines = [f"{task.place}: waits for {wait.reason()}" for task, wait in shown]
    lines += [f"and {len(tasks) - len(shown):,} more wait too"] if len(tasks) > len(shown) else []
    blamed, diagnosis = next(
        ((task, said) for task, wait in shown if (said := wait.diagnosis())), (tasks[0], ())
    )
    return Failure("deadlock", "\n  ".join(["nothing can go on", *lines, *diagnosis]), blamed.line)
