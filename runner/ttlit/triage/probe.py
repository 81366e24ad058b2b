"""Runs one failing variant under other options, and says whether its failure is still there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

from ttlit.compiler.model import PassRun
from ttlit.devices.registry import NONE
from ttlit.header.model import Case
from ttlit.running.options import Options
from ttlit.running.result import Result
from ttlit.triage.journal import clock, run_or_recall
from ttlit.triage.subject import Failing
from ttlit.triage.symptom import WRONG_NUMBERS, shows, symptoms, why_not_judged

Verdict = Literal["good", "bad", "different", "skip"]

# The variables by which Triton turns each optimizer off.
LLVM_OFF = (("DISABLE_LLVM_OPT", "1"),)
PTXAS_OFF = (("DISABLE_PTXAS_OPT", "1"),)

_SHORTEST_PATIENCE, _PATIENCE_FACTOR = 20.0, 20


@dataclass(frozen=True)
class Observation:
    verdict: Verdict
    result: Result

    @property
    def passes(self) -> tuple[PassRun, ...]:
        return self.result.passes

    @property
    def active(self) -> list[PassRun]:
        """The passes that changed the IR, and the one that failed. Leaving out another changes nothing."""
        return [run for run in self.passes if run.ir_after != run.ir_before]

    def __str__(self) -> str:
        if self.verdict == "different":
            return f"fails differently ({symptoms(self.result)[0]})"
        if self.verdict == "skip":
            return f"cannot be judged ({why_not_judged(self.result)})"
        return "still fails" if self.verdict == "bad" else "passes"


def patience(options: Options, seconds: float) -> float:
    """How long to wait for a run, when a like one took `seconds`. A broken pipeline often hangs."""
    return min(options.timeout, max(_SHORTEST_PATIENCE, _PATIENCE_FACTOR * seconds))


def narrowed(failing: Failing) -> tuple[Case, Options]:
    """The case less what has no part in its failure, and would fail merely because a pass is left out."""
    case, options, symptom = failing.case, failing.options, failing.symptom
    file = replace(case.file, checks=())
    if symptom.is_check:
        for failed in (check for check in case.file.checks if check.line == symptom.line):
            alone = failed.kind.startswith(("NEVER", "TOTAL"))
            ordered = [
                check
                for check in case.file.checks
                if check.prefix == failed.prefix and not check.kind.startswith(("NEVER", "TOTAL"))
            ]
            # A match is searched for from the one before it, and a NOT reaches to the one after it.
            later = [check.line for check in ordered if check.line >= failed.line and check.kind != "NOT"]
            kept = [check for check in ordered if not later or check.line <= later[0]]
            file = replace(file, checks=(failed,) if alone else tuple(kept))
    if symptom.is_check or symptom.in_compiler:
        file, options = replace(file, requires=(), unsupported=()), replace(options, device=NONE)
    elif failing.result.device != NONE:
        options = replace(options, device=failing.result.device)
    return replace(case, file=file), options


class Probe:
    def __init__(self, failing: Failing) -> None:
        self.symptom = failing.symptom
        self.case, self.options = narrowed(failing)
        self.runs = 0
        self._longest: float | None = None

    def without(self, *passes: str) -> Options:
        return replace(self.options, skip_passes=(*self.options.skip_passes, *passes))

    def observe(self, options: Options, **changes: Any) -> Observation:
        timeout = options.timeout if self._longest is None else patience(options, self._longest)
        started = clock()
        result = run_or_recall(self.case, replace(options, **{"timeout": timeout, **changes}))
        self.runs += 1
        verdict = self._verdict(result)
        if verdict == "good" or (verdict == "bad" and self.symptom.kind != "timeout"):
            self._longest = max(self._longest or 0, clock() - started)
        return Observation(verdict, result)

    def _verdict(self, result: Result) -> Verdict:
        if result.status != "failed":
            return "skip" if result.exit_status else "good"
        # One miscompile can leave elements unwritten in one pipeline, and wrong in the next.
        kinds = WRONG_NUMBERS if self.symptom.kind in WRONG_NUMBERS else (self.symptom.kind,)
        return (
            "bad" if any(shows(result, replace(self.symptom, kind=kind)) for kind in kinds) else "different"
        )
