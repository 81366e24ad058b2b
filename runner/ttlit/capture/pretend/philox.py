"""The numbers that torch draws on a GPU for a seed and an offset.

It starts a thread for each element, or as many as the card can hold. Each turn of a thread is one block of
Philox4x32-10, whose four words go to elements that lie a whole grid apart.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ttlit.base.formats import Array

WORDS = 4  # of a block; a generator's offset counts these
_CTA = 256
_MULTIPLIERS = np.array([[0xCD9E8D57], [0xD2511F53]], np.uint64)
_KEY_STEPS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint64)
_LOW = np.uint64(0xFFFFFFFF)
_THREADS_AT_ONCE = 1 << 13  # so that they stay in the cache
_UNIT = np.float32(2.0**-32)

Shaping = Callable[[Array], Array]  # from [word, thread] to [number, thread]


def _halves(number: int) -> Array:
    return np.array([[number & 0xFFFFFFFF], [number >> 32]], np.uint64)


def blocks(seed: int, counter: int, threads: Array) -> Array:
    """[word, thread]"""
    state = np.zeros((WORDS, len(threads)), np.uint64)
    state[:2], state[2] = _halves(counter), threads
    even, odd, key = state[::2].copy(), state[1::2].copy(), _halves(seed)
    for _ in range(10):
        products = even[::-1] * _MULTIPLIERS
        np.right_shift(products, np.uint64(32), out=even)
        even ^= odd
        even ^= key
        even &= _LOW
        odd, key = products, key + _KEY_STEPS
    return np.stack([even[0], odd[0], even[1], odd[1]], dtype=np.uint32, casting="unsafe")


def uniform(words: Array, scale: np.float32 = _UNIT) -> Array:
    """Above 0, and up to 1."""
    numbers: Array = words.astype(np.float32) * scale + scale / np.float32(2)
    return numbers


def normal(words: Array) -> Array:
    """By Box and Muller. A card's sines are approximate, so the last few bits differ."""
    radius = np.sqrt(np.float32(-2) * np.log(uniform(words[::2])))
    angle = uniform(words[1::2], _UNIT * np.float32(2 * np.pi))
    return np.stack([np.sin(angle) * radius, np.cos(angle) * radius], axis=1).reshape(words.shape)


def doubled(words: Array) -> Array:
    wide: Array = words[::2].astype(np.uint64) << np.uint64(32) | words[1::2]
    return wide


@dataclass(frozen=True)
class Draw:
    count: int
    most_threads: int
    per_block: int = WORDS  # numbers

    @property
    def _threads(self) -> int:
        return min(-(-self.count // _CTA) * _CTA, self.most_threads)

    @property
    def turns(self) -> int:
        return -(-self.count // (self._threads * self.per_block))

    def rows(self, seed: int, offset: int, shape: Shaping) -> Iterator[tuple[int, Array]]:
        """Runs of numbers, each with the place of its first."""
        for turn in range(self.turns):
            base = turn * self.per_block * self._threads
            for first in range(0, min(self._threads, self.count - base), _THREADS_AT_ONCE):
                threads = np.arange(first, min(first + _THREADS_AT_ONCE, self._threads))
                numbers = shape(blocks(seed, offset // WORDS + turn, threads))
                for start, row in zip(range(base + first, self.count, self._threads), numbers, strict=False):
                    yield start, row[: self.count - start]
