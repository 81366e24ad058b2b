"""Kernels in which each thread loads its operands, runs some steps, and stores each step's result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tools.evidence.hardware.probe import PTX_HEADER, output, source
from ttlit.launch.ptx_launch import Pointer, PtxLaunch


@dataclass(frozen=True)
class Step:
    """`code` leaves its result in %d16, %d32 or %d64, by `width`, and it is stored as output `name`.

    It may use %byte, %t0 to %t3 and %p0 to %p3 freely. %thread is the index in the CTA, and %slot the address
    of the thread's own element of the output.
    """

    name: str
    width: int
    code: str


def _address(parameter: int, size: int) -> str:
    return f"ld.param.u64 %slot, [buffer{parameter}];\nmad.wide.u32 %slot, %lane, {size}, %slot;"


def lane_kernel(
    operands: Sequence[NDArray[Any]], steps: Sequence[Step], threads: int, declarations: str = ""
) -> PtxLaunch:
    """Operand `i` is in register %a`i`, which is a predicate for an array of bools."""
    count, lines = len(operands[0]), []
    for index, operand in enumerate(operands):
        lines.append(_address(index, operand.itemsize))
        if operand.dtype == bool:
            lines.append(f".reg .pred %a{index};\nld.global.u8 %t0, [%slot];\nsetp.ne.u32 %a{index}, %t0, 0;")
        else:
            width = 8 * operand.itemsize
            lines.append(f".reg .b{width} %a{index};\nld.global.b{width} %a{index}, [%slot];")
    for index, step in enumerate(steps, len(operands)):
        lines += [_address(index, step.width // 8), step.code]
        lines.append(f"st.global.b{step.width} [%slot], %d{step.width};")
    allocations = [source(f"a{index}", operand) for index, operand in enumerate(operands)]
    allocations += [output(step.name, count * step.width // 8) for step in steps]
    parameters = ", ".join(f".param .u64 buffer{index}" for index in range(len(allocations)))
    body = "\n".join(lines)
    ptx = f"""{PTX_HEADER}{declarations}
.visible .entry probe({parameters})
.reqntid {threads}
{{
.reg .pred %p<4>;
.reg .b8 %byte;
.reg .b16 %d16;
.reg .b32 %d32, %thread, %lane, %t<4>;
.reg .b64 %d64, %slot;
mov.u32 %thread, %tid.x;
mov.u32 %lane, %ctaid.x;
mad.lo.u32 %lane, %lane, {threads}, %thread;
{body}
ret;
}}
"""
    pointers = tuple(Pointer(index) for index in range(len(allocations)))
    return PtxLaunch(
        ptx, "probe", pointers, tuple(allocations), grid=(count // threads, 1, 1), threads=threads
    )
