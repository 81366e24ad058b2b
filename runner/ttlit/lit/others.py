"""The tests of a suite that are not ttlit's. They run as they did before it came."""

from __future__ import annotations

import copy
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import lit.formats

from ttlit.base.errors import BadTest
from ttlit.header.files import calls_ttlit, is_test
from ttlit.header.parse import SUFFIXES, read_text


@dataclass(frozen=True)
class Others:
    format: Any  # that the suite had, if any
    suffixes: tuple[str, ...]  # that it claimed
    # Each variable that ttlit changed, with its value before and after.
    variables: Mapping[str, tuple[str | None, str]] = field(default_factory=dict)

    def after_change(self, before: Mapping[str, str], after: Mapping[str, str]) -> Others:
        changed = {
            name: (self._original(name, before.get(name)), value)
            for name, value in after.items()
            if before.get(name) != value
        }
        return replace(self, variables={**self.variables, **changed})

    def _original(self, name: str, value: str | None) -> str | None:
        before, after = self.variables.get(name, (None, None))
        return before if value == after else value

    def leave(self, path: Path) -> bool:
        """Whether the file is ttlit's."""
        is_shared = self.format and path.suffix in self.suffixes
        return is_test(path) and (not is_shared or calls_ttlit(path))

    def claim(self, path: Path) -> bool:
        if self.leave(path):
            return False
        if self.format:
            return path.suffix in self.suffixes or path.suffix not in SUFFIXES
        with suppress(BadTest):
            return path.suffix == ".mlir" and "RUN:" in read_text(path)
        return False

    def finder(self) -> Any:
        return self.format or lit.formats.ShTest()

    def execute(self, test: Any, lit_config: Any, filecheck: Sequence[str]) -> Any:
        if not self.format:
            substitutions = [(r"(?<![\w/.-])FileCheck\b", shlex.join(filecheck))]
            return lit.formats.ShTest(extra_substitutions=substitutions).execute(test, lit_config)
        if not calls_ttlit(Path(test.getSourcePath())):
            test.config = copy.copy(test.config)
            originals = {name: self._original(name, value) for name, value in test.config.environment.items()}
            test.config.environment = {name: value for name, value in originals.items() if value is not None}
        return self.format.execute(test, lit_config)
