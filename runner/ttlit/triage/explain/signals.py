"""Operations that make no value but only keep order. Their PTX is held to what they say."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ttlit.compiler import stages
from ttlit.ir.model import Operation
from ttlit.triage.report import code


@dataclass(frozen=True)
class _Signal:
    instruction: str
    attribute: str = ""  # that gives its last operand


_SIGNALS = {
    "ttg.async_commit_group": _Signal("cp.async.commit_group"),
    "ttg.async_wait": _Signal("cp.async.wait_group", "num"),
    "ttng.arrive_barrier": _Signal("mbarrier.arrive"),
    "ttng.async_tma_copy_local_to_global": _Signal("cp.async.bulk.commit_group"),
    "ttng.async_tma_store_wait": _Signal("cp.async.bulk.wait_group", "pendings"),
    "ttng.barrier_expect": _Signal("mbarrier.arrive.expect_tx", "size"),
    "ttng.fence_async_shared": _Signal("fence.proxy.async"),
    "ttng.init_barrier": _Signal("mbarrier.init", "count"),
    "ttng.inval_barrier": _Signal("mbarrier.inval"),
    "ttng.tc_gen5_commit": _Signal("tcgen05.commit"),
    "ttng.wait_barrier": _Signal("mbarrier.try_wait"),
    "ttng.warp_group_dot": _Signal("wgmma.commit_group"),
    "ttng.warp_group_dot_wait": _Signal("wgmma.wait_group", "pendings"),
}


def broken(executed: Sequence[Operation], ptx: str, ctas: int) -> Iterator[tuple[Operation, str]]:
    """Each with a sentence on what is amiss. In a cluster, the lowering scales counts and sizes."""
    instructions = list(stages.ptx_lines(ptx))
    operations = list(dict.fromkeys(executed))
    alike = Counter((operation.name, operation.line) for operation in operations)
    for operation in operations:
        if not (signal := _SIGNALS.get(operation.name)) or not operation.line:
            continue
        # LLVM gives no line to instructions that it has merged.
        found = [
            text for line, text in instructions if line in (operation.line, 0) and signal.instruction in text
        ]
        is_scaled = ctas > 1 and signal.instruction.startswith("mbarrier")
        wanted = None if is_scaled else operation.attribute(signal.attribute)
        numbers = [re.search(r"[ ,](0x[\da-f]+|\d+) ?;", text) for text in found]
        if not found:
            yield operation, f"Its PTX has no {code(signal.instruction)}."
        elif len(found) < (count := alike[operation.name, operation.line]):
            yield (
                operation,
                f"Its line has {count} of them, and only {len(found)} {code(signal.instruction)}.",
            )
        elif wanted is not None and all(each and int(each[1], 0) != wanted for each in numbers):
            yield operation, f"Its {code(signal.attribute)} is {wanted}, but its PTX has {code(found[0])}."
