"""Turns a variant's RUN lines into the shell lines that lit runs and echoes."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

import lit.TestRunner

from ttlit.header.scope import Scope

# While lit substitutes, a path is a private-use token, so that it can be quoted to suit where it lands.
_TOKEN = re.compile("\ue000(\\d+)\ue001")
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
_COMMAND = re.compile(rf"(?:{_QUOTED}|[^|;&]|(?<=[<>])&)+")
_TTLIT = re.compile(rf"{_QUOTED}|(?P<call>(?<![\w.-])ttlit\s+(?P<name>run|expand))(?=\s|$)")
_FILECHECK = re.compile(r"^(?P<before>\s*(?:(?:not|!|env|\w+=\S*)\s+)*)(?:FileCheck|filecheck)(?=\s|$)")
_DEBUG_PREFIX = re.compile(r"%dbg\([^)]*\)")


def shell_lines(
    test: Any,
    directives: Sequence[Any],
    scope: Scope,
    flags: dict[str, list[str]],
    filecheck: Sequence[str],
    check_file: Callable[[], str],
) -> list[str]:
    """`flags` has each subcommand's flags. `check_file` writes the file with `${...}` replaced."""
    for directive in directives:
        field = "command" if hasattr(directive, "command") else "value"
        setattr(directive, field, scope.substitute(getattr(directive, field), directive.start_line_number))

    substitutions = lit.TestRunner.getDefaultSubstitutions(test, *lit.TestRunner.getTempPaths(test))
    own = len(test.config.substitutions)
    paths = list(dict.fromkeys(value for _, value in substitutions[own:]))

    def token(path: str) -> str:
        if path not in paths:
            paths.append(path)
        return f"\ue000{paths.index(path)}\ue001"

    substitutions[own:] = [(pattern, token(value)) for pattern, value in substitutions[own:]]
    source = token(test.getSourcePath())

    def with_flags(found: re.Match[str]) -> str:
        if not found["call"]:
            return found[0]
        # Right after the subcommand, so that the line's own flags come later and win.
        about_this_file = source in found.string or scope.case.file.path.name in found.string
        return " ".join([found[0], *map(token, scope.case.flags * about_this_file + flags[found["name"]])])

    def rewrite(found: re.Match[str]) -> str:
        command = _TTLIT.sub(with_flags, found[0])
        if call := _FILECHECK.match(command):
            rest = command[call.end() :]
            if "${" in scope.case.file.text and source in rest:
                rest = rest.replace(source, token(check_file()))
            command = call["before"] + " ".join(map(token, filecheck)) + rest
        return command

    conditions = dict.fromkeys(test.config.available_features, True)
    limit = test.config.recursiveExpansionLimit
    lines = []
    for line in lit.TestRunner.applySubstitutions(
        directives, substitutions, conditions, recursion_limit=limit
    ):
        prefix = _DEBUG_PREFIX.match(line)
        start = prefix.end() if prefix else 0
        lines.append(line[:start] + _quote_tokens(_COMMAND.sub(rewrite, line[start:]), paths))
    return lines


def _quote_tokens(line: str, values: Sequence[str]) -> str:
    def quoted(text: str, quote: str) -> str:
        def one(found: re.Match[str]) -> str:
            value = values[int(found[1])]
            return value if shlex.quote(value) == value else quote + shlex.quote(value) + quote

        return _TOKEN.sub(one, text)

    def part(found: re.Match[str]) -> str:
        return quoted(found[0], found[0][0] if found[0][0] in "'\"" else "")

    return re.sub(f"{_QUOTED}|{_TOKEN.pattern}", part, line)
