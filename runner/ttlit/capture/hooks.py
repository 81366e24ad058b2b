"""Where capture attaches to Triton and to TorchInductor. torch is imported only once a kernel is compiled."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from ttlit.capture.plan import Plan

if TYPE_CHECKING:
    from ttlit.capture.recorder import Recorder

_is_tuning = ContextVar("is_tuning", default=False)
_launching: ContextVar[dict[str, Any] | None] = ContextVar("launching", default=None)
_recorders: list[Recorder] = []


def _recorder(plan: Plan) -> Recorder:
    if not _recorders:
        from ttlit.capture.recorder import Recorder

        _recorders.append(Recorder(plan))
    return _recorders[0]


def _around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a method with the decorated function, which gets the original first."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(original, *arguments, **keywords)

        setattr(owner, name, method)

    return replace


def _while_tuning(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    token = _is_tuning.set(True)
    try:
        return original(*arguments, **keywords)
    finally:
        _is_tuning.reset(token)


def watch_inductor_tuning(plan: Plan) -> None:
    _around(sys.modules["torch._inductor.runtime.triton_heuristics"].CachingAutotuner, "bench")(_while_tuning)


def watch_inductor_templates(plan: Plan) -> None:
    _around(sys.modules["torch._inductor.autotune_process"].BenchmarkRequest, "benchmark")(_while_tuning)


def watch_triton(plan: Plan) -> None:
    from triton.runtime.autotuner import Autotuner

    _around(Autotuner, "_bench")(_while_tuning)
    _watch_compiles(plan)
    _watch_launches(plan)
    if plan.emulated_target:
        from ttlit.capture.pretend import driver

        driver.install(plan.emulated_target)


def _watch_compiles(plan: Plan) -> None:
    from triton.backends import backends
    from triton.runtime.jit import JITFunction

    @_around(JITFunction, "run")
    def run(original: Callable[..., Any], function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        launch = {
            "function": function,
            "arguments": arguments,
            "keywords": keywords,
            "grid": keywords.get("grid"),
        }
        token = _launching.set(None if keywords.get("warmup") else launch)
        try:
            return original(function, *arguments, **keywords)
        finally:
            _launching.reset(token)

    @_around(JITFunction, "_do_compile")
    def do_compile(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if launch := _launching.get():
            launch["types"] = keywords["signature"] if "signature" in keywords else arguments[2]
        return original(*arguments, **keywords)

    @_around(backends["nvidia"].compiler, "add_stages")
    def add_stages(original: Callable[..., Any], backend: Any, stages: Any, options: Any, *rest: Any) -> None:
        from ttlit.capture.compiles import Compilation, Pending

        original(backend, stages, options, *rest)
        launch = _launching.get()
        compilation = Compilation(_recorder(plan), backend, options, Pending(**launch) if launch else None)
        for stage, make in stages.items():
            stages[stage] = functools.partial(compilation.run_stage, stage, make)


def _watch_launches(plan: Plan) -> None:
    from triton.compiler.compiler import CompiledKernel

    @_around(CompiledKernel, "_init_handles")
    def load(original: Callable[..., Any], kernel: Any) -> None:
        original(kernel)
        if not isinstance(kernel._run, _Launcher) and kernel.metadata.target.backend == "cuda":
            kernel._run = _Launcher(plan, kernel)


class _Launcher:
    """Stands in for a compiled kernel's launcher, which every way of launching goes through."""

    def __init__(self, plan: Plan, kernel: Any) -> None:
        from ttlit.capture.code import Compiled

        self._plan, self._launcher, self._compiled = plan, kernel._run, Compiled(kernel, plan.stage)

    def __getattr__(self, name: str) -> Any:
        if name == "_launcher":  # while being copied
            raise AttributeError(name)
        return getattr(self._launcher, name)

    def __call__(self, *arguments: Any) -> None:
        x, y, z, stream, _function, _packed, description, on_enter, on_exit, *values = arguments
        recorder, is_trial = _recorder(self._plan), _is_tuning.get() and not self._plan.every_config
        launch = functools.partial(self._launcher, *arguments)
        if not self._plan.emulated_target:
            recorder.launch_on_gpu(self._compiled, values, (x, y, z), stream, launch, is_trial)
            return
        launch()
        if on_enter:
            on_enter(description)
        recorder.launch_in_emulator(self._compiled, values, (x, y, z), is_trial)
        if on_exit:
            on_exit(description)
