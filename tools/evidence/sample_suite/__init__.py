"""A pytest plugin that runs a seeded sample of someone else's suite under capture, and counts the outcomes.

    ttlit capture -o failures --max-tests 0 -m pytest -p tools.evidence.sample_suite --sample 1800 FILES

`python -m tools.evidence.sample_suite` does so for the suites in `suites.py`. Cases that the suite itself
skips or expects to fail do not apply, nor do those that pass with no launch.
"""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from pathlib import Path

import pytest

from tools.evidence.sample_suite import capped, outcomes
from tools.evidence.sample_suite.outcomes import Entry, Log


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.addoption
    add("--sample", type=int, default=100, help="how many cases to draw")
    add("--sample-seed", type=int, default=0)
    add("--sample-each", type=int, help="draw at most this many cases of each test function")
    add("--sample-log", type=Path, help="keep outcomes here as JSON lines, and resume from them")
    add("--sample-cap", type=float, help="CPU seconds for each case; draws until --sample cases apply")
    add("--sample-cut", type=float, default=math.inf, help="end cases this early, and leave them open")


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # pytest-xdist's workers report to the main process
        config.pluginmanager.register(_Tally(Log(config.getoption("sample_log"))))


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
    done = Log(config.getoption("sample_log")).settled(config.getoption("sample_cut"))
    size = None if config.getoption("sample_cap") else config.getoption("sample")
    items[:] = [item for item in drawn[:size] if item.nodeid not in done]


class _Tally:
    def __init__(self, log: Log) -> None:
        self.log = log

    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if not (cap := session.config.getoption("sample_cap")):
            return None
        capped.warm_up()
        for item in session.items:
            is_full = len(self.log.applying) >= session.config.getoption("sample")
            if is_full and item.nodeid not in self.log.entries:
                break
            self.log.add(entry := capped.run(item, cap, session.config.getoption("sample_cut")))
            if entry.outcome != "skipped":
                print(f"{entry.outcome:9} {entry.seconds:5.1f} s  {entry.case}", flush=True)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.log.add(
                Entry(report.nodeid, report.outcome, round(report.duration, 2), outcomes.why(report))
            )

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        applying = self.log.applying
        passed = sum(entry.outcome == "passed" for entry in applying)
        terminalreporter.write_line(
            f"of {len(self.log.entries)} cases drawn, {len(applying)} apply, and {passed} of those pass "
            f"({passed / max(len(applying), 1):.2%})"
        )
