"""What several commands share."""

from __future__ import annotations

import shlex
import sys

from ttlit.base.errors import BadTest
from ttlit.header.model import Case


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
