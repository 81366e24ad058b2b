"""The GPU architectures that a test can name. A new one is a row of `TARGETS`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ttlit.base.errors import BadTest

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
    first_triton: tuple[int, ...] = ()  # the oldest release that compiles for it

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


def _nvidia(capability: int, shared_kib: int, columns: int = 0, first_triton: tuple[int, ...] = ()) -> Target:
    return Target(f"sm_{capability}", CUDA, capability, shared_kib * 1024, columns, first_triton)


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
        _nvidia(107, 327, 576, first_triton=(3, 9, 0)),
        _nvidia(110, 227, 512),
        _nvidia(120, 99),
        _nvidia(121, 99),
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
}


def _respelled(text: str) -> str:
    found = _SPELLING.fullmatch(text)
    return f"sm_{found[1]}{found[2]}" if found else text


def meant_target(text: str) -> str | None:
    """The target of another spelling, of a card or of a generation."""
    word = re.sub(r"nvidia|[\W_]", "", text.lower())
    names = [_respelled(text), *(name for name, cards in _CARDS.items() if word in cards.split())]
    return next((name for name in names if name in TARGETS), None)


def target_hint(text: str) -> str:
    meant = meant_target(text)
    return f"; did you mean `{meant}`?" if meant else f" (known: {', '.join(TARGETS)})"


def parse_target(text: str, line: int | None = None) -> Target:
    """Also takes `sm90`, `sm_90a` and `cuda:90`."""
    if _respelled(text) not in TARGETS:
        raise BadTest(f"unknown target `{text}`{target_hint(text)}", line)
    return TARGETS[_respelled(text)]
