"""Settles lit's verdict. A variant passes only if every claim and RUN line of its file is accounted for."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Sequence
from typing import Any

import lit.Test

from ttlit.devices.registry import DEVICES, NONE
from ttlit.header.keywords import is_classic_check
from ttlit.header.run_lines import filecheck_prefixes
from ttlit.header.scope import Scope
from ttlit.header.variants import declared_targets
from ttlit.lit.steps import Step, broken_tool, hidden_failure, skipped_check

_COMPILE_KINDS = ("crash", "compile error", "check failed")
Run = dict[str, Any]  # a result, as JSON
Verdict = tuple[Any, str]


def settle(test: Any, scope: Scope, result: Any, report: str, steps: Sequence[Step]) -> Any:
    lines = report.splitlines()
    finished = [json.loads(line) for line in lines if line.startswith("[") and line.endswith("]")]
    runs = [run for command in finished for run in command]
    _add_metrics(result, runs)
    result.output += "".join(
        f"\nttlit: line {line} is not applicable: {why}" for line, why in _excused(scope, runs, steps)
    )

    def overrule(verdict: Verdict | None) -> bool:
        if verdict:
            result.code = verdict[0]
            result.output += f"\nttlit: {verdict[1]}\n"
        return bool(verdict)

    if result.code is lit.Test.TIMEOUT:
        return result
    if overrule(_unjudged(runs, lines.count("started") > len(finished), steps, result.output)):
        return result
    # A line for another tool failed before `ttlit run` had its turn, which is a plain failure.
    was_cut_short = result.code is lit.Test.FAIL and not runs and any(step.is_run for step in steps)
    if not was_cut_short or test.isExpectedToFail():
        overrule(_unaccounted(scope, runs, steps, result.code))
    if result.code is not lit.Test.UNRESOLVED and test.isExpectedToFail():
        overrule(_against_xfail(test, scope, runs, failed=result.code is lit.Test.FAIL))
    return result


def _excused(scope: Scope, runs: Sequence[Run], steps: Sequence[Step]) -> list[tuple[int, str]]:
    file = scope.case.file
    claims = [claim for run in runs if run["file"] == os.path.realpath(file.path) for claim in run["claims"]]
    reasons = {claim["line"]: claim["reason"] for claim in claims}
    reasons |= {claim["line"]: "" for claim in claims if not claim["reason"]}
    given = filecheck_prefixes([step.command for step in steps])
    for check in file.classic_checks:
        reasons[check.line] = (
            "" if is_classic_check(check.keyword, given) else "no FileCheck has its prefix here"
        )
    with_commands = {step.command.line for step in steps}
    continuations = {run.line for above, run in itertools.pairwise(file.runs) if above.text.endswith("\\")}
    for run in (run for run in file.runs if run.line not in with_commands | continuations):
        reasons[run.line] = "its `%if` leaves no command"
    return sorted((line, reason) for line, reason in reasons.items() if reason)


def _unjudged(runs: Sequence[Run], was_killed: bool, steps: Sequence[Step], output: str) -> Verdict | None:
    messages = {
        run["status"]: run["findings"][-1]["message"].split("\n")[0] for run in runs[::-1] if run["findings"]
    }
    for status in ("bad test", "cannot judge"):
        if status in messages:
            return lit.Test.UNRESOLVED, f"{status}: {messages[status]}"
    if was_killed:
        return lit.Test.UNRESOLVED, "a `ttlit run` was killed before it had a verdict"
    if trouble := broken_tool(steps, output):
        return lit.Test.UNRESOLVED, trouble
    if "unsupported" in messages and "failed" not in messages:
        return lit.Test.UNSUPPORTED, messages["unsupported"]
    return None


def _unaccounted(scope: Scope, runs: Sequence[Run], steps: Sequence[Step], code: Any) -> Verdict | None:
    case, file = scope.case, scope.case.file
    of_file = [run for run in runs if run["file"] == os.path.realpath(file.path)]
    if not of_file and (file.expects or file.checks or file.expect_errors):
        return lit.Test.UNRESOLVED, "no `ttlit run %s` ran, so the file's expectations were not checked"
    # A LET that the RUN line overrides comes last in a label. A file with no targets has one variant of any.
    start = slice(0 if declared_targets(file) else 1, case.label.count(",") + 1)
    own = [run for run in of_file if run["variant"].split(",")[start] == case.label.split(",")[start]]
    if of_file and not own:
        return lit.Test.UNRESOLVED, (
            f"this variant never ran: the RUN line's own flags chose [{of_file[0]['variant']}]; "
            "drop its `--target` or `-D`, and narrow TARGETS or PARAM instead"
        )
    if code.isFailure:
        return None
    if reason := hidden_failure(steps) or (code is lit.Test.PASS and _hidden_in_shell(runs, steps)):
        return lit.Test.FAIL, reason
    if reason := skipped_check(steps):
        return lit.Test.UNRESOLVED, reason
    if all(run["status"] != "failed" for run in own):
        held = {claim["line"] for run in own for claim in run["claims"] if claim["standing"] == "held"}
        due = [error.line for error in scope.expected_errors()]
        due = due or [check.line for check in file.checks if scope.applies(check)]
        for line in (line for line in due if line not in held):
            return (
                lit.Test.UNRESOLVED,
                f"line {line} is for this variant, but the RUN line's flags rule it out",
            )
    return None


def _hidden_in_shell(runs: Sequence[Run], steps: Sequence[Step]) -> str | None:
    """A run inside another program failed, and no command failed for it or looked at its status."""
    words = " ".join(word for step in steps for word in step.command.words)
    is_noticed = any(step.status for step in steps) or re.search(r"\$\?|(^| )(!|not|if) ", words)
    if not is_noticed and any(run["status"] == "failed" for run in runs):
        return "a `ttlit run` failed, and the command around it hid that"
    return None


def _against_xfail(test: Any, scope: Scope, runs: Sequence[Run], *, failed: bool) -> Verdict | None:
    absorbed = scope.expected_failure()
    if failed:
        # With no failure of ours, it was another command of the line, usually FileCheck.
        kinds = {finding["kind"] for run in runs for finding in run["findings"]} or {"check failed"}
        if absorbed and kinds != {absorbed}:
            test.xfail_not = True
            return (
                lit.Test.FAIL,
                f"XFAIL absorbs only `{absorbed}`, but this is {' and '.join(sorted(kinds))}",
            )
        return None
    launched = {DEVICES[run["device"]] for run in runs if run["device"] != NONE}
    if launched and not any(kind.runs_lowered_code for kind in launched):
        names = re.findall(r"\w+", " ".join(test.xfails))
        if absorbed not in _COMPILE_KINDS and all(kind.name not in names for kind in launched):
            test.xfail_not = True
            return lit.Test.PASS, "XFAIL does not apply, as the lowered code was not run"
    elif absorbed not in (None, "timeout", *_COMPILE_KINDS) and {run["status"] for run in runs} == {
        "compiled"
    }:
        return lit.Test.UNSUPPORTED, f"the expected `{absorbed}` needs a launch"
    return None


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
