"""Where capture attaches to Triton and to TorchInductor. torch is imported only once a kernel is compiled."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ttlit.base.patching import around
from ttlit.base.targets import DEFAULT_TARGET, TARGETS, Target
from ttlit.capture.ledger import Ledger
from ttlit.capture.plan import Plan
from ttlit.capture.pretend import tuning

if TYPE_CHECKING:
    from ttlit.capture.recorder import Recorder

_is_tuning = ContextVar("is_tuning", default=False)
_launching: ContextVar[dict[str, Any] | None] = ContextVar("launching", default=None)
_plan = functools.cache(Plan.from_environment)


@functools.cache
def _recorder() -> Recorder:
    from ttlit.capture.recorder import Recorder

    return Recorder(_plan())


def _tuning(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    token = _is_tuning.set(True)
    try:
        return original(*arguments, **keywords)
    finally:
        _is_tuning.reset(token)


def for_modules() -> dict[str, Callable[[Any], None]]:
    """What to do to each module once the program has imported it."""
    plan = _plan()  # before the program can change its environment
    hooks: dict[str, Callable[[Any], None]] = {
        "triton": _watch_triton,
        "torch._inductor.runtime.triton_heuristics": _watch_inductor,
        "torch._inductor.autotune_process": lambda m: around(m.BenchmarkRequest, "benchmark")(_tuning),
    }
    if plan.emulated_target and plan.pretend_cuda:
        hooks |= {
            "torch": _pretend_cuda,
            "torch._dynamo": _pretend_to_dynamo,
            "torch._inductor.compile_fx": _pretend_to_inductor,
            "torch._inductor.select_algorithm": functools.partial(tuning.for_templates, plan),
        }
    return hooks


@functools.cache
def _target() -> Target:
    return replace(TARGETS.get(_plan().emulated_target or "", DEFAULT_TARGET), sms=_plan().sms)


def _pretend_cuda(_: object) -> None:
    from ttlit.capture.pretend import cuda

    cuda.install(_target(), Ledger(_plan()))


def _pretend_to_dynamo(_: object) -> None:
    from ttlit.capture.pretend import compiling

    compiling.for_dynamo()


def _pretend_to_inductor(_: object) -> None:
    from ttlit.capture.pretend import compiling

    compiling.for_inductor()


def _watch_inductor(heuristics: Any) -> None:
    around(heuristics.CachingAutotuner, "bench")(_tuning)
    if _plan().emulated_target:
        tuning.for_inductor(_plan(), _target(), heuristics)


def _watch_triton(_: object) -> None:
    from triton.runtime.autotuner import Autotuner

    around(Autotuner, "_bench")(_tuning)
    _watch_compiles()
    _watch_launches()
    if _plan().emulated_target:
        from ttlit.capture.pretend import driver

        driver.install(_target())
        tuning.for_triton(_plan())


def _watch_compiles() -> None:
    from triton.backends import backends
    from triton.runtime.jit import JITFunction

    @around(JITFunction, "run")
    def run(original: Callable[..., Any], function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        launch = {"function": function, "arguments": arguments, "keywords": keywords}
        token = _launching.set(None if keywords.get("warmup") else launch)
        try:
            return original(function, *arguments, **keywords)
        finally:
            _launching.reset(token)

    @around(JITFunction, "_do_compile")
    def do_compile(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if launch := _launching.get():
            launch["types"] = keywords["signature"] if "signature" in keywords else arguments[2]
        return original(*arguments, **keywords)

    @around(backends[_target().backend.vendor.lower()].compiler, "add_stages")
    def add_stages(original: Callable[..., Any], backend: Any, stages: Any, options: Any, *rest: Any) -> None:
        from ttlit.capture.compiles import Compilation, Pending

        original(backend, stages, options, *rest)
        launch = _launching.get()
        pending = Pending(**launch, grid=launch["keywords"].get("grid")) if launch else None
        compilation = Compilation(_recorder(), backend, options, pending)
        for stage, make in stages.items():
            stages[stage] = functools.partial(compilation.run_stage, stage, make)


def _watch_launches() -> None:
    from triton.compiler.compiler import CompiledKernel

    @around(CompiledKernel, "_init_handles")
    def load(original: Callable[..., Any], kernel: Any) -> None:
        original(kernel)
        if (
            not isinstance(kernel._run, _Launcher)
            and kernel.metadata.target.backend == _target().backend.name
        ):
            kernel._run = _Launcher(kernel)


class _Launcher:
    """Stands in for a compiled kernel's launcher, which every way of launching goes through."""

    def __init__(self, kernel: Any) -> None:
        from ttlit.capture.code import Compiled

        self._launcher, self._compiled = kernel._run, Compiled(kernel, _plan().stage)

    def __getattr__(self, name: str) -> Any:
        if name == "_launcher":  # while being copied
            raise AttributeError(name)
        return getattr(self._launcher, name)

    def __call__(self, *arguments: Any) -> None:
        x, y, z, stream, _function, _packed, description, on_enter, on_exit, *values = arguments
        recorder, is_trial = _recorder(), _is_tuning.get() and not _plan().every_config
        launch = functools.partial(self._launcher, *arguments)
        if not _plan().emulated_target:
            recorder.launch_on_gpu(self._compiled, values, (x, y, z), stream, launch, is_trial)
            return
        launch()
        if on_enter:
            on_enter(description)
        recorder.launch_without_gpu(self._compiled, values, (x, y, z), is_trial)
        if on_exit:
            on_exit(description)
