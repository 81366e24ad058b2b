"""The cases that paths and flags choose."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ttlit.base.errors import Problem
from ttlit.header.files import tests_in
from ttlit.header.model import Case, TestFile
from ttlit.header.variants import NoVariantChosen, list_cases
from ttlit.running.host import Host


@dataclass
class Choice:
    cases: list[Case] = field(default_factory=list)
    faults: list[tuple[Path, Problem]] = field(default_factory=list)
    unchosen: list[tuple[Path, Problem]] = field(default_factory=list)  # sound tests that the flags rule out


def choose(paths: Iterable[Path], arguments: argparse.Namespace, host: Host) -> Choice:
    choice, files = Choice(), list[TestFile]()
    for path in dict.fromkeys(paths):
        for test in tests_in(path, arguments.split):
            if isinstance(test, Problem):
                choice.faults.append((path, test))
            else:
                files.append(test)
    # With several tests, a flag need only fit some of them.
    known = {name for file in files for name in file.overridable}
    for file in files:
        defines = {
            name: text for name, text in arguments.defines if name in file.overridable or name not in known
        }
        try:
            choice.cases += list_cases(file, host, arguments.target, defines, retarget=arguments.retarget)
        except Problem as problem:
            (choice.unchosen if isinstance(problem, NoVariantChosen) else choice.faults).append(
                (file.path, problem)
            )
    return choice


def cases_of(path: Path, arguments: argparse.Namespace, host: Host) -> list[Case]:
    """For a command that takes one file, and stops at its first fault."""
    choice = choose([path], arguments, host)
    for _, problem in choice.faults or (() if choice.cases else choice.unchosen):
        raise problem
    return choice.cases
