"""What several commands share."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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


@contextmanager
def progress(total: int, title: str) -> Iterator[Callable[[str, int], None]]:
    """Gives a function that prints a report and advances the bar."""
    if total < 2 or not sys.stderr.isatty():
        yield lambda text, _: print(text, end="\n" if text else "", file=sys.stderr, flush=True)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)

        def show(text: str, steps: int) -> None:
            if text:
                bar.console.file.write("\033[J")  # a long launch shows its own progress below the bar
                bar.console.out(text, highlight=False)
            bar.advance(task, steps)

        yield show
