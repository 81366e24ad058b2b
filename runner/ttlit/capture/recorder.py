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
from ttlit.capture.call import Call, Unsupported
from ttlit.capture.code import Code, Compiled
from ttlit.capture.compose import compose, observed_notes, trouble_notes, wrong_numbers
from ttlit.capture.ledger import Ledger
from ttlit.capture.modes import outside_the_program
from ttlit.capture.plan import Plan
from ttlit.capture.values import Values
from ttlit.launch import binding
from ttlit.launch.memory import Bytes
from ttlit.running.result import Finding, printable

_UNFINISHED_LAUNCH = "the program ended before this launch did"
_RAW_ADDRESSES = "it follows addresses that are held in data, which no other process could use"


class LaunchError(RuntimeError):
    """What the program gets when the emulator stops a launch. A GPU's errors are RuntimeErrors too."""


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
            if self.cap and not replay.may_be_wrong(self._plan, compiled, call, before, after):
                raise Unsupported(self.cap)
            if compiled.code.effects.follows_raw_addresses:
                raise Unsupported(_RAW_ADDRESSES)
            call.require_views_in_bounds()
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
                compiled.code.suffix, text, values.file_contents(), wrong_numbers(lines), lines.gap
            )
            if lines.wrong and self.files.path:
                saved = f"this launch is saved as {os.path.relpath(self.files.path)}"
                message = (
                    f"ttlit capture: wrong numbers from `{self._kernel}`: {wrong_numbers(lines)}; {saved}"
                )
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
        draft: Draft,
        compiled: Compiled,
        call: Call,
        before: Sequence[Bytes] | None,
        after: Callable[[], Sequence[Bytes]],
        device: str,
        is_trial: bool,
    ) -> None:
        if before is not None and not is_trial:
            draft.write_observed(compiled, call, before, after(), device)
            return
        draft.files.discard()
        if not is_trial:
            self.ledger.leave_out(compiled.name, draft.cap or "its buffers are over --max-size")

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
        with outside_the_program():
            draft = None
            try:
                if self.plan.wants(compiled.name) and all(grid):
                    if not devices.can_read_gpu():
                        raise Unsupported("it was launched into a CUDA graph")
                    call = _call(compiled, values, grid)
                    draft = self._draft(compiled.name, call, is_trial)
            except Exception as error:  # if the arguments are wrong, Triton's launcher will say so
                if self.ledger.is_new(compiled.metadata.hash, _reason(error)):
                    self.ledger.leave_out(compiled.name, _reason(error))
            if draft:
                device = devices.gpu_name()
                try:
                    torch.cuda.synchronize()
                    before = self.snapshot(call)
                except BaseException:  # of earlier work
                    draft.files.discard()
                    raise
                draft.begin(compiled.code, call, before, device)
        if draft is None:
            return launch()
        try:
            launch()
        except Exception:  # the launcher refused the arguments
            draft.files.discard()
            raise

        def fail(trouble: str) -> None:
            draft.write_trouble(compiled.code, call, before, trouble, device)

        with outside_the_program():
            hung = f"the launch was still running after {self.plan.timeout:g} s"
            try:
                devices.wait_for_gpu(stream, self.plan.timeout, lambda: fail(hung))
            except RuntimeError as error:
                fail(f"the launch failed with {str(error).splitlines()[0]}")
                raise
            self._finish(
                draft, compiled, call, before, lambda: [r.read() for r in call.regions], device, is_trial
            )

    def launch_in_emulator(
        self, compiled: Compiled, values: Sequence[Any], grid: Sequence[int], is_trial: bool
    ) -> None:
        if not all(grid):
            return
        name, device = compiled.name, "in the emulator"
        with outside_the_program():
            try:
                call = _call(compiled, values, grid)
            except Unsupported as problem:
                self.ledger.leave_out(name, problem.message)
                raise LaunchError(f"the emulator cannot run `{name}`, because {problem.message}") from None
            contents = [region.read() for region in call.regions]
            before = contents if call.size <= self.plan.max_bytes else None
            if draft := self._draft(name, call, is_trial):
                draft.begin(compiled.code, call, before, device)
            try:
                after = devices.run_in_emulator(self.plan, compiled, call, contents)
            except Problem as problem:
                raise self._stopped(problem, draft, compiled, call, before, device) from None
            if draft:
                self._finish(draft, compiled, call, before, lambda: after, device, is_trial)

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
            message += "\nthis is a limit of the emulator, and says nothing of the kernel"
        return LaunchError(message)


def _call(compiled: Compiled, values: Sequence[Any], grid: Sequence[int]) -> Call:
    if not compiled.has_ir:
        raise Unsupported("Triton kept no IR for it")
    return Call(compiled.code, compiled.types, values, grid)
