"""Turns a failure into a reduced test that is marked on its bad releases, with a report beside it."""

from __future__ import annotations

import itertools
import shutil
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from ttlit.base.errors import Problem
from ttlit.base.files import write_atomically
from ttlit.fuzz.causes import Cause, find_cause
from ttlit.fuzz.marks import Trials, Verdicts, marked_text, try_elsewhere
from ttlit.fuzz.programs.equivalent import Equivalent, equivalent
from ttlit.fuzz.state import Filed
from ttlit.header.model import Case
from ttlit.header.parse import parse_test, read_test
from ttlit.running.options import Options
from ttlit.running.pool import run_isolated
from ttlit.running.run import host_for, rerun_command
from ttlit.triage import report
from ttlit.triage.explain.explanation import Explanation
from ttlit.triage.probe import narrowed
from ttlit.triage.reduce.output import data_files_of
from ttlit.triage.reduce.reduction import reduce_test
from ttlit.triage.report import code
from ttlit.triage.subject import Failing
from ttlit.triage.symptom import symptoms
from ttlit.workers.service import WorkerDied
from ttlit.workers.session import session_folder

BESIDE = (".md", ".py")  # the suffixes of what else belongs to a finding
_SHOWN_DETAILS = 24


@dataclass(frozen=True)
class Reduced:
    failing: Failing
    cause: Cause
    explanation: Explanation
    operations: int = 0
    obstacle: str = ""  # why it is not reduced


def reduced(failing: Failing, cause: Cause, explanation: Explanation, jobs: int, deadline: float) -> Reduced:
    """A small kernel leaves less doubt, so it is explained again."""
    scratch = Path(tempfile.mkdtemp(prefix="finding-", dir=session_folder()))
    path = scratch / f"small.{failing.case.file.stage}"
    try:
        facts = reduce_test(failing, path, None, jobs, deadline).facts
    except (Problem, WorkerDied) as problem:
        return Reduced(failing, cause, explanation, obstacle=str(problem).partition("\n")[0])
    if not facts["finished"] and time.monotonic() < deadline:
        raise KeyboardInterrupt  # which the search has swallowed
    case, options = Case(read_test(path), failing.case.target), narrowed(failing)[1]
    result = run_isolated(case, options)
    if result.status == "failed":
        small = Failing(case, options, result, symptoms(result)[0])
        own, explained = find_cause(small, jobs)
        if own.blame != "test":
            return Reduced(small, own, explained, facts["operations"]["after"])
    return Reduced(failing, cause, explanation, obstacle="the reduced kernel did not show the same bug")


def keep_as_it_is(failing: Failing, path: Path, text: str | None = None) -> None:
    file = failing.case.file
    for name in data_files_of(file.text):
        write_atomically(path.parent / name, ((file.data_beside or file.path).parent / name).read_bytes())
    write_atomically(path, text or file.text)


def free_path(folder: Path, stem: str, suffix: str) -> Path:
    stems = (f"{stem}{f'_{number}' if number > 1 else ''}" for number in itertools.count(1))
    return folder / (next(each for each in stems if not any(folder.glob(f"{each}.*"))) + suffix)


def file_finding(found: Reduced, folder: Path, trials: Trials, origin: str) -> Filed:
    """`origin` is the command that makes the unreduced kernel again."""
    failing, cause = found.failing, found.cause
    verdicts = try_elsewhere(failing, trials)
    path = free_path(folder, cause.stem, f".{failing.case.file.stage}")
    text, sentence = marked_text(failing, cause, verdicts), f"{_capitalized(cause)}."
    program = equivalent(failing, Path(f"{path.stem}.py"), sentence)
    told = _report(found, path.name, text, verdicts, program, origin)
    # Nothing is written until all is known, so that Ctrl-C leaves no finding that the state lacks.
    write_atomically(path.with_suffix(".md"), told)
    if program.text:
        write_atomically(path.with_suffix(".py"), program.text)
    keep_as_it_is(failing, path, text)
    return Filed(
        path.name, cause.kind, str(cause), cause.pass_name, cause.operation, verdicts.bad, found.operations
    )


def _capitalized(cause: Cause) -> str:
    return str(cause)[0].upper() + str(cause)[1:]


def _report(
    found: Reduced, name: str, text: str, verdicts: Verdicts, program: Equivalent, origin: str
) -> str:
    failing, file = found.failing, found.failing.case.file
    # The marks have moved its lines, so it is run again.
    marked = replace(parse_test(text, Path(name)), data_beside=file.data_beside or file.path)
    case = Case(marked, failing.case.target)
    result = run_isolated(case, failing.options)
    shown = "\n".join(finding.render(name) for finding in result.findings).split("\n")[:_SHOWN_DETAILS]
    options = replace(narrowed(failing)[1], compiler_environment=(), timeout=Options.timeout)
    triton = result.toolchain or host_for(options).triton.version
    remarks = [f"Found with Triton {triton} for {code(case.target)}, {report.device_of(failing.result)}."]
    if verdicts.card:
        remarks.append(f"On the GPU, it {verdicts.card}.")
    if found.cause.blame != "pass" and found.cause.operation and not found.explanation.is_confident:
        remarks.append("The operation is a guess.")
    if found.obstacle:
        remarks.append(f"It is not reduced: {code(found.obstacle)}.")
    in_python = [f"There is no {program.language} program: {code(program.why_not)}."]
    if program.text:
        in_python = [f"The same in {program.language}:", report.listing("python", program.text)]
    paragraphs = [
        f"### {_capitalized(found.cause)}",
        " ".join(remarks),
        report.listing("text", "\n".join(shown)),
        report.table(("Triton", "This test"), verdicts.releases.items()) if verdicts.releases else "",
        report.listing("mlir", text),
        *in_python,
        report.commands(
            f"{rerun_command(case, options)}  # fails",
            *([f"{program.command}  # fails too, with no GPU"] if program.text else []),
            report.command("ttlit", "explain", name, *options.flags()),
            f"{origin}  # makes the whole kernel again",
        ),
    ]
    return report.Report(paragraphs, {}).markdown


def copy_finding(source: Path, folder: Path) -> Path:
    target = free_path(folder, source.stem, source.suffix)
    for name in data_files_of(source.read_text()):
        shutil.copyfile(source.parent / name, folder / name)
    for suffix in (source.suffix, *BESIDE):
        if (own := source.with_suffix(suffix)).exists():
            text = own.read_text()
            write_atomically(target.with_suffix(suffix), text.replace(f"{source.stem}.", f"{target.stem}."))
    return target
