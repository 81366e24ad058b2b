"""Puts the findings of `bisect passes` into words, each no stronger than the runs behind it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ttlit.compiler import stages
from ttlit.compiler.model import PassRun
from ttlit.running.result import count
from ttlit.running.run import rerun_command
from ttlit.triage import diffs, report
from ttlit.triage.bisect.passes import Experiment, PassFindings
from ttlit.triage.explain.explanation import Explanation
from ttlit.triage.report import Report, code, codes

_EXPERIMENTS = {
    "llvm-opt-off": "With LLVM's optimizer off",
    "ptxas-O0": "With `ptxas` at `-O0`",
    "emulator": "In the emulator",
}


def pass_report(findings: PassFindings, folder: Path) -> Report:
    failing, culprit = findings.failing, findings.culprit
    files, details = _saved_ir(findings, folder)
    path = failing.case.file.path
    saved = {role: str(path) for role, path in zip(("ir_before", "ir_after"), files, strict=False)}

    lines = [rerun_command(failing.case, failing.options) + "  # fails"]
    cures = [findings.probe.without(name) for name in [findings.cure or None, *findings.hidden_by] if name]
    for options in [
        *cures[:1],
        *(experiment.options for experiment in findings.experiments if experiment.cures),
    ]:
        lines.append(f"{rerun_command(failing.case, options)}  # does not fail that way")
    lines.append(
        report.command("ttlit", "bisect", "passes", path, *failing.case.flags, *failing.options.flags())
    )
    summary = [
        f"### {code(path.name)}: {_title(findings)}",
        report.failure_line(failing),
        report.bullets(
            [
                *_evidence(findings),
                *map(experiment_in_words, findings.experiments),
                *_lowered(findings),
                *_kept(saved),
            ]
        ),
        report.commands(*lines),
    ]
    lowered = _lowered_wrongly(findings)
    facts = {
        "pass": culprit.name if culprit else None,
        "occurrence": culprit.occurrence if culprit else None,
        "pass_classes": list(failing.symptom.pass_classes),
        "location": findings.location,
        "operation": lowered.operation if lowered else None,
        "line": lowered.line if lowered else None,
        "confirmed": findings.evidence in ("fails", "meaning") or bool(findings.cure),
        "changes_meaning": findings.evidence == "meaning",
        "only_layouts_changed": findings.only_layouts,
        "first_to_fail": findings.first_to_fail.id if findings.first_to_fail else None,
        "hidden_by": findings.hidden_by,
        "all_optional_off": findings.all_off or None,
        "optional": findings.optional,
        "required": findings.required,
        "experiments": {
            experiment.name: experiment.observation.verdict if experiment.took_effect else "no effect"
            for experiment in findings.experiments
        },
        "triton": failing.result.triton,
        **(failing.result.toolchain.to_json() if failing.result.toolchain else {}),
        "variant": failing.case.label,
        "device": failing.result.device,
        "failure": failing.symptom.to_json(),
        "ir_before": saved.get("ir_before"),
        "ir_after": saved.get("ir_after"),
        "runs": findings.probe.runs,
    }
    return Report(summary, facts, details, files, 0 if findings.location else 1)


def _saved_ir(findings: PassFindings, folder: Path) -> tuple[dict[Path, str], str]:
    culprit = findings.culprit
    if culprit is None:
        return {}, ""
    # Not .ttgir, which lit would take for a test.
    files = {folder / f"before-{culprit.name}.mlir": stages.clean("ttgir", culprit.ir_before)}
    if findings.evidence == "fails":
        return files, replace(findings.failing.result, rerun="").render() + "\n"
    labels = (f"before {culprit.id}", f"after {culprit.id}")
    text, path = diffs.diff("ttgir", culprit.ir_before, culprit.ir_after, labels), folder / "pass.diff"
    files |= {folder / f"after-{culprit.name}.mlir": stages.clean("ttgir", culprit.ir_after), path: text}
    return files, diffs.excerpt(text, path)


def _title(findings: PassFindings) -> str:
    name = code(findings.culprit.name) if findings.culprit else ""
    if findings.location == "pass" and findings.only_layouts:
        return f"{name} exposes the failure, which is probably in the lowering"
    if findings.location == "pass":
        return f"{name} fails" if findings.evidence == "fails" else f"the failure comes in with {name}"
    return {
        "test": "the fault is in the test, and not in the compiler",
        "ptxas": "the evidence points to `ptxas`",
        "llvm": "the failure comes in with LLVM's optimizer",
        "lowering": "the failure lies in the lowering",
        None: "no pass was found",
    }[findings.location]


def _evidence(findings: PassFindings) -> Iterator[str]:
    culprit, symptom = findings.culprit, findings.failing.symptom
    works = "compiles" if symptom.in_compiler else "passes"
    if findings.own_fault:
        yield f"The IR as written fails in the interpreter too: {code(findings.own_fault)}."
        yield "Correct the IR or the header. `--device ir` shows the line."
        return
    if culprit and findings.evidence == "fails":
        classes = " inside ".join(map(code, reversed(symptom.pass_classes)))
        yield f"The failing pass is {code(culprit.id)}{f' ({classes})' * bool(classes)}."
        if culprit.name in findings.hidden_by:
            yield "Without it, the file compiles."
        if earlier := [name for name in findings.hidden_by if name != culprit.name]:
            yield (
                f"The file {'also ' * (culprit.name in findings.hidden_by)}compiles without "
                f"{'any one of ' * (len(earlier) > 1)}{codes(earlier)}. "
                "Such a pass may make wrong IR, or may only expose the bug."
            )
        return

    optional = count(len(findings.optional), "optional pass run")
    if findings.all_off == "good":
        yield f"With all {optional} off, the test {works}."
    else:
        yield f"The failure survives with every optional pass off ({optional})."
    if culprit:
        yield from _blame(findings, culprit, works)
    elif findings.all_off == "good":
        yield "It did not come back as they were turned on again, so it may be flaky: try `--repeat`."
    elif findings.location in ("lowering", "llvm"):
        yield f"So it lies in the lowering, or in the test. Still running: {codes(findings.required)}."
    elif not findings.location:
        yield "Leaving passes out cannot bring back code that is missing: try `ttlit bisect releases`."
    if others := [name for name in findings.hidden_by if name != findings.cure]:
        also, any_of = "also " if findings.cure else "", "any one of " if len(others) > 1 else ""
        yield f"The test {also}{works} without {any_of}{codes(others)}."
    if findings.failing.case.file.checks and not symptom.is_check:
        yield "Check lines were left out, since they describe the whole pipeline's code."


def _blame(findings: PassFindings, culprit: PassRun, works: str) -> Iterator[str]:
    if findings.change:
        yield f"After {code(culprit.id)}, the IR means something else: {code(findings.change)}."
        if findings.cure:
            yield f"With only {code(findings.cure)} left out, the test {works}."
        yield "Before it, the IR means what the input does. But a pass may only expose a false attribute."
        return
    if first := findings.first_to_fail:
        yield f"As they are turned on in order, {code(first.id)} is the first with which it fails."
        if findings.evidence == "hides":
            yield f"Leaving out that pass alone is not enough. {code(culprit.id)} runs before it."
        elif first is not culprit:
            yield f"That pass changed only layouts, and so did {code(culprit.id)} before it."
    if findings.cure:
        yield f"Confirmed: with only {code(findings.cure)} left out, the test {works}."
    else:
        yield "**Not confirmed**: leaving out that pass alone is not enough."
    if findings.only_layouts:
        yield (
            f"{code(culprit.name)} changed only layouts, which must not change what a kernel does. "
            "So it probably only exposes a bug in the lowering."
        )
    else:
        yield "A pass may only expose a bug that lies later, or that an earlier pass left."


def experiment_in_words(experiment: Experiment) -> str:
    if not experiment.took_effect:
        return f"{_EXPERIMENTS[experiment.name]}, the code is the same, so that says nothing."
    observation = experiment.observation
    outcome, _, reason = str(observation).partition(" (")
    text = f"{_EXPERIMENTS[experiment.name]}, the test {outcome}{f': {code(reason[:-1])}' * bool(reason)}."
    if experiment.name == "emulator" and experiment.cures:
        text += " The same PTX, right there and wrong on the GPU, points to `ptxas`, or to rounding."
    return text


def _lowered_wrongly(findings: PassFindings) -> Explanation | None:
    found = findings.lowered
    return found if found and found.blame == "lowering" and found.operation else None


def _lowered(findings: PassFindings) -> Iterator[str]:
    if found := _lowered_wrongly(findings):
        yield (
            f"The last TTGIR is right, and its {code(found.operation)} on line {found.line} is "
            f"{'' if found.is_confident else 'probably '}where it goes wrong. `ttlit explain` shows how."
        )


def _kept(saved: dict[str, str]) -> Iterator[str]:
    if "ir_after" in saved:
        yield f"The IR before and after the pass: {codes(saved.values())}."
    elif saved:
        yield f"The IR that the pass was given: {code(saved['ir_before'])}."
