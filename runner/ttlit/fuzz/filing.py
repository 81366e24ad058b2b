"""Turns a failure into a reduced test that is marked on its bad releases, with a report beside it."""

from __future__ import annotations

import itertools
import re
import shutil
import tempfile
import textwrap
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ttlit.base.errors import Problem
from ttlit.base.files import write_atomically
from ttlit.fuzz.causes import Cause, find_cause
from ttlit.fuzz.state import Filed
from ttlit.header.comments import quotation
from ttlit.header.model import Case
from ttlit.header.parse import read_test
from ttlit.running.options import Options
from ttlit.running.pool import run_isolated
from ttlit.running.run import host_for, rerun_command
from ttlit.triage import report, tritons
from ttlit.triage.explain.explanation import Explanation
from ttlit.triage.probe import narrowed
from ttlit.triage.reduce.output import data_files_of
from ttlit.triage.reduce.reduction import reduce_test
from ttlit.triage.report import code
from ttlit.triage.subject import Failing
from ttlit.triage.symptom import WRONG_NUMBERS, symptoms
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


def file_finding(found: Reduced, folder: Path, releases: Sequence[str], origin: str) -> Filed:
    """`origin` is the command that makes the unreduced kernel again."""
    failing, cause = found.failing, found.cause
    verdicts = {name: _verdict_of(name, failing) for name in releases}
    bad = [name for name, verdict in verdicts.items() if verdict == "fails"]
    path = free_path(folder, cause.stem, f".{failing.case.file.stage}")
    keep_as_it_is(failing, path, text := _marked(found, verdicts))
    write_atomically(path.with_suffix(".md"), _report(found, path, text, verdicts, origin))
    return Filed(path.name, cause.kind, str(cause), cause.pass_name, cause.operation, bad, found.operations)


def _verdict_of(release: str, failing: Failing) -> str:
    options = replace(narrowed(failing)[1], triton=tritons.choice_for(release), locate_pass=False)
    result = run_isolated(failing.case, options)
    if result.status != "failed":
        return "cannot judge it" if result.exit_status else "passes"
    return (
        "fails" if result.kinds == [failing.symptom.kind] else f"fails otherwise ({', '.join(result.kinds)})"
    )


def _condition(chosen: Sequence[str], every: Sequence[str]) -> str:
    """A lit condition that holds for the chosen releases, and past either end of those that were tried."""
    spans = []
    for is_chosen, group in itertools.groupby(every, lambda name: name in chosen):
        names = list(group)
        after = every[every.index(names[-1]) + 1 :]
        ends = [f"triton-ge-{names[0].rpartition('.')[0]}"] if names[0] != every[0] else []
        ends += [f"triton-lt-{after[0].rpartition('.')[0]}"] if after else []
        spans += [" && ".join(ends) or "*"] if is_chosen else []
    return ", ".join(spans)


def _marked(found: Reduced, verdicts: dict[str, str]) -> str:
    failing, result = found.failing, found.failing.result
    bad = [name for name, verdict in verdicts.items() if verdict == "fails"]
    odd = [name for name, verdict in verdicts.items() if verdict not in ("fails", "passes")]
    # No feature tells a build from the release whose number it has.
    is_release = result.triton in bad
    where = f"Triton {', '.join(bad)}" if is_release else f"a build of Triton {result.triton}"
    sentence = f"With {where}, for {failing.case.target}, {found.cause}."
    lines = textwrap.wrap(sentence, 105, break_on_hyphens=False)
    if found.cause.kind not in WRONG_NUMBERS:
        lines += quotation(re.sub(r"(?:at |from )?line \d+ ?", "", failing.symptom.headline))
    marks = [
        f"XFAIL: {_condition(bad, list(verdicts)) if is_release else '*'}",
        f"FAILS-WITH: {found.cause.kind}",
    ]
    marks += [f"UNSUPPORTED: {_condition(odd, list(verdicts))}"] if odd and is_release else []
    marks += ["REQUIRES: cuda"] if result.on_hardware else []
    before, run, rest = re.split(r"(?m)^(// RUN: .*\n)", failing.case.file.text, maxsplit=1)
    rest = "".join(line for line in before.splitlines(keepends=True) if re.match("// [A-Z-]+: ", line)) + rest
    run = re.sub(r" --timeout \S+", "", run) if found.cause.kind != "timeout" else run
    return (
        "".join(f"// {line}\n" for line in lines) + "//\n" + run + "".join(f"// {m}\n" for m in marks) + rest
    )


def _report(found: Reduced, path: Path, text: str, verdicts: dict[str, str], origin: str) -> str:
    failing, sentence = found.failing, str(found.cause)
    # The lines of an explanation are those of the kernel before it got its marks, so it is made again.
    case = Case(replace(read_test(path), path=Path(path.name)), failing.case.target)
    options = replace(narrowed(failing)[1], compiler_environment=(), timeout=Options.timeout)
    result = run_isolated(replace(case, file=replace(case.file, data_beside=path)), failing.options)
    shown = "\n".join(finding.render(path.name) for finding in result.findings).split("\n")[:_SHOWN_DETAILS]
    doubt = "" if found.explanation.is_confident else " The operation is a guess."
    paragraphs = [
        f"### {sentence[0].upper()}{sentence[1:]}",
        f"Found with Triton {result.toolchain or host_for(options).triton.version} for "
        f"{code(case.target)}, {report.device_of(failing.result)}.{doubt}",
        report.listing("text", "\n".join(shown)),
        report.table(("Triton", "This test"), verdicts.items()) if verdicts else "",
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
