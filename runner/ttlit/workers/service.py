"""The caller's side of a service: start it when first needed, and give it jobs."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ttlit.base.errors import CannotJudge
from ttlit.workers import wire
from ttlit.workers.job import Function
from ttlit.workers.session import exclusive, session_folder

# Appended, so that it cannot shadow the Triton that PYTHONPATH selects. The working folder is dropped
# because a reproducer's neighbours must never be imported.
_BOOTSTRAP = (
    "import sys; sys.path[:] = [p for p in sys.path if p] + [sys.argv.pop(1)]; "
    "from ttlit.workers.supervisor import main; main()"
)


class WorkerDied(Exception):
    def __init__(self, status: int, output: str) -> None:
        super().__init__(status, output)
        self.status = status  # as in subprocess: negative for a signal
        self.output = output

    def __str__(self) -> str:
        if self.status >= 0:
            return f"exit status {self.status}"
        with suppress(ValueError):
            return f"signal {signal.Signals(-self.status).name}"
        return f"signal {-self.status}"


@dataclass(frozen=True)
class Service:
    name: str
    preload: str  # a "module:function" that runs once, before any worker is forked
    environment: Mapping[str, str]
    prepare: str = ""  # runs once in each worker
    eager_workers: int = 0

    def start(self) -> None:
        # Not by connecting to a live one, which would take the hang-up for a cancelled job.
        if not (session_folder() / f"{self.name}.socket").exists():
            self.connect().close()

    def is_ready(self) -> bool:
        return (session_folder() / f"{self.name}.ready").exists()

    def submit(self, function: Function, *arguments: object, descriptors: Sequence[int] = ()) -> Job:
        return Job(self, (function, arguments), descriptors)

    def connect(self) -> socket.socket:
        folder = session_folder()
        with suppress(OSError):
            return wire.open_socket(str(folder), self.name)
        with exclusive(f"start-{self.name}"):
            with suppress(OSError):
                return wire.open_socket(str(folder), self.name)
            for leftover in ("socket", "ready", "pid"):
                (folder / f"{self.name}.{leftover}").unlink(missing_ok=True)
            # Listening starts here, so jobs can queue while the service imports.
            with wire.open_socket(str(folder), self.name, listen=True) as listener:
                self._spawn(folder, listener.fileno())
                return wire.open_socket(str(folder), self.name)

    def _spawn(self, folder: Path, listener: int) -> None:
        package_parent = str(Path(__file__).parents[2])
        arguments = [self.name, str(listener), self.preload, self.prepare, str(self.eager_workers)]
        with open(folder / f"{self.name}.log", "wb") as log, open(folder / f"{self.name}.pid", "w") as pid:
            fcntl.flock(pid, fcntl.LOCK_EX)
            process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, package_parent, *arguments],
                env={**self.environment, wire.SESSION_VARIABLE: str(folder), "TMPDIR": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=(listener, pid.fileno()),
                start_new_session=True,
            )
            pid.write(str(process.pid))
        process.returncode = 0  # it ends with the run, and nobody waits for it


class Job:
    """One call in a worker. Closing it before its result has come kills that worker."""

    def __init__(self, service: Service, request: object, descriptors: Sequence[int]) -> None:
        self._service = service
        self._request = request
        self._descriptors = descriptors
        self._started = False
        self._send()

    def _send(self) -> None:
        self._channel = self._service.connect()
        with suppress(ConnectionError):
            wire.send(self._channel, self._request, self._descriptors)

    def close(self) -> None:
        self._channel.close()

    def result(self, timeout: float | None = None, on_event: Callable[[Any], None] | None = None) -> Any:
        """Returns or raises what the function did. The timeout does not count the service's start-up."""
        try:
            if not self._started:
                self.await_start()
            deadline = None if timeout is None else time.monotonic() + timeout
            while True:
                if deadline is not None:
                    self._channel.settimeout(max(deadline - time.monotonic(), 0.001))
                try:
                    (tag, value), _ = wire.receive(self._channel)
                except EOFError:
                    raise WorkerDied(-signal.SIGKILL, "") from None
                if tag == "result":
                    return value
                if tag == "error":
                    raise value
                if tag == "died":
                    raise WorkerDied(*value)
                if on_event:
                    on_event(value)
        finally:
            self.close()

    def await_start(self) -> None:
        # Nothing has run before "started", so a worker or service that died idle costs no test.
        for _ in range(3):
            with suppress(EOFError):
                (tag, _), _ = wire.receive(self._channel)
                if tag == "started":
                    self._started = True
                    return
            log = (session_folder() / f"{self._service.name}.log").read_text(errors="replace")
            self.close()
            self._send()
        raise CannotJudge(f"the {self._service.name.split('-')[0]} process does not start\n{log[-2000:]}")


def stable_environment(environment: Mapping[str, str] | None = None) -> dict[str, str]:
    """The environment without what changes from test to test and means nothing to a worker."""
    volatile = ("_", "PWD", "OLDPWD", "SHLVL", "LIT_CURRENT_TESTCASE", "PYTEST_CURRENT_TEST")
    temporary = ("TMP", "TMPDIR", "TEMP", "TEMPDIR")  # lit changes them once the services have started
    return {
        name: value
        for name, value in (os.environ if environment is None else environment).items()
        if name not in volatile + temporary and not name.startswith("TTLIT_")
    }
