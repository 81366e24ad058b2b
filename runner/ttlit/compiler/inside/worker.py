"""The jobs of a compile worker."""

from __future__ import annotations

import hashlib
import os
import signal
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import triton
from triton.compiler import compiler

from ttlit.base.errors import BadTest, CannotJudge, Problem
from ttlit.compiler import diagnostics, edits, suitability, trouble
from ttlit.compiler.inside import chosen_passes, knobs, options, toolchain
from ttlit.compiler.inside.compilation import LATE_TTGIR, Compilation, needs_gluon_passes
from ttlit.compiler.inside.contexts import backend_for, ir, new_context
from ttlit.compiler.model import (
    SOURCE_STEM,
    Edit,
    Kernel,
    Request,
    Stopped,
    launch_facts,
)
from ttlit.ir import respell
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


def _parsable(edit: Edit, request: Request) -> Edit:
    try:
        suitability.require_own_syntax(edit.text, request.target)
    except BadTest as foreign:
        raise edits.refusal(edit, foreign.message, foreign.line) from None
    adapted = respell.adapt(edit.text, parse_error) if request.respell else None
    if isinstance(adapted, respell.Respelled):
        return replace(edit, text=adapted.text)
    if log := parse_error(edit.text):
        error = diagnostics.read(log).first_error
        message = f"Triton {triton.__version__} cannot parse the IR: {error.text if error else 'it aborts'}"
        raise edits.refusal(edit, message, error.line if error else None)
    return edit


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
    if request.edit and request.edit.stage == "ttgir":
        request = replace(request, edit=_parsable(request.edit, request))

    # Triton's cache key is made from the text, and knows nothing of these choices.
    choices = (
        request.stage,
        request.frontend_passes,
        sorted(request.skip_passes),
        list(map(str, request.passes)),
        request.edit and (request.edit.stage, hashlib.sha256(request.edit.text.encode()).hexdigest()),
        salt + knobs.for_cache_key(),
    )
    path = f"{SOURCE_STEM}.{'ttgir' if needs_gluon_passes(request) else request.stage}"
    Path(path).write_text(f"{text}\n// {choices!r}\n")
    compilation = Compilation(request, text, steps=step)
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

    stages = {name: text for name, text in compiled.asm.items() if isinstance(text, str)}
    if LATE_TTGIR in stages:
        stages[request.stage], stages["ttgir"] = stages["ttgir"], stages.pop(LATE_TTGIR)
    stages |= compilation.texts
    if request.edit and request.edit.stage == "ptx":
        stages["ptx"] = edits.located_ptx(stages["ptx"])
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
        cpu_seconds=facts.get("ttlit_cpu_seconds", 0.0),
        after_passes=facts.get(chosen_passes.RESULT, ""),
        edit=request.edit,
    )
