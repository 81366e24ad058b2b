"""A service's main process: it imports once, forks workers, and outlives their crashes."""

from __future__ import annotations

import gc
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NoReturn

from ttlit.workers import job, wire
from ttlit.workers.session import is_alive, session_folder

# Each environment and each Triton has a service, so a run can collect many that it no longer needs.
_MANY_SERVICES = 16
_SPARE_AFTER_SECONDS = 20


@dataclass(eq=False)
class _Worker:
    pid: int
    control: socket.socket
    output: IO[bytes]
    caller: socket.socket | None = None
    retiring: bool = False


class _Supervisor:
    def __init__(self, folder: Path, listener: socket.socket, prepare: str) -> None:
        self.folder = folder
        self.listener = listener
        self.prepare = prepare
        self.workers: list[_Worker] = []
        self.dying: list[int] = []
        self.last_job = time.monotonic()

    def serve(self) -> None:
        while is_alive(self.folder) and not self._is_spare():
            poller = select.poll()
            poller.register(self.listener, select.POLLIN)
            for worker in self.workers:
                poller.register(worker.control, select.POLLIN)
                if worker.caller:
                    poller.register(worker.caller, select.POLLHUP)
            ready = {descriptor for descriptor, _ in poller.poll(200)}
            for worker in list(self.workers):
                hung_up = worker.caller is not None and worker.caller.fileno() in ready
                if hung_up or worker.control.fileno() in ready:
                    self._attend(worker)
            if self.listener.fileno() in ready:
                self._assign(self.listener.accept()[0])
            self.dying = [pid for pid in self.dying if not os.waitpid(pid, os.WNOHANG)[0]]

    def _is_spare(self) -> bool:
        if any(worker.caller for worker in self.workers):
            self.last_job = time.monotonic()
        if time.monotonic() - self.last_job < _SPARE_AFTER_SECONDS:
            return False
        return len(list(self.folder.glob("*.ready"))) > _MANY_SERVICES

    def _attend(self, worker: _Worker) -> None:
        try:
            state = worker.control.recv(1, socket.MSG_DONTWAIT)
        except BlockingIOError:  # still busy, so its caller has given up
            self._remove(worker, wait=False)
            return
        except ConnectionError:
            state = b""
        if not state:
            self._remove(worker, wait=worker.caller is not None)
        elif worker.caller:
            worker.caller.close()
            worker.caller = None
            worker.retiring = state == job.RETIRING

    def _remove(self, worker: _Worker, *, wait: bool) -> None:
        self.workers.remove(worker)
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)  # with the tools that it started
        if wait and worker.caller:
            status = os.waitstatus_to_exitcode(os.waitpid(worker.pid, 0)[1])
            worker.caller.settimeout(1)
            with suppress(OSError):
                wire.send(worker.caller, ("died", (status, job.read_output(worker.output.fileno()))))
        else:
            self.dying.append(worker.pid)
        for resource in (worker.control, worker.output, worker.caller):
            if resource:
                resource.close()

    def _assign(self, caller: socket.socket) -> None:
        probe = select.poll()
        probe.register(caller, select.POLLHUP)
        if probe.poll(0):
            caller.close()
            return
        self.last_job = time.monotonic()
        idle = (worker for worker in self.workers if not worker.caller and not worker.retiring)
        worker = next(idle, None) or self.fork(caller)
        worker.caller = caller
        with suppress(OSError):  # a dead worker shows at the next poll
            socket.send_fds(worker.control, [b"j"], [caller.fileno()])

    def fork(self, waiting: socket.socket | None = None) -> _Worker:
        ours, theirs = socket.socketpair()
        output = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        parent = os.getpid()
        pid = os.fork()
        if pid == 0:
            try:
                others = [part for w in self.workers for part in (w.control, w.output, w.caller)]
                for resource in (self.listener, ours, waiting, *others):
                    if resource:
                        resource.close()
                job.work(theirs, output.fileno(), parent, self.prepare)
            finally:
                os._exit(0)
        with suppress(OSError):
            os.setpgid(pid, pid)
        theirs.close()
        self.workers.append(_Worker(pid, ours, output))
        return self.workers[-1]

    def stop(self, name: str) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.listener.close()
        pids = [worker.pid for worker in self.workers] + self.dying
        for pid in pids:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        for pid in pids:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
        (self.folder / f"{name}.ready").unlink(missing_ok=True)
        if not is_alive(self.folder):  # a killed owner cannot tidy up
            shutil.rmtree(self.folder, ignore_errors=True)
        os._exit(0)


def main() -> None:
    name, listener, preload, prepare, eager_workers = sys.argv[1:]
    folder = Path(os.environ[wire.SESSION_VARIABLE])
    supervisor = _Supervisor(folder, socket.socket(fileno=int(listener)), prepare)
    signal.signal(signal.SIGTERM, lambda *_: supervisor.stop(name))
    if is_alive(folder):
        tempfile.tempdir = str(session_folder())  # so that what a killed worker leaves ends with the run
        gc.disable()  # collections are a quarter of the time that torch takes to import
        job.set_up(preload)
        gc.freeze()  # a collection in a worker would otherwise copy every page that it visits
        gc.enable()
        with suppress(OSError):
            (folder / f"{name}.ready").touch()
            for _ in range(int(eager_workers)):
                supervisor.fork()
            supervisor.serve()
    supervisor.stop(name)
