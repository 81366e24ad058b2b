"""The jobs of a compile worker."""

from __future__ import annotations

import functools
import os
import re
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import triton
from triton.compiler import compiler

from ttlit.base import patching
from ttlit.base.errors import BadTest, Problem
from ttlit.compiler import signature
from ttlit.compiler.inside import options, stepwise
from ttlit.compiler.inside.contexts import backend_for, ir, new_context
from ttlit.compiler.model import SOURCE_STEM, Kernel, Request, Signature, Stopped, launch_facts
from ttlit.ir import respell, scanner
from ttlit.workers import job

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
_ALWAYS_COMPILE = os.environ.get("TRITON_ALWAYS_COMPILE", "0")


def preload() -> None:
    warnings.filterwarnings("ignore", message="TRITON_DEFAULT_FP_FUSION")
    # Triton would take a second to hash its library. The salt in each file already says when that changes.
    for owner in (compiler, triton.runtime.cache):
        if hasattr(owner, "triton_key"):
            owner.triton_key = lambda: "ttlit"
    _knobs()


@functools.cache
def _knobs() -> str:
    """The variables that Triton's Python names. Its own cache key has only those that its C++ reads."""
    package = Path(triton.__file__).parent
    sources = [*package.glob("knobs.py"), *package.glob("backends/nvidia/*.py")]
    named = {
        name for path in sources for name in re.findall(r"""["']([A-Z][A-Z0-9_]+)["']""", path.read_text())
    }
    return "".join(f" {name}={os.environ[name]!r}" for name in sorted(named & set(os.environ)))


def prepare() -> None:
    os.chdir(tempfile.mkdtemp())


def _parse_here(text: str) -> str | None:
    path = f"{SOURCE_STEM}.ttir"
    Path(path).write_text(text)
    job.take_output()
    context = new_context()
    try:
        ir.parse_mlir_module(path, context)
    except RuntimeError:
        return job.take_output() or "the parser stopped with no message"
    return None


def parse_error(text: str) -> str | None:
    """This Triton's complaint about the text, if any. Forked, because some releases abort on an error."""
    pid = os.fork()
    if pid == 0:
        try:
            error = _parse_here(text)
            os.write(2, (error or "").encode())
            os._exit(bool(error))
        finally:
            os._exit(1)
    status = os.waitpid(pid, 0)[1]
    log = job.take_output()
    return (log or "the parser stopped with no message") if status else None


def translate(text: str, guarded: bool) -> respell.Respelled | respell.Untranslatable:
    return respell.adapt(text, parse_error if guarded else _parse_here)


def _needs_gluon_passes(request: Request) -> bool:
    """Whether this Triton has Gluon's passes, but does not know `.glir` files."""
    return request.stage == "glir" and "glir" not in compiler.IRSource.__init__.__code__.co_consts


class _Compilation:
    """Watches one call of `triton.compile` from the inside."""

    def __init__(self, request: Request, text: str) -> None:
        self.request = request
        self.text = text
        self.stepper = stepwise.Stepper(request)
        self.signature: Signature | None = None
        self.ran = False
        self.started = time.perf_counter()

    def parse(self, real: Callable[..., Any], path: str, context: Any) -> Any:
        module = real(path, context)
        if self.signature is None:
            self.signature = signature.the_kernel(scanner.without_locations(str(module)), self.text)
            options.check_module(self.request)
            job.report(("parsed", self.signature))
        return module

    def add_stages(self, real: Callable[..., None], backend: Any, stages: dict[str, Any], *rest: Any) -> None:
        real(backend, stages, *rest)
        if _needs_gluon_passes(self.request):
            gluon: dict[str, Any] = {}
            real(backend, gluon, rest[0], compiler.Language.GLUON)
            # Triton skips the stage that is named after the file, so this one goes in after it.
            later = {name: stages.pop(name) for name in list(stages) if name not in ("ttir", "ttgir")}
            stages |= {"resolved": gluon["ttgir"], **later}
        for name, make in stages.items():
            stages[name] = functools.partial(self._stage, name, make)
        if self.request.frontend_passes:
            front, middle = stages["ttir"], stages["ttgir"]
            stages["ttgir"] = lambda module, metadata: middle(front(module, metadata), metadata)

    def _stage(self, name: str, make: Callable[..., Any], source: Any, metadata: dict[str, Any]) -> Any:
        self.ran = True
        self.stepper.stage = "ttgir" if name == "resolved" else name
        job.report(("stage", self.stepper.stage))
        if (
            name == "llir"
            and "tensordesc_meta" not in metadata
            and hasattr(source, "get_tensordesc_metadata")
        ):
            metadata["tensordesc_meta"] = source.get_tensordesc_metadata()  # left out for a .ttgir file
        made = make(source, metadata)
        metadata["ttlit_seconds"] = time.perf_counter() - self.started  # so that the cache remembers it
        return made


def compile_ir(
    request: Request, salt: str, step: bool, fatal_signals: bool
) -> Kernel | Stopped | respell.Untranslatable:
    if fatal_signals:
        # A fault whose signal is blocked kills the process, whichever handler MLIR has installed.
        job.retire()
        signal.pthread_sigmask(signal.SIG_BLOCK, _FAULTS)
    os.environ["TRITON_ALWAYS_COMPILE"] = "1" if step else _ALWAYS_COMPILE
    backend = backend_for(request.target)
    options.check_options(request, backend)
    if request.stage == "glir" and not hasattr(backend, "gluon_to_ttgir"):
        raise BadTest(f"Triton {triton.__version__} does not compile .glir files; use 3.6 or later", 1)
    reconciled = respell.reconcile(request.ir, parse_error) if request.respell else None
    if isinstance(reconciled, respell.Untranslatable):
        return reconciled
    text = reconciled.text if reconciled else request.ir

    # Triton's cache key is made from the text, and knows nothing of these choices.
    choices = (request.stage, request.frontend_passes, sorted(request.skip_passes), salt + _knobs())
    path = f"{SOURCE_STEM}.{'ttgir' if _needs_gluon_passes(request) else request.stage}"
    Path(path).write_text(f"{text}\n// {choices!r}\n")
    compilation = _Compilation(request, text)
    job.report(("stage", "parse"))
    try:
        with (
            patching.wrapped(ir, "parse_mlir_module", compilation.parse),
            patching.wrapped(type(backend), "add_stages", compilation.add_stages),
            stepwise.stepping(compilation.stepper) if step else nullcontext(),
        ):
            compiled = triton.compile(path, target=backend.target, options=dict(request.options))
        stages = {name: text for name, text in compiled.asm.items() if isinstance(text, str)}
        if "resolved" in stages:
            stages["glir"], stages["ttgir"] = stages["ttgir"], stages.pop("resolved")
        if request.want_sass:
            job.report(("stage", "sass"))
            stages["sass"] = compiled.asm["sass"]
    except Problem:
        raise
    except Exception as error:
        if compilation.ran:
            job.retire()  # MLIR recovers from a signal by jumping out of the pass
        return Stopped(f"{type(error).__name__}: {error}", job.take_output())

    assert compilation.signature
    facts = compiled.metadata._asdict()
    return Kernel(
        signature=compilation.signature,
        entry=facts["name"],
        stages=stages,
        cubin=compiled.asm["cubin"],
        triton=triton.__version__,
        **launch_facts(facts),
        passes=tuple(compilation.stepper.passes),
        respelled=reconciled.changes if reconciled else (),
        log=job.take_output(),
        cached=not compilation.ran,
        seconds=facts.get("ttlit_seconds", 0.0),
    )
