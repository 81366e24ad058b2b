"""Autotuners and benchmarks. The emulator's speed says nothing of a GPU's, so all configs tie.

The first that works is therefore the one that is taken, and unless every config is wanted, the last tried.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ttlit.base.patching import around
from ttlit.base.targets import Target
from ttlit.capture.plan import Plan

_MILLISECONDS = 1.0


def run_once(
    fn: Callable[[], None], *_: Any, quantiles: Sequence[float] | None = None, **options: Any
) -> float | list[float]:
    """As `triton.testing.do_bench`."""
    fn()
    if quantiles and len(quantiles) > 1:
        return [_MILLISECONDS] * len(quantiles)
    return [_MILLISECONDS] if options.get("return_mode") == "all" else _MILLISECONDS


def for_triton(plan: Plan) -> None:
    import triton.testing
    from triton.runtime.autotuner import Autotuner

    triton.testing.do_bench = triton.testing.do_bench_cudagraph = run_once
    Autotuner.check_disk_cache = _tune_without_cache
    if not plan.every_config:
        around(Autotuner, "_bench")(_bench_until_one_works)


def _tune_without_cache(tuner: Any, key: Any, configs: Any, tune: Callable[[], None]) -> bool:
    """A later run on a GPU must not find these choices."""
    tune()
    return False


class _Settled(dict[str, Any]):
    """The arguments of a launch for which a config has worked. A tuner replaces them at each launch."""


def _bench_until_one_works(bench: Callable[..., Any], tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if isinstance(tuner.nargs, _Settled):
        return [math.inf] * 3
    times = bench(tuner, *arguments, **keywords)
    if math.isfinite(times[0] if isinstance(times, Sequence) else times):
        tuner.nargs = _Settled(tuner.nargs)
    return times


def for_inductor(plan: Plan, target: Target, heuristics: Any) -> None:
    from torch._inductor import config
    from torch._inductor.runtime.benchmarking import benchmarker

    benchmarker.benchmark_gpu = run_once  # type: ignore[assignment, method-assign]
    if plan.every_config:
        return
    config.dynamic_scale_rblock = False  # which adds a config once the first is compiled

    @around(heuristics.CachingAutotuner, "_precompile_worker")
    def compile_first(compile_all: Callable[[Any], None], tuner: Any) -> None:
        configs = tuner.configs
        if not tuner.compile_results and configs:
            tuner.configs = configs[:1]
            with suppress(heuristics.NoTritonConfigsError):
                compile_all(tuner)
                if tuner.compile_results[0].kernel.metadata.shared <= target.shared_bytes:
                    return
            tuner.configs, tuner.compile_results = configs, []
        compile_all(tuner)


def for_templates(plan: Plan, selection: Any) -> None:
    """Under `max-autotune`, torch's own operator would tie with Inductor's Triton templates, and win."""

    def only_triton(choices: list[Any]) -> list[Any]:
        templates = [choice for choice in choices if isinstance(choice, selection.TritonTemplateCaller)]
        return (templates if plan.every_config else templates[:1]) or choices[:1]

    selection.add_preprocessing_fn(only_triton)
