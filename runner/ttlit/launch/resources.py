"""Whether a compiled kernel fits its target, on any device."""

from __future__ import annotations

from ttlit.base.errors import Failure
from ttlit.base.targets import Target
from ttlit.compiler import cubin
from ttlit.compiler.model import Kernel

_REGISTERS_PER_LANE = 65536 // (4 * 32)  # in each of an SM's four quarters, over which warps are spread


def most_registers(warps: int) -> int:
    """That a thread can have in a CTA of so many warps. They are given out in eights."""
    return _REGISTERS_PER_LANE // -(-warps // 4) // 8 * 8


def check_resources(kernel: Kernel, target: Target) -> None:
    columns = target.tensor_memory_columns
    if kernel.shared_bytes > target.shared_bytes:
        needs = f"{kernel.shared_bytes:,} bytes of shared memory, but {target} has {target.shared_bytes:,}"
        fix = "use smaller tiles or fewer stages, or SKIP this variant"
    elif kernel.tensor_memory_columns > columns:
        needs = f"{kernel.tensor_memory_columns} TMEM columns, but {target} has {columns}"
        fix = "use smaller tiles, or SKIP this variant"
    elif kernel.num_warps > 32:
        needs, fix = f"{kernel.num_warps} warps, but a CTA has at most 32", "use smaller partitions"
    elif (most := most_registers(kernel.num_warps)) < 255 and (
        registers := cubin.resources(kernel.cubin).get("registers", 0)
    ) > most:
        needs = f"{registers} registers a thread, but with {kernel.num_warps} warps an SM has {most} for each"
        fix = f"use fewer warps, or maxnreg={most}"
    else:
        return
    raise Failure("compile error", f"the kernel needs {needs}; {fix}", kernel.signature.line)
