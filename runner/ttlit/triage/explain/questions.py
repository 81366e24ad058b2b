"""Asks the questions of `explain` in order. It runs in a warm worker, which has torch."""

from __future__ import annotations

from dataclasses import replace

from ttlit.base.errors import CannotJudge
from ttlit.compiler import stages
from ttlit.triage.explain import meaning, origins
from ttlit.triage.explain.damage import damage_of
from ttlit.triage.explain.explanation import Explanation, Tile
from ttlit.triage.explain.lowering import Search, Suspect
from ttlit.triage.explain.timeline import add_timeline
from ttlit.triage.observe import words
from ttlit.triage.observe.bench import Bench
from ttlit.triage.observe.samples import Sample
from ttlit.triage.observe.sites import COMBINING
from ttlit.triage.probe import narrowed
from ttlit.triage.report import code
from ttlit.triage.subject import Failing
from ttlit.triage.symptom import WRONG_NUMBERS
from ttlit.verdict import mismatch


def explain_launch(failing: Failing) -> Explanation:
    """Its blame is None where the interpreter cannot answer."""
    (case, options), found = narrowed(failing), Explanation()
    alone = meaning.interpreted_run(case, options)
    bench = Bench(case, replace(options, trace=True))
    if faults := [finding for finding in alone.findings if finding.status == "failed"]:
        meaning.blame_test(case, bench, faults[0], found)
        return found
    try:
        _blame_compiler(bench, found)
        for twin in bench.trial.workload.twins:
            if not found.blame:
                found.findings.append(
                    f"So it is the turn of the run that `same` compares with, {code(twin.case.label)}."
                )
                _blame_compiler(Bench(twin.case, bench.options), found)
        if not found.blame:
            _blame_tolerance(bench, failing, found)
    except CannotJudge as gap:
        found.is_confident = False
        found.findings.append(f"The search stops here: {code(gap)}.")
        if not found.operation and failing.symptom.kind not in WRONG_NUMBERS:
            origins.name(found, origins.at_line(bench.written, failing.symptom.line), None)
    if found.blame == "lowering" and found.hazard:
        found.details[:0] = failing.result.findings[0].render(failing.result.file).split("\n")
    if found.operation and (written := origins.at_line(bench.written, found.line)):
        found.facts["written_as"] = written.name
        found.name = next((words.name_of(each) for each in written.results if each.name), found.name)
    return found


def blame_whole_test(failing: Failing) -> tuple[Explanation, str | None]:
    """For a test with several launches. Also gives the kind of its own fault, if it has one."""
    found, alone = Explanation(), meaning.interpreted_run(*narrowed(failing))
    fault = next((finding for finding in alone.findings if finding.status == "failed"), None)
    if fault:
        meaning.blame_test(failing.case, None, fault, found)
    return found, fault.kind if fault else None


def _blame_compiler(bench: Bench, found: Explanation) -> None:
    meaning.blame_pass(bench, found)
    if found.blame or not bench.device.runs_lowered_code or not (damage := damage_of(bench)):
        return
    found.blame, found.tile = "lowering", damage.tile
    if damage.failure:
        add_timeline(found, bench, bench.lowered, damage.failure.kind, damage.failure.line)
        found.line = damage.failure.line
    _describe(suspect := Search(bench, damage).suspect(), found)
    is_combiner = suspect.operation and suspect.operation.name in COMBINING
    lines = (
        {op.line for op in suspect.operation.walk()} if suspect.operation and is_combiner else {found.line}
    )
    found.ptx = [text for line, text in stages.ptx_lines(bench.kernel.stages["ptx"]) if line in lines]


def _blame_tolerance(bench: Bench, failing: Failing, found: Explanation) -> None:
    if failing.symptom.kind not in WRONG_NUMBERS:
        raise CannotJudge("launched again, the kernel does not fail; try --repeat")
    found.blame, found.line = "test", failing.symptom.line
    found.details += failing.result.findings[0].render(failing.result.file).split("\n")
    found.findings.append(
        "The outputs are within what the IR allows a compiler. So the expectation is tighter than that, "
        "or rests on elements that the IR leaves open."
    )
    # Within a bound, a fault of the compiler cannot be told from its rounding.
    meant, views = bench.interpret(bench.written), (each.view for each in bench.trial.workload.arguments)
    found.is_confident &= not any(meant.read(view).bound.any() for view in views if view)


def _describe(suspect: Suspect, found: Explanation) -> None:
    origins.name(found, suspect.operation, found.line)
    operation = suspect.operation
    others = {(op.name, op.line) for op in suspect.others} - {(found.operation, found.line)}
    found.is_confident &= bool(operation) and not suspect.doubts and not others
    found.facts["other_suspects"] = [
        {"operation": name, "line": line} for name, line in sorted(others, key=str)
    ]
    if sample := suspect.sample:
        _describe_sample(sample, found)
    found.findings += suspect.reasons + suspect.doubts
    if others:
        listed = ", ".join(f"{code(name)} on line {line}" for name, line in sorted(others, key=str))
        found.findings.append(f"It may instead be {listed}.")
    if operation:
        types = {value.type for value in (*operation.operands, *operation.results) if value.type.layout}
        found.facts["layouts"] = layouts = sorted(type_.text for type_ in types)
        found.details += (
            ["", f"layouts of {origins.sketch(operation)}", *(f"  {text}" for text in layouts)]
            if layouts
            else []
        )


def _describe_sample(sample: Sample, found: Explanation) -> None:
    name, moment, threads = words.name_in(sample), sample.moment, words.wrong_threads(sample)
    found.tile = Tile(f"{name} at {moment}", sample.wrong, sample.expected, sample.actual, sample.owners)
    holders = f" Threads {words.runs(threads)} hold its wrong elements." if threads else ""
    found.findings.append(f"The first wrong value is {code(name)}, at {moment}.{holders}")
    found.details += [f"{name} is wrong in {mismatch.share(sample.wrong)}, at {moment}"]
    found.details += [f"  {line}" for line in (*words.differences(sample), *mismatch.error_map(sample.wrong))]
    found.facts |= {"program": list(moment.program), "partition": moment.partition or None}
    found.facts |= {"iteration": moment.visit, "threads": threads, "wrong_elements": int(sample.wrong.sum())}
