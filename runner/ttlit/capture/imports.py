"""Installs each hook when the program imports its module, so that imports keep the program's order."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ttlit.capture.plan import Plan


def watch() -> None:
    plan = Plan.from_environment()

    def hook(module: str, function: str) -> Callable[[], None]:
        return lambda: getattr(importlib.import_module(f"ttlit.capture.{module}"), function)(plan)

    hooks = {
        "triton": hook("hooks", "watch_triton"),
        "torch._inductor.runtime.triton_heuristics": hook("hooks", "watch_inductor_tuning"),
        "torch._inductor.autotune_process": hook("hooks", "watch_inductor_templates"),
    }
    if plan.emulated_target and plan.pretend_cuda:
        hooks["torch"] = hook("pretend.cuda", "install")
    sys.meta_path.insert(0, _Finder(hooks))


class _Finder:
    def __init__(self, hooks: dict[str, Callable[[], None]]) -> None:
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
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                if hook := self.hooks.pop(module.__name__, None):
                    hook()

            loader.exec_module = execute_and_hook
        return spec
