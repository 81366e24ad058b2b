"""Random choices that are the same in every Python, which promises that of `random()` alone."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

_T = TypeVar("_T")


class Dice:
    def __init__(self, seed: int) -> None:
        self._next = random.Random(seed).random

    def chance(self, share: float) -> bool:
        return self._next() < share

    def between(self, least: int, most: int) -> int:
        return least + int(self._next() * (most - least + 1))

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self.between(0, len(options) - 1)]

    def weighted(self, weights: Mapping[_T, float]) -> _T:
        left = self._next() * sum(weights.values())
        for option, weight in weights.items():
            left -= weight
            if left < 0:
                return option
        return max(weights, key=weights.__getitem__)  # only rounding leads here

    def shuffled(self, items: Iterable[_T]) -> list[_T]:
        return sorted(items, key=lambda _: self._next())

    def factors(self, product: int, count: int) -> list[int]:
        """Powers of two whose product is the given one."""
        bits = product.bit_length() - 1
        cuts = sorted(
            self.between(0, bits) for _ in range(count - 1)
        )  # lopsided splits are as likely as even ones
        return [1 << end - start for start, end in itertools.pairwise([0, *cuts, bits])]
