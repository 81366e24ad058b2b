"""The GPU architectures that a test can name. A new one is a row of `TARGETS`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ttlit.base.errors import BadTest, did_you_mean

EMULATED_SMS = 4  # both a header's `num_sms` and the kernel's `%nsmid`


@dataclass(frozen=True)
class Backend:
    name: str  # as Triton and `ttg.target` have it
    warp_size: int
    stages: tuple[str, ...]  # those with a text, in the order in which they are made


CUDA = Backend("cuda", 32, ("ttir", "ttgir", "llir", "ptx", "sass"))


@dataclass(frozen=True)
class Target:
    name: str
    backend: Backend
    architecture: int
    shared_bytes: int  # the most that one CTA can have
    tensor_memory_columns: int = 0

    def __str__(self) -> str:
        return self.name

    @property
    def suffix(self) -> str:
        """Of the check lines that are for this target alone."""
        return self.name.replace("_", "").upper()

    @property
    def module_attribute(self) -> str:
        return f"{self.backend.name}:{self.architecture}"

    @property
    def has_descriptors(self) -> bool:
        return self.architecture >= 90


def _nvidia(capability: int, shared_kib: int, tensor_memory_columns: int = 0) -> Target:
    return Target(f"sm_{capability}", CUDA, capability, shared_kib * 1024, tensor_memory_columns)


TARGETS = {
    target.name: target
    for target in (
        _nvidia(70, 96),
        _nvidia(75, 64),
        _nvidia(80, 163),
        _nvidia(86, 99),
        _nvidia(87, 163),
        _nvidia(89, 99),
        _nvidia(90, 227),
        _nvidia(100, 227, 512),
        _nvidia(103, 227, 512),
        _nvidia(110, 227, 512),
        _nvidia(120, 99),
        _nvidia(121, 99),
    )
}
DEFAULT_TARGET = TARGETS["sm_90"]
STAGES = tuple(dict.fromkeys(stage for target in TARGETS.values() for stage in target.backend.stages))


def parse_target(text: str, line: int | None = None) -> Target:
    if text in TARGETS:
        return TARGETS[text]
    digits = re.search(r"\d+", text)
    hint = did_you_mean(f"sm_{digits[0]}" if digits else text, TARGETS)
    raise BadTest(f"unknown target `{text}`{hint} (known: {', '.join(TARGETS)})", line)
