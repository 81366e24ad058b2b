"""Takes every step that keeps the failure, until none is left."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from ttlit.triage.reduce import sizes
from ttlit.triage.reduce.oracle import Confirmed, Oracle
from ttlit.triage.reduce.steps import ONE_PROGRAM, Step, removals


class Search:
    def __init__(
        self, first: Confirmed, oracle: Oracle, jobs: int, on_progress: Callable[[Step | None], None]
    ) -> None:
        self.oracle, self.jobs, self.on_progress = oracle, jobs, on_progress
        self.history = [first]
        self.taken = Counter[str]()
        self._rejected: set[Hashable] = set()
        self._pool = ThreadPoolExecutor(jobs)

    @property
    def best(self) -> Confirmed:
        return self.history[-1]

    def run(self, plainer: Mapping[str, tuple[str, ...]]) -> None:
        """Ends when every step has been tried on the best draft."""
        try:
            self._round([ONE_PROGRAM, *sizes.leaps(self.best.draft)])
            self._round(removals(self.best.draft, plainer, thorough=False))
            self._round(sizes.fewer_threads_and_stages(self.best.draft))
            while True:
                while self._round(sizes.notches(self.best.draft)):
                    pass
                if not self._round(removals(self.best.draft, plainer, thorough=True)):
                    break
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _round(self, steps: Iterable[Step]) -> bool:
        """Tries `jobs` steps at once, and takes the answers in order, so timing never decides the result."""
        first, waiting = self.best, deque(steps)
        running: deque[tuple[Step, Confirmed, Hashable, Future[Confirmed | None]]] = deque()
        while waiting or running:
            while waiting and len(running) < self.jobs:
                step = waiting.popleft()
                draft = step.apply(self.best.draft)
                if not draft or draft.size() >= self.best.draft.size():
                    continue
                if (
                    likeness := draft.likeness(live_only=self.oracle.sees_only_live_code)
                ) not in self._rejected:
                    running.append((step, self.best, likeness, self._pool.submit(self.oracle.judge, draft)))
            if not running:
                continue
            step, base, likeness, future = running.popleft()
            confirmed = future.result()
            if not confirmed:
                self._rejected.add(likeness)
            elif base is self.best:
                self.history.append(confirmed)
                self.taken[step.name] += 1
            else:  # it worked on an earlier draft, so it probably works on this one
                waiting.appendleft(step)
            self.on_progress(step if confirmed is self.best else None)
        return self.best is not first
