"""Say whose fault a red test is, and name the pass or the first operation that goes wrong."""

from __future__ import annotations

import argparse
from pathlib import Path

from ttlit.commands import investigation
from ttlit.running import flags
from ttlit.triage.report import Report
from ttlit.triage.subject import first_failing, load_subject

_BLANK = (
    "blame",
    "pass",
    "operation",
    "line",
    "name",
    "written_as",
    "launch",
    "program",
    "partition",
    "iteration",
    "threads",
    "layouts",
    "other_suspects",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write the answer as one page")
    parser.add_argument(
        "-o", dest="folder", type=Path, metavar="DIR", help="keep the IR around a guilty pass there"
    )
    flags.add_jobs_flag(parser)
    investigation.add_flags(parser)


def main(arguments: argparse.Namespace) -> int:
    arguments.blank_facts = dict.fromkeys(_BLANK)
    investigation.require_no_test("--html", arguments.html, arguments.file)
    return investigation.conclude(arguments, lambda: _explain(arguments))


def _explain(arguments: argparse.Namespace) -> Report:
    from ttlit.compiler import stages
    from ttlit.triage.explain.answer import explain, report_of
    from ttlit.triage.explain.page import page_of

    subject = load_subject(arguments)
    failing = first_failing(subject.cases, subject.options)
    found = explain(failing, arguments.jobs)
    report = report_of(failing, found)
    if arguments.html:
        report.files[arguments.html] = page_of(failing, found)
    if arguments.folder and found.run:
        texts = {"before": found.run.ir_before, "after": found.run.ir_after}
        for side in filter(texts.get, texts):
            report.files[arguments.folder / f"{side}-{found.run.name}.mlir"] = stages.clean(
                "ttgir", texts[side]
            )
    return report
