"""What a caller can choose about an emulated launch."""

from __future__ import annotations

from dataclasses import dataclass

from ttlit.base.errors import Kind


@dataclass(frozen=True)
class Settings:
    timeout: float = 60.0  # seconds
    allow: frozenset[Kind] = frozenset()  # checks that are waived
    exact_mma: bool = False  # round like the tensor cores, bit for bit
    schedule: int | None = None  # seed of a random order of warps; None runs them together
