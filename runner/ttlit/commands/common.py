"""What several commands share: the cases that their flags choose, and their output."""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.header.model import Case
from ttlit.header.parse import read_test
from ttlit.header.variants import list_cases
from ttlit.running.host import Host


def chosen_cases(path: Path, arguments: argparse.Namespace, host: Host) -> list[Case]:
    return list_cases(read_test(path), host, arguments.target, dict(arguments.defines))


def only_case(cases: list[Case], purpose: str) -> Case:
    if len(cases) > 1:
        raise BadTest(
            f"{purpose} takes one variant, and {len(cases)} are chosen; "
            f"add flags such as `{shlex.join(cases[0].flags)}`"
        )
    return cases[0]


def write_out(text: str) -> None:
    """In UTF-8, as the files are, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
