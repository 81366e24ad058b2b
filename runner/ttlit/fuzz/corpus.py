"""The user's tests: those to mutate, and those that mark known bugs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ttlit.base.errors import Problem
from ttlit.base.targets import Target
from ttlit.header import features
from ttlit.header.files import files_under, tests_in
from ttlit.header.model import Case, TestFile
from ttlit.header.scope import Scope
from ttlit.header.variants import NoVariantChosen, list_cases
from ttlit.running.host import Host


def _tests(paths: Sequence[Path]) -> Iterator[TestFile]:
    for path in dict.fromkeys(file for each in paths for file in files_under(each)):
        for test in tests_in(path):
            if isinstance(test, Problem):
                test.file, test.line = str(path), test.line or 1
                raise test
            yield test


def _runnable(test: TestFile, host: Host, target: Target | None) -> Iterator[tuple[Case, bool]]:
    """Each with whether an XFAIL marks it."""
    try:
        with suppress(NoVariantChosen):
            for case in list_cases(test, host, target, retarget=True):
                if not features.obstacle(scope := Scope(case, host)) and not scope.expected_errors():
                    yield case, any(features.holds(xfail, features.available(scope)) for xfail in test.xfails)
    except Problem as problem:
        problem.file, problem.line = str(test.path), problem.line or 1
        raise


def to_mutate(paths: Sequence[Path], host: Host, target: Target) -> list[Case]:
    tests = (test for test in _tests(paths) if any(each.role == "OUTPUT" for each in test.arguments))
    return [case for test in tests for case, is_marked in _runnable(test, host, target) if not is_marked]


def marked(paths: Sequence[Path], host: Host, target: Target) -> list[Case]:
    """One variant for each way in which a file fails. Those of other targets share most passes."""
    found: dict[object, Case] = {}
    for test in (test for test in _tests(paths) if test.xfails):
        cases = [case for case, is_marked in _runnable(test, host, None) if is_marked]
        for case in sorted(cases, key=lambda case: case.target != target):
            if case.target.backend == target.backend or test.stage == "ttir":
                found.setdefault((test.path, test.split, Scope(case, host).expected_failure()), case)
    return list(found.values())
