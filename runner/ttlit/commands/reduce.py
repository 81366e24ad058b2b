"""Shrink a failing test's IR and header, and keep its failure."""

from __future__ import annotations

import argparse
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.commands import investigation
from ttlit.header.parse import SUFFIXES
from ttlit.running import flags
from ttlit.triage.reduce.reduction import reduce_test
from ttlit.triage.report import Report
from ttlit.triage.subject import first_failing, load_subject


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE")
    add("-o", dest="output", type=Path, metavar="OUT", help="the reduced test (default: ./NAME.reduced.EXT)")
    add(
        "--good",
        metavar="WHAT",
        help="where the test passes: a release, a folder, a pass to skip, llvm-opt-off, ptxas-O0, "
        "emulator or interpreter (default: the interpreter for wrong numbers, or else search for one)",
    )
    flags.add_jobs_flag(parser)
    investigation.add_flags(parser)


def main(arguments: argparse.Namespace) -> int:
    file = arguments.file
    output = arguments.output or Path(f"{file.stem}.reduced{file.suffix}")
    if investigation.is_same_file(output, file):
        raise BadTest(f"-o {output} is the input, which is never overwritten; name another file")
    if output.is_dir() or output.suffix not in (
        SUFFIXES if file.suffix == ".mlir" else (file.suffix, ".mlir")
    ):
        raise BadTest(f"-o {output}: name a file that ends in {file.suffix}, as the input does")
    arguments.blank_facts = {"output": None}

    def investigate() -> Report:
        subject = load_subject(arguments)
        failing = first_failing(subject.cases, subject.options)
        if output.suffix not in (".mlir", f".{failing.case.file.stage}"):
            raise BadTest(
                f"-o {output}: this IR is {failing.case.file.stage.upper()}, so end the name to match"
            )
        return reduce_test(failing, output, arguments.good, arguments.jobs)

    return investigation.conclude(arguments, investigate)
