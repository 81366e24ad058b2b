"""Tells trouble with the machine or a tool from a failure of the compiler, which a test may expect."""

from __future__ import annotations

import re
import signal
import tempfile
from collections.abc import Iterable

from ttlit.base.errors import CannotJudge
from ttlit.workers.session import session_folder

# No compiler sends itself these. SIGKILL is how Linux frees memory.
_FROM_OUTSIDE = {
    *(signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT),
    *(signal.SIGXCPU, signal.SIGXFSZ),
}
_CAUSES = {
    "this machine ran out of memory": (
        r"std::bad_alloc|out of memory|[Cc]annot allocate memory|Memory allocation failure|^MemoryError"
    ),
    "this machine ran out of threads or files": (
        r"pthread_create failed|Resource temporarily unavailable|Too many open files"
    ),
    "a file cannot be written": (
        r"No space left on device|Disk quota exceeded|Read-only file system|Permission denied"
        r"|IO failure on output stream|[Oo]utput file .* could not be opened"
    ),
    "ptxas does not take these flags or this target; check PTXAS_OPTIONS and which ptxas is used": (
        r"^ptxas.*(Unknown option|is not defined for option|Unsupported \.version)"
    ),
}
_ROOM_BYTES = 2**20


def require_own_death(status: int, who: str) -> None:
    """`status` is as in subprocess, or as a shell that wraps the tool passes it on."""
    number = -status if status < 0 else status - 128
    if number in _FROM_OUTSIDE:
        hint = ", as happens when memory runs out" if number == signal.SIGKILL else ""
        raise CannotJudge(f"{who} was stopped from outside, by {signal.Signals(number).name}{hint}")
    if status in (126, 127):
        raise CannotJudge(f"{who} could not be started (exit status {status})")


def require_sound_machine(exception: str, last_words: Iterable[str]) -> None:
    """After a failed compile. `last_words` must not quote the IR, or a kernel's strings could decide."""
    if found := re.search(r"`ptxas` failed with error code (-?\d+)", exception):
        require_own_death(int(found[1]), "ptxas")
    for words in last_words:
        for cause, pattern in _CAUSES.items():
            if re.search(pattern, words):
                raise CannotJudge(f"{cause}: {words}")
    try:  # on a full disk, the compiler's complaint about it is lost too
        with tempfile.TemporaryFile(dir=session_folder()) as file:
            file.write(bytes(_ROOM_BYTES))
    except OSError as error:
        raise CannotJudge(
            f"cannot write in {session_folder().parent}: {error.strerror}; set TMPDIR to a folder with room"
        ) from None
