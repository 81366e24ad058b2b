"""Standard streams whose trouble never becomes a traceback or a wrong verdict."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

from ttlit.base.errors import CannotJudge

# Names the user's terminal to workers and captured programs, whose own streams lead elsewhere.
TERMINAL_VARIABLE = "TTLIT_TERMINAL"
_NO_READER = (errno.EPIPE, errno.EBADF, errno.ECONNRESET)


class _Descriptor(io.FileIO):
    def write(self, data: Any) -> int:
        """A reader that stops early, such as `head`, changes nothing. Output that is lost otherwise does."""
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[os.write(self.fileno(), rest) :]
        except OSError as error:
            if self.fileno() == 1 and error.errno not in _NO_READER:
                raise CannotJudge(f"cannot write to standard output: {error.strerror}") from None
        return len(data)


def open_closed_descriptors() -> None:
    """Or the next file or socket would take the place of one."""
    while (spare := os.open(os.devnull, os.O_RDWR)) < 3:
        os.set_inheritable(spare, True)
    os.close(spare)


def share_terminal() -> None:
    os.environ.pop(TERMINAL_VARIABLE, None)
    if os.environ.get("TERM") != "dumb":
        with suppress(OSError):  # standard error is none
            os.environ[TERMINAL_VARIABLE] = os.ttyname(2)


@contextmanager
def tolerant() -> Iterator[None]:
    def stream(descriptor: int, errors: str) -> io.TextIOWrapper:
        raw: Any = _Descriptor(descriptor, "w", closefd=False)
        return io.TextIOWrapper(raw, sys.getfilesystemencoding(), errors, write_through=True)

    with redirect_stdout(stream(1, "surrogateescape")), redirect_stderr(stream(2, "backslashreplace")):
        yield
