"""Finds a subcommand, and turns what it raises into a message and an exit status."""

from __future__ import annotations

import argparse
import functools
import importlib
import json
import os
import sys
from collections.abc import Sequence
from types import ModuleType

import ttlit
from ttlit.base.errors import BadTest, Problem, did_you_mean
from ttlit.running.flags import Parser
from ttlit.running.result import Result
from ttlit.workers.job import internal_error
from ttlit.workers.wire import REPORT_VARIABLE

# Each is a module under `commands`, with `add_arguments(parser)` and `main(arguments) -> int`.
COMMANDS = {
    "run": "compile, launch and judge test files",
    "capture": "run a Python program, and write each kernel launch as a test",
    "new": "add a header to bare IR, or to a crash reproducer",
    "update": "write or refresh generated check lines",
    "lint": "find tests that cannot fail, and lines that never run",
    "expand": "print one variant as plain IR",
    "respell": "rewrite the IR in another release's syntax",
    "explain": "say whose fault a red test is, and name the first wrong operation",
    "bisect": "find the release, pass or commit that breaks a test",
    "reduce": "shrink a failing test, and keep its failure",
    "diff": "say what a change to the compiler does to a suite",
    "fuzz": "look for bugs with random kernels, and file each as a small test",
}


def _usage() -> str:
    listed = "\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items())
    return (
        f"usage: ttlit COMMAND ...\n\n{ttlit.__doc__}\n\n{listed}\n\n`ttlit COMMAND --help` lists its flags."
    )


@functools.cache
def load_command(name: str) -> tuple[ModuleType, Parser]:
    command = importlib.import_module(f"ttlit.commands.{name}")
    parser = Parser(prog=f"ttlit {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    return command, parser


def main(argv: Sequence[str]) -> int:
    if not argv or argv[0] in ("-h", "--help", "--version"):
        print(
            f"ttlit {ttlit.__version__}" if "--version" in argv else _usage(),
            file=sys.stdout if argv else sys.stderr,
        )
        return 0 if argv else 2
    name, arguments = argv[0], argparse.Namespace(results=[])
    try:
        if name not in COMMANDS:
            hint = did_you_mean(name, COMMANDS) or f"; the commands are {', '.join(COMMANDS)}"
            raise BadTest(f"unknown command `{name}`{hint}")
        command, parser = load_command(name)
        parse = parser.parse_intermixed_args if getattr(command, "INTERMIXED", False) else parser.parse_args
        status = int(command.main(parse(argv[1:], arguments)))
    except SystemExit as stop:  # from --help
        return int(stop.code or 0)
    except Exception as error:
        problem = error if isinstance(error, Problem) else internal_error(error)
        # A command that works on one file names it `file`, so that a problem's line has its place.
        place = getattr(arguments, "file", None) or "ttlit"
        arguments.results.append(Result.of(place, problem))
        print(arguments.results[-1].render(), file=sys.stderr)
        status = arguments.results[-1].exit_status
    if name == "run" and (report := os.environ.get(REPORT_VARIABLE)):
        results = [result.to_json() | {"file": os.path.realpath(result.file)} for result in arguments.results]
        with open(report, "a") as file:
            file.write(json.dumps(results) + "\n")
    return status
