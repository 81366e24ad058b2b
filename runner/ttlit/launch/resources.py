"""Whether a compiled kernel fits its target, on any device."""

from __future__ import annotations

from ttlit.base.errors import Failure
from ttlit.base.targets import SHARED_MEMORY_KIB, TENSOR_MEMORY_COLUMNS
from ttlit.compiler.model import Kernel


def check_resources(kernel: Kernel, target: str) -> None:
    available = SHARED_MEMORY_KIB[target] * 1024
    if kernel.shared_bytes > available:
        needs = f"{kernel.shared_bytes:,} bytes of shared memory, but {target} has {available:,}"
        fix = "use smaller tiles or fewer stages, or SKIP this variant"
    elif kernel.tensor_memory_columns > TENSOR_MEMORY_COLUMNS:
        needs = f"{kernel.tensor_memory_columns} TMEM columns, but {target} has {TENSOR_MEMORY_COLUMNS}"
        fix = "use smaller tiles, or SKIP this variant"
    elif kernel.num_warps > 32:
        needs, fix = f"{kernel.num_warps} warps, but a CTA has at most 32", "use smaller partitions"
    else:
        return
    raise Failure("compile error", f"the kernel needs {needs}; {fix}", kernel.signature.line)
