"""Corrects lit's verdict with what each `ttlit run` reported, which the shell may have hidden."""

from __future__ import annotations

import json
import os
from typing import Any

import lit.Test

from ttlit.devices.registry import DEVICES, NONE
from ttlit.header.scope import Scope

_COMPILE_KINDS = ("crash", "compile error", "check failed", "timeout")


def settle(test: Any, scope: Scope, result: Any, report: str) -> Any:
    lines = report.splitlines()
    finished = [json.loads(line) for line in lines if line.startswith("[") and line.endswith("]")]
    runs = [run for command in finished for run in command]
    statuses = {run["status"] for run in runs}
    _add_metrics(result, runs)

    def overrule(code: Any, reason: str) -> Any:
        result.code = code
        result.output += f"\nttlit: {reason}\n"
        return result

    def first_message(status: str) -> str:
        run = next(run for run in runs if run["status"] == status)
        return str(run["findings"][-1]["message"]).split("\n")[0]

    if result.code is lit.Test.TIMEOUT:
        return result
    for status in ("bad test", "cannot judge"):
        if status in statuses:
            return overrule(lit.Test.UNRESOLVED, f"{status}: {first_message(status)}")
    if lines.count("started") > len(finished):
        return overrule(lit.Test.UNRESOLVED, "a `ttlit run` was killed before it had a verdict")
    if "unsupported" in statuses and "failed" not in statuses:
        return overrule(lit.Test.UNSUPPORTED, first_message("unsupported"))

    file = scope.case.file
    own = [run for run in runs if run["file"] == os.path.realpath(file.path)]
    if not own and (file.expects or file.checks or file.expect_errors):
        return overrule(
            lit.Test.UNRESOLVED, "no `ttlit run %s` ran, so the file's expectations were not checked"
        )

    if test.isExpectedToFail() and (absorbed := scope.expected_failure()):
        if result.code is lit.Test.FAIL:
            # With no failure of ours, it was another command of the line, usually FileCheck.
            kinds = {finding["kind"] for run in runs for finding in run["findings"]} or {"check failed"}
            if kinds != {absorbed}:
                test.xfail_not = True
                found = " and ".join(sorted(kinds))
                return overrule(lit.Test.FAIL, f"XFAIL absorbs only `{absorbed}`, but this is {found}")
        elif statuses == {"compiled"} and absorbed not in _COMPILE_KINDS:
            return overrule(lit.Test.UNSUPPORTED, f"the expected `{absorbed}` needs a launch")
    return result


def _add_metrics(result: Any, runs: list[dict[str, Any]]) -> None:
    compiled = [run for run in runs if run["metrics"]]
    if not compiled:
        return
    judged = {run["device"] for run in compiled if run["status"] != "cannot judge"}
    metrics: dict[str, Any] = {"device": next((device for device in DEVICES if device in judged), NONE)}
    for name in dict.fromkeys(name for run in compiled for name in run["metrics"]):
        values = [run["metrics"][name] for run in compiled if name in run["metrics"]]
        metrics[name] = sum(values) if name.endswith("seconds") else max(values)
    for name, value in metrics.items():
        result.addMetric(name, lit.Test.toMetricValue(value))
