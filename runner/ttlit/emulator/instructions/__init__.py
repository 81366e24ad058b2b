"""One module per family of instructions. Each enters its own into the table when it is imported."""

from ttlit.emulator.instructions import (  # noqa: F401
    arithmetic,
    atomics,
    barriers,
    control,
    copies,
    fences,
    loads,
    matrices,
    mbarriers,
    moves,
    resources,
    stealing,
    warp,
)
