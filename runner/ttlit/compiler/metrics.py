"""What a compiled kernel takes of the machine."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ttlit.compiler import cubin
from ttlit.compiler.model import Kernel


def largest_resources(kernels: Sequence[Kernel]) -> dict[str, int]:
    found = list(map(resources, kernels))
    return {name: max(each[name] for each in found) for name in found[0]}


def resources(kernel: Kernel) -> dict[str, int]:
    """`registers` a thread, `spills` in 32-bit words, and `shared_bytes`."""
    found = {"shared_bytes": kernel.shared_bytes}
    if assembly := kernel.stages.get("amdgcn"):
        counts = {name: int(n) for name, n in re.findall(r"\.(\wgpr_\w*count):\s*(\d+)", assembly)}
        spills = counts["vgpr_spill_count"] + counts["sgpr_spill_count"]
        return found | {"registers": counts["vgpr_count"], "spills": spills}
    return found | cubin.resources(kernel.cubin)
