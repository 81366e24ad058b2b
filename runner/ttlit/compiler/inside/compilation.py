"""Watches one call of `triton.compile` from the inside, and changes its stages where a test asks for that."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import triton
from triton.compiler import compiler

from ttlit.base import patching
from ttlit.base.clock import processor_seconds
from ttlit.base.targets import CUDA
from ttlit.compiler import edits, signature
from ttlit.compiler.inside import cache, knobs, options, shared_cubins, stepwise
from ttlit.compiler.inside.chosen_passes import Stage, run_chosen
from ttlit.compiler.inside.contexts import ir
from ttlit.compiler.model import SOURCE_STEM, Edit, GivenUp, Request, Signature, Stop
from ttlit.ir import scanner
from ttlit.workers import job

# Triton skips the stage that is named after the file, so work on a .ttgir file goes in after it.
LATE_TTGIR = "resolved"


def needs_gluon_passes(request: Request) -> bool:
    """Whether this Triton has Gluon's passes, but does not know `.glir` files."""
    return request.stage == "glir" and "glir" not in compiler.IRSource.__init__.__code__.co_consts


class Compilation:
    def __init__(self, request: Request, text: str, *, steps: bool) -> None:
        self.steps = steps  # through every stage, one pass at a time
        self.request = request
        self.text = text
        self.stepper = stepwise.Stepper(request)
        self.signature: Signature | None = None
        self.ran = False
        self.texts: dict[str, str] = {}  # of the stages that Triton was told not to keep
        self.started, self.cpu_started = time.perf_counter(), processor_seconds()

    def run(self, path: str, backend: Any, chosen: dict[str, Any]) -> Any:
        def compile_(*, afresh: bool) -> Any:
            with cache.write_only() if afresh else nullcontext():
                return triton.compile(path, target=backend.target, options=dict(chosen))

        with (
            patching.wrapped(ir, "parse_mlir_module", self.parse),
            patching.wrapped(type(backend), "add_stages", self.add_stages),
            knobs.instrumented(chosen),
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
        request = self.request
        real(backend, stages, *rest)
        if needs_gluon_passes(request):
            gluon: dict[str, Any] = {}
            real(backend, gluon, rest[0], compiler.Language.GLUON)
            stages["ttgir"] = gluon["ttgir"]
        front, middle = stages.get("ttir") if request.frontend_passes else None, stages["ttgir"]
        for name, make in stages.items():
            stages[name] = functools.partial(self._stage, name, functools.partial(self._own, name, make))
        to_ttgir = functools.partial(self._stage, "ttgir", functools.partial(self._to_ttgir, front, middle))
        is_changed = request.passes or (request.edit and request.edit.stage == "ttgir")
        if needs_gluon_passes(request) or (request.stage == "ttgir" and is_changed):
            later = {name: stages.pop(name) for name in list(stages) if name not in ("ttir", "ttgir")}
            stages |= {LATE_TTGIR: to_ttgir, **later}
        else:
            stages["ttgir"] = to_ttgir

    def _own(self, name: str, make: Stage, source: Any, metadata: dict[str, Any]) -> Any:
        """A stage of Triton's, or the user's edit of what it makes."""
        until, edit = self.request.until, self.request.edit
        steps = self.steps or (until and until.pass_name and until.stage == name)
        folder = self.request.shared_cubins if name == "cubin" else None
        with (
            stepwise.stepping(self.stepper.run) if steps else nullcontext(),
            shared_cubins.sharing(folder, self._count) if folder else nullcontext(),
        ):
            made = make(source, metadata)
        if not edit or edit.stage != name or name == "ttgir":
            return made
        edits.require_same_parameters(edit, edit.text, made)
        return edits.located_llir(edit.text) if name == "llir" else edit.text

    def _to_ttgir(self, front: Stage | None, middle: Stage, module: Any, metadata: dict[str, Any]) -> Any:
        request = self.request
        if front:
            self._begin("ttir")
            module = self._own("ttir", front, module, metadata)
            if request.until == Stop("ttir"):
                raise GivenUp(str(module))
            self._begin("ttgir")
        if request.edit and request.edit.stage == "ttgir":
            return _edited_module(request.edit, module, metadata)
        if request.passes:
            return run_chosen(request, self.stepper, middle, module, metadata)
        return self._own("ttgir", middle, module, metadata)

    def _count(self, seconds: float) -> None:
        self.started -= seconds
        self.cpu_started -= seconds

    def _begin(self, name: str) -> None:
        self.ran, self.stepper.stage = True, name
        job.report(("stage", name))

    def _stage(self, name: str, make: Stage, source: Any, metadata: dict[str, Any]) -> Any:
        self._begin(name)
        if (
            name == "llir"
            and self.request.target.backend == CUDA  # only its launches need that
            and "tensordesc_meta" not in metadata
            and hasattr(source, "get_tensordesc_metadata")
        ):
            metadata["tensordesc_meta"] = source.get_tensordesc_metadata()  # left out for a .ttgir file
        made = make(source, metadata)
        if self.request.until == Stop(name):
            raise GivenUp(str(made))
        if knobs.is_on("TRITON_STORE_BINARY_ONLY") and not isinstance(made, bytes):
            self.texts[name] = str(made)
        metadata["ttlit_seconds"] = time.perf_counter() - self.started  # so that the cache remembers it
        metadata["ttlit_cpu_seconds"] = processor_seconds() - self.cpu_started
        return made


def _edited_module(edit: Edit, original: Any, metadata: dict[str, Any]) -> Any:
    if not scanner.module_attribute(edit.text, "ttg.num-warps"):
        raise edits.refusal(
            edit, 'this is no TTGIR: its module has no "ttg.num-warps"; edit what --dump keeps', 1
        )
    path = f"{SOURCE_STEM}.edited.ttgir"
    Path(path).write_text(edit.text)
    module = ir.parse_mlir_module(path, original.context)
    module.context = original.context
    edits.require_same_parameters(edit, str(module), str(original))
    metadata["num_warps"] = module.get_int_attr("ttg.num-warps")
    metadata["num_ctas"] = module.get_int_attr("ttg.num-ctas") or 1
    return module
