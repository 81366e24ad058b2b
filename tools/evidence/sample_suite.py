"""A pytest plugin that runs a seeded sample of someone else's suite, and reports the share that passes.

    ttlit capture -o failures --max-tests 0 -m pytest -p tools.evidence.sample_suite --sample 1800 FILES

Cases that the suite itself skips, or expects to fail, do not apply and are not counted.
"""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sample", type=int, default=100, help="how many cases to draw")
    parser.addoption("--sample-seed", type=int, default=0)
    parser.addoption("--sample-each", type=int, help="draw at most this many cases of each test function")
    parser.addoption("--sample-log", type=Path, help="keep outcomes here as JSON lines, and resume from them")


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # pytest-xdist's workers report to the main process
        config.pluginmanager.register(_Tally(config.getoption("sample_log")))


def _logged(log: Path | None) -> dict[str, str]:
    entries = map(json.loads, log.read_text().splitlines() if log and log.exists() else ())
    return {entry["case"]: entry["outcome"] for entry in entries}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    seed = config.getoption("sample_seed")

    def rank(item: pytest.Item) -> bytes:
        return hashlib.sha256(f"{seed}:{item.path.name}:{item.name}".encode()).digest()

    drawn, counts = [], Counter[str]()
    for item in sorted(items, key=rank):
        function = item.nodeid.partition("[")[0]
        counts[function] += 1
        if counts[function] <= (config.getoption("sample_each") or len(items)):
            drawn.append(item)
    done = _logged(config.getoption("sample_log"))
    items[:] = [item for item in drawn[: config.getoption("sample")] if item.nodeid not in done]


class _Tally:
    def __init__(self, log: Path | None) -> None:
        self.log = log
        self.outcomes = _logged(log)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "call" and report.passed:
            return
        self.outcomes[report.nodeid] = report.outcome
        if self.log:
            crash = getattr(report.longrepr, "reprcrash", None)
            entry = {"case": report.nodeid, "outcome": report.outcome, "seconds": round(report.duration, 2)}
            with open(self.log, "a") as file:
                print(json.dumps(entry | {"why": crash.message if crash else report.longreprtext}), file=file)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        passed, failed = (list(self.outcomes.values()).count(each) for each in ("passed", "failed"))
        terminalreporter.write_line(
            f"of {len(self.outcomes)} cases drawn, {passed + failed} apply, and {passed} of those pass "
            f"({passed / max(passed + failed, 1):.2%})"
        )
