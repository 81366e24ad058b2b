"""Starts the processes of lit's shell. `ttlit run` goes straight to a warm worker, which is much quicker."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import IO, Any, Protocol

import lit.TestRunner

import ttlit
from ttlit.base.errors import Problem
from ttlit.base.patching import swapped
from ttlit.commands import SERVE
from ttlit.running.pool import runner_service
from ttlit.workers import wire
from ttlit.workers.service import WorkerDied


class Process(Protocol):
    @property
    def args(self) -> Any: ...
    @property
    def returncode(self) -> int | None: ...


class _WarmProcess:
    """As much of `subprocess.Popen` as lit's shell uses."""

    def __init__(self, arguments: list[str], given: dict[str, Any]) -> None:
        self.args = arguments
        cwd, env = given["cwd"], given["env"]
        self.stdin: IO[str] | None = None
        self.stdout: IO[str] | None = None
        self.stderr: IO[str] | None = None
        self.returncode: int | None = None
        self._trouble = ""
        wire.note_start(env)
        with ExitStack() as theirs:
            descriptors: list[int] = []
            for number, name in enumerate(("stdin", "stdout", "stderr")):
                if (stream := given[name]) == subprocess.PIPE:
                    child, parent = os.pipe()[:: -1 if number else 1]
                    theirs.callback(os.close, child)
                    setattr(self, name, open(parent, "r" if number else "w", errors="replace"))  # noqa: SIM115
                    descriptors.append(child)
                else:
                    descriptors.append(descriptors[1] if stream == subprocess.STDOUT else stream.fileno())
            request = (arguments[1:], dict(env), os.path.abspath(cwd), ttlit.__file__)
            self._job = runner_service(env).submit(SERVE, *request, descriptors=descriptors)
            self._job.await_start()

    def wait(self) -> int:
        if self.returncode is None:
            try:
                self.returncode = int(self._job.result())
            except (WorkerDied, Problem) as trouble:
                cause = "the worker that ran this command died of " if isinstance(trouble, WorkerDied) else ""
                self.returncode, self._trouble = 125, f"ttlit: {cause}{trouble}\n"
        return self.returncode

    def communicate(self) -> tuple[str, str]:
        if self.stdin:
            self.stdin.close()
        with ThreadPoolExecutor(1) as reader:
            errors = reader.submit(_drain, self.stderr)
            output = _drain(self.stdout)
        self.wait()
        return output, errors.result() + self._trouble


def _drain(stream: IO[str] | None) -> str:
    if stream is None:
        return ""
    with stream:
        return stream.read()


@contextmanager
def watching(*, direct: bool) -> Iterator[list[Process]]:
    """Gives every process that lit's shell starts, whose status `not`, `;` or a pipe may then hide."""
    processes: list[Process] = []

    def start(arguments: list[str], **given: Any) -> Process:
        is_run = arguments[:2] == ["ttlit", "run"] and "--watch" not in arguments
        is_warm = direct and is_run and wire.SESSION_VARIABLE in given["env"]
        processes.append(_WarmProcess(arguments, given) if is_warm else subprocess.Popen(arguments, **given))
        return processes[-1]

    with swapped(lit.TestRunner, "subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": start})):
        yield processes
