"""The entries of the table, by family. Importing a module registers its entries."""

from ttlit.devices.interpreter.operations import (
    atomics,
    casts,
    control,
    debugging,
    descriptors,
    dots,
    externals,
    floats,
    functions,
    inline_ptx,
    integers,
    lanes,
    pointers,
    reductions,
    shapes,
)

__all__ = [
    "atomics",
    "casts",
    "control",
    "debugging",
    "descriptors",
    "dots",
    "externals",
    "floats",
    "functions",
    "inline_ptx",
    "integers",
    "lanes",
    "pointers",
    "reductions",
    "shapes",
]
