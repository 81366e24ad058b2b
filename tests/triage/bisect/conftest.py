import json

import pytest


@pytest.fixture
def bisect(ttlit, tmp_path):
    """Runs `ttlit bisect` in a scratch folder, and adds what it wrote for --json as `facts`."""

    def run(*arguments, env=None):
        report = tmp_path / "facts.json"
        report.unlink(missing_ok=True)
        done = ttlit("bisect", *arguments, "--json", report, cwd=tmp_path, env=env)
        assert "Traceback" not in done.stderr, done.stderr
        done.facts = json.loads(report.read_text()) if report.exists() else None
        return done

    return run


@pytest.fixture(scope="session")
def regressions(repository):
    return repository / "ir_tests" / "regressions"
