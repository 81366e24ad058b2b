"""lit's test format. Discovery runs in lit's main process, and `execute` in one of its workers."""

from __future__ import annotations

import copy
import hashlib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import lit.formats
import lit.Test
import lit.TestRunner

from ttlit.base.errors import BadTest, CannotJudge, Problem
from ttlit.base.files import write_atomically
from ttlit.base.targets import Target
from ttlit.header import features, run_lines
from ttlit.header.model import Case
from ttlit.header.parse import SUFFIXES, read_test, read_text
from ttlit.header.scope import Scope
from ttlit.header.variants import NoVariantChosen, list_cases
from ttlit.lit import outcome, processes, script
from ttlit.lit.steps import steps_of
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.pool import compile_ahead, runner_service
from ttlit.running.result import Finding, printable
from ttlit.verdict.check_lines import PYTHON_COMMAND
from ttlit.verdict.usable_patterns import require_usable_classic
from ttlit.workers.session import session_folder
from ttlit.workers.wire import REPORT_VARIABLE

# Every test found so far. lit sets each one's result, and a forked worker sees which are to run.
discovered: list[VariantTest] = []


@dataclass(frozen=True)
class Settings:
    options: Options
    target: Target | None
    filecheck: str | None  # LLVM's binary; None is ttlit's own
    warm: bool
    sharded: bool
    only_failed: bool


class VariantTest(lit.Test.Test):  # type: ignore[misc]
    """Named after its variant, but with the source of the file that all its variants share."""

    def __init__(
        self, suite: Any, path: tuple[str, ...], config: Any, case: Case | None, fault: str = ""
    ) -> None:
        name = (*path[:-1], f"{path[-1]}[{case.label}]") if case else path
        super().__init__(suite, tuple(map(printable, name)), config)  # lit writes its reports in UTF-8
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
    def __init__(self, settings: Settings, other: Any, other_suffixes: Collection[str]) -> None:
        """`other` is the format that the suite had, if any. It keeps its own tests."""
        self.settings, self.other, self.other_suffixes = settings, other, other_suffixes
        self.targets: set[Target] = set()  # of the variants found

    def _host(self, config: Any) -> Host:
        options = self.settings.options
        return Host(options.device, options.triton, config.environment, options.timeout)

    def _is_ours(self, source: str) -> bool:
        suffix = os.path.splitext(source)[1]
        if self.other and suffix in SUFFIXES and suffix in self.other_suffixes:
            with suppress(BadTest):
                return bool(re.search(r"(RUN|DEFINE):.*\bttlit\b", read_text(Path(source))))
        return suffix in SUFFIXES

    def getTestsInDirectory(
        self, suite: Any, path: tuple[str, ...], lit_config: Any, config: Any
    ) -> Iterator[Any]:
        for name in os.listdir(suite.getSourcePath(path)):
            source = suite.getSourcePath((*path, name))
            if not os.path.isdir(source) and self._is_ours(source):
                yield from self.getTestsForPath(suite, (*path, name), lit_config, config)
        if self.other:
            theirs = self.other.getTestsInDirectory(suite, path, lit_config, config)
            yield from (test for test in theirs if not self._is_ours(test.getSourcePath()))

    def getTestsForPath(
        self, suite: Any, path: tuple[str, ...], lit_config: Any, config: Any
    ) -> Iterator[Any]:
        if not self._is_ours(suite.getSourcePath(path)):
            yield from self.other.getTestsForPath(suite, path, lit_config, config) if self.other else ()
            return
        for plain in super().getTestsForPath(suite, path, lit_config, config):
            source, host = plain.getSourcePath(), self._host(config)
            try:
                file = read_test(source)
                if re.search(rb"\r(?!\n)", Path(source).read_bytes()):
                    raise BadTest(
                        "lines end in a carriage return alone, which lit cannot read; save with LF", 1
                    )
                features.require_spelt_right(file, host.device_names, config.available_features)
                cases = list_cases(file, host, self.settings.target)
                self.targets |= {case.target for case in cases}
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

    def execute(self, test: Any, lit_config: Any) -> Any:
        if not isinstance(test, VariantTest):
            return self.other.execute(test, lit_config)
        if test.config.unsupported:
            return lit.Test.Result(lit.Test.UNSUPPORTED, "Test is unsupported")
        if test.case is None:
            return lit.Test.Result(lit.Test.UNRESOLVED, test.fault)
        try:
            result = self._execute(test, test.case, lit_config)
        except (Problem, OSError) as error:
            problem = error if isinstance(error, Problem) else CannotJudge(str(error))
            return lit.Test.Result(lit.Test.UNRESOLVED, Finding.of(problem).render(test.getSourcePath()))
        result.output = result.output.encode(errors="backslashreplace").decode()
        return result

    def missing_device(self, config: Any) -> str | None:
        """Why no variant at all can have the device that was asked for."""
        host, reason = self._host(config), None
        for target in sorted(self.targets, key=str):
            try:
                host.require_device(target)
                return None
            except CannotJudge as problem:
                reason = f"--param device={self.settings.options.device} can launch no test: {problem}"
        return reason

    def _execute(self, test: VariantTest, case: Case, lit_config: Any) -> Any:
        options, host = self.settings.options, self._host(test.config)
        if not case.file.runs:
            raise BadTest("the file has no RUN line; add `// RUN: ttlit run %s`", 1)
        if missing := self.missing_device(test.config):
            raise CannotJudge(missing)
        scope = Scope(case, host, options.seed)
        test.config = copy.copy(test.config)
        test.config.available_features = {*test.config.available_features, *features.available(scope)}
        if isinstance(refusal := lit.TestRunner.parseIntegratedTestScript(test), lit.Test.Result):
            return refusal
        if lit_config.noExecute:
            return lit.Test.Result(lit.Test.PASS)

        _, base = lit.TestRunner.getTempPaths(test)

        def check_file() -> str:
            folder = os.path.dirname(test.getExecPath())
            is_read_only = os.path.isdir(folder) and not os.access(folder, os.W_OK)
            path = f"{session_folder() / str(os.getpid()) if is_read_only else base}.expanded"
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
        require_usable_classic(scope, run_lines.filecheck_prefixes(commands))
        completed = script.completed(commands, case, flags, filecheck, check_file)
        lines = script.shell_lines(completed) or [":"]
        # lit makes the folder of `%t`. Unless a command uses it, the test's own folder may be read-only.
        if "Output" not in " ".join(lines):
            os.makedirs(os.path.dirname(test.getExecPath()), exist_ok=True)
            base = str(session_folder() / "unused")

        if self.settings.warm:
            compile_ahead(_upcoming(case), options, host, runner_service(test.config.environment))
        report = session_folder() / f"report-{os.getpid()}"
        test.config.environment = {**test.config.environment, REPORT_VARIABLE: str(report)}
        report.write_text("")
        # lit's own timeout works by killing processes, so it needs real ones.
        direct = self.settings.warm and not test.config.maxIndividualTestTime
        with processes.watching(direct=direct) as started:
            result = lit.TestRunner._runShTest(test, lit_config, False, lines, base)
        return outcome.settle(test, scope, result, report.read_text(), steps_of(commands, completed, started))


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
