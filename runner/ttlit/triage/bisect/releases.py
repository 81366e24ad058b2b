"""Runs a test on each of several Tritons, and names every change between neighbours."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ttlit.base.errors import BadTest, CannotJudge
from ttlit.compiler import stages
from ttlit.devices.registry import NONE
from ttlit.header.model import Case
from ttlit.ir.respell import Respelled
from ttlit.running.options import Options
from ttlit.running.pool import run_isolated
from ttlit.running.result import Result
from ttlit.running.run import host_for, rerun_command
from ttlit.triage import diffs, report, tritons
from ttlit.triage.journal import run_or_recall
from ttlit.triage.report import Report, code
from ttlit.triage.subject import Subject, say
from ttlit.triage.symptom import Symptom, symptoms, why_not_judged


@dataclass(frozen=True)
class Row:
    triton: str
    options: Options
    results: tuple[Result, ...]  # one for each variant
    shown: int  # the variant that decides the verdict

    @property
    def result(self) -> Result:
        return self.results[self.shown]

    @property
    def verdict(self) -> str:
        return {0: "good", 1: "bad"}.get(self.result.exit_status, "skip")

    @property
    def symptom(self) -> Symptom:
        return symptoms(self.result)[0]


@dataclass(frozen=True)
class Change:
    kind: str  # "broke", "fixed" or "changed"
    before: Row
    after: Row
    skipped: tuple[str, ...]  # those in between, where it may also have happened


def bisect_releases(subject: Subject, names: Sequence[str], jobs: int, folder: Path) -> Report:
    rows = _run_all(subject, names, jobs)
    if all(row.result.status == "bad test" for row in rows):
        finding = next(f for f in rows[-1].result.findings if f.status == "bad test")
        raise BadTest(finding.message, finding.line)
    letters = _letters(rows)
    changes = list(_changes(rows, letters))
    judged = [row for row in rows if row.verdict != "skip"]

    paragraphs = [
        f"### Releases that fail {code(subject.path.name)}",
        report.table(
            ["Triton", "Verdict", "Details"],
            ([_label(row.triton), row.verdict, _details(row, letters, subject)] for row in rows),
        ),
        report.bullets(map(_sentence, changes)) or _unchanging(judged),
    ]
    details, files, stage = "", {}, None
    if shown := next((c for kind in ("broke", "fixed") for c in changes if c.kind == kind), None):
        stage, text = _first_difference(subject, shown)
        if text:
            path = folder / "releases.diff"
            details, files = diffs.excerpt(text, path), {path: text}
        pair = f"{_label(shown.before.triton)} and {_label(shown.after.triton)}"
        paragraphs.append(f"Between {pair}, {f'the first difference is in {stage}' if text else stage}.")
        stage = stage if text else None

    flags = replace(subject.options, triton=None).flags()
    bad = next((row for row in rows if row.verdict == "bad"), None)
    rerun = [rerun_command(subject.cases[bad.shown], replace(bad.options, triton=bad.triton))] if bad else []
    again = report.command(
        "ttlit", "bisect", "releases", subject.path, *names, *subject.variant_flags, *flags
    )
    facts = {
        "results": [_row_facts(row, letters) for row in rows],
        "changes": [
            {"change": c.kind, "from": c.before.triton, "to": c.after.triton, "skipped": list(c.skipped)}
            for c in changes
        ],
        "first_difference": stage,
        "diff": str(next(iter(files))) if files else None,
    }
    return Report([*paragraphs, report.commands(*rerun, again)], facts, details, files, 0 if judged else 125)


def _run_all(subject: Subject, names: Sequence[str], jobs: int) -> list[Row]:
    def run(name: str) -> Row:
        options = replace(subject.options, triton=tritons.choice_for(name))
        with suppress(CannotJudge):  # the runs below report it, as a skip
            host_for(options).triton_version()  # here, so that the user sees a release being installed
        results = tuple(run_or_recall(case, options) for case in subject.cases)
        say(f"{name}: {', '.join(dict.fromkeys(result.status for result in results))}")
        return Row(name, options, results, 0)

    with ThreadPoolExecutor(jobs) as pool:
        rows = list(pool.map(run, names))
    variants = range(len(subject.cases))
    suspects = [n for n in variants if any(row.results[n].status == "failed" for row in rows)]

    def deciding(row: Row) -> int:
        # A release is not good while a variant that fails elsewhere could not be judged on it.
        failed = (n for n in variants if row.results[n].status == "failed")
        unjudged = (n for n in suspects if row.results[n].exit_status)
        passed = (n for n in (*suspects, *variants) if not row.results[n].exit_status)
        return next(itertools.chain(failed, unjudged, passed), 0)

    return [replace(row, shown=deciding(row)) for row in rows]


def _letters(rows: Sequence[Row]) -> dict[str, str]:
    """A letter for each bad Triton, the same for those that fail in the same way."""
    kinds: list[Row] = []
    letters: dict[str, str] = {}
    for row in (row for row in rows if row.verdict == "bad"):
        alike = (k for k in kinds if k.shown == row.shown and k.symptom.resembles(row.symptom))
        if (first := next(alike, row)) is row:
            kinds.append(row)
        letters[row.triton] = letters.get(first.triton) or chr(ord("A") + len(kinds) - 1)
    return letters


def _changes(rows: Sequence[Row], letters: dict[str, str]) -> Iterator[Change]:
    judged = [index for index, row in enumerate(rows) if row.verdict != "skip"]
    for first, second in itertools.pairwise(judged):
        before, after = rows[first], rows[second]
        if letters.get(before.triton) != letters.get(after.triton):
            kind = "broke" if before.verdict == "good" else "fixed" if after.verdict == "good" else "changed"
            yield Change(kind, before, after, tuple(row.triton for row in rows[first + 1 : second]))


def _label(name: str) -> str:
    return name if tritons.is_release(name) else code(name)


def _details(row: Row, letters: dict[str, str], subject: Subject) -> str:
    total = len(subject.cases)
    if row.verdict == "skip":
        return code(why_not_judged(row.result))
    where = f" {report.device_of(row.result)}" if row.result.device != NONE else ""
    if row.verdict == "good":
        unjudged = sum(result.exit_status != 0 for result in row.results)
        done = "compiles; not launched" if row.result.status == "compiled" else "passes"
        return done + where + (f"; {unjudged} of {total} variants not judged" if unjudged else "")
    failed = sum(result.status == "failed" for result in row.results)
    name = f"failure {letters[row.triton]}, " if len(set(letters.values())) > 1 else ""
    share = f"{failed} of {total} variants, first {code(row.result.variant)}, " if total > 1 else ""
    return f"{name}{share}{code(row.symptom)}{where}"


def _sentence(change: Change) -> str:
    before, after = _label(change.before.triton), _label(change.after.triton)
    verb = {"broke": "Broke", "fixed": "Fixed", "changed": "Fails differently"}[change.kind]
    unsure = f" ({', '.join(map(_label, change.skipped))} could not be judged)" if change.skipped else ""
    return f"**{verb}** between {before} and {after}{unsure}."


def _unchanging(judged: Sequence[Row]) -> str:
    if not judged:
        return "None of these could judge the test."
    return f"No change: the test is **{judged[0].verdict}** on every Triton here that could judge it."


def _row_facts(row: Row, letters: dict[str, str]) -> dict[str, object]:
    facts: dict[str, object] = {"triton": row.triton, "verdict": row.verdict, "variant": row.result.variant}
    if row.verdict == "bad":
        facts |= {"failure": letters[row.triton], **row.symptom.to_json()}
    if row.verdict == "skip":
        facts["reason"] = why_not_judged(row.result)
    return facts | {"version": row.result.triton or None, "device": row.result.device}


def _first_difference(subject: Subject, change: Change) -> tuple[str, str]:
    """The first stage that differs and its diff, or else what can be said and no diff."""
    rows = (change.before, change.after)
    bad = next(row for row in rows if row.verdict == "bad")
    case = subject.cases[bad.shown]
    failed_pass = bad.symptom.pass_name
    old, new = (_stages(case, row.options, bad.symptom) for row in rows)
    compiler = host_for(change.after.options).compiler
    shared = [name for name in old if name in new]
    for name in shared:
        last = name if " " in name else name.upper()
        language = name if name in ("llir", "ptx", "amdgcn") else "ttgir"
        text = stages.clean(language, old[name])
        if language == "ttgir" and isinstance(respelled := compiler.translate(text), Respelled):
            text = respelled.text  # so that a change of syntax is not shown as a change of code
        labels = (f"{name}, {change.before.triton}", f"{name}, {change.after.triton}")
        if found := diffs.diff(language, text, new[name], labels):
            return last, found
    if not shared:
        only = f": only one of them runs {code(failed_pass)}" if failed_pass else ""
        return f"there is no stage to compare{only}", ""
    return f"only names differ, up to and including {last}", ""


def _stages(case: Case, options: Options, symptom: Symptom) -> dict[str, str]:
    """What a Triton makes of the case, in order, as far as the failing one gets."""
    case = replace(case, file=replace(case.file, checks=(), requires=(), unsupported=()))
    result = run_isolated(case, replace(options, device=NONE, keep=True, trace=symptom.in_compiler))
    made = result.kernel.stages if result.kernel else {}
    shown = ("ttgir", "llir", case.target.backend.assembly)
    given_stage = "" if case.file.passes else case.file.stage
    texts = {name: made[name] for name in shown if name in made and name != given_stage}
    passes = result.passes if symptom.in_compiler else ()
    lowering = next((run for run in passes if run.stage == "llir"), None)
    if lowering and given_stage != "ttgir":
        texts = {"ttgir": lowering.ir_before} | texts
    if given := next((run for run in passes if run.name == symptom.pass_name), None):
        texts[f"the input of {given.name}"] = given.ir_before
    return texts
