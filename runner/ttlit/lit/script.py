"""Turns a variant's commands into the shell lines that lit runs and echoes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ttlit.header.model import Case
from ttlit.header.run_lines import Command, is_path_of


def completed(
    commands: Sequence[Command],
    case: Case,
    flags: Mapping[str, Sequence[str]],
    filecheck: Sequence[str],
    check_file: Callable[[], str],
) -> list[Command]:
    """As lit is to run them. `flags` are by subcommand; `check_file` writes the expanded file."""
    file = case.file

    def words(command: Command) -> Sequence[str]:
        if command.is_filecheck:
            own = command.words[:1] if "/" in command.words[0] else ()
            # Another tool, such as triton-opt, is given the whole file, and so is the FileCheck after it.
            readers = [
                c for c in commands if c.line == command.line and c.names(file.path) and not c.is_filecheck
            ]
            is_foreign = any(c.ttlit("run") is None and c.ttlit("expand") is None for c in readers)
            expands = not is_foreign if file.split else "${" in file.text
            rest = [check_file() if expands and is_path_of(w, file.path) else w for w in command.words[1:]]
            return [*(own or filecheck), *rest]
        for subcommand, added in flags.items():
            if (arguments := command.ttlit(subcommand)) is not None:
                # Right after the subcommand, so that the line's own flags come later and win.
                variant = case.flags if command.names(file.path) else []
                return [*command.words[: len(command.words) - len(arguments)], *variant, *added, *arguments]
        return command.words

    return [replace(command, words=tuple(words(command))) for command in commands]


def shell_lines(commands: Sequence[Command]) -> list[str]:
    return [
        f"%dbg(RUN: at line {line}) " + " ".join(map(str, of_line))
        for line, of_line in itertools.groupby(commands, lambda command: command.line)
    ]
