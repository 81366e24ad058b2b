"""Shows on the user's terminal how far a long launch has come."""

from __future__ import annotations

import os
from contextlib import suppress

from ttlit.base.streams import TERMINAL_VARIABLE

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN = 0.25
# It uses the line below the cursor, unwrapped, so that it disturbs neither a progress bar nor pytest's dots.
_DRAW = "\033D\033M\0337\033D\r\033[?7l{}\033[K\033[?7h\0338"
_ERASE = "\033[J"


class Meter:
    def __init__(self, kernel: str, ctas: int, started: float) -> None:
        self._terminal = os.environ.get(TERMINAL_VARIABLE)
        self._kernel, self._ctas, self._started = kernel, ctas, started
        self._due = started + _QUIET_SECONDS
        self._is_shown = False

    def show(self, now: float, finished: int) -> None:
        if now < self._due:
            return
        self._due, self._is_shown = now + _SECONDS_BETWEEN, True
        taken = now - self._started
        left = f", about {taken / finished * (self._ctas - finished):.0f} s left" if finished else ""
        text = f"emulating {self._kernel}: {finished:,} of {self._ctas:,} CTAs in {taken:.0f} s{left}"
        self._write(_DRAW.format(text))

    def erase(self) -> None:
        if self._is_shown:
            self._write(_ERASE)

    def _write(self, text: str) -> None:
        if self._terminal:
            with suppress(OSError), open(os.open(self._terminal, os.O_WRONLY | os.O_NOCTTY), "w") as terminal:
                terminal.write(text)
