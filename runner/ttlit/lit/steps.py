"""What became of each command of a test's RUN lines, whatever the shell made of it."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from ttlit.header.run_lines import Command, Glob
from ttlit.lit.processes import Process

_NOT_RUNNABLE = (126, 127)


@dataclass(frozen=True)
class Step:
    command: Command  # as written
    status: int | None  # None if it started no process

    @property
    def name(self) -> str:
        return f"`{'ttlit run' if self.is_run else self.command.words[0]}` on line {self.command.line}"

    @property
    def is_run(self) -> bool:
        return self.command.ttlit("run") is not None

    @property
    def succeeded(self) -> bool:
        return self.status is not None and (self.status != 0) == self.command.is_negated


def steps_of(
    written: Sequence[Command], completed: Sequence[Command], processes: Sequence[Process]
) -> list[Step]:
    """With ALLOW_RETRIES, those of the last attempt."""
    statuses: dict[int, int | None] = {}
    for process in processes:
        fitting = [index for index, command in enumerate(completed) if _fits(command, process.args)]
        later = [index for index in fitting if index > max(statuses, default=-1)]
        if fitting and not later:
            statuses.clear()
        if fitting:
            statuses[(later or fitting)[0]] = process.returncode
    return [Step(command, statuses.get(index)) for index, command in enumerate(written)]


def _fits(command: Command, arguments: Sequence[str]) -> bool:
    """lit expands globs and `%{readfile:...}`, and keeps the wrappers of `not --crash`."""
    return bool(command.words) and all(
        isinstance(word, Glob) or "%{" in word or word in arguments for word in command.words
    )


def broken_tool(steps: Sequence[Step], output: str) -> str | None:
    """Trouble that says nothing about the compiler, so that neither `not` nor XFAIL may absorb it."""
    for before, step in zip([None, *steps], steps, strict=False):
        if step.command.is_filecheck and step.status not in (None, 0, 1):
            is_starved = before and before.status and re.search(r"error: .* is empty", output)
            if not is_starved:
                return f"{step.name} could not use its check lines or its input (status {step.status})"
        program = os.path.basename("".join(step.command.words[:1]))
        is_misused = step.status == 2 and (
            program in ("grep", "cmp") or (program == "ttlit" and not step.command.is_negated)
        )
        if is_misused or (program == "ttlit" and step.status == 125 and not step.is_run):
            return f"{step.name} could not do its work (status {step.status})"
        if step.status in _NOT_RUNNABLE:
            return f"{step.name} could not find or start a program (status {step.status})"
        if step.status == -signal.SIGKILL:
            return f"{step.name} was killed"
    if output.startswith("Exit Code: 127\n"):
        return "a command could not be found or started"
    return None


def hidden_failure(steps: Sequence[Step]) -> str | None:
    """Of a script that passed."""
    for step in steps:
        if (step.is_run or _is_last_resort(step, steps)) and step.status is not None and not step.succeeded:
            what = "did not fail" if step.command.is_negated else "failed"
            return f"{step.name} {what}, and the rest of its line hid that; use `&&`, `not` or XFAIL"
    return None


def skipped_check(steps: Sequence[Step]) -> str | None:
    """Of a script that passed."""
    for step in steps:
        if step.status is None and (step.is_run or _is_last_resort(step, steps)):
            return f"{step.name} never ran; give it a RUN line of its own"
    return None


def _is_last_resort(step: Step, steps: Sequence[Step]) -> bool:
    """Whether it is a FileCheck, and `||` does not join it to another that held."""
    line = [other for other in steps if other.command.line == step.command.line]
    is_alternative = any(other.command.joint == "||" for other in line)
    holds_otherwise = any(other.command.is_filecheck and other.succeeded for other in line)
    return step.command.is_filecheck and not (is_alternative and holds_otherwise)
