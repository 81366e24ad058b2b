"""One module per family of instructions. Each enters its own into the table when it is imported."""

from ttlit.devices.emulator.instructions import (  # noqa: F401
    arithmetic,
    atomics,
    barriers,
    control,
    copies,
    fences,
    launch_control,
    loads,
    matrices,
    mbarriers,
    moves,
    resources,
    warp,
)
