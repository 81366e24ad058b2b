"""Runs Triton's own pipeline one pass at a time, so that passes can be named, skipped and watched."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any

from ttlit.base import patching
from ttlit.compiler.inside.contexts import bindings, ir
from ttlit.compiler.model import GivenUp, PassRun, Request, Stop
from ttlit.workers import job

RunOne = Callable[..., None]  # takes a pass manager with one pass, then the arguments of its `run`


class Stepper:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.stage = ""
        self.passes: list[PassRun] = []
        self._seen: Counter[str] = Counter()

    def run(self, manager: Any, module: Any, *arguments: Any) -> None:
        name = pass_name(manager.get_pipeline_str())
        self._seen[name] += 1
        run = PassRun(self.stage, name, self._seen[name])
        run = replace(run, skipped=bool({name, run.id} & self.request.skip_passes))
        if self.request.trace:
            run = replace(run, ir_before=str(module))
        job.report(("pass", run))
        if not run.skipped:
            manager.run(module, *arguments)
        if self.request.trace:
            # That pass only adds locations, and 3.3 and 3.4 crash on printing them.
            unchanged = run.skipped or name == "enable-line-info"
            run = replace(run, ir_after=run.ir_before if unchanged else str(module))
        job.report(("passed", run.ir_after))
        self.passes.append(run)
        runs = sum((each.stage, each.name) == (run.stage, name) for each in self.passes)
        if Stop(run.stage, name, runs) == self.request.until:
            raise GivenUp


def pass_name(pipeline: str) -> str:
    while "{" in pipeline and (shorter := re.sub(r"\{[^{}]*\}", "", pipeline)) != pipeline:
        pipeline = shorter
    return "+".join(re.findall(r"[\w.-]+(?=\s*[,)]|\s*$)", pipeline)) or "unnamed"


class _Recorder:
    """Stands in for a pass manager, and gives each pass a real one of its own."""

    def __init__(self, real: Callable[[Any], Any], run_one: RunOne, context: Any) -> None:
        self.new_manager = functools.partial(real, context)
        self.run_one = run_one
        self.managers: list[Any] = []

    def enable_debug(self) -> Any:
        return self.new_manager().enable_debug()

    def next_manager(self) -> Any:
        self.managers.append(self.new_manager())
        self.managers[-1].enable_debug()
        return self.managers[-1]

    def get_pipeline_str(self) -> str:
        return ",".join(manager.get_pipeline_str() for manager in self.managers)

    def run(self, module: Any, *arguments: Any) -> None:
        for manager in self.managers:
            self.run_one(manager, module, *arguments)


def adders(module: ModuleType) -> Iterator[tuple[ModuleType, str]]:
    for name, value in vars(module).items():
        if isinstance(value, ModuleType) and value.__name__.startswith(module.__name__ + "."):
            yield from adders(value)
        elif ".passes" in module.__name__ and callable(value) and not name.startswith("_"):
            yield module, name


def _add_to_own_manager(add: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    return add(*(a.next_manager() if isinstance(a, _Recorder) else a for a in arguments), **keywords)


@contextmanager
def stepping(run_one: RunOne) -> Iterator[None]:
    with ExitStack() as patches:
        for module, name in list(adders(bindings)):
            patches.enter_context(patching.wrapped(module, name, _add_to_own_manager))
        with patching.swapped(ir, "pass_manager", functools.partial(_Recorder, ir.pass_manager, run_one)):
            yield
