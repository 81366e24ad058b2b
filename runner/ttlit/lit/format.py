"""lit's test format. Discovery runs in lit's main process, and `execute` in one of its workers."""

from __future__ import annotations

import copy
import hashlib
import importlib
import os
import re
from collections.abc import Iterator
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
from ttlit.header.files import tests_in
from ttlit.header.model import Case, TestFile
from ttlit.header.scope import Scope
from ttlit.header.variants import NoVariantChosen, list_cases
from ttlit.lit import outcome, processes, script
from ttlit.lit.others import Others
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
    retarget: bool
    filecheck: str | None  # LLVM's binary; None is ttlit's own
    warm: bool
    sharded: bool
    only_failed: bool


class VariantTest(lit.Test.Test):  # type: ignore[misc]
    """Named after its variant, but with the source of the file that all its variants share."""

    def __init__(
        self,
        suite: Any,
        path: tuple[str, ...],
        config: Any,
        case: Case | None,
        fault: str = "",
        label: str = "",
    ) -> None:
        label = case.label if case else label
        name = (*path[:-1], f"{path[-1]}[{label}]") if label else path
        super().__init__(suite, tuple(map(printable, name)), config)  # lit writes its reports in UTF-8
        self.file_in_suite = path
        self.case = case
        self.fault = fault
        self.stand_in = ""  # a file with only its own split's lines, while lit reads their keywords

    def getSourcePath(self) -> str:
        return self.stand_in or str(self.suite.getSourcePath(self.file_in_suite))

    def getExecPath(self) -> str:
        """`%t` is made from this, so it is a plain and short name, and differs between variants."""
        label = self.case.label if self.case else ""
        plain = re.sub(r"[^\w=,.-]", "_", label, flags=re.A)[:60]
        if plain != label:
            plain += "-" + hashlib.sha256(label.encode()).hexdigest()[:8]
        return f"{self.suite.getExecPath(self.file_in_suite)}.{plain}"


class TtlitFormat(lit.formats.FileBasedTest):  # type: ignore[misc]
    def __init__(self, settings: Settings, others: Others) -> None:
        self.settings, self.others = settings, others
        self.targets: set[Target] = set()  # of the variants found
        self._is_warm = False

    def _host(self, config: Any, file: TestFile | None = None) -> Host:
        """A suite with tests of its own may have a feature on other machines that it lacks on this one."""
        options = self.settings.options
        named = features.of_others(file, Host.device_names) if file else {}
        of_suite = tuple(name for name in named if self.others.format or name in config.available_features)
        environment = {**config.environment, **options.variables()}
        return Host(options.device, options.triton, environment, options.timeout, of_suite)

    def _warm_up(self, config: Any) -> None:
        """Not before a test needs it, so that the suite's others start as quickly as ever."""
        if self.settings.warm and not self._is_warm:
            self._is_warm = True
            self._host(config).warm_up(os.cpu_count() or 1)
            runner_service(config.environment).start()
            importlib.import_module("ttlit.ir.respell")  # once, and not in each of lit's workers

    def getTestsInDirectory(
        self, suite: Any, path: tuple[str, ...], lit_config: Any, config: Any
    ) -> Iterator[Any]:
        for name in os.listdir(suite.getSourcePath(path)):
            if self.others.leave(Path(suite.getSourcePath((*path, name)))):
                yield from self.getTestsForPath(suite, (*path, name), lit_config, config)
        theirs = self.others.finder().getTestsInDirectory(suite, path, lit_config, config)
        yield from (test for test in theirs if self.others.claim(Path(test.getSourcePath())))

    def getTestsForPath(
        self, suite: Any, path: tuple[str, ...], lit_config: Any, config: Any
    ) -> Iterator[Any]:
        source = Path(suite.getSourcePath(path))
        if self.others.claim(source):
            yield from self.others.finder().getTestsForPath(suite, path, lit_config, config)
        if not self.others.leave(source) or not list(
            super().getTestsForPath(suite, path, lit_config, config)
        ):
            return
        files = list(tests_in(source))
        for number, file in enumerate(files, 1):
            try:
                tests = [VariantTest(suite, path, config, case) for case in self._cases(file, config)]
            except NoVariantChosen:
                tests = []
            except Problem as problem:
                fault, label = Finding.of(problem).render(str(source)), f"split={number}" * (len(files) > 1)
                tests = [VariantTest(suite, path, config, None, fault, label)]
            for test in tests if self.settings.sharded else ():
                # lit sorts by the last run's times before it deals shards, and each machine has its own.
                test.previous_elapsed = 0.0
                test.previous_failure &= self.settings.only_failed
            discovered.extend(tests)
            yield from tests

    def _cases(self, file: TestFile | Problem, config: Any) -> list[Case]:
        if isinstance(file, Problem):
            raise file
        if re.search(rb"\r(?!\n)", file.path.read_bytes()):
            raise BadTest("lines end in a carriage return alone, which lit cannot read; save with LF", 1)
        self._warm_up(config)
        host, is_guest = self._host(config, file), bool(self.others.format)
        features.require_spelt_right(
            file, host.device_names, config.available_features, in_conditions=is_guest
        )
        cases = list_cases(file, host, self.settings.target, retarget=self.settings.retarget)
        self.targets |= {case.target for case in cases}
        return cases

    @property
    def _filecheck(self) -> list[str]:
        return [
            *([self.settings.filecheck] if self.settings.filecheck else PYTHON_COMMAND),
            "--enable-var-scope",
        ]

    def execute(self, test: Any, lit_config: Any) -> Any:
        if not isinstance(test, VariantTest):
            return self.others.execute(test, lit_config, self._filecheck)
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
        host = self._host(test.config, case.file)
        options = replace(self.settings.options, suite_features=tuple(host.suite_features))
        if not case.file.runs:
            raise BadTest("the file has no RUN line; add `// RUN: ttlit run %s`", 1)
        if missing := self.missing_device(test.config):
            raise CannotJudge(missing)
        scope = Scope(case, host, options.seed)
        test.config = copy.copy(test.config)
        test.config.available_features = {*test.config.available_features, *features.available(scope)}
        if isinstance(refusal := _read_keywords(test, case.file), lit.Test.Result):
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

        syntax = Options(triton=options.triton, respell=options.respell, seed=options.seed)
        syntax = replace(syntax, suite_features=options.suite_features)
        flags = {"run": options.flags(), "expand": syntax.flags()}
        substitutions = [*getattr(self.others.format, "extra_substitutions", ()), *test.config.substitutions]
        suite = run_lines.Suite(base, substitutions, test.config.recursiveExpansionLimit)
        commands = run_lines.read_commands(
            case.file.directives, case.file.path, test.config.available_features, scope.substitute, suite
        )
        require_usable_classic(scope, run_lines.filecheck_prefixes(commands))
        completed = script.completed(commands, case, flags, self._filecheck, check_file)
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


def _read_keywords(test: VariantTest, file: TestFile) -> Any:
    if file.split:
        test.stand_in = str(session_folder() / f"split-{os.getpid()}")
        write_atomically(Path(test.stand_in), file.text)
    try:
        return lit.TestRunner.parseIntegratedTestScript(test)
    finally:
        test.stand_in = ""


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
