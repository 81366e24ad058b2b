"""What to launch, in the terms of the IR. Each device turns it into its own form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ttlit.base.errors import Failure
from ttlit.compiler.model import Kernel
from ttlit.ir.model import Module
from ttlit.launch.arguments import Argument
from ttlit.launch.binding import Bound, bind
from ttlit.launch.memory import Allocation

Grid = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    arguments: tuple[Bound, ...]  # one for each of the kernel's parameters
    allocations: tuple[Allocation, ...]  # which the arguments' views number
    grid: Grid  # in programs
    source: str  # the file that the kernel's lines refer to, as reports name it
    module: Module | None = None  # for a device that interprets the IR
    ordinal: str = ""  # which it is, in a test that has several

    @contextmanager
    def named_in_failures(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            # An assertion's text, with its line, is made before LLVM's IR is.
            is_of_edit = self.kernel.edit and (
                failure.kind != "assertion" or self.kernel.edit.stage == "ttgir"
            )
            failure.file = self.source if failure.line and is_of_edit else ""
            failure.line = failure.line or self.kernel.signature.line
            failure.message += f"\nthis was {self.ordinal}" if self.ordinal else ""
            raise


def prepare_launch(
    kernel: Kernel, arguments: Sequence[Argument], allocations: Sequence[Allocation], grid: Grid, source: str
) -> Launch:
    """Raises BadTest if the arguments do not fit the kernel."""
    return Launch(kernel, tuple(bind(arguments, kernel.signature)), tuple(allocations), grid, source)
