"""The numeric half of a run: buffers go to a device, and what comes back is judged."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ttlit.base.arrays import Array
from ttlit.base.errors import BadTest, CannotJudge, Failure, Problem
from ttlit.compiler.model import Kernel, Signature
from ttlit.devices.device import Conditions, Device, Outcome
from ttlit.devices.interpreter.device import Interpreted, Interpreter
from ttlit.header.scope import Scope
from ttlit.ir.model import Module
from ttlit.launch import binding
from ttlit.launch.arguments import View
from ttlit.launch.launch import Launch, prepare_launch
from ttlit.launch.memory import Allocation, Bytes
from ttlit.launch.resources import check_resources
from ttlit.running import meanings
from ttlit.running.options import Options
from ttlit.verdict import memory, saved
from ttlit.verdict.poison import poisoned
from ttlit.workload.evaluate import Meant, Twin, evaluate_workload, require_numbers
from ttlit.workload.expectation import Expectation, Tolerance
from ttlit.workload.vacuity import require_bite

if TYPE_CHECKING:
    from ttlit.devices.interpreter.meaning import Meaning

OWN_FAULT = "the interpreter found this in the IR as written, so the compiler is not at fault"


class Trial:
    """Making one evaluates the header, so that a faulty test is refused before anything is launched."""

    def __init__(self, scope: Scope, options: Options, *, launches: bool = True) -> None:
        self.scope, self.options, self.launches = scope, options, launches
        self.workload = evaluate_workload(scope)
        self.expectations = list(self.workload.expectations)
        self.validations: list[Expectation] = []  # of outputs that have expectations of their own
        # For the caller to set, with one for each launch.
        self.modules: list[Module] = []  # as written, if it `needs_module`
        self.lowered: list[Module] = []  # what the device runs, if that is not machine code
        self.printed = ""
        self.notes: dict[tuple[int | None, str], None] = {}
        self.seconds = 0.0
        self._after: list[Bytes] | None = None

        file = scope.case.file
        self._blanks = [expect for expect in file.expects if expect.form == "blank"]
        named = {expect.output for expect in file.expects} - {expect.output for expect in self._blanks}
        outputs = [a for a in self.workload.arguments if a.role == "OUTPUT"]
        self._unnamed = [output for output in outputs if output.name not in named]
        self.has_unchecked_outputs = bool(self._unnamed) and not (options.compare or options.validate)

        self._meant, self._validated = list(self.workload.meant), list[Meant]()
        wholly_meant = {meant.name for meant in self._meant if not meant.tolerance}
        for output in outputs if options.validate else ():
            if output.view and output.name not in wholly_meant:
                among = self._meant if output in self._unnamed else self._validated
                among.append(Meant(output.name, output.line, output.view))
        if options.compare and launches:
            self._expect_saved()
        if not options.save:
            self._require_comparisons()

    @property
    def elements(self) -> int:
        return sum(expectation.compared for expectation in self.expectations)

    @property
    def undetermined(self) -> int:
        both = (*self.expectations, *self.validations)
        return sum(math.prod(expectation.view.shape) - expectation.compared for expectation in both)

    def needs_module(self, device: Device) -> bool:
        return bool(self._meant or self._validated) and device.runs_passes

    def _require_comparisons(self) -> None:
        for twin in (twin for twin in self.workload.twins if twin.is_itself):
            message = "`same` overrides nothing here, so the test would be compared with itself"
            raise BadTest(message, twin.expect.line)
        blank = {expect.output for expect in self._blanks}
        for output in (a for a in self._unnamed if a.name not in blank and self.has_unchecked_outputs):
            raise BadTest(
                f"nothing checks the OUTPUT `{output.name}`; "
                f"add `EXPECT: {output.name} == ...`, or make it a SCRATCH",
                output.line,
            )
        # A bare file or a blank EXPECT can still show a crash or a hang, so those are refused later.
        if self.launches and self.workload.arguments and not blank:
            self._require_elements()
        require_bite(self.scope, self.workload)

    def _require_elements(self) -> None:
        views = [
            *self.workload.subjects,
            *(e.view for e in self.expectations),
            *(m.subject for m in self._meant),
        ]
        if not any(math.prod(view.shape) for view in views):
            raise BadTest(
                "the launch would compare no element; add an OUTPUT and an EXPECT that selects some, "
                "or use --device none to only compile",
                self.scope.case.file.line_of("EXPECT") or 1,
            )

    def _expect_saved(self) -> None:
        options = self.options
        assert options.compare
        exact = (options.atol, options.rtol, options.ulp) == (None, None, None)
        tolerance = Tolerance(options.atol or 0, options.rtol or 0, options.ulp, bitwise=exact)
        earlier = saved.read(options.compare, self.scope.case.label)
        unnamed = {argument.name for argument in self._unnamed}
        self.expectations[:0] = saved.expectations(
            earlier, self.workload, unnamed, tolerance, options.compare
        )[::-1]

    def check_arguments(self, signature: Signature) -> None:
        for step, call in itertools.zip_longest(self.workload.steps, self.scope.case.file.calls):
            if not call or call.kernel == signature.name:
                binding.bind(step.arguments, signature, step.line)

    def initial_contents(self) -> list[Bytes]:
        return poisoned(self.workload.storages, self.workload.arguments, self.expectations)

    def launch(self, kernel: Kernel, contents: Sequence[Bytes]) -> Launch:
        """The first of the `sequence`."""
        return self.sequence([kernel], contents)[0]

    def sequence(
        self, kernels: Sequence[Kernel], contents: Sequence[Bytes], modules: Sequence[Module] = ()
    ) -> list[Launch]:
        """Launches on one copy of `contents`, which has an item for each of the workload's storages."""
        storages, steps = self.workload.storages, self.workload.steps
        allocations = [
            Allocation(storage.name, data.copy(), storage.writable, not storage.is_empty)
            for storage, data in zip(storages, contents, strict=True)
        ]
        if len(steps) > 1:
            allocations = [
                each if each.initialized else replace(each, unwritten=np.full_like(each.data, 0xFF))
                for each in allocations
            ]
        launches = []
        for index, (step, kernel) in enumerate(zip(steps, kernels, strict=False)):
            source = kernel.edit.path if kernel.edit else str(self.scope.case.file.path)
            launch = prepare_launch(kernel, step.arguments, allocations, step.grid, source)
            ordinal = f"LAUNCH {index + 1} of {len(steps)}, on line {step.line}" if len(steps) > 1 else ""
            launches.append(replace(launch, module=modules[index] if modules else None, ordinal=ordinal))
        return launches

    def conditions(self, repetition: int = 0) -> Conditions:
        options = self.options
        # The emulator is deterministic, so a repeat is only worth running in another order.
        schedule = (options.schedule or 0) + repetition if repetition else options.schedule
        return Conditions(
            options.timeout, self.scope.case.file.allow, options.exact_mma, schedule, options.strict
        )

    def execute(
        self, kernels: Sequence[Kernel], device: Device, contents: Sequence[Bytes], repetition: int = 0
    ) -> tuple[list[Bytes], Outcome]:
        """As many of the launches as there are kernels."""
        launches, started = self.sequence(kernels, contents, self.lowered), time.perf_counter()
        try:
            outcome = device.run_all(launches, self.conditions(repetition))
        finally:
            self.seconds += time.perf_counter() - started
        self.printed += outcome.printed
        self.notes |= dict.fromkeys(outcome.notes)
        return [allocation.data for allocation in launches[-1].allocations], outcome

    def expect_same(
        self, twin: Twin, scope: Scope, kernels: Sequence[Kernel], lowered: list[Module], device: Device
    ) -> None:
        """Runs the other variant, and makes what it gives the reference."""
        other = Trial(scope, replace(self.options, compare=None, save=True))
        other.lowered = lowered
        for kernel in kernels:
            other.check_arguments(kernel.signature)
            check_resources(kernel, scope.case.target)
        theirs = next(t.subject for t in other.workload.twins if t.expect == twin.expect)
        if (theirs.shape, theirs.dtype) != (twin.subject.shape, twin.subject.dtype):
            raise BadTest(
                f"`{twin.expect.subject}` is {theirs.dtype}{list(theirs.shape)} there, so it must differ"
            )
        after, _ = other.execute(kernels, device, other.initial_contents())
        reference = np.array(theirs.values(after[theirs.storage]))
        self.seconds += other.seconds
        tolerance = Tolerance(bitwise=True)
        self.expectations.append(
            Expectation(twin.expect.subject, twin.expect.line, twin.subject, reference, tolerance)
        )

    def _meaning(self, kernels: Sequence[Kernel], conditions: Conditions) -> Meaning:
        as_written = [replace(kernel, edit=None) for kernel in kernels]
        launches = self.sequence(as_written, self.initial_contents(), self.modules)
        return Interpreter(self.scope.case.target).run_all(launches, conditions).meaning

    def _expect_meaning(self, kernels: Sequence[Kernel]) -> list[CannotJudge]:
        """Adds the expectations that come from the interpreter. Returns what it could not answer."""
        try:
            meaning = self._meaning(kernels, self.conditions())
        except Failure as failure:
            failure.message += f"\n{OWN_FAULT}"
            raise
        except CannotJudge as gap:
            if self._meant:
                raise
            return [gap]  # the launch can still fail by its own expectations
        own = [meanings.expectation_of(meant, meaning) for meant in self._meant]
        self.expectations += own
        self.validations = [meanings.expectation_of(meant, meaning) for meant in self._validated]
        self._note_undetermined(self.validations, meaning)
        return self._note_undetermined(own, meaning)

    def own_fault(self, kernels: Sequence[Kernel]) -> Failure | None:
        """That of the IR as written, which the interpreter tells in the author's terms."""
        conditions = replace(self.conditions(), timeout=min(self.options.timeout, 1 + 3 * self.seconds))
        try:
            self._meaning(kernels, conditions)
        except Problem as problem:
            return problem if isinstance(problem, Failure) else None
        return None

    def _note_undetermined(self, expectations: Sequence[Expectation], meaning: Meaning) -> list[CannotJudge]:
        """Returns those of which nothing is left to compare."""
        gaps = []
        for expectation in expectations:
            if text := meanings.undetermined_in(expectation, meaning):
                self.notes[expectation.line, text] = None
                if not expectation.compared:
                    message = f"the IR determines no element of `{expectation.subject}`, so none was checked"
                    gaps.append(CannotJudge(message, expectation.line))
        return gaps

    def _judge_memory(
        self, free: Sequence[View], before: Sequence[Bytes], after: Sequence[Bytes]
    ) -> list[Failure]:
        storages = self.workload.storages
        failures = memory.judge(storages, self.workload.arguments, self.expectations, free, before, after)
        unmeant = [f for e in self.validations for f in memory.judge_expectation(e, storages, before, after)]
        if failures and any(validation.compared for validation in self.validations):
            agreeing = "the outputs are what the IR means, so look for the fault in the IR or the header"
            self.notes[None, "the outputs also differ from what the IR means" if unmeant else agreeing] = None
        return failures or unmeant

    def judge(self, kernels: Sequence[Kernel], device: Device) -> Sequence[Problem]:
        workload = self.workload
        unchecked = self._unnamed if self.has_unchecked_outputs else []
        free = [a.view for a in workload.arguments if a.view and (a.role == "SCRATCH" or a in unchecked)]
        gaps = []
        if not device.runs_passes:
            free += [meant.subject for meant in self._meant]
        elif self.needs_module(device):
            gaps = self._expect_meaning(kernels)
        before, given = self.initial_contents(), self.expectations
        for repetition in range(self.options.repeat):
            try:
                self._after, outcome = self.execute(kernels, device, before, repetition)
            except Failure as failure:
                failures = [failure]
            else:
                if isinstance(outcome, Interpreted):
                    self.expectations = [meanings.as_far_as_meant(each, outcome.meaning) for each in given]
                    gaps = gaps or self._note_undetermined(self.expectations, outcome.meaning)
                failures = self._judge_memory(free, before, self._after)
            if failures:
                for found in failures if self.options.repeat > 1 else ():
                    found.message += f"\nthis was launch {repetition + 1} of {self.options.repeat}"
                return failures
        if not self.options.save:
            for blank in self._blanks if self.has_unchecked_outputs else ():
                message = f"replace `...` with what `{blank.subject}` should be, or use --device none"
                raise BadTest(message, blank.line)
            self._require_elements()
        for expectation in self.expectations:
            if any(expectation.line == twin.expect.line for twin in workload.twins):
                require_numbers(expectation.reference, expectation.line or 1)
        return gaps

    def buffers(self) -> dict[str, Array] | None:
        return None if self._after is None else saved.buffers(self.workload, self._after)

    def references(self) -> dict[str, Array]:
        return {
            f"{e.line}:{e.subject}": np.array(np.broadcast_to(e.reference, e.view.shape))
            for e in self.expectations
        }
