"""What runs inside a worker: its loop, and the few calls that a job can make."""

from __future__ import annotations

import ctypes
import errno
import os
import pkgutil
import resource
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ttlit.base.errors import CannotJudge, Problem
from ttlit.workers import wire

# Named as "module:function" where the caller must not import what the worker does.
Function = Callable[..., Any] | str

IDLE, RETIRING = b"i", b"r"

_OUTPUT_LIMIT = 32 * 2**20
_GROWTH_LIMIT = 768 * 2**20
_PR_SET_PDEATHSIG = 1
_MACHINE_ERRORS = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.EACCES, errno.EPERM),
    *(errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE),
}

_libc = ctypes.CDLL(None)
_caller: socket.socket | None = None
_descriptors: list[int] = []
_retiring = False
_broken: Problem | None = None


def report(event: object) -> None:
    """Tells the caller something at once, so that it is known even if this worker dies."""
    if _caller:
        wire.send(_caller, ("event", event))


def retire() -> None:
    """Makes this job the worker's last."""
    global _retiring
    _retiring = True


def is_retiring() -> bool:
    return _retiring


def passed_descriptors() -> list[int]:
    return _descriptors


def take_output() -> str:
    """What this worker has written to its standard output and error since it was last asked."""
    flush()
    text = read_output(2)
    os.ftruncate(2, 0)
    os.lseek(2, 0, os.SEEK_SET)
    return text


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    _libc.fflush(None)


def read_output(descriptor: int) -> str:
    size, half = os.fstat(descriptor).st_size, _OUTPUT_LIMIT // 2
    if size <= _OUTPUT_LIMIT:
        data = os.pread(descriptor, size, 0)
    else:
        data = os.pread(descriptor, half, 0) + b"\n  [...]\n" + os.pread(descriptor, half, size - half)
    return data.decode(errors="replace")


def resolve(function: Function) -> Any:
    return pkgutil.resolve_name(function) if isinstance(function, str) else function


def set_up(function: str) -> None:
    """Runs a service's start-up step. If that fails, every job gets the reason."""
    global _broken
    try:
        if function and not _broken:
            resolve(function)()
    except Problem as problem:
        _broken = problem
    except Exception as error:
        _broken = internal_error(error)


def internal_error(error: BaseException) -> CannotJudge:
    if isinstance(error, MemoryError):
        return CannotJudge("this machine ran out of memory")
    if isinstance(error, OSError) and error.errno in _MACHINE_ERRORS:
        return CannotJudge(f"trouble with this machine: {error}")
    trace = "".join(traceback.format_exception(error))
    return CannotJudge(f"internal error in ttlit; please report it with this file\n{trace}")


def resident_bytes() -> int:
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize()


def work(control: socket.socket, output: int, parent: int, prepare: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.setpgid(0, 0)
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        return
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(output, 1)
    os.dup2(output, 2)
    set_up(prepare)
    ceiling = resident_bytes() + _GROWTH_LIMIT
    while not _retiring:
        _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not descriptors:
            return
        os.set_inheritable(descriptors[0], False)
        with socket.socket(fileno=descriptors[0]) as caller:
            reply = _run(caller)
            if resident_bytes() > ceiling:
                retire()
            # The supervisor hears first, or it would take the caller's hang-up for a cancellation.
            control.send(RETIRING if _retiring else IDLE)
            with suppress(OSError):
                wire.send(caller, reply)
            del reply


def _run(caller: socket.socket) -> tuple[str, object]:
    global _caller, _descriptors
    _caller, _descriptors = caller, []
    try:
        (function, arguments), _descriptors = wire.receive(caller)
        wire.send(caller, ("started", None))
        take_output()
        if _broken:
            retire()
            return "error", _broken
        return "result", resolve(function)(*arguments)
    except Problem as problem:
        return "error", problem.with_traceback(None)
    except Exception as error:
        retire()
        return "error", internal_error(error)
    finally:
        for descriptor in _descriptors:
            os.close(descriptor)
