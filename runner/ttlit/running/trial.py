"""The numeric half of a run: buffers go to a device, and what comes back is judged."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ttlit.base.arrays import Array
from ttlit.base.errors import BadTest, Failure
from ttlit.compiler.model import Kernel, Signature
from ttlit.devices.device import Conditions, Device
from ttlit.header.scope import Scope
from ttlit.launch import binding
from ttlit.launch.arguments import View
from ttlit.launch.launch import Launch, prepare_launch
from ttlit.launch.memory import Allocation, Bytes
from ttlit.launch.resources import check_resources
from ttlit.running.options import Options
from ttlit.verdict import memory, saved
from ttlit.verdict.poison import poisoned
from ttlit.workload.evaluate import Twin, evaluate_workload, require_numbers
from ttlit.workload.expectation import Expectation, Tolerance


class Trial:
    """Making one evaluates the header, so that a faulty test is refused before anything is launched."""

    def __init__(self, scope: Scope, options: Options, *, launches: bool = True) -> None:
        self.scope, self.options, self.launches = scope, options, launches
        self.workload = evaluate_workload(scope)
        self.expectations = list(self.workload.expectations)
        self.printed = ""
        self.seconds = 0.0
        self._after: list[Bytes] | None = None

        file = scope.case.file
        self._blanks = [expect for expect in file.expects if expect.form == "blank"]
        named = {expect.output for expect in file.expects} - {expect.output for expect in self._blanks}
        self._unnamed = [a for a in self.workload.arguments if a.role == "OUTPUT" and a.name not in named]
        self.has_unchecked_outputs = bool(self._unnamed) and not options.compare
        if options.compare and launches:
            self._expect_saved()
        if not options.save:
            self._require_comparisons()

    @property
    def elements(self) -> int:
        return sum(math.prod(expectation.view.shape) for expectation in self.expectations)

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

    def _require_elements(self) -> None:
        if not self.elements + sum(math.prod(twin.subject.shape) for twin in self.workload.twins):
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
        checked = [expectation.view for expectation in self.expectations] + [
            t.subject for t in self.workload.twins
        ]
        for whole in saved.expectations(earlier, self.workload, tolerance, str(options.compare)):
            is_partial = self.workload.storages[whole.view.storage].is_empty and all(
                whole.subject != argument.name for argument in self._unnamed
            )
            self.expectations.insert(0, self._within(whole, checked) if is_partial else whole)

    def _within(self, whole: Expectation, views: Sequence[View]) -> Expectation:
        """The part of an `empty` output that its EXPECTs cover. The rest is never written, in either run."""
        data = self.workload.storages[whole.view.storage].data
        covered = np.zeros_like(data)
        for view in views:
            if view.storage == whole.view.storage:
                view.mark(covered)
        chosen = whole.view.bits(covered) != 0
        if chosen.all():
            return whole
        steps = zip(np.nonzero(chosen), whole.view.strides, strict=True)
        positions = np.array([index * stride for index, stride in steps], np.int64).sum(0) + whole.view.offset
        view = replace(whole.view, shape=positions.shape, positions=positions)
        return replace(
            whole, subject=f"checked part of {whole.subject}", view=view, reference=whole.reference[chosen]
        )

    def check_arguments(self, signature: Signature) -> None:
        binding.bind(self.workload.arguments, signature)

    def initial_contents(self) -> list[Bytes]:
        return poisoned(self.workload.storages, self.workload.arguments, self.expectations)

    def launch(self, kernel: Kernel, contents: Sequence[Bytes]) -> Launch:
        """A launch on copies of `contents`, which has one item for each of the workload's storages."""
        allocations = [
            Allocation(storage.name, data.copy(), storage.writable, not storage.is_empty)
            for storage, data in zip(self.workload.storages, contents, strict=True)
        ]
        return prepare_launch(
            kernel, self.workload.arguments, allocations, self.workload.grid, str(self.scope.case.file.path)
        )

    def _execute(
        self, kernel: Kernel, device: Device, contents: Sequence[Bytes], repetition: int = 0
    ) -> list[Bytes]:
        options, launch = self.options, self.launch(kernel, contents)
        # The emulator is deterministic, so a repeat is only worth running in another order.
        schedule = (options.schedule or 0) + repetition if repetition else options.schedule
        conditions = Conditions(options.timeout, self.scope.case.file.allow, options.exact_mma, schedule)
        started = time.perf_counter()
        try:
            self.printed += device.run(launch, conditions).printed
        except Failure as failure:
            failure.line = failure.line or kernel.signature.line
            raise
        finally:
            self.seconds += time.perf_counter() - started
        return [allocation.data for allocation in launch.allocations]

    def expect_same(self, twin: Twin, scope: Scope, kernel: Kernel, device: Device) -> None:
        """Runs the other variant, and makes what it gives the reference."""
        other = Trial(scope, replace(self.options, compare=None, save=True))
        other.check_arguments(kernel.signature)
        check_resources(kernel, scope.case.target)
        theirs = next(t.subject for t in other.workload.twins if t.expect == twin.expect)
        if (theirs.shape, theirs.dtype) != (twin.subject.shape, twin.subject.dtype):
            raise BadTest(
                f"`{twin.expect.subject}` is {theirs.dtype}{list(theirs.shape)} there, so it must differ"
            )
        reference = np.array(
            theirs.values(other._execute(kernel, device, other.initial_contents())[theirs.storage])
        )
        self.seconds += other.seconds
        tolerance = Tolerance(bitwise=True)
        self.expectations.append(
            Expectation(twin.expect.subject, twin.expect.line, twin.subject, reference, tolerance)
        )

    def judge(self, kernel: Kernel, device: Device) -> list[Failure]:
        workload = self.workload
        before = self.initial_contents()
        free = [
            a
            for a in workload.arguments
            if a.role == "SCRATCH" or (a in self._unnamed and self.has_unchecked_outputs)
        ]
        unchecked = [argument.view for argument in free if argument.view]
        for repetition in range(self.options.repeat):
            try:
                self._after = self._execute(kernel, device, before, repetition)
            except Failure as failure:
                failures = [failure]
            else:
                failures = memory.judge(
                    workload.storages, workload.arguments, self.expectations, unchecked, before, self._after
                )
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
        return []

    def buffers(self) -> dict[str, Array] | None:
        return None if self._after is None else saved.buffers(self.workload, self._after)

    def references(self) -> dict[str, Array]:
        return {
            f"{e.line}:{e.subject}": np.array(np.broadcast_to(e.reference, e.view.shape))
            for e in self.expectations
        }
