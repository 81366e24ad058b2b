"""The jobs of a compile worker."""

from __future__ import annotations

import functools
import os
import re
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.compiler import compiler

from ttlit.base.errors import BadTest, Problem
from ttlit.base.targets import TARGETS
from ttlit.compiler import signature
from ttlit.compiler.inside import options, patching, stepwise
from ttlit.compiler.inside.contexts import backend_for, new_context
from ttlit.compiler.model import SOURCE_STEM, Kernel, Request, Signature, Stopped, launch_facts
from ttlit.ir import respell, scanner
from ttlit.workers import job


def preload() -> None:
    """Pays for asking each ptxas its version before workers are forked."""
    warnings.filterwarnings("ignore", message="TRITON_DEFAULT_FP_FUSION")
    # Triton would hash its whole library. The salt in each file's text already says when that changes.
    for owner in (compiler, triton.runtime.cache):
        if hasattr(owner, "triton_key"):
            owner.triton_key = lambda: "ttlit"
    _knobs()
    for target in ("sm_80", "sm_90", "sm_100"):
        with suppress(Exception):  # a compile for that target will say what is wrong
            backend = backend_for(TARGETS[target])
            backend.hash()
            backend.parse_options({}).hash()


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
        self.module: Any = None
        self.ran = False
        self.started = time.perf_counter()

    def parse(self, real: Callable[..., Any], path: str, context: Any) -> Any:
        module = real(path, context)
        if self.signature is None:
            self.module = module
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

    @contextmanager
    def watching(self, backend: type, *, step: bool) -> Iterator[None]:
        parse, add_stages = ir.parse_mlir_module, backend.add_stages  # type: ignore[attr-defined]
        with ExitStack() as patches:
            patches.enter_context(
                patching.attribute(ir, "parse_mlir_module", lambda *a: self.parse(parse, *a))
            )
            patches.enter_context(
                patching.attribute(backend, "add_stages", lambda *a: self.add_stages(add_stages, *a))
            )
            if step:
                patches.enter_context(stepwise.stepping(self.stepper))
                patches.enter_context(patching.variable("TRITON_ALWAYS_COMPILE", "1"))
            yield


def compile_unguarded(request: Request, salt: str, step: bool) -> Kernel | Stopped | respell.Untranslatable:
    """A fault whose signal is blocked kills the process, whichever handler MLIR has installed."""
    job.retire()
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE})
    return compile_ir(request, salt, step)


def compile_ir(request: Request, salt: str, step: bool) -> Kernel | Stopped | respell.Untranslatable:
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
        with compilation.watching(type(backend), step=step):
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
