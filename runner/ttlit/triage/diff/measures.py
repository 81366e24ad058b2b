"""The numbers by which a test's code is compared."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ttlit.base.targets import Target
from ttlit.compiler import cubin, metrics, stages
from ttlit.compiler.model import Kernel, distinct


@dataclass(frozen=True)
class Measure:
    title: str
    is_width: bool = False  # so more is better, and a suite has a mean of it in place of a sum


MEASURES = {
    "gpu_seconds": Measure("Time on the GPU"),
    "spills": Measure("Spills (words)"),
    "registers": Measure("Registers"),
    "shared_bytes": Measure("Shared memory (bytes)"),
    "tensor_memory_columns": Measure("Tensor memory (columns)"),
    "barriers": Measure("Barriers and waits"),
    "mma": Measure("MMA instructions"),
    "tma": Measure("TMA instructions"),
    "global_vector_bytes": Measure("Global access width (bytes)", is_width=True),
    "shared_vector_bytes": Measure("Shared access width (bytes)", is_width=True),
    "instructions": Measure("Instructions (PTX, AMDGCN)"),
    "sass_instructions": Measure("Instructions (SASS)"),
    "compile_seconds": Measure("Compile time"),
}

_SASS_BYTES = 16
_MNEMONIC = {
    "ptx": re.compile(r"(?:^|[;{])[ \t]*(?:@!?\S+\s+)?([a-z][\w.:]*)(?=[\s;])(?<!:)", re.M),
    "amdgcn": re.compile(r"^\t([a-z]+_\w+)", re.M),
}
_COUNTED = {
    "barriers": re.compile(r"bar\.|barrier\.|mbarrier\.(try|test)_wait|s_barrier(_wait|$)"),
    "mma": re.compile(r"mma\.|wgmma\.mma_async|tcgen05\.mma|v_(s?mfmac?|wmma)_"),
    "tma": re.compile(r"cp\.(reduce\.)?async\.bulk(?!\.(commit|wait)_group)|tensor_(load|store)_"),
}
_ACCESSES = {
    "global_vector_bytes": re.compile(
        r"(ld|st)\.\S*global|cp\.async\.c[ag]|(global|buffer|flat)_(load|store)"
    ),
    "shared_vector_bytes": re.compile(r"(ld|st)\.\S*shared|(ld|st)matrix|ds_(read|write|load|store)"),
}


def _width(mnemonic: str, operands: str) -> int:
    """In bytes for each thread."""
    if mnemonic.startswith("cp.async"):
        given = re.search(r"\],\s*\[[^\]]*\],\s*(\d\w*)", operands)
        return int(given[1], 0) if given else 16
    if count := re.search(r"matrix.*\.x(\d)", mnemonic):
        return 4 * int(count[1])
    if words := re.search(r"dword(?:x(\d))?", mnemonic):
        return 4 * int(words[1] or 1)
    bits, lanes = (
        re.findall(r"[._][bsufi](\d+)", mnemonic),
        re.search(r"\.v(\d)|[a-z](2)(?:st64)?_", mnemonic),
    )
    size = int(bits[-1]) // 8 if bits else 2 if "short" in mnemonic else 1
    return size * (int(lanes[1] or lanes[2]) if lanes else 1)


def _instructions(stage: str, text: str) -> Iterator[tuple[str, str]]:
    for found in _MNEMONIC[stage].finditer(text):
        yield found[1], text[found.end() : found.end() + 120]


def measure(kernels: Sequence[Kernel], target: Target) -> dict[str, float]:
    """Of several kernels, counts are summed, and of a resource the most is taken."""
    stage, kernels = target.backend.assembly, distinct(kernels)
    listed = [each for k in kernels for each in _instructions(stage, stages.clean(stage, k.stages[stage]))]
    found: dict[str, float] = {**metrics.largest_resources(kernels), "instructions": len(listed)}
    found["tensor_memory_columns"] = max(kernel.tensor_memory_columns for kernel in kernels)
    for name, pattern in _COUNTED.items():
        found[name] = sum(bool(pattern.match(mnemonic)) for mnemonic, _ in listed)
    for name, pattern in _ACCESSES.items():
        if widths := [_width(*each) for each in listed if pattern.match(each[0])]:
            found[name] = round(sum(widths) / len(widths), 2)
    if size := sum(len(cubin.machine_code(kernel.cubin)) for kernel in kernels):
        found["sass_instructions"] = size // _SASS_BYTES
    return found | {"compile_seconds": sum(kernel.cpu_seconds for kernel in kernels)}
