"""The processor time that one variant's header may take."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any

from ttlit.base.background import in_background
from ttlit.base.errors import CannotJudge
from ttlit.workers import job

# `--timeout` may be tiny, to end a kernel that hangs.
_LEAST_SECONDS = 1.0


class Budget:
    """Counts only what is spent inside `spending`, and not while waiting for a core."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._left = max(seconds, _LEAST_SECONDS)
        self._since: float | None = None

    @contextmanager
    def spending(self, *, counts: bool = True) -> Iterator[None]:
        counted = self._switch(counts)
        try:
            yield
        finally:
            self._switch(counted)

    def _switch(self, counts: bool) -> bool:
        now, since = time.process_time(), self._since
        self._left -= 0 if since is None else now - since
        self._since = now if counts else None
        return since is not None

    def check(self) -> None:
        if self._since is not None and time.process_time() - self._since > self._left:
            raise CannotJudge(
                f"the header is still being evaluated after --timeout {self._seconds:g}; use smaller shapes, "
                "`.float()` before a product of narrow floats, or a longer --timeout"
            )

    def abandonable(self, work: Callable[[], Any]) -> Any:
        """A call into torch cannot be interrupted, so it gets a thread that the process need not wait for."""
        outcome = in_background(work)
        try:
            while not wait([outcome], 0.1).done:
                self.check()
        except BaseException:
            job.retire()
            raise
        return outcome.result()
