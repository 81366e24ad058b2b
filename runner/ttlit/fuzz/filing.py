"""Turns a failure into a reduced test that is marked on its bad releases, with a report beside it."""

from __future__ import annotations

import itertools
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ttlit.base.errors import Problem
from ttlit.base.files import write_atomically
from ttlit.fuzz.causes import Cause, find_cause
from ttlit.fuzz.marks import Trials, Verdicts, marked_text, try_elsewhere
from ttlit.fuzz.state import Filed
from ttlit.header.model import Case
from ttlit.header.parse import read_test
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
from ttlit.workers.session import session_folder

BESIDE = (".md", ".py")  # the suffixes of what else belongs to a finding
_SHOWN_DETAILS = 24


@dataclass(frozen=True)
class Reduced:
    failing: Failing
    cause: Cause
    explanation: Explanation
    operations: int  # 0 if it could not be reduced
    was_interrupted: bool = False


def reduced(failing: Failing, cause: Cause, explanation: Explanation, jobs: int, deadline: float) -> Reduced:
    """A small kernel leaves less doubt, so it is explained again."""
    path = (
        Path(tempfile.mkdtemp(prefix="finding-", dir=session_folder())) / f"small.{failing.case.file.stage}"
    )
    with suppress(Problem):
        facts = reduce_test(failing, path, None, jobs, deadline).facts
        was_interrupted = not facts["finished"] and time.monotonic() < deadline
        case, options = Case(read_test(path), failing.case.target), narrowed(failing)[1]
        result = run_isolated(case, options)
        if result.status == "failed":
            small = Failing(case, options, result, symptoms(result)[0])
            if not was_interrupted:
                cause, explanation = find_cause(small, jobs)
            return Reduced(small, cause, explanation, facts["operations"]["after"], was_interrupted)
    return Reduced(failing, cause, explanation, 0)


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
    keep_as_it_is(failing, path, text := marked_text(failing, cause, verdicts))
    write_atomically(path.with_suffix(".md"), _report(found, path, text, verdicts, origin))
    return Filed(
        path.name, cause.kind, str(cause), cause.pass_name, cause.operation, verdicts.bad, found.operations
    )


def _report(found: Reduced, path: Path, text: str, verdicts: Verdicts, origin: str) -> str:
    failing, sentence = found.failing, str(found.cause)
    # The lines of an explanation are those of the kernel before it got its marks, so it is made again.
    case = Case(replace(read_test(path), path=Path(path.name)), failing.case.target)
    options = replace(narrowed(failing)[1], compiler_environment=(), timeout=Options.timeout)
    result = run_isolated(replace(case, file=replace(case.file, data_beside=path)), failing.options)
    shown = "\n".join(finding.render(path.name) for finding in result.findings).split("\n")[:_SHOWN_DETAILS]
    is_guess = found.cause.blame != "pass" and not found.explanation.is_confident
    doubt = " The operation is a guess." if is_guess else ""
    card = f" On the GPU, it {verdicts.card}." if verdicts.card else ""
    paragraphs = [
        f"### {sentence[0].upper()}{sentence[1:]}",
        f"Found with Triton {result.toolchain or host_for(options).triton.version} for "
        f"{code(case.target)}, {report.device_of(failing.result)}.{card}{doubt}",
        report.listing("text", "\n".join(shown)),
        report.table(("Triton", "This test"), verdicts.releases.items()) if verdicts.releases else "",
        report.listing("mlir", text),
        report.commands(
            f"{rerun_command(case, options)}  # fails",
            report.command("ttlit", "explain", path.name, *options.flags()),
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
