"""What several commands share: the cases that their flags choose, and their output."""

from __future__ import annotations

import argparse
import os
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
    """To standard output. A reader that stops early, such as `head`, does not change the verdict."""
    sys.stdout.flush()
    data = memoryview(text.encode(errors="surrogateescape"))
    try:
        while data:
            data = data[os.write(sys.stdout.fileno(), data) :]
    except BrokenPipeError:
        pass
