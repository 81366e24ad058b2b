"""Names the Triton and the tools that compile, and makes sure that they are those asked for."""

from __future__ import annotations

import functools
import inspect
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import triton
from triton.backends.nvidia import compiler as nvidia

from ttlit.base.errors import CannotJudge
from ttlit.base.targets import CUDA, DEFAULT_TARGET, TARGETS
from ttlit.compiler.inside.contexts import backend_for
from ttlit.compiler.model import Request, Toolchain
from ttlit.compiler.releases import is_release

PACKAGE = Path(triton.__file__).parent
_ASSEMBLERS = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
_DISASSEMBLERS = ("TRITON_CUOBJDUMP_PATH", "TRITON_NVDISASM_PATH")
_FILES = ("TRITON_LIBDEVICE_PATH", "LLVM_PASS_PLUGIN_PATH", "TRITON_PASS_PLUGIN_PATH", "TRITON_PLUGIN_PATHS")


def for_request(request: Request) -> Toolchain:
    # Triton would quietly take its own tool in place of one that does not run.
    tools = _ASSEMBLERS + (_DISASSEMBLERS if request.want_sass else ())
    for name in tools if request.target.backend == CUDA else ():
        if path := os.environ.get(name):
            _version(path, f"correct or unset {name}")
    for name in _FILES:
        for path in filter(None, os.environ.get(name, "").split(os.pathsep)):
            if not os.access(path, os.R_OK):
                raise CannotJudge(f"cannot read {path}; correct or unset {name}")
    if request.target.backend != CUDA:
        return Toolchain(triton.__version__, str(PACKAGE), _is_published())
    return _for_architecture(request.target.capability)


def warm_up() -> None:
    """Once for the service. Each crash costs a worker, and a new one would ask ptxas its version thrice."""
    for target in (DEFAULT_TARGET, TARGETS["sm_100"]):
        with suppress(Exception):  # the compile that needs it says what is wrong
            _for_architecture(target.capability)
            backend = backend_for(target)
            backend.hash()
            backend.parse_options({}).hash()


@functools.cache
def _is_published() -> bool:
    return is_release(PACKAGE, triton.__version__)


@functools.cache
def _for_architecture(architecture: int) -> Toolchain:
    fix = "reinstall Triton, or set TRITON_PTXAS_PATH and TRITON_PTXAS_BLACKWELL_PATH"
    try:
        tool = nvidia.get_ptxas(*[architecture][: len(inspect.signature(nvidia.get_ptxas).parameters)])
    except (RuntimeError, OSError) as error:
        raise CannotJudge(f"this Triton has no ptxas that runs: {error}; {fix}") from None
    path = tool[0] if isinstance(tool, tuple) else tool.path
    return Toolchain(triton.__version__, str(PACKAGE), _is_published(), path, _version(path, fix))


@functools.cache
def _version(tool: str, fix: str) -> str:
    try:
        done = subprocess.run(
            [tool, "--version"], capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise CannotJudge(f"cannot run {tool}: {error.strerror}; {fix}") from None
    found = re.search(r"release (\d+\.\d+)(?:, V([\d.]+))?", done.stdout + done.stderr)
    if done.returncode or not found:
        raise CannotJudge(f"`{tool} --version` names no CUDA release; {fix}")
    return found[2] or found[1]


def unused_ptxas(request: Request, toolchain: Toolchain) -> str:
    """A note, and no refusal: some images set this variable for every program."""
    chosen = os.environ.get("TRITON_PTXAS_PATH")
    if not chosen or not toolchain.ptxas.startswith(f"{PACKAGE}/") or chosen == toolchain.ptxas:
        return ""
    return (
        f"note: Triton {toolchain.version} does not use TRITON_PTXAS_PATH for {request.target}; "
        "set TRITON_PTXAS_BLACKWELL_PATH\n"
    )
