"""Sets up a suite. Runs in lit's main process."""

from __future__ import annotations

import atexit
import os
import re
import shutil
import sys
import sysconfig
from collections import Counter
from dataclasses import replace
from typing import Any

from ttlit.authoring.lit_updater import update_failed_test
from ttlit.base.errors import Problem, did_you_mean
from ttlit.devices.interpreter.device import TtgirInterpreter
from ttlit.devices.registry import DEVICES, NONE
from ttlit.header.parse import SUFFIXES
from ttlit.lit import format
from ttlit.lit.others import Others
from ttlit.running import flags
from ttlit.running.flags import Parser
from ttlit.running.host import Host
from ttlit.verdict.check_lines import llvm_binary
from ttlit.workers.session import session_folder, share_session
from ttlit.workers.wire import REPORT_VARIABLE, SESSION_VARIABLE

_FLAG_PARAMS = ("device", "target", "triton", "filecheck", "seed", "repeat", "timeout", "schedule", "ptxas")
_SWITCH_PARAMS = {"warm": "on", "respell": "on", "exact-mma": "off", "strict": "off", "validate": "off"}
_SWITCH_PARAMS |= {"retarget": "off"}
_LIT_PARAMS = ("output_limit", "use_normalized_slashes", "config_map")
# lit drops all but a few variables. These choose the GPU, tune the compiler, or let pip fetch a release.
_KEPT_VARIABLES = (
    *("CUDA_", "NV", "TRITON_", "MLIR_", "LLVM_", "PTXAS_", "DISABLE_", "ALLOW_LHS_", "USE_IR_LOC"),
    *("TTLIT_", "PYTHON", "XDG_", "LANG", "LC_", "OPENBLAS_", "PIP_", "UV_", "SSL_", "REQUESTS_CA"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
)
_MACHINE_TROUBLE = re.compile(r"--param device=\w+ can launch no test.*|(?<=note: ).*; so this runs .*")


def configure(config: Any, lit_config: Any) -> None:
    """Makes `config` a suite of ttlit tests, in which each variant is a test."""
    if config.name == "<unnamed>":
        config.name = "ttlit"
    earlier, before = config.test_format, dict(config.environment)
    is_again = isinstance(earlier, format.TtlitFormat)  # as in a lit.local.cfg
    others = earlier.others if is_again else Others(earlier, tuple(config.suffixes))
    config.suffixes = list(dict.fromkeys([*config.suffixes, *SUFFIXES]))
    config.excludes = {*config.excludes, ".venv", *(() if others.format else ["Inputs"])}

    environment = config.environment
    environment.update({k: v for k, v in os.environ.items() if k.upper().startswith(_KEPT_VARIABLES)})
    environment.pop(REPORT_VARIABLE, None)
    if "PYTHONPATH" in environment:  # each test runs in its own folder
        environment["PYTHONPATH"] = os.pathsep.join(
            map(os.path.abspath, environment["PYTHONPATH"].split(os.pathsep))
        )
    for name in [name for name in environment if name.startswith(("TRITON_", "TTLIT_"))]:
        if environment[name] and name.endswith(("DIR", "HOME", "PATH", "CACHE")):
            environment[name] = os.path.abspath(environment[name])
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), environment["PATH"]])

    try:
        settings = _settings(lit_config, environment, is_guest=bool(others.format))
        share_session()
        if settings.warm:
            environment[SESSION_VARIABLE] = str(session_folder())
        else:
            environment.pop(SESSION_VARIABLE, None)
    except Problem as problem:
        lit_config.fatal(f"ttlit: {problem}")
    config.test_format = format.TtlitFormat(settings, others.after_change(before, environment))
    lit_config.test_updaters = list(dict.fromkeys([*lit_config.test_updaters, update_failed_test]))
    atexit.unregister(_finish)
    atexit.register(_finish, os.getpid())


def _settings(lit_config: Any, environment: dict[str, str], *, is_guest: bool) -> format.Settings:
    params = dict(lit_config.params)
    for name in set(params) - {*_FLAG_PARAMS, *_SWITCH_PARAMS, *_LIT_PARAMS}:
        # A suite may have parameters of its own, so only a near miss is refused.
        if hint := did_you_mean(name, [*_FLAG_PARAMS, *_SWITCH_PARAMS]):
            (lit_config.warning if is_guest else lit_config.fatal)(f"ttlit: unknown --param `{name}`{hint}")
    switches: dict[str, Any] = {}
    for name in _SWITCH_PARAMS:
        if params.get(name, "on") not in ("on", "off"):
            lit_config.fatal(f"ttlit: write --param {name}=on or --param {name}=off")
        switches[name.replace("-", "_")] = params.get(name, _SWITCH_PARAMS[name]) == "on"
    if os.path.isdir(os.path.expanduser(params.get("triton", ""))):
        params["triton"] = os.path.abspath(os.path.expanduser(params["triton"]))

    parser = Parser(prog="ttlit run")
    flags.add_run_flags(parser)
    arguments = parser.parse_args([f"--{name}={params[name]}" for name in _FLAG_PARAMS if name in params])
    is_warm, arguments.retarget = switches.pop("warm"), switches.pop("retarget")
    options = replace(flags.options_from(arguments), **switches)
    triton = Host(options.device, options.triton, environment).triton
    own_flags = " ".join([*sys.argv, os.environ.get("LIT_OPTS", "")])
    of_suite = (
        is_guest and options.filecheck == "auto" and shutil.which("FileCheck", path=environment["PATH"])
    )
    return format.Settings(
        options,
        arguments.target,
        arguments.retarget,
        llvm_binary(options.filecheck, triton) or of_suite or None,
        is_warm,
        sharded="--num-shards" in own_flags or "LIT_NUM_SHARDS" in os.environ,
        only_failed="--filter-failed" in own_flags,
    )


def places_in_words(places: Counter[str]) -> str:
    first, *others = (kind for kind in DEVICES.values() if kind.runs_lowered_code or places[kind.name])
    counts = [f"{places[first.name]} variants ran {first.place}"]
    for kind in others:
        caveat = " (no machine code was run)" if kind is TtgirInterpreter else ""
        counts.append(f"{places[kind.name]} {kind.place}{caveat}")
    return f"ttlit: {', '.join(counts)}, {places[NONE]} were only compiled"


def _finish(main_pid: int) -> None:
    if os.getpid() != main_pid:
        return
    tests = [test for test in format.discovered if test.result]
    if not tests:
        return
    places = Counter(
        test.result.metrics["device"].todata() for test in tests if "device" in test.result.metrics
    )
    print(f"\n{places_in_words(places)}")
    # Without -v, lit shows nothing of what a test printed.
    for trouble in dict.fromkeys(
        line for test in tests for line in _MACHINE_TROUBLE.findall(test.result.output)
    ):
        print(f"ttlit: {trouble}")
