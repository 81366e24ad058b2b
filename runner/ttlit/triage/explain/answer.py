"""From a failing variant to the report of `explain`."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, replace
from typing import cast

from ttlit.devices.emulator.device import Emulator
from ttlit.devices.registry import NONE
from ttlit.running.pool import in_worker, run_isolated
from ttlit.running.run import rerun_command
from ttlit.triage import launches, report
from ttlit.triage.bisect.pass_report import experiment_in_words
from ttlit.triage.bisect.passes import PassFindings, back_end_experiments, bisect_passes
from ttlit.triage.explain.explanation import Explanation
from ttlit.triage.probe import Probe
from ttlit.triage.report import Report, code
from ttlit.triage.subject import Failing, say
from ttlit.triage.symptom import WRONG_NUMBERS, symptoms

_SHOWN_INSTRUCTIONS = 8
_SHOWN_DETAILS = 36
_WIDTH = 200


def explain(failing: Failing, jobs: int) -> Explanation:
    if failing.case.file.calls and not failing.symptom.is_check:
        return _explain_launches(failing, jobs)
    if diagnosis := failing.result.diagnosis:
        return cast(
            Explanation, in_worker("ttlit.triage.explain.crashes:explain_compile", failing, diagnosis)
        )
    if failing.symptom.is_check or failing.result.device == NONE:
        found = Explanation()
    else:
        say("interpreting the IR as written and after each pass, then watching its values on the device")
        found = explain_launch(failing)
    if found.blame == "lowering":
        say("trying the back end's switches")
        probe = Probe(failing)
        baseline = probe.observe(probe.options, keep=True)
        _add(
            PassFindings(failing, probe, all_off="bad", experiments=back_end_experiments(probe, baseline)),
            found,
        )
    elif not found.blame:
        say("the IR's meaning does not tell; leaving passes out instead")
        _add(bisect_passes(failing, jobs), found)
        found.is_confident &= bool(found.run)
        found.findings.append(
            "This comes from leaving passes out; `ttlit bisect passes` shows how."
            if found.blame
            else "Leaving passes out shows nothing; try `ttlit bisect releases`."
        )
    return found


def _explain_launches(whole: Failing, jobs: int) -> Explanation:
    found, own = Explanation(), None
    if whole.result.device != NONE:
        found, own = in_worker("ttlit.triage.explain.questions:blame_whole_test", whole)
    if own in WRONG_NUMBERS:
        return found
    narrowed = launches.first_to_fail(whole)
    if narrowed.failing:
        found = explain(narrowed.failing, jobs)
        found.findings.insert(0, f"{narrowed.words} is the first to fail, on what those before it leave.")
        found.facts["launch"] = narrowed.number
    elif not found.blame and narrowed.gap:
        found.findings.append(f"A launch could not be judged by itself: {code(narrowed.gap)}.")
        _add(bisect_passes(whole, jobs), found)
        found.is_confident = False
    elif not found.blame:
        found.blame, found.line, found.is_confident = "test", whole.symptom.line, False
        found.findings.append(
            "Each launch gives what its IR allows. So the expectation may be tighter than that, or one "
            "launch reads what none before it wrote."
        )
    return found


def explain_launch(failing: Failing) -> Explanation:
    """A GPU does not say where it faults or hangs, so the emulator is asked, if it fails too."""
    if failing.result.on_hardware and failing.symptom.kind not in WRONG_NUMBERS:
        options = replace(failing.options, device=Emulator.name)
        if (result := run_isolated(failing.case, options)).status == "failed":
            found = explain_launch(Failing(failing.case, options, result, symptoms(result)[0]))
            found.findings.insert(0, "The emulator fails too, and what follows was found there.")
            return found
    return cast(Explanation, in_worker("ttlit.triage.explain.questions:explain_launch", failing))


def _add(findings: PassFindings, found: Explanation) -> None:
    # LLVM knows nothing of what is in flight, so its optimizer can only expose a race.
    exposes = findings.location == "llvm" and findings.failing.symptom.kind == "race"
    found.blame, found.run = "lowering" if exposes else findings.location, findings.culprit
    found.findings += map(experiment_in_words, findings.experiments)


def title(found: Explanation) -> str:
    """In Markdown."""
    probably = "" if found.is_confident else "probably "
    operation = found.operation and code(found.operation) + (f" on line {found.line}" if found.line else "")
    at = f", at {operation}" if operation else f", at line {found.line}" if found.line else ""
    if found.blame == "lowering" and operation:
        return f"{operation} is {probably}lowered wrongly"
    who = {"test": "the test", "lowering": "the lowering", "llvm": "LLVM", "ptxas": "`ptxas`"}
    culprit = code(found.run.name) if found.run else who.get(found.blame or "")
    if found.run and operation:
        return f"{culprit} is at fault, {probably}at {operation}"
    return f"{culprit} is {probably}at fault{at}" if culprit else "no cause was found"


def report_of(failing: Failing, found: Explanation) -> Report:
    path, flags = failing.case.file.path, [*failing.case.flags, *failing.options.flags()]
    details = found.details[:_SHOWN_DETAILS]
    if found.ptx:
        # Unrolled code repeats itself, so each kind of instruction is shown once.
        kinds = [next(word for word in line.split() if word[0] != "@") for line in found.ptx]
        first = dict(zip(kinds[::-1], found.ptx[::-1], strict=True))
        counts = list(Counter(kind for kind in kinds if kind[0].isalpha()).items())[:_SHOWN_INSTRUCTIONS]
        details += ["", f"PTX of line {found.line}:", *(f"  {n:3} x {first[kind]}" for kind, n in counts)]
    lines = [
        rerun_command(failing.case, failing.options) + "  # fails",
        report.command("ttlit", "explain", path, *flags),
    ]
    summary = [
        f"### {code(path.name)}: {title(found)}",
        report.failure_line(failing),
        report.bullets(found.findings),
        report.commands(*lines),
    ]
    toolchain = failing.result.toolchain
    facts = {
        "blame": found.blame,
        "pass": found.run.name if found.run else None,
        "occurrence": found.run.occurrence if found.run else None,
        "operation": found.operation,
        "line": found.line,
        "name": found.name,
        "confident": found.is_confident and bool(found.blame),
        **found.facts,
        "ptx": found.ptx or None,
        "times": [asdict(each) for each in found.times] or None,
        "triton": failing.result.triton,
        **(toolchain.to_json() if toolchain else {}),
        "variant": failing.case.label,
        "device": failing.result.device,
        "failure": failing.symptom.to_json(),
    }
    text = "".join(f"{line[:_WIDTH]}\n" for line in details).lstrip("\n")
    return Report(summary, facts, text, status=0 if found.blame else 1)
