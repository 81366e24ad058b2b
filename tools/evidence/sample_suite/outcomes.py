"""The log of a sample, and the table that is made from it."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import pytest

from tools.evidence.sample_suite.causes import CAUSES

_VERDICTS = ("passed", "true finding", "false alarm", "failed")
_COLUMNS = {
    "passed": "Pass",
    "slow": "Slow",
    "cut": "Cut short",
    "refused": "Refused",
    "true finding": "True findings",
    "false alarm": "False alarms",
    "failed": "Not traced",
    "no launch": "No launch",
}


@dataclass(frozen=True)
class Entry:
    case: str
    outcome: str  # passed, no launch, skipped, slow, cut, refused or failed
    seconds: float
    why: str = ""
    launches: int = 0
    validated: int = 0

    @property
    def traced(self) -> tuple[str, str]:
        """The outcome, as told by the cause of a failure, and that cause."""
        for pattern, outcome, cause in CAUSES if self.outcome == "failed" else ():
            if re.search(pattern, f"{self.case}: {self.why}", re.S):
                return outcome, cause
        return self.outcome, ""


def why(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longreprtext)[:2000]


class Log:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else ()
        self.entries = {entry.case: entry for entry in (Entry(**json.loads(line)) for line in lines)}

    def add(self, entry: Entry) -> None:
        self.entries[entry.case] = entry
        if self._path:
            with open(self._path, "a") as file:
                print(json.dumps(asdict(entry)), file=file)

    def settled(self, cut: float) -> set[str]:
        """The cases on which a run with this cut could tell no more."""
        return {e.case for e in self.entries.values() if e.outcome != "cut" or e.seconds >= cut - 1}

    @property
    def applying(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.traced[0] not in ("skipped", "no launch")]


def table(logs: Mapping[str, Log]) -> Iterator[str]:
    """In Markdown, followed by the causes of the failures."""
    yield f"| Suite | Apply | {' | '.join(_COLUMNS.values())} | With a verdict | Launches validated |"
    yield "|---|" + "--:|" * (len(_COLUMNS) + 3)
    causes = Counter[str]()
    for name, log in logs.items():
        entries = log.applying
        counts = Counter(entry.traced[0] for entry in log.entries.values())
        share = sum(counts[each] for each in _VERDICTS) / max(len(entries), 1)
        passes = [entry for entry in entries if entry.outcome == "passed"]
        validated = f"{sum(e.validated for e in passes):,} of {sum(e.launches for e in passes):,}"
        cells = " | ".join(str(counts[each]) for each in _COLUMNS)
        yield f"| {name} | {len(entries)} | {cells} | {share:.0%} | {validated} |"
        for entry in (entry for entry in log.entries.values() if entry.outcome == "failed"):
            outcome, cause = entry.traced
            causes[f"{name}, {outcome}: {cause or f'{entry.case}: {entry.why[:200]!r}'}"] += 1
    yield ""
    yield from (f"{count} x {cause}" for cause, count in causes.items())
