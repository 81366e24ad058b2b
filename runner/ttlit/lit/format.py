"""lit's test format. Discovery runs in lit's main process, and `execute` in one of its workers."""

from __future__ import annotations

import copy
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import lit.formats
import lit.Test
import lit.TestRunner

from ttlit.base.errors import BadTest, Problem
from ttlit.base.files import write_atomically
from ttlit.base.targets import Target
from ttlit.header import features, run_lines
from ttlit.header.model import Case
from ttlit.header.parse import read_test
from ttlit.header.scope import Scope
from ttlit.header.variants import NoVariantChosen, list_cases
from ttlit.lit import outcome, script, warm
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.pool import compile_ahead, runner_service
from ttlit.running.result import Finding
from ttlit.verdict.check_lines import PYTHON_COMMAND
from ttlit.workers.session import session_folder
from ttlit.workers.wire import REPORT_VARIABLE

# Every test found so far. lit sets each one's result, and a forked worker sees which are to run.
discovered: list[VariantTest] = []


@dataclass(frozen=True)
class Settings:
    options: Options
    target: Target | None
    filecheck: str | None  # LLVM's binary; None is the Python package
    warm: bool
    sharded: bool
    only_failed: bool


class VariantTest(lit.Test.Test):  # type: ignore[misc]
    """Named after its variant, but with the source of the file that all its variants share."""

    def __init__(
        self, suite: Any, path: tuple[str, ...], config: Any, case: Case | None, fault: str = ""
    ) -> None:
        super().__init__(suite, (*path[:-1], f"{path[-1]}[{case.label}]") if case else path, config)
        self.file_in_suite = path
        self.case = case
        self.fault = fault

    def getSourcePath(self) -> str:
        return str(self.suite.getSourcePath(self.file_in_suite))

    def getExecPath(self) -> str:
        """`%t` is made from this, so it is a plain and short name, and differs between variants."""
        label = self.case.label if self.case else ""
        plain = re.sub(r"[^\w=,.-]", "_", label, flags=re.A)[:60]
        if plain != label:
            plain += "-" + hashlib.sha256(label.encode()).hexdigest()[:8]
        return f"{self.suite.getExecPath(self.file_in_suite)}.{plain}"


class TtlitFormat(lit.formats.FileBasedTest):  # type: ignore[misc]
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def _host(self, config: Any) -> Host:
        return Host(self.settings.options.device, self.settings.options.triton, config.environment)

    def getTestsForPath(
        self, suite: Any, path: tuple[str, ...], lit_config: Any, config: Any
    ) -> Iterator[Any]:
        for plain in super().getTestsForPath(suite, path, lit_config, config):
            source = plain.getSourcePath()
            try:
                cases = list_cases(read_test(source), self._host(config), self.settings.target)
                tests = [VariantTest(suite, path, config, case) for case in cases]
            except NoVariantChosen:
                tests = []
            except Problem as problem:
                tests = [VariantTest(suite, path, config, None, Finding.of(problem).render(source))]
            for test in tests if self.settings.sharded else ():
                # lit sorts by the last run's times before it deals shards, and each machine has its own.
                test.previous_elapsed = 0.0
                test.previous_failure &= self.settings.only_failed
            discovered.extend(tests)
            yield from tests

    def execute(self, test: VariantTest, lit_config: Any) -> Any:
        if test.config.unsupported:
            return lit.Test.Result(lit.Test.UNSUPPORTED, "Test is unsupported")
        if test.case is None:
            return lit.Test.Result(lit.Test.UNRESOLVED, test.fault)
        try:
            return self._execute(test, test.case, lit_config)
        except Problem as problem:
            return lit.Test.Result(lit.Test.UNRESOLVED, Finding.of(problem).render(test.getSourcePath()))

    def _execute(self, test: VariantTest, case: Case, lit_config: Any) -> Any:
        options, host = self.settings.options, self._host(test.config)
        if not case.file.runs:
            raise BadTest("the file has no RUN line; add `// RUN: ttlit run %s`", 1)
        scope = Scope(case, host, options.seed)
        test.config = copy.copy(test.config)
        test.config.available_features = {*test.config.available_features, *features.available(scope)}
        if isinstance(refusal := lit.TestRunner.parseIntegratedTestScript(test), lit.Test.Result):
            return refusal
        if lit_config.noExecute:
            return lit.Test.Result(lit.Test.PASS)

        _, base = lit.TestRunner.getTempPaths(test)

        def check_file() -> str:
            path = f"{base}.expanded"
            write_atomically(Path(path), scope.expanded())
            return path

        syntax = replace(Options(), triton=options.triton, respell=options.respell, seed=options.seed)
        flags = {"run": options.flags(), "expand": syntax.flags()}
        filecheck = [
            *([self.settings.filecheck] if self.settings.filecheck else PYTHON_COMMAND),
            "--enable-var-scope",
        ]
        suite = run_lines.Suite(base, test.config.substitutions, test.config.recursiveExpansionLimit)
        commands = run_lines.read_commands(
            case.file.directives, case.file.path, test.config.available_features, scope.substitute, suite
        )
        lines = script.shell_lines(commands, case, flags, filecheck, check_file) or [":"]

        if self.settings.warm:
            compile_ahead(_upcoming(case), options, host, runner_service(test.config.environment))
        report = session_folder() / f"report-{os.getpid()}"
        test.config.environment = {**test.config.environment, REPORT_VARIABLE: str(report)}
        report.write_text("")
        # lit's own timeout works by killing processes, so it needs real ones.
        direct = self.settings.warm and not test.config.maxIndividualTestTime
        with warm.without_client_processes() if direct else nullcontext():
            result = lit.TestRunner._runShTest(test, lit_config, False, lines, base)
        return outcome.settle(test, scope, result, report.read_text())


def _upcoming(own: Case) -> Iterator[Case]:
    """This worker's case, then the selected ones that no worker has yet taken to compile ahead."""
    yield own
    folder = session_folder() / "ahead"
    folder.mkdir(exist_ok=True)
    order = sorted(discovered, key=lambda t: (not t.previous_failure, -t.previous_elapsed, t.getFullName()))
    for index, test in enumerate(order):
        if test.case and test.result is None:
            try:
                (folder / str(index)).touch(exist_ok=False)
            except FileExistsError:
                continue
            yield test.case
