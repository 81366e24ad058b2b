"""Warm workers that have torch imported, and run cases or any other job."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from typing import Any

from ttlit.base.errors import CannotJudge, Problem
from ttlit.header import features
from ttlit.header.model import Case
from ttlit.header.scope import Scope
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.result import Finding, Result
from ttlit.running.run import compile_all, compile_requests, host_for, rerun_command, run_case
from ttlit.workers import job, wire
from ttlit.workers.service import Service, WorkerDied, stable_environment
from ttlit.workers.session import session_folder

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_AHEAD_TIMEOUT = 20
_PRELOADED = (
    "ttlit.running.trial",
    "ttlit.running.flags",
    "ttlit.launch.abi",
    "ttlit.devices.emulator.reruns",
    "ttlit.devices.interpreter.launching",
    "ttlit.ir.reader",
    "ttlit.ir.respell",
    "ttlit.verdict.python_filecheck",
    "elftools.elf.elffile",
)


def runner_service(environment: Mapping[str, str] | None = None) -> Service:
    variables = stable_environment(environment)
    return Service(wire.runner_name(variables), f"{__name__}:preload", variables | _ONE_THREAD)


def preload() -> None:
    """All that a run imports only when it needs it."""
    for module in _PRELOADED:
        with suppress(ImportError):  # the run that needs it says so
            importlib.import_module(module)


@contextmanager
def as_caller(environment: Mapping[str, str], folder: str) -> Iterator[None]:
    """Every job sets all of this, so nothing is left over from the job before."""
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir("/")


def call(
    environment: Mapping[str, str], folder: str, function: job.Function, arguments: Sequence[Any]
) -> Any:
    with as_caller(environment, folder):
        return job.resolve(function)(*arguments)


def in_worker(function: job.Function, *arguments: Any) -> Any:
    """Calls the function in a warm worker, with this process's environment and working folder."""
    environment = {**os.environ, wire.SESSION_VARIABLE: str(session_folder())}
    return runner_service().submit(call, environment, os.getcwd(), function, arguments).result()


def run_isolated(case: Case, options: Options, ask: Callable[..., Any] = in_worker) -> Result:
    """Like `run_case`, but warm, and safe to call from many threads."""
    try:
        result: Result = ask(run_case, case, options)
        return result
    except WorkerDied as death:
        problem: Problem = CannotJudge(
            f"the worker that ran this variant died of {death}\n{death.output[-2000:]}"
        )
    except Problem as other:
        problem = other
    return Result(str(case.file.path), case.label, (Finding.of(problem),), rerun=rerun_command(case, options))


def compile_ahead(cases: Iterable[Case], options: Options, host: Host, runner: Service) -> None:
    """Fills Triton's cache while the workers still import torch. The real run reports any problem."""
    for case in cases:
        if runner.is_ready():
            return
        with suppress(Problem):
            scope = Scope(case, host, options.seed)
            if not features.obstacle(scope):
                host.require_device(case.target)
                timeout = min(options.timeout, _AHEAD_TIMEOUT)
                compile_all(host, compile_requests(scope, options), timeout, locate=False)


def run_many(
    cases: Sequence[Case], options: Options, jobs: int, on_result: Callable[[Result], None] = lambda _: None
) -> list[Result]:
    """Results in the order of `cases`. `on_result` gets each as it finishes."""
    host, runner = host_for(options), runner_service()
    runner.start()
    host.warm_up(jobs)
    pool = ThreadPoolExecutor(jobs)
    try:
        upcoming = iter(cases)  # shared, so that each is compiled ahead once
        for _ in range(0 if options.trace or options.skip_passes else jobs):
            pool.submit(compile_ahead, upcoming, options, host, runner)
        futures = [pool.submit(run_isolated, case, options) for case in cases]
        for future in as_completed(futures):
            on_result(future.result())
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=sys.exc_info()[0] is None, cancel_futures=True)
