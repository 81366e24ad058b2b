"""What to launch, in the terms of the IR. Each device turns it into its own form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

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
    module: Module | None = None  # the IR as it was written, for a device that interprets it


def prepare_launch(
    kernel: Kernel, arguments: Sequence[Argument], allocations: Sequence[Allocation], grid: Grid, source: str
) -> Launch:
    """Raises BadTest if the arguments do not fit the kernel."""
    return Launch(kernel, tuple(bind(arguments, kernel.signature)), tuple(allocations), grid, source)
