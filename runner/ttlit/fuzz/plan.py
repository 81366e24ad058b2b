"""What a campaign was asked to do."""

from __future__ import annotations

from dataclasses import dataclass

from ttlit.base.targets import Target
from ttlit.running.options import Options

_KERNELS_OF_A_SEED = 2**32  # so that the campaigns of two nights share none


@dataclass(frozen=True)
class Plan:
    seed: int
    target: Target
    options: Options
    shard: int = 0  # it takes the kernels whose numbers leave this remainder
    shards: int = 1
    first: int = 0

    def number(self, position: int) -> int:
        """Of the kernel at that position in this shard."""
        return self.first + self.shard + position * self.shards

    def seed_of(self, number: int) -> int:
        return self.seed * _KERNELS_OF_A_SEED + number
