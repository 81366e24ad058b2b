"""What the program's processes agree on: which launches were seen, the caps, and the files' names.

It is all kept in files, so that nothing is lost when a process aborts.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ttlit.base.files import write_atomically
from ttlit.capture.plan import Plan

_SUFFIXES = (".ttir", ".ttgir", ".glir", ".safetensors")
_JOURNAL = "journal"

# What befalls a launch. "refused" is for ttlit's limits, and "failed" for any other stop.
Event = Literal["launched", "validated", "not validated", "refused", "failed"]


class Ledger:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._seen: set[object] = set()

    def _claim(self, *key: object) -> Path | None:
        """A token that only one caller gets, until it deletes it."""
        token = Path(self.plan.ledger, hashlib.sha256(repr(key).encode()).hexdigest()[:32])
        try:
            token.touch(exist_ok=False)
        except (FileExistsError, FileNotFoundError):  # a process can outlive the capture
            return None
        return token

    def is_new(self, *key: object) -> bool:
        if key in self._seen:
            return False
        self._seen.add(key)
        return self._claim("seen", *key) is not None

    def _slot(self, limit: int, *key: object) -> Path | None:
        return next(filter(None, (self._claim("slot", *key, number) for number in range(limit))), None)

    def reserve(self, kernel: str) -> list[Path] | str:
        """Room for one more test, or else the flag that forbids it."""
        overall = self._slot(self.plan.max_tests)
        if overall is None:
            return f"--max-tests {self.plan.max_tests}"
        if self.plan.max_per_kernel is None:
            return [overall]
        own = self._slot(self.plan.max_per_kernel, kernel)
        if own is None:
            overall.unlink()
            return f"--max-per-kernel {self.plan.max_per_kernel}"
        return [overall, own]

    def new_test(self, kernel: str, slots: list[Path]) -> TestFiles:
        """Never takes the name of a file that exists: someone may have edited it."""
        base = re.sub(r"[^A-Za-z0-9_]", "_", kernel)[:100]
        for number in itertools.count(1):
            stem = Path(self.plan.output, base if number == 1 else f"{base}-{number}")
            if any(stem.with_suffix(suffix).exists() for suffix in _SUFFIXES):
                continue
            if token := self._claim("name", stem.name):
                return TestFiles(self, stem, [token, *slots])
            if not os.path.isdir(self.plan.ledger):
                return TestFiles(self, stem, [])
        raise AssertionError

    def note(self, **entry: object) -> None:
        if os.path.isdir(self.plan.ledger):
            with open(Path(self.plan.ledger, _JOURNAL), "ab", buffering=0) as journal:
                journal.write(f"{json.dumps(entry)}\n".encode())

    def leave_out(self, kernel: str, reason: str) -> None:
        self.note(kernel=kernel, left_out=reason)

    def tell(self, event: Event, detail: str = "") -> None:
        self.note(event=event, detail=detail)


class TestFiles:
    """One test and its data. Each version replaces the last."""

    def __init__(self, ledger: Ledger, stem: Path, tokens: list[Path]) -> None:
        self._ledger, self._stem, self._tokens = ledger, stem, tokens
        self.data_path = stem.with_suffix(".safetensors")
        self.path: Path | None = None
        self._data: bytes | None = None

    def write(self, suffix: str, text: str, data: bytes | None, failure: str, gap: str = "") -> None:
        earlier, self.path = self.path, self._stem.with_suffix(f".{suffix}")
        if data is not None and data != self._data:
            write_atomically(self.data_path, data)
        write_atomically(self.path, text)
        if data is None and self._data is not None:
            self.data_path.unlink(missing_ok=True)
        if earlier and earlier != self.path:
            earlier.unlink(missing_ok=True)
        self._data = data
        self._ledger.note(stem=self._stem.name, file=self.path.name, failure=failure, gap=gap)

    def discard(self) -> None:
        self._ledger.note(stem=self._stem.name, file=None)
        for path in (self.path, self._data is not None and self.data_path, *self._tokens):
            if path:
                path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Totals:
    tests: dict[str, str]  # a file's name, and the failure that it holds, if any
    left_out: Counter[tuple[str, str]]  # distinct launches, by reason and kernel
    gaps: dict[str, str]  # a file's name, and why the interpreter cannot judge it
    events: Counter[tuple[Event, str]]  # with their details

    def details(self, event: Event) -> Counter[str]:
        return Counter({detail: n for (each, detail), n in self.events.items() if each == event})


def totals(ledger: Path) -> Totals:
    latest: dict[str, dict[str, str]] = {}
    left_out, events = Counter[tuple[str, str]](), Counter[tuple[Event, str]]()
    journal = ledger / _JOURNAL
    for entry in map(json.loads, journal.read_text().splitlines() if journal.exists() else ()):
        if "left_out" in entry:
            left_out[entry["left_out"], entry["kernel"]] += 1
        elif "event" in entry:
            events[entry["event"], entry["detail"]] += 1
        else:
            latest.pop(entry["stem"], None)
            latest[entry["stem"]] = entry
    written = [entry for entry in latest.values() if entry["file"]]
    gaps = {entry["file"]: entry["gap"] for entry in written if entry["gap"]}
    return Totals({entry["file"]: entry["failure"] for entry in written}, left_out, gaps, events)
