import json
import shlex

import pytest


@pytest.fixture
def reduce(ttlit, tmp_path):
    """Runs `ttlit reduce` in a scratch folder, and adds what it wrote for --json as `facts`."""

    def run(*arguments):
        report = tmp_path / "facts.json"
        done = ttlit("reduce", *arguments, "--json", report, cwd=tmp_path)
        assert "Traceback" not in done.stderr, done.stderr
        done.facts = json.loads(report.read_text()) if report.exists() else None
        lines = [line for line in done.stdout.split("\n") if line.startswith("ttlit run ")]
        done.reruns = [ttlit(*shlex.split(line, comments=True)[1:], cwd=tmp_path) for line in lines]
        return done

    return run


@pytest.fixture(scope="session")
def regressions(repository):
    return repository / "ir_tests" / "regressions"
