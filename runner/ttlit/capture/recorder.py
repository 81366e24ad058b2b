"""Decides which compiles and launches become tests.

A test is written before the step that may never return, and is completed or removed after it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from ttlit.base.errors import CannotJudge, Failure, Problem
from ttlit.capture import devices, replay
from ttlit.capture.argument_lines import BufferLines
from ttlit.capture.call import Call, Unsupported, regions_of
from ttlit.capture.code import Code, Compiled
from ttlit.capture.compose import compose, observed_notes, trouble_notes, wrong_numbers
from ttlit.capture.ledger import Ledger
from ttlit.capture.modes import outside_the_program
from ttlit.capture.plan import Plan
from ttlit.capture.refusal import LaunchError, refuse
from ttlit.capture.values import Values
from ttlit.devices.registry import DEVICES
from ttlit.launch import binding
from ttlit.launch.memory import Bytes
from ttlit.running.result import Finding, printable

_TOO_LARGE = "its buffers are over --max-size"
_UNFINISHED_LAUNCH = "the program ended before this launch did"
_RAW_ADDRESSES = "it follows addresses that are held in data, which no other process could use"


class Draft:
    """A test that is being written. No fault in writing it may stop the program."""

    def __init__(self, recorder: Recorder, kernel: str, slots: list[Path], cap: str = "") -> None:
        """Past a `cap`, it is kept only if it fails."""
        self.cap = cap
        self._plan, self._ledger, self._kernel = recorder.plan, recorder.ledger, kernel
        self.files = self._ledger.new_test(kernel, slots)

    def begin(self, code: Code, call: Call, before: Sequence[Bytes] | None, device: str) -> None:
        if not self.cap:
            self.write_trouble(code, call, before, _UNFINISHED_LAUNCH, device)

    def write_trouble(
        self,
        code: Code,
        call: Call | None,
        before: Sequence[Bytes] | None,
        trouble: str,
        device: str = "",
    ) -> None:
        try:
            values, lines = Values(self.files.data_path.name), None
            with suppress(Unsupported):
                if call and not code.effects.follows_raw_addresses:
                    lines = BufferLines(call, values, before, None)
            notes = trouble_notes(trouble, f"{device}, " if device else "", lines, before is not None)
            text = compose(code, call, lines, notes, self._plan.allow)
            self.files.write(code.suffix, text, values.file_contents() if lines else None, trouble)
        except Exception as error:
            self._ledger.leave_out(self._kernel, _reason(error))

    def write_observed(
        self, compiled: Compiled, call: Call, before: Sequence[Bytes], after: Sequence[Bytes], device: str
    ) -> None:
        try:
            if compiled.code.effects.follows_raw_addresses:
                raise Unsupported(_RAW_ADDRESSES)
            call.require_header_form()
            binding.bind(call.arguments, compiled.code.signature)
            observation = replay.observe(self._plan, compiled, call, before, after)
            values = Values(self.files.data_path.name)
            lines = BufferLines(call, values, observation.before, observation)
            if self.cap and not lines.wrong:
                raise Unsupported(self.cap)
            if not lines.outputs:
                raise Unsupported(
                    "all that it writes depends on the order of atomics"
                    if lines.unordered
                    else "it wrote nothing"
                )
            notes = observed_notes(device, lines, observation.spread, observation.caveats)
            text = compose(compiled.code, call, lines, notes, self._plan.allow)
            self.files.write(
                compiled.code.suffix, text, values.file_contents(), wrong_numbers(lines.wrong), lines.gap
            )
            if lines.wrong and self.files.path:
                saved = f"this launch is saved as {os.path.relpath(self.files.path)}"
                wrong = wrong_numbers(lines.wrong)
                message = f"ttlit capture: wrong numbers from `{self._kernel}`: {wrong}; {saved}"
                print(printable(message), file=sys.__stderr__, flush=True)
        except Exception as error:
            self.files.discard()
            self._ledger.leave_out(self._kernel, _reason(error))


def _reason(error: Exception) -> str:
    """Completes "left out, because ..."."""
    headline = str(error).split("\n")[0]
    if isinstance(error, Failure):
        return f"a second run of it failed ({error.kind}): {headline}"
    return (
        headline if isinstance(error, Problem) else f"of a bug in ttlit: {type(error).__name__}: {headline}"
    )


class Recorder:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.ledger = Ledger(plan)

    def snapshot(self, call: Call) -> list[Bytes] | None:
        return [region.read() for region in call.regions] if call.size <= self.plan.max_bytes else None

    def _draft(self, kernel: str, call: Call, is_trial: bool) -> Draft | None:
        """A draft for a launch that is wanted and new."""
        if not self.plan.wants(kernel) or not self.ledger.is_new(call.identity, is_trial):
            return None
        slots = self.ledger.reserve(kernel)
        if isinstance(slots, list):
            return Draft(self, kernel, slots)
        # With no room at all, failures are what is wanted, and wrong numbers are one.
        if not self.plan.max_tests and self.plan.interprets and not is_trial:
            return Draft(self, kernel, [], f"of {slots}")
        if not is_trial:
            self.ledger.leave_out(kernel, f"of {slots}")
        return None

    def _finish(
        self,
        draft: Draft | None,
        compiled: Compiled,
        call: Call,
        before: Sequence[Bytes] | None,
        after: Sequence[Bytes],
        device: str,
        is_trial: bool,
    ) -> None:
        name = compiled.name
        validates = self._validates(name, is_trial)
        wrong = []
        if validates or (draft and draft.cap):
            wrong = self._differences(compiled, call, before, after)
        if wrong and not draft and self.ledger.is_new(call.identity, "wrong"):
            draft = Draft(self, name, [])
        if draft and before is not None and not is_trial and (wrong or not draft.cap):
            draft.write_observed(compiled, call, before, after, device)
        elif draft:
            draft.files.discard()
            if not is_trial:
                self.ledger.leave_out(name, draft.cap or _TOO_LARGE)
        if wrong and validates:
            message = f"wrong numbers from `{name}`: {wrong_numbers(wrong)}"
            self.ledger.tell("failed", message)
            raise LaunchError(message)

    def _validates(self, kernel: str, is_trial: bool) -> bool:
        return self.plan.validates and self.plan.wants(kernel) and not is_trial

    def _differences(
        self, compiled: Compiled, call: Call, before: Sequence[Bytes] | None, after: Sequence[Bytes]
    ) -> list[str]:
        try:
            if before is None:
                raise Unsupported(_TOO_LARGE)
            if compiled.code.effects.follows_raw_addresses:
                raise Unsupported("it follows addresses that are held in data")
            wrong = replay.differences(self.plan, compiled, call, before, after)
        except Exception as error:
            gap = f"{error.kind}, {error}".split("\n")[0] if isinstance(error, Failure) else _reason(error)
            self.ledger.tell("not validated", f"{compiled.name}: {gap}")
            return []
        self.ledger.tell("validated")
        return wrong

    def launch_on_gpu(
        self,
        compiled: Compiled,
        values: Sequence[Any],
        grid: Sequence[int],
        stream: int,
        launch: Callable[[], None],
        is_trial: bool,
    ) -> None:
        """`is_trial` is for an autotuner's launches, which are kept only if they fail."""
        name = compiled.name
        with outside_the_program():
            call = draft = None
            try:
                if self.plan.wants(name) and all(grid):
                    if self.plan.validates or self.ledger.is_new("launched"):
                        self.ledger.tell("launched")
                    if not devices.can_read_gpu():
                        raise Unsupported("it was launched into a CUDA graph")
                    call = _call(compiled, values, grid)
                    draft = self._draft(name, call, is_trial)
            except Exception as error:  # if the arguments are wrong, Triton's launcher will say so
                if self.ledger.is_new(compiled.metadata.hash, _reason(error)):
                    self.ledger.leave_out(name, _reason(error))
                if self._validates(name, is_trial):
                    self.ledger.tell("not validated", f"{name}: {_reason(error)}")
        if call is None or not (draft or self._validates(name, is_trial)):
            return launch()

        def discard() -> None:
            if draft:
                draft.files.discard()

        def fail(trouble: str) -> None:
            (draft or Draft(self, name, [])).write_trouble(compiled.code, call, before, trouble, device)

        with outside_the_program():
            device = devices.gpu_name()
            try:
                torch.cuda.synchronize()
                before = self.snapshot(call)
            except BaseException:  # of earlier work
                discard()
                raise
            if draft:
                draft.begin(compiled.code, call, before, device)
        try:
            launch()
        except Exception:  # the launcher refused the arguments
            discard()
            raise
        with outside_the_program():
            hung = f"the launch was still running after {self.plan.timeout:g} s"
            try:
                devices.wait_for_gpu(stream, self.plan.timeout, lambda: fail(hung))
            except RuntimeError as error:
                fail(f"the launch failed with {str(error).splitlines()[0]}")
                raise
            after = [] if before is None or is_trial else [region.read() for region in call.regions]
            self._finish(draft, compiled, call, before, after, device, is_trial)

    def launch_without_gpu(
        self, compiled: Compiled, values: Sequence[Any], grid: Sequence[int], is_trial: bool
    ) -> None:
        if not all(grid):
            return
        name, device = compiled.name, DEVICES[self.plan.device].place
        with outside_the_program():
            try:
                call = _call(compiled, values, grid)
            except Unsupported as problem:
                self.ledger.leave_out(name, problem.message)
                raise refuse(
                    self.ledger, f"`{name}` cannot run {device}, because {problem.message}"
                ) from None
            # The same launch follows a trial. Only one that reads what it writes would show the difference.
            if is_trial and not regions_of(call.readers) & regions_of(call.writers):
                return
            if self.plan.wants(name):
                self.ledger.tell("launched")
            contents = [region.read() for region in call.regions]
            before = contents if call.size <= self.plan.max_bytes else None
            if draft := self._draft(name, call, is_trial):
                draft.begin(compiled.code, call, before, device)
            try:
                after = devices.run_without_gpu(self.plan, compiled, call, contents)
            except Problem as problem:
                raise self._stopped(problem, draft, compiled, call, before, device) from None
            self._finish(draft, compiled, call, before, after, device, is_trial)

    def _stopped(
        self,
        problem: Problem,
        draft: Draft | None,
        compiled: Compiled,
        call: Call,
        before: Sequence[Bytes] | None,
        device: str,
    ) -> LaunchError:
        """A failure is written whatever the caps say, and even if the same launch passed with other data."""
        name, code = compiled.name, compiled.code
        is_new = self.ledger.is_new(call.identity, "stopped")
        if draft is None and is_new and self.plan.wants(name):
            draft = Draft(self, name, [])
        message = Finding.of(problem).render(str(code.origin[0]) if code.origin else name)
        if draft:
            headline = problem.message.split("\n")[0]
            if code.origin:
                headline = headline.replace(str(code.origin[0]), code.origin[0].name)
            if isinstance(problem, Failure):
                trouble = f"the launch failed ({problem.kind}), {headline}"
            else:
                trouble = f"the launch could not be emulated, {headline}"
            draft.write_trouble(code, call, before, trouble, device)
            if draft.files.path:
                message += f"\nthis launch is saved as {os.path.relpath(draft.files.path)}"
        if isinstance(problem, CannotJudge):
            return refuse(self.ledger, message)
        self.ledger.tell("failed", message)
        return LaunchError(message)


def _call(compiled: Compiled, values: Sequence[Any], grid: Sequence[int]) -> Call:
    if not compiled.has_ir:
        raise Unsupported("Triton kept no IR for it")
    return Call(compiled.code, compiled.types, values, grid)
