"""Gives pytest the tests that lit would find, and lit's verdict on each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import lit.discovery
import lit.Test
import pytest
from lit.LitConfig import LitConfig
from lit.TestingConfig import TestingConfig

from ttlit.header.files import is_searched, is_test
from ttlit.lit import format
from ttlit.lit.configuration import configure, places_in_words
from ttlit.workers.session import share_session


class _LitConfig(LitConfig):  # type: ignore[misc]
    def fatal(self, message: str) -> None:
        raise pytest.UsageError(message)


class Suites:
    def __init__(self, params: Sequence[str]) -> None:
        self.lit_config = _LitConfig(
            progname="pytest",
            path=[],
            diagnostic_level="warning",
            useValgrind=False,
            valgrindLeakCheck=False,
            valgrindArgs=[],
            noExecute=False,
            debug=False,
            isWindows=False,
            order=None,
            params={name: value for name, _, value in (param.partition("=") for param in params)},
        )
        self._suites: dict[Any, Any] = {}
        self._configs: dict[Any, Any] = {}
        self._own_suites: dict[Path, Any] = {}
        self._places = Counter[str]()
        share_session()  # before xdist starts its workers, which then use one set of warm processes
        self._own_suite(Path.cwd())  # so that a wrong parameter is refused at once

    def _own_suite(self, folder: Path) -> Any:
        if folder not in self._own_suites:
            config = TestingConfig.fromdefaults(self.lit_config)
            configure(config, self.lit_config)
            config.finish(self.lit_config)
            self._own_suites[folder] = lit.Test.TestSuite(
                config.name, str(folder), str(folder), config, self.lit_config
            )
        return self._own_suites[folder]

    def locate(self, path: Path) -> tuple[Any, tuple[str, ...], Any]:
        """The file's lit suite, its path there, and its config. With no suite of ttlit's, the default one."""
        suite, inside = lit.discovery.getTestSuite(str(path), self.lit_config, self._suites)
        config = suite and lit.discovery.getLocalConfig(suite, inside[:-1], self.lit_config, self._configs)
        if config and isinstance(config.test_format, format.TtlitFormat):
            return suite, inside, config
        suite = self._own_suite(path.parent)
        return suite, (path.name,), suite.config

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if not is_test(file_path):
            return None
        named = next(
            folder
            for folder in (file_path, *file_path.parents)
            if parent.session.isinitpath(folder) or folder == folder.parent
        )
        excluded = self.locate(file_path)[2].excludes
        if all(is_searched(part) and part not in excluded for part in file_path.relative_to(named).parts):
            return IrFile.from_parent(parent, path=file_path, suites=self)
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            self._places.update(str(value) for name, value in report.user_properties if name == "device")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._places:
            terminalreporter.write_line(places_in_words(self._places))


class IrFile(pytest.File):
    def __init__(self, *, suites: Suites, **given: Any) -> None:
        super().__init__(**given)
        self.suites = suites

    def collect(self) -> Iterator[pytest.Item]:
        suite, inside, config = self.suites.locate(self.path)
        tests = list(config.test_format.getTestsForPath(suite, inside, self.suites.lit_config, config))
        format.discovered.clear()  # pytest chooses which of them run, and reports them
        for test in (test for test in tests if isinstance(test, format.VariantTest)):
            name = test.path_in_suite[-1].removeprefix(self.path.name).removeprefix("[").removesuffix("]")
            yield Variant.from_parent(
                self, name=name or "header", test=test, lit_config=self.suites.lit_config
            )


class Variant(pytest.Item):
    def __init__(self, *, test: Any, lit_config: Any, **given: Any) -> None:
        super().__init__(**given)
        self.test, self.lit_config = test, lit_config
        # `-k` cannot spell a name that has `=` in it.
        self.extra_keyword_matches.update(word.replace("=", ":") for word in self.name.split(","))

    def runtest(self) -> None:
        self.test.result = None  # a plugin may run it again
        self.test.setResult(result := self.test.config.test_format.execute(self.test, self.lit_config))
        self.user_properties.extend((name, value.todata()) for name, value in result.metrics.items())
        reason = result.output.strip().rpartition("\n")[2].removeprefix("ttlit: ")
        if result.code is lit.Test.UNSUPPORTED:
            pytest.skip(reason)
        if result.code is lit.Test.XFAIL:
            pytest.xfail(f"XFAIL: {', '.join(self.test.xfails)}")
        if result.code.isFailure:
            pytest.fail(f"{result.code.name}: {self.nodeid}\n{result.output}", pytrace=False)
        self.add_report_section("call", "stdout", result.output)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}[{self.name}]"
