"""Takes every step that keeps the failure, until none is left."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from ttlit.triage.reduce.draft import Draft, Step
from ttlit.triage.reduce.oracle import Confirmed


class Search:
    def __init__(
        self,
        best: Confirmed,
        judge: Callable[[Draft], Confirmed | None],
        jobs: int,
        on_progress: Callable[[Confirmed | None], None],
    ) -> None:
        self.best, self.judge, self.jobs, self.on_progress = best, judge, jobs, on_progress

    def run(self, steps: Callable[[Draft, bool], Iterable[Step]]) -> None:
        """Ends after a thorough round in which no step helped."""
        pool = ThreadPoolExecutor(self.jobs)
        try:
            self._round(pool, steps(self.best.draft, False))
            while self._round(pool, steps(self.best.draft, True)):
                pass
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _round(self, pool: ThreadPoolExecutor, steps: Iterable[Step]) -> bool:
        """Tries `jobs` steps at once, and takes the answers in order, so timing never decides the result."""
        first, waiting = self.best, deque(steps)
        running: deque[tuple[Step, Confirmed, Future[Confirmed | None]]] = deque()
        while waiting or running:
            while waiting and len(running) < self.jobs:
                step = waiting.popleft()
                draft = step(self.best.draft)
                if draft and draft.size() < self.best.draft.size():
                    running.append((step, self.best, pool.submit(self.judge, draft)))
            if not running:
                continue
            step, base, future = running.popleft()
            confirmed = future.result()
            if confirmed and base is self.best:
                self.best = confirmed
            elif confirmed:  # it worked on an earlier draft, so it probably works on this one
                waiting.appendleft(step)
            self.on_progress(confirmed if confirmed is self.best else None)
        return self.best is not first
