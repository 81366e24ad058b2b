"""A pytest plugin that runs a seeded sample of someone else's suite, and reports the share that passes.

    PYTHONPATH=tools ttlit capture -o failures --max-tests 0 -m pytest -p sample_suite --sample 2000 FILES

Cases that the suite itself skips, or expects to fail, do not apply and are not counted.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sample", type=int, default=100, help="how many cases to draw")
    parser.addoption("--sample-seed", type=int, default=0)
    parser.addoption("--sample-from", type=int, default=0, help="leave out the first cases of the draw")
    parser.addoption("--sample-log", help="append each outcome to this file, as a line of JSON")


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # pytest-xdist's workers report to the main process
        config.pluginmanager.register(_Tally(config.getoption("sample_log")))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def rank(item: pytest.Item) -> bytes:
        return hashlib.sha256(
            f"{config.getoption('sample_seed')}:{item.path.name}:{item.name}".encode()
        ).digest()

    items[:] = sorted(items, key=rank)[config.getoption("sample_from") : config.getoption("sample")]


class _Tally:
    def __init__(self, log: str | None) -> None:
        self.log = log
        self.outcomes: dict[str, str] = {}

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
