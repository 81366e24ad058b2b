"""Recognizes warp specialization in PTX, so that reports can name a warp's partition.

Triton parks the extra warps in a loop: `barrier.sync 1`, then each loads a byte from shared memory and
switches on it. That byte numbers the kernel's partitions in the order of the IR.
"""

from __future__ import annotations

from collections.abc import Sequence

from ttlit.devices.emulator.ptx.syntax import Instruction, Number

_REACH = 8


def find_dispatches(body: Sequence[Instruction]) -> frozenset[Instruction]:
    """The loads of that byte."""
    found = set()
    for position, load in enumerate(body):
        if load.name not in ("ld.shared.b8", "ld.shared.u8", "ld.shared.s8"):
            continue
        before = body[max(position - _REACH, 0) : position]
        after = body[position + 1 : position + _REACH]
        parked = any(each.name.startswith("bar") and each.operands == (Number(1),) for each in before)
        if parked and any(each.name.startswith(("bra", "brx")) for each in after):
            found.add(load)
    return frozenset(found)
