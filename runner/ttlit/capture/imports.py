"""Installs each hook when the program imports its module, so that imports keep the program's order."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, SupportsIndex

from ttlit.base.patching import around
from ttlit.capture.hooks import for_modules


def watch() -> None:
    sys.meta_path = _Finders([_Finder(for_modules()), *sys.meta_path])


class _Finders(list[Any]):
    """Keeps ours in front. It asks the others, but they do not ask it: pytest's loads all `python_files`."""

    def insert(self, index: SupportsIndex, finder: Any) -> None:
        super().insert(int(index) or 1, finder)


class _Finder:
    def __init__(self, hooks: dict[str, Callable[[ModuleType], None]]) -> None:
        self.hooks = hooks
        self.searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.hooks or name in self.searching:
            return None
        self.searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching.remove(name)
        if spec and spec.loader:

            @around(spec.loader, "exec_module")
            def execute_and_hook(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
                execute(module)
                if hook := self.hooks.pop(module.__name__, None):
                    hook(module)

        return spec
