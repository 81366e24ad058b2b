"""Run a Python program unchanged, and write each distinct Triton or Gluon launch as a test.

With no GPU, launches are compiled for --target and run in the emulator, or for AMD as interpreted TTGIR.
The exit status is the program's.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib.metadata
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from ttlit import capture
from ttlit.base.errors import BadTest, CannotJudge, NotApplicable
from ttlit.base.targets import CUDA, DEFAULT_TARGET, Target, parse_target
from ttlit.base.waivers import WAIVABLE
from ttlit.capture.ledger import Totals, totals
from ttlit.capture.plan import STAGES, Plan
from ttlit.compiler.releases import find_triton
from ttlit.devices.cuda.device import Cuda
from ttlit.devices.cuda.gpus import find_gpus
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.registry import AUTO, DEVICES
from ttlit.running.flags import add_exact_mma_flag, add_timeout_flag, at_least
from ttlit.running.host import Host
from ttlit.running.result import count, printable
from ttlit.workers.session import session_folder
from ttlit.workers.wire import SESSION_VARIABLE

_OLDEST_TRITON = (3, 6)
_OLDEST_TORCH = (2, 9)  # that lets a kernel call the one that it overrides
_LISTED = 20
_SET_PARENT_DEATH_SIGNAL = 1


def _size(text: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMG]?)(?:i?B)?", text, re.I)
    if not found:
        raise argparse.ArgumentTypeError(f"`{text}` is not a size such as 4096, 500K, 64M or 1G")
    return int(float(found[1]) * 1024 ** " KMG".index(found[2].upper() or " "))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "ttlit capture -o DIR [FLAGS] (SCRIPT | -m MODULE) [ARGS]"
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="where the tests go")
    add(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, such as pytest, with its arguments"
    )
    add("script", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the program, then its arguments")
    add(
        "--device",
        choices=(AUTO, *(name for name, kind in DEVICES.items() if kind.runs_passes)),
        default=AUTO,
        help="auto: the GPU if it is of the target, or else the emulator, or for AMD ttgir",
    )
    add(
        "--target", type=parse_target, metavar="sm_90", help="the architecture (default: the GPU's, or sm_90)"
    )
    add("--triton", metavar="VERSION|DIR", help="use that release, or the `triton` package in that folder")
    add(
        "--stage",
        choices=STAGES,
        default="ttir",
        help="the IR to write; source is before any pass (default: ttir, or ttgir for Gluon)",
    )
    add(
        "-k",
        "--kernel",
        dest="kernels",
        action="append",
        default=[],
        metavar="PATTERN",
        help="only kernels of this name; * and ? are wildcards; may be repeated",
    )
    add("--max-tests", type=at_least(0), default=100, metavar="N", help="0 keeps only failures (default 100)")
    add("--max-per-kernel", type=at_least(0), metavar="N", help="at most N tests of each kernel name")
    add("--max-size", type=_size, default="256M", metavar="SIZE", help="of a launch's buffers (default 256M)")
    add("--every-config", action="store_true", help="keep each config that an autotuner tries")
    add(
        "--expect",
        choices=("interpreted", "observed"),
        default="interpreted",
        help="what the IR means, where the interpreter can judge (the default); or what the launch gave",
    )
    add(
        "--validate",
        action="store_true",
        help="hold every launch to what its IR means; wrong numbers raise an error in the program",
    )
    add("--require-launch", action="store_true", help="exit 1 if the program ends well, but ran no kernel")
    add_timeout_flag(parser, "seconds after which a launch counts as hung")
    add("--allow", choices=WAIVABLE, action="append", default=[], help="emulator: waive this kind of check")
    add_exact_mma_flag(parser)
    add(
        "--sms",
        type=at_least(1),
        metavar="N",
        help="emulator: the SMs that the program is told of (default: a real card's, as 132 for sm_90)",
    )
    add(
        "--no-pretend",
        dest="pretend",
        action="store_false",
        help='emulator: leave torch as it is, so that only "cpu" tensors exist',
    )


def main(arguments: argparse.Namespace) -> int:
    command = [sys.executable, *_program(arguments)]
    triton = find_triton(arguments.triton)
    if triton.version_numbers < _OLDEST_TRITON:
        raise CannotJudge(f"capture needs Triton 3.6 or later, not {triton.version}; try --triton 3.6.0")
    device, target = _device(arguments.device, arguments.target)
    if target:
        triton.require_target(target)
        if arguments.pretend and Version(importlib.metadata.version("torch")).release < _OLDEST_TORCH:
            raise CannotJudge("to stand in for a GPU, capture needs torch 2.9 or later; or use --no-pretend")
    output: Path = arguments.output
    try:
        output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()
    except OSError as error:
        raise BadTest(f"cannot write in {output}: {error.strerror}; give -o another folder") from None

    with tempfile.TemporaryDirectory(dir=session_folder()) as ledger:
        plan = Plan(
            output=str(output.absolute()),
            ledger=ledger,
            emulated_target=target.name if target else None,
            device=device,
            pretend_cuda=arguments.pretend,
            sms=arguments.sms or (target or DEFAULT_TARGET).sms,
            stage=arguments.stage,
            kernels=arguments.kernels,
            max_tests=arguments.max_tests,
            max_per_kernel=arguments.max_per_kernel,
            max_bytes=arguments.max_size,
            every_config=arguments.every_config,
            timeout=arguments.timeout,
            exact_mma=arguments.exact_mma,
            allow=arguments.allow,
            interprets=arguments.expect == "interpreted",
            validates=arguments.validate,
        )
        status = _run(command, _environment(plan, [triton.package.parent] if triton.chosen else []))
        found = totals(Path(ledger))
    print(printable("\n".join(_summary(found, plan, output, status))), file=sys.stderr)
    if status == 0 and arguments.require_launch and not found.details("launched"):
        return 1
    return status if status >= 0 else 128 - status


def _program(arguments: argparse.Namespace) -> list[str]:
    if arguments.module:
        return ["-m", *arguments.module, *arguments.script]
    script: list[str] = arguments.script[arguments.script[:1] == ["--"] :]
    if not script:
        raise BadTest(
            "name the program: `ttlit capture -o DIR script.py` or `ttlit capture -o DIR -m pytest`"
        )
    if not os.path.exists(script[0]):
        hint = "leave out `python`" if script[0].startswith("python") else "for a module, use -m"
        raise BadTest(f"there is no file `{script[0]}`; {hint}")
    return script


def _device(choice: str, target: Target | None) -> tuple[str, Target | None]:
    """Its name, and the target that it stands in for, unless it is the GPU."""
    gpus = find_gpus() if choice in (AUTO, Cuda.name) else []
    gpus = [] if importlib.metadata.version("torch").endswith("+cpu") else gpus
    if gpus and (target is None or target.name == gpus[0].target):
        return Cuda.name, None
    if choice == Cuda.name:
        raise NotApplicable(
            f"torch has no {f'{target} ' if target else ''}GPU here; `--device auto` needs none"
        )
    target = target or DEFAULT_TARGET
    if choice == AUTO and target.backend == CUDA:
        choice = Emulator.name
    return Host(choice).device_for(target).name, target


def _environment(plan: Plan, packages: list[Path]) -> dict[str, str]:
    paths = [Path(capture.__file__).with_name("boot"), *packages, os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        **plan.to_environment(),
        SESSION_VARIABLE: str(session_folder()),
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths))),
        "TRITON_STORE_BINARY_ONLY": "0",
        # Inductor's own launcher goes around Triton's, and its compile workers would hide a crash.
        "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    if plan.emulated_target:
        environment |= {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
        # Tensors of a GPU's size come and go, and with small pages the faults cost more than the arithmetic.
        environment.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    return environment


def _run(command: list[str], environment: dict[str, str]) -> int:
    library = ctypes.CDLL(None)

    def end_with_parent() -> None:
        library.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)

    program = subprocess.Popen(command, env=environment, preexec_fn=end_with_parent)

    def pass_on(number: int, _frame: object) -> None:
        with suppress(OSError):
            if number == signal.SIGINT and os.tcgetpgrp(2) == os.getpgrp():
                return  # the terminal has sent it to the program too
        program.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, pass_on)
    return program.wait()


def _summary(found: Totals, plan: Plan, output: Path, status: int) -> list[str]:
    kind = DEVICES[plan.device]
    device = f"{kind.place}, for {plan.emulated_target}" if plan.emulated_target else kind.place
    if not kind.runs_lowered_code:
        device += "; the machine code was not run"
    lines = [f"ttlit capture: wrote {count(len(found.tests), 'test')} in {output}; launches ran {device}"]
    if status < 0:
        lines.append(f"  the program was ended by {signal.strsignal(-status) or f'signal {-status}'}")
    observed = [name for name, failure in found.tests.items() if not failure]
    for name in observed[:_LISTED]:
        gap = found.gaps.get(name)
        lines.append(f"  {output / name}" + (f" (expects observed values: {gap})" if gap else ""))
    if len(observed) > _LISTED:
        lines.append(f"  and {len(observed) - _LISTED} more")
    lines += [f"  {output / name}: {failure}" for name, failure in found.tests.items() if failure]

    by_reason: dict[str, dict[str, int]] = defaultdict(dict)
    for (reason, kernel), launches in found.left_out.items():
        by_reason[reason][kernel] = launches
    for reason, kernels in by_reason.items():
        names = ", ".join([*[*kernels][:3], "..."] if len(kernels) > 3 else kernels)
        total = sum(kernels.values())
        lines.append(f"  left out {total} launch{'' if total == 1 else 'es'} of {names}, because {reason}")
    if plan.validates:
        lines += _validation(found)
    if not found.details("launched"):
        lines += _no_launch(plan)
    return lines


def _validation(found: Totals) -> list[str]:
    judged, gaps = found.details("validated").total(), found.details("not validated")
    lines = [f"  launches held to what their IR means: {judged} of {judged + gaps.total()}"]
    return lines + [f"    not {n} of {gap}" for gap, n in gaps.most_common(_LISTED)]


def _no_launch(plan: Plan) -> list[str]:
    if os.environ.get("TRITON_INTERPRET", "0") != "0":
        hint = "TRITON_INTERPRET is set, so nothing was compiled; unset it"
    else:
        hint = "whatever it passed says nothing of its kernels; --require-launch makes this a failure"
    matching = " that --kernel matches" if plan.kernels else ""
    return [f"ttlit capture: WARNING: the program launched no kernel{matching}", f"  {hint}"]
