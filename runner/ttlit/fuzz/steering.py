"""Steers away from causes that keep recurring. It only skips kernels, so a seed always gives the same one."""

from __future__ import annotations

import random
from collections.abc import Collection, Sequence

Avoided = tuple[frozenset[str], ...]  # a kernel that has all the traits of one of these
Seen = tuple[Collection[str], str]  # a kernel's traits, and the cause of its failure, if any

_LEAST_HITS = 4
_LEAST_SHARE = 0.3  # of the kernels with those traits, that must meet the cause
_MOST_TRAITS = 3
_KEPT_SHARE = 0.1  # so that another bug behind the known one can still be found


def is_skipped(seed: int, traits: frozenset[str], avoided: Avoided) -> bool:
    return any(each <= traits for each in avoided) and random.Random(f"skip {seed}").random() >= _KEPT_SHARE


def _telling_traits(cause: str, history: Sequence[Seen]) -> frozenset[str] | None:
    """Adds the trait that best parts its kernels from the others, for as long as that helps."""

    def score(kernels: Sequence[Seen]) -> tuple[int, float]:
        hits = sum(own == cause for _, own in kernels)
        return hits, hits / (len(kernels) + 1)

    chosen, matching = set[str](), list(history)
    for _ in range(_MOST_TRAITS):
        hits, share = score(matching)
        names = sorted({trait for traits, own in matching if own == cause for trait in traits} - chosen)
        scores = {name: score([each for each in matching if name in each[0]]) for name in names}
        fitting = [name for name in names if scores[name][0] >= max(_LEAST_HITS, 0.6 * hits)]
        best = max(fitting, key=lambda name: scores[name][1], default=None)
        if best is None or scores[best][1] < 1.15 * share:
            break
        chosen.add(best)
        matching = [each for each in matching if best in each[0]]
    return frozenset(chosen) if chosen and score(matching)[1] >= _LEAST_SHARE else None


def to_avoid(history: Sequence[Seen], already: Avoided) -> Avoided:
    """What is avoided stays so, since skipping it leaves little of it in the history."""
    fresh = [each for each in history if not any(known <= set(each[0]) for known in already)]
    causes = sorted({cause for _, cause in fresh if cause})
    return (*already, *dict.fromkeys(filter(None, (_telling_traits(cause, fresh) for cause in causes))))
