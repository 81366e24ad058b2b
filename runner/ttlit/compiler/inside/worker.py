"""The jobs of a compile worker."""

from __future__ import annotations

import functools
import os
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
from ttlit.base.errors import BadTest, CannotJudge, Problem
from ttlit.compiler import signature, trouble
from ttlit.compiler.inside import cache, knobs, options, stepwise, toolchain
from ttlit.compiler.inside.contexts import backend_for, ir, new_context
from ttlit.compiler.model import SOURCE_STEM, GivenUp, Kernel, Request, Signature, Stop, Stopped, launch_facts
from ttlit.ir import respell, scanner
from ttlit.workers import job

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}


def preload() -> None:
    warnings.filterwarnings("ignore", message="TRITON_DEFAULT_FP_FUSION")
    # Triton would take a second to hash its library. The salt in each file already says when that changes.
    for owner in (compiler, triton.runtime.cache):
        if hasattr(owner, "triton_key"):
            owner.triton_key = lambda: "ttlit"
    knobs.for_cache_key()
    toolchain.warm_up()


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
    trouble.require_own_death(os.waitstatus_to_exitcode(status), "the parser")
    log = job.take_output()
    return (log or "the parser stopped with no message") if status else None


def translate(text: str, guarded: bool) -> respell.Respelled | respell.Untranslatable:
    return respell.adapt(text, parse_error if guarded else _parse_here)


def _needs_gluon_passes(request: Request) -> bool:
    """Whether this Triton has Gluon's passes, but does not know `.glir` files."""
    return request.stage == "glir" and "glir" not in compiler.IRSource.__init__.__code__.co_consts


class _Compilation:
    """Watches one call of `triton.compile` from the inside."""

    def __init__(self, request: Request, text: str, *, steps: bool) -> None:
        self.steps = steps  # through every stage, one pass at a time
        self.request = request
        self.text = text
        self.stepper = stepwise.Stepper(request)
        self.signature: Signature | None = None
        self.ran = False
        self.texts: dict[str, str] = {}  # of the stages that Triton was told not to keep
        self.started = time.perf_counter()

    def run(self, path: str, backend: Any, chosen: dict[str, Any]) -> Any:
        def compile_(*, afresh: bool) -> Any:
            with cache.write_only() if afresh else nullcontext():
                return triton.compile(path, target=backend.target, options=dict(chosen))

        with (
            patching.wrapped(ir, "parse_mlir_module", self.parse),
            patching.wrapped(type(backend), "add_stages", self.add_stages),
            knobs.instrumented(chosen),
            stepwise.stepping(self.stepper) if self.steps else nullcontext(),
        ):
            try:
                compiled = compile_(afresh=self.steps or knobs.forbid_the_cache())
                if not self.ran and cache.is_intact(compiled):
                    return compiled
            except Exception:
                if self.ran or not self.signature:
                    raise
                cache.require_usable()  # and if it is, the entry may be what could not be read
            if not self.ran:
                compiled = compile_(afresh=True)
        cache.seal(compiled)
        return compiled

    def parse(self, real: Callable[..., Any], path: str, context: Any) -> Any:
        module = real(path, context)
        if self.signature is None:
            found = signature.the_kernel(scanner.without_locations(str(module)), self.text)
            options.check_module(self.request)
            self.signature = found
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
        until = self.request.until
        stops_inside = until and until.pass_name and until.stage == self.stepper.stage
        with stepwise.stepping(self.stepper) if stops_inside and not self.steps else nullcontext():
            made = make(source, metadata)
        if until == Stop(name):
            raise GivenUp(str(made))
        if knobs.is_on("TRITON_STORE_BINARY_ONLY") and not isinstance(made, bytes):
            self.texts[name] = str(made)
        metadata["ttlit_seconds"] = time.perf_counter() - self.started  # so that the cache remembers it
        return made


def _disassemble(compiled: Any) -> str:
    if chosen := os.environ.get("TRITON_NVDISASM_PATH"):  # Triton leaves it to cuobjdump to find one
        os.environ["NVDISASM_PATH"] = os.path.dirname(chosen)
    try:
        return str(compiled.asm["sass"])
    except Exception as error:
        raise CannotJudge(f"cuobjdump and nvdisasm gave no SASS: {error}\n{job.take_output()}") from None


def compile_ir(
    request: Request, salt: str, step: bool, fatal_signals: bool
) -> Kernel | Stopped | respell.Untranslatable:
    if fatal_signals:
        # A fault whose signal is blocked kills the process, whichever handler MLIR has installed.
        job.retire()
        signal.pthread_sigmask(signal.SIG_BLOCK, _FAULTS)
    knobs.require_honoured(request)
    tools = toolchain.for_request(request)
    job.report(("toolchain", tools))
    backend, chosen = backend_for(request.target), knobs.options_for(request)
    options.check_options(request, backend)
    if request.stage == "glir" and not hasattr(backend, "gluon_to_ttgir"):
        raise BadTest(f"Triton {triton.__version__} does not compile .glir files; use 3.6 or later", 1)
    reconciled = respell.reconcile(request.ir, parse_error) if request.respell else None
    if isinstance(reconciled, respell.Untranslatable):
        return reconciled
    text = reconciled.text if reconciled else request.ir

    # Triton's cache key is made from the text, and knows nothing of these choices.
    choices = (
        request.stage,
        request.frontend_passes,
        sorted(request.skip_passes),
        salt + knobs.for_cache_key(),
    )
    path = f"{SOURCE_STEM}.{'ttgir' if _needs_gluon_passes(request) else request.stage}"
    Path(path).write_text(f"{text}\n// {choices!r}\n")
    compilation = _Compilation(request, text, steps=step)
    job.report(("stage", "parse"))
    try:
        compiled = compilation.run(path, backend, chosen)
    except (Problem, MemoryError):
        raise
    except OSError as error:
        raise CannotJudge(
            f"Triton cannot use a file or a tool: {error}; its cache is set by TRITON_CACHE_DIR, "
            "and its temporary files by TMPDIR"
        ) from None
    except Exception as error:
        if compilation.ran:
            job.retire()  # MLIR recovers from a signal by jumping out of the pass
        return Stopped(f"{type(error).__name__}: {error}", job.take_output())

    stages = {name: text for name, text in compiled.asm.items() if isinstance(text, str)} | compilation.texts
    if "resolved" in stages:
        stages["glir"], stages["ttgir"] = stages["ttgir"], stages.pop("resolved")
    if request.want_sass:
        job.report(("stage", "sass"))
        stages["sass"] = _disassemble(compiled)
    assert compilation.signature
    facts = compiled.metadata._asdict()
    return Kernel(
        signature=compilation.signature,
        entry=facts["name"],
        stages=stages,
        cubin=compiled.asm.get("cubin", b""),
        triton=triton.__version__,
        **launch_facts(facts),
        passes=tuple(compilation.stepper.passes),
        respelled=reconciled.changes if reconciled else (),
        toolchain=tools,
        log=toolchain.unused_ptxas(request, tools) + job.take_output(),
        cached=not compilation.ran,
        seconds=facts.get("ttlit_seconds", 0.0),
    )
