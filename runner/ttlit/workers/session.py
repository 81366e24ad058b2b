"""The private folder that holds one run's sockets, and ties its services to the run's lifetime."""

from __future__ import annotations

import atexit
import fcntl
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ttlit.base.errors import CannotJudge
from ttlit.workers.wire import SESSION_VARIABLE

_folder: Path | None = None
_owner: tuple[int, int] | None = None  # its pid, and the descriptor of its lock
_creation = threading.Lock()


def session_folder() -> Path:
    """The folder of the run that this process belongs to. The first process to ask owns the run."""
    global _folder
    with _creation:
        if _folder is None:
            inherited = os.environ.get(SESSION_VARIABLE)
            _folder = Path(inherited) if inherited and is_alive(Path(inherited)) else _create()
        return _folder


def share_session() -> None:
    """Puts every later child in this run, also one that is no fork, as in Python 3.14's pools."""
    os.environ[SESSION_VARIABLE] = str(session_folder())


def _create() -> Path:
    global _owner
    try:
        folder = Path(tempfile.mkdtemp(prefix="ttlit-"))
        # A POSIX lock is not inherited by forked children, and ends however its holder does.
        _owner = os.getpid(), os.open(folder / "owner", os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.lockf(_owner[1], fcntl.LOCK_EX)
    except OSError as error:
        raise CannotJudge(f"cannot make a temporary folder: {error}; set TMPDIR to one with room") from None
    atexit.register(end_session)
    return folder


def is_alive(folder: Path) -> bool:
    """Whether the run's owner still lives. Not for the owner: closing the file would drop its lock."""
    return _is_held(folder / "owner", fcntl.lockf)


def end_session() -> None:
    """Stops the run's services and removes its folder, if this process owns it."""
    if not _folder or not _owner or _owner[0] != os.getpid():
        return
    os.close(_owner[1])
    # A service locks its pid file for as long as it lives, so a reused pid is never signalled.
    running = [path for path in _folder.glob("*.pid") if _is_held(path)]
    for path in running:
        with suppress(OSError, ValueError):
            os.kill(int(path.read_text()), signal.SIGTERM)
    deadline = time.monotonic() + 10
    while any(map(_is_held, running)) and time.monotonic() < deadline:
        time.sleep(0.005)
    shutil.rmtree(_folder, ignore_errors=True)


def _is_held(path: Path, lock: Callable[[IO[bytes], int], object] = fcntl.flock) -> bool:
    try:
        with open(path, "rb") as file:
            lock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def exclusive(*names: str) -> Iterator[int]:
    """Holds one of the run's named locks, the first that is free, and gives its index."""
    folder = session_folder() / "locks"
    folder.mkdir(exist_ok=True)
    wait = fcntl.LOCK_NB if len(names) > 1 else 0
    while True:
        for index, name in enumerate(names):
            with open(folder / name, "wb") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | wait)
                except BlockingIOError:
                    continue
                yield index
                return
        time.sleep(0.002)
