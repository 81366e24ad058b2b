"""Narrows the failure of a test with LAUNCH lines to one launch, which the other tools then work on."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ttlit.devices.registry import NONE
from ttlit.header.model import Case
from ttlit.running.pool import in_worker, run_isolated
from ttlit.triage.subject import Failing, say
from ttlit.triage.symptom import shows, symptoms, why_not_judged


@dataclass(frozen=True)
class Narrowed:
    failing: Failing | None = None  # the first launch that fails by itself
    words: str = ""  # which that is
    number: int | None = None  # from 1
    gap: str = ""  # why some launch could not be judged


def first_to_fail(whole: Failing) -> Narrowed:
    calls, symptom, gap = whole.case.file.calls, whole.symptom, ""
    only_compiles = symptom.in_compiler or symptom.is_check or whole.result.device == NONE
    options = replace(whole.options, device=NONE if only_compiles else whole.result.device, validate=False)
    for index, call in enumerate(calls):
        case: Case = in_worker("ttlit.triage.one_launch:alone", whole.case, options, index)
        result = run_isolated(case, options)
        if shows(result, symptom) if only_compiles else result.status == "failed":
            words = f"LAUNCH {index + 1} of {len(calls)} (`{call.kernel}`, line {call.line})"
            say(f"{words} is the first that fails by itself")
            kept = symptom if only_compiles else symptoms(result)[0]
            return Narrowed(
                Failing(case, replace(whole.options, validate=False), result, kept), words, index + 1
            )
        gap = gap or why_not_judged(result)
    return Narrowed(gap=gap)
