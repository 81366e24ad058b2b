"""The table of operations, and the execution of regions by it.

An entry is given a Site once, and returns what is called for each execution: `compute(task, *operands)`.
That returns the result, or a tuple or list of results. If it can block or runs a region, it is a generator.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ttlit.base.errors import CannotJudge, Problem
from ttlit.base.targets import Target
from ttlit.devices.interpreter import claims
from ttlit.devices.interpreter.doubts import Undecided
from ttlit.devices.interpreter.reuse import reusing
from ttlit.devices.interpreter.spinning import Loop
from ttlit.devices.interpreter.tasks import Steps, Task
from ttlit.devices.interpreter.values import Element, element_of
from ttlit.ir.flow import Flow
from ttlit.ir.model import Block, Module, Operation, Region, Value

Compute = Callable[..., Any]
Entry = Callable[["Site"], Compute]
TABLE: dict[str, Entry] = {}


def means(*names: str, ignoring: str = "", is_pure: bool = False) -> Callable[[Entry], Entry]:
    """Registers an entry. Any property that it neither reads nor is `ignoring` is refused by name.

    One that `is_pure` makes one Tensor from its operands alone, which is kept while they stay the same.
    """

    def register(entry: Entry) -> Entry:
        def build(site: Site) -> Compute:
            site.unread.difference_update(ignoring.split())
            return reusing(entry(site)) if is_pure else entry(site)

        assert TABLE.keys().isdisjoint(names), names
        TABLE.update(dict.fromkeys(names, build))
        return entry

    return register


class Code:
    """A module, with what is worked out about it only once."""

    def __init__(self, module: Module, target: Target) -> None:
        self.module, self.target = module, target
        self._bodies: dict[int, Body] = {}

    @functools.cached_property
    def flow(self) -> Flow:
        return Flow(self.module)

    @functools.cached_property
    def definitions(self) -> dict[Value, Operation]:
        return {result: operation for operation in self.module.root.walk() for result in operation.results}

    @functools.cached_property
    def used(self) -> set[Value]:
        return self.module.root.used_values()

    def body(self, region: Region) -> Body:
        if id(region) not in self._bodies:
            self._bodies[id(region)] = Body(self, region)
        return self._bodies[id(region)]


class Site:
    """One operation, as its entry sees it."""

    def __init__(self, code: Code, operation: Operation) -> None:
        self.code, self.operation, self.name, self.line = code, operation, operation.name, operation.line
        self.unread = set(operation.properties) - {"operandSegmentSizes"}

    def attribute(self, key: str, default: Any = None) -> Any:
        self.unread.discard(key)
        return self.operation.attribute(key, default)

    def choice(self, key: str, meanings: dict[Any, Any], default: Any = None) -> Any:
        """What the value of an enumeration stands for."""
        if (value := self.attribute(key, default)) not in meanings:
            raise self.lacks(f"with `{key} = {value}`")
        return meanings[value]

    def flags(self, key: str, known: Sequence[str]) -> set[str]:
        record = self.attribute(key)
        flags = set(record.fields) - {"none"} if record else set()
        if unknown := flags.difference(known):
            raise self.lacks(f"with `{key}` {', '.join(sorted(unknown))}")
        return flags

    def lacks(self, detail: str = "") -> CannotJudge:
        return CannotJudge(f"the interpreter lacks `{self.name}` {detail}".rstrip(), self.line)

    def operand(self, index: int = 0) -> Element:
        return element_of(self.operation.operands[index].type)

    def result(self, index: int = 0) -> Element:
        return element_of(self.operation.results[index].type)

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        """Of the first result, as a Tensor has it."""
        return self.operation.results[0].type.shape or (1,)

    def body(self, index: int = 0) -> Body:
        return self.code.body(self.operation.regions[index])

    def grouped(self, operands: Sequence[Any]) -> list[Sequence[Any]]:
        """Their values, parted as `Operation.operand_groups` parts the operands."""
        rest = iter(operands)
        return [[next(rest) for _ in group] for group in self.operation.operand_groups()]


@dataclass(frozen=True)
class Jump:
    """What a branch returns."""

    label: str
    arguments: Sequence[Any]


@dataclass(frozen=True)
class Fork:
    """What a branch returns if its condition is undetermined."""

    sides: Sequence[Jump]
    undecided: Undecided


class _Step(NamedTuple):
    operation: Operation
    compute: Compute
    blocks: bool
    claimed: Compute | None


class Body:
    """A region. Its operations are looked up when they are first reached."""

    def __init__(self, code: Code, region: Region) -> None:
        self.code, self.region = code, region
        self._blocks = {block.label: block for block in region}
        self._steps: dict[Block, list[_Step]] = {}

    def run(self, task: Task, arguments: Sequence[Any] = (), label: str = "") -> Steps:
        """Returns the operands of the terminator that leaves it."""
        if not self.region:
            return ()
        block = self._blocks[label] if label else self.region[0]
        owner, frame, observer = task.operation, task.frame, task.run.observers.operations
        loops: dict[str, Loop] = {}
        while True:
            frame.update(zip(block.arguments, arguments, strict=True))
            if block not in self._steps:
                self._steps[block] = [_step(self.code, operation) for operation in block.operations]
            result: Any = ()
            for operation, compute, blocks, claimed in self._steps[block]:
                task.operation = operation
                try:
                    result = compute(task, *map(frame.__getitem__, operation.operands))
                    if blocks:
                        result = yield from result
                except Problem as problem:
                    problem.line = problem.line or operation.line
                    raise
                if results := operation.results:
                    if type(result) in (tuple, list):
                        frame.update(zip(results, result, strict=True))
                    else:
                        (only,) = results
                        frame[only] = result
                    if claimed:
                        frame[results[0]] = claimed(task, frame[results[0]])
                if observer:
                    observer(task, operation, [frame[each] for each in results])
            if isinstance(result, Fork):
                result = yield from self._both_ways(task, result)
            if not isinstance(result, Jump):
                task.operation = owner
                return result
            block, arguments = self._blocks[result.label], result.arguments
            state = [*arguments, *(frame.get(each) for other in self.region for each in other.arguments)]
            yield from loops.setdefault(result.label, Loop()).turn(task, state)

    def _both_ways(self, task: Task, fork: Fork) -> Steps:
        """Each to the program's end, which leaves the other programs' results determined."""
        if task.guess is not None or self.region is not self.code.module.kernel.regions[0]:
            raise fork.undecided
        with task.guessing(fork.undecided):
            frame = dict(task.frame)
            for side in fork.sides:
                task.frame.update(frame)
                yield from self.run(task, side.arguments, side.label)
        return ()


def _step(code: Code, operation: Operation) -> _Step:
    site = Site(code, operation)
    try:
        if operation.name not in TABLE:
            raise site.lacks()
        compute = TABLE[operation.name](site)
        if site.unread:
            raise site.lacks(f"with `{min(site.unread)}`")
    except CannotJudge as gap:
        compute = functools.partial(_refuse, gap)
    return _Step(operation, compute, inspect.isgeneratorfunction(compute), claims.of_results(operation))


def _refuse(gap: CannotJudge, *_: Any) -> None:
    raise gap
