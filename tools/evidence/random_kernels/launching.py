"""From a test file to its launch, by the way that `ttlit run` takes."""

from __future__ import annotations

from pathlib import Path

from ttlit.launch.ptx_launch import PtxLaunch

_COMPILE_SECONDS = 15  # most take under one, but a compiler can hang on a random kernel


def launch_of(path: Path) -> PtxLaunch:
    # These import torch, which emulating a recording does not need.
    from ttlit.header.parse import read_test
    from ttlit.header.scope import Scope
    from ttlit.header.variants import list_cases
    from ttlit.launch.abi import lower
    from ttlit.running.options import Options
    from ttlit.running.run import compile_request, host_for
    from ttlit.running.trial import Trial

    options = Options(device="emu", save=True, timeout=_COMPILE_SECONDS)
    host = host_for(options)
    (case,) = list_cases(read_test(path), host)
    scope = Scope(case, host, options.seed)
    kernel = host.compiler.compile(compile_request(scope, options), options.timeout)
    trial = Trial(scope, options)
    return lower(trial.launch(kernel, trial.initial_contents()))
