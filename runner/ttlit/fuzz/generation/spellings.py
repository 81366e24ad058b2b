"""What the generic form spells differently from one release to the next.

Respelling cannot do this, as it rewrites the custom syntax. MLIR ignores a property that an operation lacks,
so one that was only added or renamed is simply given to every release.
"""

from __future__ import annotations

from collections.abc import Sequence

from ttlit.fuzz.generation.builder import Builder
from ttlit.fuzz.generation.forms import I1, Form, Term, array
from ttlit.ir.model import Block, Operation, Region, Value

OLDEST_RELEASE = (3, 6)
_SHARED_MEMORY = 1


def descriptor_type(b: Builder, block: Form) -> str:
    signed = block if block.is_float else block.but(dtype=f"s{block.dtype}")
    return f"!tt.tensordesc<{signed.contents if b.release >= (3, 8) else signed}>"


def synchronize_warps(b: Builder) -> None:
    if b.release >= (3, 7):
        b.do("ttg.barrier", addrSpace=_SHARED_MEMORY)
    else:
        b.do("gpu.barrier")


def copy_by_tma(b: Builder, descriptor: Term, at: Sequence[Term], barrier: Term, buffer: Term) -> None:
    sizes = (1, len(at), 0, 1, 1, 1) if b.release >= (3, 7) else (1, len(at), 1, 1, 1)
    operands = descriptor, *at, barrier, buffer, b.constant(I1, 1)
    b.do("ttng.async_tma_copy_global_to_local", *operands, operandSegmentSizes=array(*sizes))


def load_from_tensor_memory(b: Builder, buffer: Term, form: Form) -> Term:
    properties = {"resultSegmentSizes": array(1, 0, 0)} if b.release >= (3, 7) else {}
    return b.emit("ttng.tmem_load", [buffer], form, **properties)


def specialize(
    b: Builder,
    default: Region,
    workers: Sequence[Region],
    warps: Sequence[int],
    captures: Sequence[Value],
    form: Form,
) -> Term:
    inner, outer = (captures, ()) if b.release >= (3, 7) else ((), captures)
    partitions = Operation("ttg.warp_specialize.partitions", tuple(inner), regions=tuple(workers))
    regions = default, (Block("^bb0", (), (partitions,)),)
    return b.operation("ttg.warp_specialize", outer, [form], regions, partitionNumWarps=array(*warps))[0]
