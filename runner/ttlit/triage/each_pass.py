"""Interprets the IR after each pass, to find the first pass that changes what it means."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ttlit.base.errors import CannotJudge, Failure, Problem
from ttlit.base.targets import Target
from ttlit.compiler.client import Compiler
from ttlit.compiler.model import PassRun
from ttlit.devices.device import Conditions
from ttlit.devices.interpreter.doubts import Mask
from ttlit.devices.interpreter.launching import interpret
from ttlit.devices.interpreter.meaning import Meaning, Reading
from ttlit.ir.model import Module
from ttlit.launch.arguments import Argument
from ttlit.launch.launch import Launch


@dataclass(frozen=True)
class AfterPass:
    """The IR after one pass, held to the meaning of the input."""

    run: PassRun
    problem: Problem | None = None  # a Failure if it means something else, or else why nothing can be said
    compared: int = 0
    # For each output, the elements that the input determines and this IR does not, and those that it changes.
    opened: Sequence[Mask] = field(default=(), compare=False)
    changed: Sequence[Mask] = field(default=(), compare=False)

    @property
    def lost(self) -> int:
        return sum(int(np.count_nonzero(each)) for each in self.opened)

    def leaves_open(self, later: AfterPass) -> bool:
        """Whether this IR no longer determines an element that a later one gets wrong."""
        return any((mine & wrong).any() for mine, wrong in zip(self.opened, later.changed, strict=False))


def changing_passes(passes: Iterable[PassRun]) -> Iterator[PassRun]:
    """Those that changed the IR, up to the one that makes it LLVM's."""
    for run in passes:
        if not run.ir_after or "llvm.func" in run.ir_after:
            return
        if run.ir_after != run.ir_before:
            yield run


def reader(compiler: Compiler, source: str) -> Callable[[str], Module]:
    return functools.partial(compiler.read_printed, source=source)


class Reference:
    """What the input means on one launch. Making one raises a Problem if that is itself at fault."""

    def __init__(self, module: Module, launch: Launch, conditions: Conditions, target: Target) -> None:
        self._launch, self._conditions, self._target = launch, conditions, target
        arguments = (bound.value for bound in launch.arguments)
        self._outputs = [a for a in arguments if isinstance(a, Argument) and a.role == "OUTPUT"]
        self._readings = self._read(interpret(module, launch, conditions, target))

    def _read(self, meaning: Meaning) -> list[Reading]:
        return [meaning.read(output.view) for output in self._outputs if output.view]

    def judge(self, run: PassRun, read: Callable[[str], Module]) -> AfterPass:
        try:
            readings = self._read(interpret(read(run.ir_after), self._launch, self._conditions, self._target))
        except Problem as problem:
            return AfterPass(run, problem)
        pairs = list(zip(self._readings, readings, strict=True))
        changed = [before.wrong(after.values) & ~after.undetermined for before, after in pairs]
        for output, pair, wrong in zip(self._outputs, pairs, changed, strict=True):
            if failure := _difference(output, *pair, wrong):
                return AfterPass(run, failure, changed=changed)
        opened = [after.undetermined & ~before.undetermined for before, after in pairs]
        compared = sum(int(np.count_nonzero(~a.undetermined & ~b.undetermined)) for a, b in pairs)
        gap = None if compared else CannotJudge("no element of an output is determined")
        return AfterPass(run, gap, compared, opened)

    def each_pass(self, passes: Iterable[PassRun], read: Callable[[str], Module]) -> Iterator[AfterPass]:
        """Lazily, so that a caller can stop at the first failure."""
        return (self.judge(run, read) for run in changing_passes(passes))


def _difference(output: Argument, before: Reading, after: Reading, wrong: Mask) -> Failure | None:
    total = before.values.size
    if (dropped := after.unwritten & ~before.undetermined).any():
        first = np.argwhere(dropped)[0].tolist()
        head = f"{np.count_nonzero(dropped):,} of {total:,} elements of `{output.name}` are no longer written"
        return Failure("unwritten", f"{head}, first {first}", output.line)
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        head = f"{np.count_nonzero(wrong):,} of {total:,} elements of `{output.name}` have changed"
        values = f"{after.values[at]} in place of {before.values[at]}"
        allowed = f", which may be off by {before.bound[at]:.3g}" if before.bound[at] else ""
        return Failure("mismatch", f"{head}\n  first {list(at)}: {values}{allowed}", output.line)
    return None
