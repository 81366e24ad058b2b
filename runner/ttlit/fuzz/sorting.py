"""Decides whether a failure is new, known or already filed, at the least cost."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from ttlit.base.errors import Problem
from ttlit.devices.registry import NONE
from ttlit.fuzz import filing
from ttlit.fuzz.causes import find_cause, plain_sign
from ttlit.fuzz.marks import Trials
from ttlit.fuzz.state import Filed, Progress, State
from ttlit.header.model import Case
from ttlit.header.parse import read_test
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.pool import run_isolated
from ttlit.running.run import host_for
from ttlit.triage.subject import Failing
from ttlit.triage.symptom import symptoms
from ttlit.workers.session import session_folder

_REDUCTION_SECONDS = 180
_LAST_REDUCTION_SECONDS = 30  # past the campaign's own end


class Sorter:
    def __init__(
        self,
        state: State,
        progress: Progress,
        marked: Sequence[Case],
        trials: Trials,
        jobs: int,
        tell: Callable[[str], None],
    ) -> None:
        """`marked` are the variants that an XFAIL marks for the Triton in use."""
        self.state, self.progress, self.marked, self.trials = state, progress, marked, trials
        self.jobs, self.tell = jobs, tell

    def key_of(self, failing: Failing, origin: str, deadline: float) -> str | None:
        """Of its cause, which it files if it is new. None if the kernel is itself at fault."""
        if (
            failing.symptom.kind != "timeout"
        ):  # a kernel that only just ended in time must do so with probes too
            failing = replace(failing, options=replace(failing.options, timeout=4 * failing.options.timeout))
        self._learn_known(failing.options)
        sign = plain_sign(failing.symptom)
        if key := self._settled(sign, failing.options):
            return key
        cause, explanation = find_cause(failing, self.jobs)
        if cause.blame == "test":
            return None
        key = self._settled(cause.key, failing.options)
        if not key:
            self.tell(f"reducing: {cause}")
            deadline = min(time.monotonic() + _REDUCTION_SECONDS, deadline + _LAST_REDUCTION_SECONDS)
            small = filing.reduced(failing, cause, explanation, self.jobs, deadline)
            key = self._settled(small.cause.key, failing.options)
            if not key:
                key = small.cause.key
                self.state.filed[key] = filing.file_finding(small, self.state.folder, self.trials, origin)
            for scratch in (*session_folder().glob("reduce-*"), *session_folder().glob("finding-*")):
                shutil.rmtree(scratch, ignore_errors=True)
        self.progress.aliases |= dict.fromkeys(filter(None, (sign, cause.key)), key)
        return key

    def _settled(self, name: str | None, options: Options) -> str | None:
        key = self.progress.aliases.get(name or "", name or "")
        if key in (self.progress.known or ()):
            return key
        if key in self.state.filed and key not in self.progress.hits and not self._still_fails(key, options):
            # It was filed under another Triton, so this is a new bug in the same place.
            self.state.retire(key)
        return key if key in self.state.filed else None

    def _still_fails(self, key: str, options: Options) -> bool:
        filed = self.state.filed[key]
        with suppress(Problem):
            case = list_cases(read_test(self.state.folder / filed.file), host_for(options))[0]
            device = NONE if key.startswith("compile:") else options.device
            return run_isolated(case, replace(options, device=device)).status == "failed"
        return False

    def _learn_known(self, options: Options) -> None:
        """Only once something has failed, as it costs a run of each marked test."""
        if self.progress.known is not None:
            return
        known = {}
        for case in self.marked:
            self.tell(f"learning the bug that {case.file.path.name} marks")
            result = run_isolated(case, options)
            if result.status == "failed" and not (symptom := symptoms(result)[0]).is_check:
                cause, _ = find_cause(Failing(case, options, result, symptom), self.jobs)
                known[cause.key] = Filed(
                    str(case.file.path), cause.kind, str(cause), cause.pass_name, cause.operation
                )
                self.progress.aliases |= dict.fromkeys(filter(None, [plain_sign(symptom)]), cause.key)
        self.progress.known = known
