"""Write or refresh each file's generated check lines: MMA, TMA, TMEM, barriers and vector widths."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from ttlit.authoring.update import update_file
from ttlit.base.errors import Problem
from ttlit.running import flags
from ttlit.running.result import Result, printable, worst_exit

INTERMIXED = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--triton", metavar="VERSION|DIR", help="compile with that release, or that folder")
    flags.add_suite_feature_flag(parser)
    flags.add_jobs_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    options, statuses = flags.options_from(arguments), []
    for path in dict.fromkeys(arguments.files):
        try:
            report = printable(f"{path}: {update_file(path, options, os.environ, arguments.jobs)}")
        except Problem as problem:
            result = Result.of(path, problem)
            report = result.render()
            statuses.append(result.exit_status)
        print(report, file=sys.stderr)
    return worst_exit(statuses)
