"""The GPU architectures that a test can name. A new one is a row of `TARGETS`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ttlit.base.errors import BadTest

EMULATED_SMS = 4  # both a header's `num_sms` and the kernel's `%nsmid`


@dataclass(frozen=True)
class Backend:
    name: str  # as Triton and `ttg.target` have it
    vendor: str
    assembly: str  # the stage that LLVM writes
    stages: tuple[str, ...]  # those with a text, in the order in which they are made
    own_syntax: str  # a pattern for the operations, layouts and calls that no other back end lowers


CUDA = Backend(
    "cuda",
    "NVIDIA",
    "ptx",
    ("ttir", "ttgir", "llir", "ptx", "sass"),
    r"(?<![\w.%@])(?:ttng|nvws|nvvm|nvg|nvgpu)\.[a-z][\w.]*|#ttg\.nvidia_mma|(?<=\")__nv_\w+",
)
HIP = Backend(
    "hip",
    "AMD",
    "amdgcn",
    ("ttir", "ttgir", "llir", "amdgcn"),
    r"(?<![\w.%@])(?:amdg|amdgpu|rocdl)\.[a-z][\w.]*|#ttg\.amd_(?:mfma|wmma)|(?<=\")__oc[km]l_\w+",
)
BACKENDS = (CUDA, HIP)


@dataclass(frozen=True)
class Target:
    name: str
    backend: Backend
    capability: int  # NVIDIA's compute capability, and 0 for AMD
    sms: int  # of its best-known card; where none has been sold, of its forerunner's
    shared_bytes: int  # the most that one CTA can have
    tensor_memory_columns: int = 0
    first_triton: tuple[int, ...] = ()  # the oldest release that compiles for it
    warp_size: int = 32
    has_descriptors: bool = True  # or else a pass turns them into pointers

    def __str__(self) -> str:
        return self.name

    @property
    def suffix(self) -> str:
        """Of the check lines that are for this target alone."""
        return self.name.replace("_", "").upper()

    @property
    def architecture(self) -> int | str:
        """As Triton names it."""
        return self.capability or self.name

    @property
    def module_attribute(self) -> str:
        return f"{self.backend.name}:{self.architecture}"


def _nvidia(
    capability: int, sms: int, shared_kib: int, columns: int = 0, first_triton: tuple[int, ...] = ()
) -> Target:
    name, shared = f"sm_{capability}", shared_kib * 1024
    return Target(
        name, CUDA, capability, sms, shared, columns, first_triton, has_descriptors=capability >= 90
    )


TARGETS = {
    target.name: target
    for target in (
        _nvidia(70, 80, 96),
        _nvidia(75, 40, 64),
        _nvidia(80, 108, 163),
        _nvidia(86, 84, 99),
        _nvidia(87, 16, 163),
        _nvidia(89, 128, 99),
        _nvidia(90, 132, 227),
        _nvidia(100, 148, 227, 512),
        _nvidia(103, 148, 227, 512),
        _nvidia(107, 148, 327, 576, first_triton=(3, 9, 0)),
        _nvidia(110, 20, 227, 512),
        _nvidia(120, 170, 99),
        _nvidia(121, 48, 99),
        # Up to 3.4, AMD's back end needs ROCm's linker even to start.
        Target("gfx942", HIP, 0, 304, 64 * 1024, first_triton=(3, 5, 0), warp_size=64, has_descriptors=False),
        Target(
            "gfx950", HIP, 0, 256, 160 * 1024, first_triton=(3, 5, 0), warp_size=64, has_descriptors=False
        ),
        Target("gfx1250", HIP, 0, 256, 320 * 1024, first_triton=(3, 6, 0)),
    )
}
DEFAULT_TARGET = TARGETS["sm_90"]
STAGES = tuple(dict.fromkeys(stage for target in TARGETS.values() for stage in target.backend.stages))


_SPELLING = re.compile(r"(?:sm|cuda|compute|cc)?[-_: ]?(\d{1,2})\.?(\d)[af]?", re.I)
_CARDS = {
    "sm_70": "v100 volta",
    "sm_75": "t4 turing",
    "sm_80": "a100 a30 ampere",
    "sm_86": "a10 a40 a6000 rtx3090",
    "sm_89": "l4 l40 l40s rtx4090 ada",
    "sm_90": "h100 h200 h800 h20 gh200 hopper",
    "sm_100": "b100 b200 gb200 blackwell",
    "sm_103": "b300 gb300",
    "sm_120": "rtx5090",
    "sm_121": "gb10",
    "gfx942": "gfx942 mi300 mi300a mi300x mi325x cdna3",
    "gfx950": "gfx950 mi350 mi350x mi355x cdna4",
    "gfx1250": "gfx1250",
}


def _respelled(text: str) -> str:
    found = _SPELLING.fullmatch(text)
    return f"sm_{found[1]}{found[2]}" if found else text.removeprefix("hip:")


def meant_target(text: str) -> str | None:
    """The target of another spelling, of a card or of a generation."""
    word = re.sub(r"nvidia|amd|[\W_]", "", text.lower())
    names = [_respelled(text), *(name for name, cards in _CARDS.items() if word in cards.split())]
    return next((name for name in names if name in TARGETS), None)


def target_hint(text: str) -> str:
    meant = meant_target(text)
    return f"; did you mean `{meant}`?" if meant else f" (known: {', '.join(TARGETS)})"


def parse_target(text: str, line: int | None = None) -> Target:
    """Also takes `sm90`, `sm_90a`, `cuda:90` and `hip:gfx942`."""
    if _respelled(text) not in TARGETS:
        raise BadTest(f"unknown target `{text}`{target_hint(text)}", line)
    return TARGETS[_respelled(text)]
