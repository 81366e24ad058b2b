"""The `ttlit run` commands by which a file runs itself, for the tools that repeat them without lit."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.devices.registry import NONE
from ttlit.header import features, run_lines
from ttlit.header.run_lines import Command
from ttlit.header.scope import Scope
from ttlit.running import flags
from ttlit.running.options import Options

# Never `triton`, or a variable that names a file: a stranger's test must not choose the code that runs.
_TAKEN = (
    "device",
    "seed",
    "repeat",
    "timeout",
    "exact_mma",
    "schedule",
    "strict",
    "validate",
    "skip_passes",
    "respell",
    "compiler_environment",
)
_SWITCH = re.compile(r"(TRITON|DISABLE|ALLOW|NVPTX)_\w+(?<!PATH)(?<!DIR)(?<!HOME)=(0|1|true|false)")


@dataclass(frozen=True)
class OwnRun:
    command: Command
    arguments: argparse.Namespace | None  # None where only lit can make its substitutions

    @property
    def switches(self) -> tuple[tuple[str, str], ...]:
        return tuple(pair for pair in self.command.variables.items() if _SWITCH.fullmatch("=".join(pair)))

    @property
    def launches(self) -> bool:
        return self.gives("--device") != NONE

    def gives(self, flag: str) -> str | None:
        """The last value of a flag, as written."""
        words = " ".join(self.command.words)
        return next(reversed(re.findall(rf" {flag}[= ](\S+)", words)), None)


def variant_commands(scope: Scope) -> list[Command]:
    file = scope.case.file
    return run_lines.read_commands(file.directives, file.path, features.available(scope), scope.substitute)


def own_runs(commands: Iterable[Command], path: Path) -> list[OwnRun]:
    parser = flags.Parser(add_help=False, allow_abbrev=False)
    flags.add_run_flags(parser)
    runs = []
    for command in commands:
        if (words := command.ttlit("run")) is not None and command.names(path):
            try:
                arguments, others = parser.parse_known_args(words)
                is_known = not any(word.startswith("%") for word in others)
            except BadTest:
                is_known = False
            runs.append(OwnRun(command, arguments if is_known else None))
    return runs


def with_run_lines(options: Options, runs: Sequence[OwnRun]) -> tuple[Options, list[str]]:
    """Where the user gave no flag, takes the one on which all runs agree. Also says what it left."""
    left, asked = [], []
    for run in runs:
        place = f"the RUN line on line {run.command.line}"
        if run.arguments is None:
            left.append(f"only lit can read the flags of {place}; give them here")
            continue
        asked.append(replace(flags.options_from(run.arguments), compiler_environment=run.switches))
        others = [name for name in run.command.variables if name not in dict(run.switches)]
        others += [f"-D {name}" for name, _ in run.arguments.defines]
        others += [f"--{name}" for name in ("triton", "target", "ptxas") if getattr(run.arguments, name)]
        if others:
            left.append(f"{', '.join(others)} of {place} must be given here to apply")
    for name in (name for name in _TAKEN if getattr(options, name) == getattr(Options(), name)):
        values = {getattr(given, name) for given in asked}
        if len(values) > 1:
            left.append(f"the RUN lines differ in their {name.replace('_', ' ')}; choose one, or one variant")
        elif values:
            options = replace(options, **{name: values.pop()})
    return options, list(dict.fromkeys(left))
