"""Makes one kernel and judges it. It runs in a warm worker, which has torch."""

from __future__ import annotations

import re
import time
from dataclasses import replace

from ttlit.base.errors import BadTest, CannotJudge
from ttlit.devices.emulator.device import Emulator
from ttlit.fuzz.attempt import Attempt, Outcome
from ttlit.fuzz.generation.generator import generate
from ttlit.fuzz.mutation.mutator import mutate
from ttlit.fuzz.plan import Plan
from ttlit.fuzz.specimen import Specimen
from ttlit.fuzz.steering import Avoided, is_skipped
from ttlit.header.model import Case
from ttlit.header.parse import parse_test
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.result import Result
from ttlit.running.run import host_for, run_case
from ttlit.running.trial import OWN_FAULT
from ttlit.triage.subject import Failing
from ttlit.triage.symptom import Symptom, symptoms, why_not_judged
from ttlit.workers.session import session_folder

_REFUSAL = re.compile(
    r"unsupported|not (yet |currently )?(supported|implemented)|does ?n.t support|only support"
    r"|only .* supported|\bNYI\b|requires (sm_|compute|\.target)|insufficient registers|out of resource",
    re.I,
)


def attempt(plan: Plan, number: int, avoided: Avoided, parent: Case | None) -> Attempt:
    """With a `parent`, the kernel is a mutant of it."""
    started, seed, host = time.perf_counter(), plan.seed_of(number), host_for(plan.options)
    try:
        specimen = mutate(seed, parent, host) if parent else None
        specimen = specimen or generate(seed, plan.target, host.compiler)
        if is_skipped(seed, specimen.traits, avoided):
            return Attempt(number, "skipped")
        found = _judged(number, specimen, _case(specimen, number, plan), plan.options)
    except BadTest as fault:
        found = Attempt(number, "invalid", reason=fault.message)
    except CannotJudge as gap:
        found = Attempt(number, "not judged", reason=gap.message)
    return replace(found, seconds=time.perf_counter() - started)


def _case(specimen: Specimen, number: int, plan: Plan) -> Case:
    file = parse_test(specimen.text, session_folder() / f"kernel_{number}.{specimen.stage}")
    return list_cases(replace(file, data_beside=specimen.beside), host_for(plan.options), plan.target)[0]


def _judged(number: int, specimen: Specimen, case: Case, options: Options) -> Attempt:
    """The emulator goes first. What then fails on the card alone is the fault of ptxas."""
    device = host_for(options).device_name(case.target)
    turns = [replace(options, device=Emulator.name), options] if device == "cuda" else [options]
    compiling = 0.0
    for turn in turns:
        result = run_case(case, turn)
        compiling = compiling or result.metrics.get("compile_seconds", 0.0)
        if result.exit_status:
            break
    symptom = next(iter(symptoms(result)), None)
    outcome = _outcome(result, symptom, specimen)
    failing = Failing(case, turn, result, symptom) if symptom and outcome == "failed" else None
    reason = symptom.headline if symptom else why_not_judged(result)
    return Attempt(number, outcome, specimen.traits, failing, reason, compile_seconds=compiling)


def _outcome(result: Result, symptom: Symptom | None, specimen: Specimen) -> Outcome:
    if result.status == "bad test":
        return "invalid"
    if not symptom:
        return "not judged" if result.exit_status else "passed" if result.status == "passed" else "compiled"
    if any(OWN_FAULT in finding.message for finding in result.findings):
        return "invalid"
    # LLVM and ptxas can take minutes over a large kernel, but a pass that does is stuck.
    if symptom.kind == "timeout" and symptom.stage not in ("", "ttir", "ttgir"):
        return "not judged"
    if symptom.kind == "compile error":
        said = result.diagnosis.diagnostics if result.diagnosis else ""
        # Triton need not lower every layout that one can write, but it must lower those that it chose.
        is_odd_layout = specimen.stage != "ttir" and "failed to legalize" in said
        if not result.diagnosis or is_odd_layout or _REFUSAL.search(said):
            return "refused"
    return "failed"
