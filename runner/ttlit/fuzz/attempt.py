"""What became of one kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ttlit.triage.subject import Failing

# "invalid" is the fault of what made the kernel, and "refused" a clean refusal by the compiler.
Outcome = Literal["passed", "compiled", "failed", "refused", "invalid", "not judged", "skipped"]


@dataclass(frozen=True)
class Attempt:
    number: int
    outcome: Outcome
    traits: frozenset[str] = frozenset()
    failing: Failing | None = None
    reason: str = ""
    seconds: float = 0.0
    compile_seconds: float = 0.0  # of those
