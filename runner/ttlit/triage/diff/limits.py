"""Thresholds past which a change fails a CI job."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ttlit.base.errors import did_you_mean
from ttlit.triage.diff.measures import MEASURES
from ttlit.triage.diff.pairs import Move, Pair


@dataclass(frozen=True)
class Limit:
    name: str
    amount: float
    is_share: bool

    @staticmethod
    def parse(text: str) -> Limit:
        found = re.fullmatch(r"(\w+)=\+?(\d+(?:\.\d+)?)(%?)", text)
        if not found:
            raise argparse.ArgumentTypeError(f"write `spills=0` or `registers=10%`, not `{text}`")
        if found[1] not in MEASURES:
            hint = did_you_mean(found[1], MEASURES) or f"; there are {', '.join(MEASURES)}"
            raise argparse.ArgumentTypeError(f"there is no metric `{found[1]}`{hint}")
        return Limit(found[1], float(found[2]), bool(found[3]))

    def __str__(self) -> str:
        return f"{self.name}={self.amount:g}{'%' * self.is_share}"

    def breaches(self, pairs: Sequence[Pair]) -> list[Move]:
        """The worst is first."""
        moves = filter(None, (pair.move(self.name) for pair in pairs))
        past = [m for m in moves if m.loss > 0 and (100 * m.share if self.is_share else m.loss) > self.amount]
        return sorted(past, key=lambda move: -(move.share if self.is_share else move.loss))
