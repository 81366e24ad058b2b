"""Runs kernels in parallel, and takes their results in order, so that `-j` changes nothing but the time."""

from __future__ import annotations

import random
import re
import shutil
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ttlit.base.errors import Problem
from ttlit.fuzz import filing, steering
from ttlit.fuzz.attempt import Attempt
from ttlit.fuzz.plan import Plan
from ttlit.fuzz.sorting import Sorter
from ttlit.fuzz.state import bump
from ttlit.header.expressions.syntax import shorten
from ttlit.header.model import Case
from ttlit.running.options import Options
from ttlit.running.pool import in_worker
from ttlit.triage import report
from ttlit.workers.service import WorkerDied
from ttlit.workers.session import session_folder

UNSORTED = "unsorted"
TIMEOUT = 30.0
# Steering for a round of kernels uses only the rounds before the last, which have all ended by then.
_ROUND = 64
_HISTORY = 1024
_MUTANT_SHARE = 0.5
_MOST_REASONS = 200
_SAVE_SECONDS = 5
_STALE_SECONDS = 600


def _scratch_cache() -> Path:
    return session_folder() / "fuzz-cache"


def fuzzing_options(device: str, triton: str | None, timeout: float = TIMEOUT) -> Options:
    """Each kernel is compiled once, so none belongs in the user's cache."""
    cache = (("TRITON_CACHE_DIR", str(_scratch_cache())),)
    return Options(device, triton, timeout=timeout, compiler_environment=cache)


class Campaign:
    def __init__(
        self,
        plan: Plan,
        sorter: Sorter,
        corpus: Sequence[Case],
        origin: Sequence[str],
        show: Callable[[], None],
    ) -> None:
        """`origin` has the words of a command for this plan, less those that choose the kernels."""
        self.plan, self.sorter, self.corpus, self.origin, self.show = plan, sorter, corpus, origin, show
        self.state, self.progress = sorter.state, sorter.progress
        self._waiting: deque[Future[Attempt]] = deque()

    def run(self, count: int | None, seconds: float) -> bool:
        """False if it was interrupted. Both limits count what ran before it resumed."""
        progress, began = self.progress, time.monotonic() - self.progress.seconds
        deadline, saved, pool = began + seconds, time.monotonic(), ThreadPoolExecutor(self.sorter.jobs)

        def is_due(position: int) -> bool:
            is_counted = count is None or self.plan.number(position) < self.plan.first + count
            return is_counted and time.monotonic() < deadline

        try:
            while True:
                while len(self._waiting) < _ROUND and is_due(ahead := progress.position + len(self._waiting)):
                    self._waiting.append(pool.submit(self._attempt, ahead, self._avoided(ahead), deadline))
                if not self._waiting or (found := self._waiting[0].result()).number < 0:
                    return True
                self._count(found, deadline)
                self._waiting.popleft()
                progress.seconds = time.monotonic() - began
                if found.failing or time.monotonic() - saved > _SAVE_SECONDS:
                    self.state.write()
                    saved = time.monotonic()
                self.show()
        except KeyboardInterrupt:
            pass
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            progress.seconds = time.monotonic() - began
            self.state.write()
            self._keep_unsorted()
        return False

    def _avoided(self, position: int) -> steering.Avoided:
        return tuple(map(frozenset, self.progress.avoided.get(str(position // _ROUND), ())))

    def _attempt(self, position: int, avoided: steering.Avoided, deadline: float) -> Attempt:
        if time.monotonic() > deadline:
            return Attempt(-1, "skipped")
        number = self.plan.number(position)
        chance = random.Random(f"parent {self.plan.seed_of(number)}")
        parent = chance.choice(self.corpus) if self.corpus and chance.random() < _MUTANT_SHARE else None
        try:
            found: Attempt = in_worker("ttlit.fuzz.judging:attempt", self.plan, number, avoided, parent)
        except (Problem, WorkerDied) as problem:
            return Attempt(number, "not judged", reason=str(problem))
        return found

    def _count(self, found: Attempt, deadline: float) -> None:
        progress, key = self.progress, None
        if found.failing:
            again = report.command(*self.origin, "--first", found.number, "--count", 1)
            if key := self.sorter.key_of(found.failing, again, deadline):
                bump(progress.hits, key)
            else:
                found = replace(found, outcome="invalid")
        bump(progress.outcomes, found.outcome)
        if found.outcome in ("refused", "invalid", "not judged"):
            gist = shorten(re.sub(r"(?<![\w.])\d[\d,.]*", "N", found.reason.partition("\n")[0]), 120)
            if len(progress.reasons) < _MOST_REASONS or f"{found.outcome}: {gist}" in progress.reasons:
                bump(progress.reasons, f"{found.outcome}: {gist}")
        if found.traits:
            progress.history = [*progress.history[1 - _HISTORY :], (sorted(found.traits), key or "")]
        progress.position += 1
        if progress.position % _ROUND == 0:
            self._end_round(progress.position // _ROUND)
        for stale in (self.state.folder / UNSORTED).glob(f"kernel_{self.plan.seed}_{found.number}.*"):
            stale.unlink()

    def _end_round(self, upcoming: int) -> None:
        avoided = self._avoided(upcoming * _ROUND)
        rounds = {upcoming: avoided, upcoming + 1: steering.to_avoid(self.progress.history, avoided)}
        self.progress.avoided = {str(key): list(map(sorted, each)) for key, each in rounds.items()}
        leftovers = [path for name in ("compile-*", "respelled-*") for path in session_folder().glob(name)]
        for path in (*_scratch_cache().glob("*"), *leftovers):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _STALE_SECONDS:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _keep_unsorted(self) -> None:
        """Failures whose cause was not yet known. A resumed campaign comes to them again."""
        for future in (each for each in self._waiting if each.done() and not each.cancelled()):
            if not future.exception() and (failing := future.result().failing):
                name = f"kernel_{self.plan.seed}_{future.result().number}.{failing.case.file.stage}"
                filing.keep_as_it_is(failing, self.state.folder / UNSORTED / name)
        with suppress(OSError):
            (self.state.folder / UNSORTED).rmdir()
