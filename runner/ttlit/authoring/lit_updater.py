"""`lit --update-tests`. Every lit run imports this, so the updating itself is imported when it is needed."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from ttlit.base.errors import Problem
from ttlit.header import features
from ttlit.running.host import Host
from ttlit.running.result import Finding
from ttlit.workers.wire import REPORT_VARIABLE


def update_failed_test(result: Any, test: Any, commands: Any) -> str | None:
    """lit calls this for each failed command. Any other failure than a generated line's changes nothing."""
    from ttlit.authoring.block import Source
    from ttlit.authoring.update import update_file

    environment, path = test.config.environment, Path(test.getSourcePath())
    if REPORT_VARIABLE not in environment or not getattr(test, "case", None):  # of another suite
        return None
    lines = Path(environment[REPORT_VARIABLE]).read_text().splitlines()
    runs = [run for line in lines if line.startswith("[") and line.endswith("]") for run in json.loads(line)]
    failed = [f["message"] for run in runs for f in run["findings"] if f["kind"] == "check failed"]
    try:
        # The file as lit found it: another variant may have refreshed it since.
        generated = Source.of(test.case.file.text.encode()).generated
        if not any(message.startswith(f"`{line.lstrip('/ ')}`") for message in failed for line in generated):
            return None
        named = tuple(features.of_others(test.case.file, Host.device_names))  # which lit has accepted
        options = replace(test.config.test_format.settings.options, suite_features=named)
        return f"{path}: {update_file(path, options, environment)}"
    except Problem as problem:
        return Finding.of(problem).render(str(path))
