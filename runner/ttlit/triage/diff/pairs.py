"""One variant under two compilers, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ttlit.devices.registry import NONE
from ttlit.header.model import Case
from ttlit.running.result import Status
from ttlit.triage.diff.measures import MEASURES

_GOOD: tuple[Status, ...] = ("passed", "compiled", "interpreted", "saved")


@dataclass(frozen=True)
class Side:
    status: Status
    kinds: tuple[str, ...] = ()
    message: str = ""
    line: int | None = None
    is_marked: bool = False  # by an XFAIL that holds there
    device: str = NONE
    metrics: Mapping[str, float] = field(default_factory=dict)
    is_fresh: bool = False  # compiled in this run

    @property
    def is_good(self) -> bool:
        return self.status in _GOOD

    @property
    def is_judged(self) -> bool:
        return self.is_good or self.status == "failed"

    @property
    def verdict(self) -> str:
        return ", ".join(self.kinds) if self.status == "failed" else self.status

    def to_json(self) -> dict[str, Any]:
        facts = {"kinds": list(self.kinds), "message": self.message or None, "xfail": self.is_marked}
        return {"status": self.status, "metrics": dict(self.metrics), "device": self.device, **facts}


@dataclass(frozen=True)
class Move:
    pair: Pair
    name: str
    old: float
    new: float

    @property
    def loss(self) -> float:
        """Positive if it got worse."""
        return self.old - self.new if MEASURES[self.name].is_width else self.new - self.old

    @property
    def share(self) -> float:
        return self.loss / self.old if self.old else float("inf")


@dataclass(frozen=True)
class Pair:
    case: Case
    old: Side
    new: Side
    changed: bool = False
    diff: str = ""
    sure: frozenset[str] = frozenset()  # the times whose difference is more than noise

    @property
    def direction(self) -> str:
        """Of the verdict: "worse", "better", "other" or nothing."""
        old, new = self.old, self.new
        if old.verdict == new.verdict:
            return ""
        if not new.is_good and new.status != "unsupported" and (old.is_good or not old.is_judged):
            return "worse" if old.is_good or new.status == "failed" else "other"
        if old.kinds == ("check failed",) and new.status == "failed":
            return "worse"
        return "better" if new.is_good and old.status != "unsupported" else "other"

    def move(self, name: str) -> Move | None:
        old, new = self.old.metrics.get(name), self.new.metrics.get(name)
        is_real = name in self.sure or not name.endswith("seconds")
        return (
            Move(self, name, old, new)
            if old is not None and new is not None and old != new and is_real
            else None
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "file": str(self.case.file.path),
            "variant": self.case.label,
            "changed": self.changed or bool(self.old.metrics) != bool(self.new.metrics),
            "verdict": self.direction or "same",
            "beyond_noise": sorted(self.sure),
            "old": self.old.to_json(),
            "new": self.new.to_json(),
        }
