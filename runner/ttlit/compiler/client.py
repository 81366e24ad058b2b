"""Compiles in a worker, and turns whatever happens there into a kernel or a report."""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

from ttlit.base.errors import BadTest, CannotJudge, Kind, did_you_mean
from ttlit.base.files import write_atomically
from ttlit.base.targets import HIP, Target
from ttlit.compiler import diagnostics, edits, suitability, trouble
from ttlit.compiler.model import (
    CompileFailure,
    Diagnosis,
    Kernel,
    PassRun,
    Request,
    Signature,
    Stopped,
    Time,
    Toolchain,
    Unparsable,
)
from ttlit.compiler.releases import Triton
from ttlit.ir import scanner
from ttlit.workers.service import Service, WorkerDied, stable_environment
from ttlit.workers.session import exclusive, session_folder

if TYPE_CHECKING:
    from ttlit.compiler.inside.layouts import Bases
    from ttlit.ir.model import Module
    from ttlit.ir.respell import Respelled, Untranslatable

_SHOWN_MESSAGES = 8
_LOWERED_BEFORE_TTGIR = re.compile(r"\b(?:tt\.(?:descriptor_\w+|make_tensor_descriptor)|nvws\.[\w.]+)")


@dataclass
class _Attempt:
    """What one compile had reached when it ended."""

    kernel: Kernel | None = None
    stage: str = "parse"
    signature: Signature | None = None
    toolchain: Toolchain | None = None
    passes: list[PassRun] = field(default_factory=list)
    inside_pass: bool = False
    log: str = ""
    exception: str = ""
    death: str = ""
    timed_out: bool = False
    refusal: Untranslatable | None = None
    clock: list[tuple[str, str, float]] = field(default_factory=list)  # when each stage and pass began

    def times(self) -> tuple[Time, ...]:
        ends = [*(moment for _, _, moment in self.clock[1:]), time.perf_counter()]
        spent: dict[tuple[str, str], float] = {}
        for (stage, name, start), end in zip(self.clock, ends, strict=False):
            spent[stage, name] = spent.get((stage, name), 0) + end - start
        return tuple(Time(stage, name, seconds) for (stage, name), seconds in spent.items())

    def culprit(self) -> str:
        """The pass that failed. One that merely ran when the time was up is not to blame."""
        if not self.inside_pass:
            return ""
        times = self.times()
        is_slow = 2 * (time.perf_counter() - self.clock[-1][2]) > sum(each.seconds for each in times)
        return self.passes[-1].name if is_slow or not self.timed_out else ""

    def failed_silently(self) -> bool:
        """MLIR recovers from every signal in a pass, but says so only in a process's first pipeline."""
        reading = diagnostics.read(self.log, self.exception)
        has_reason = reading.fatal or reading.signalled or reading.first_error
        return "PassManager::run failed" in self.exception and not has_reason

    def hear(self, event: tuple[str, Any]) -> None:
        tag, value = event
        if tag in ("stage", "pass", "passed"):
            name = value.id if tag == "pass" else ""
            self.clock.append((value if tag == "stage" else self.stage, name, time.perf_counter()))
        self.inside_pass = tag == "pass"
        if tag == "stage":
            self.stage = value
        elif tag == "parsed":
            self.signature = value
        elif tag == "toolchain":
            self.toolchain = value
        elif tag == "pass":
            self.passes.append(value)
        else:
            self.passes[-1] = replace(self.passes[-1], ir_after=value)


class Compiler:
    """One Triton in one environment. Two that differ in either never share a process."""

    def __init__(self, triton: Triton, environment: Mapping[str, str] | None = None) -> None:
        self.triton = triton
        variables = stable_environment(environment)
        for name, value in variables.items():  # workers run in a folder of their own
            if value and re.fullmatch(r"(TRITON|MLIR|LLVM)_\w*(DIR|PATHS?|HOME)|PYTHONPATH", name):
                variables[name] = os.pathsep.join(map(os.path.abspath, value.split(os.pathsep)))
        if triton.chosen:
            paths = [str(triton.package.parent), variables.get("PYTHONPATH", "")]
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        variables["OPENBLAS_NUM_THREADS"] = "1"
        self._fingerprint = triton.fingerprint(variables)
        identity = hashlib.sha256(repr((self._fingerprint, sorted(variables.items()))).encode()).hexdigest()
        self.service = Service(
            f"compiler-{identity[:20]}",
            "ttlit.compiler.inside.startup:preload",
            variables,
            "ttlit.compiler.inside.worker:prepare",
        )

    def parse_error(self, text: str, timeout: float = 60) -> str | None:
        """This Triton's diagnostics if the text does not parse and verify as it stands."""
        error: str | None = self.service.submit("ttlit.compiler.inside.worker:parse_error", text).result(
            timeout
        )
        return error

    def translate(self, text: str, timeout: float = 60) -> Respelled | Untranslatable:
        def ask(guarded: bool) -> Respelled | Untranslatable:
            job = self.service.submit("ttlit.compiler.inside.worker:translate", text, guarded)
            return cast("Respelled | Untranslatable", job.result(timeout))

        try:
            return ask(guarded=False)
        except WorkerDied as death:  # the parser aborted, so each parse now gets a process of its own
            trouble.require_own_death(death.status, "the compiler")
            return ask(guarded=True)

    def reprint(self, text: str, *, generic: bool = False, timeout: float = 60) -> str | None:
        """The text as this Triton prints it, or None if it does not verify."""
        job = self.service.submit("ttlit.compiler.inside.printing:reprint", text, generic)
        try:
            return cast("str | None", job.result(timeout))
        except WorkerDied as death:
            trouble.require_own_death(death.status, "the compiler")
            return None
        except TimeoutError:
            return None

    def read_module(self, text: str, *, respell: bool = True, source: str | None = None) -> Module | None:
        """None if this Triton cannot parse it. Lines and names are those of the text.

        The IR after a pass has locations instead, which lead to the lines of the `source` that was compiled.
        """
        from ttlit.ir.reader import read_generic
        from ttlit.ir.respell import Respelled

        if source is None:
            text = scanner.bare(text)
            if respell:
                adapted = self.translate(text)
                if not isinstance(adapted, Respelled):
                    return None
                text = adapted.text
        printed = self.reprint(text, generic=True)
        try:
            return read_generic(printed, source or text) if printed else None
        except ValueError as error:
            raise CannotJudge(f"cannot read this Triton's generic form of the IR: {error}") from None

    def read_written(self, request: Request) -> Module:
        if module := self.read_module(request.ir, respell=request.respell):
            return module
        raise CannotJudge("this Triton cannot print the IR for the interpreter")

    def read_printed(self, text: str, source: str) -> Module:
        """IR from within a compile, with the lines and names of the `source` that was compiled."""
        from ttlit.ir.respell import Respelled

        module = self.read_module(text, source=source)
        # Some releases print what they cannot parse.
        if not module and isinstance(adapted := self.translate(text), Respelled):
            module = self.read_module(adapted.text, source=source)
        if not module:
            raise CannotJudge("Triton cannot read back the IR that it printed")
        return module

    def layouts(self, text: str, timeout: float = 60) -> dict[str, Bases]:
        """Of the first operand of each inline assembly, under the assembly's text."""
        job = self.service.submit("ttlit.compiler.inside.layouts:of_assembly_operands", text)
        return cast("dict[str, Bases]", job.result(timeout))

    def compile(self, request: Request, timeout: float, *, locate: bool = True) -> Kernel:
        """Raises CompileFailure, or BadTest. To `locate` a failure's pass costs a second compile."""
        self.triton.require_target(request.target)
        suitability.require_own_syntax(request.ir, request.target)
        stepped = request.trace or bool(request.skip_passes)
        changes: tuple[str, ...] = ()
        memo = session_folder() / f"respelled-{self._key(request.ir)}"
        if request.respell and memo.exists():
            text, *listed = json.loads(memo.read_text())
            request, changes = replace(request, ir=text, respell=False), tuple(listed)
        attempt = self._attempt(request, timeout, step=stepped)
        if attempt.signature is None and request.respell and not attempt.timed_out:
            from ttlit.ir.respell import Respelled

            translated = self.translate(request.ir, timeout)
            changes = translated.changes
            if isinstance(translated, Respelled):
                with suppress(BadTest):  # it only saves time
                    write_atomically(memo, json.dumps([translated.text, *changes]))
                request = replace(request, ir=translated.text, respell=False)
                attempt = self._attempt(request, timeout, step=stepped)
            else:
                attempt = _Attempt(refusal=translated, toolchain=attempt.toolchain)
        if attempt.kernel:
            _require_known_passes(request, attempt.kernel)
            return replace(attempt.kernel, respelled=tuple(dict.fromkeys(changes + attempt.kernel.respelled)))

        if locate and not stepped and attempt.signature and attempt.stage in ("ttir", "ttgir", "llir"):
            again = self._attempt(request, timeout, step=True)
            if again.stage == attempt.stage and again.timed_out == attempt.timed_out and not again.kernel:
                attempt.passes, attempt.inside_pass, attempt.clock = (
                    again.passes,
                    again.inside_pass,
                    again.clock,
                )
        if attempt.failed_silently():
            attempt.death = self._attempt(request, timeout, step=stepped, fatal_signals=True).death
        raise self._report(request, attempt, changes, timeout)

    def times(self, request: Request, timeout: float) -> tuple[Time, ...]:
        """Of each stage and pass, as far as a compile gets."""
        from ttlit.ir.respell import Respelled

        if request.respell and isinstance(adapted := self.translate(request.ir), Respelled):
            request = replace(request, ir=adapted.text, respell=False)
        return self._attempt(request, timeout, step=True).times()

    def _key(self, value: object) -> str:
        return hashlib.sha256(ascii((self.service.name, value)).encode()).hexdigest()[:32]

    def _service_for(self, target: Target) -> Service:
        """Up to 3.6, a process keeps the fp8 conversions of the first AMD target that it compiles for."""
        if target.backend == HIP and self.triton.version_numbers < (3, 7):
            return replace(self.service, name=f"{self.service.name}-{target}")
        return self.service

    def _attempt(
        self, request: Request, timeout: float, *, step: bool, fatal_signals: bool = False
    ) -> _Attempt:
        attempt = _Attempt()
        # While one variant compiles, its twins wait, and then find the kernel in Triton's cache.
        with exclusive(f"compile-{self._key(request)}"):
            submitted = self._service_for(request.target).submit(
                "ttlit.compiler.inside.worker:compile_ir", request, self._fingerprint, step, fatal_signals
            )
            try:
                answer = submitted.result(timeout, attempt.hear)
            except TimeoutError:
                attempt.timed_out = True
            except WorkerDied as death:
                trouble.require_own_death(death.status, "the compiler")
                attempt.death, attempt.log = str(death), death.output
            else:
                if isinstance(answer, Kernel):
                    attempt.kernel = answer
                elif isinstance(answer, Stopped):
                    attempt.exception, attempt.log = answer.exception, answer.log
                else:
                    attempt.refusal = answer
        if attempt.death or attempt.exception or attempt.refusal:
            reading = diagnostics.read(attempt.log, attempt.exception)
            last_words = [*reading.fatal, *reading.from_ptxas, attempt.exception.partition("\n")[0]]
            trouble.require_sound_machine(attempt.exception, last_words)
        return attempt

    def _report(
        self, request: Request, attempt: _Attempt, changes: tuple[str, ...], timeout: float
    ) -> CompileFailure | BadTest:
        refusal = attempt.refusal
        log = refusal.error if refusal else attempt.log
        reading = diagnostics.read(log, attempt.exception)
        error, edit = reading.first_error, request.edit
        if edit and (own := edits.own_fault(edit, attempt.stage, f"{log}\n{attempt.exception}")):
            return own
        if refusal and refusal.line:
            error = diagnostics.Message("error", refusal.error, refusal.line)

        kind: Kind = "crash"
        if attempt.timed_out:
            kind, summary = "timeout", f"still running after {timeout:g} s"
        elif error and attempt.signature is None:
            kind, summary = "compile error", error.text
        elif reading.fatal or reading.signalled or attempt.death:
            summary = " ".join(reading.fatal[:2]) or f"killed by {attempt.death or 'a signal'}"
        elif error or "PassManager::run failed" in attempt.exception:
            kind, summary = "compile error", error.text if error else "the pass failed with no message"
        else:
            summary = attempt.exception.strip() or log.strip()

        errors = [message.text for message in reading.messages if message.severity != "warning"]
        diagnosis = Diagnosis(
            stage=attempt.stage,
            summary=summary,
            diagnostics="\n".join(errors),
            log=f"{log}\n{attempt.exception}".strip(),
            pass_name=attempt.culprit(),
            passes=tuple(attempt.passes),
            signature=attempt.signature,
            respelled=changes,
            toolchain=attempt.toolchain,
            times=attempt.times() if attempt.timed_out else (),
        )
        others = [m for m in reading.messages if m.text != summary][:_SHOWN_MESSAGES]
        details = [f"{f'line {m.line}: ' if m.line else ''}{m.severity}: {m.text[:600]}" for m in others]
        line = error.line if error else None
        if kind == "compile error" and attempt.signature is None:
            head = f"Triton {self.triton.version} cannot parse the IR: {summary}"
            return Unparsable("\n".join([head, *details]), line or 1, diagnosis)

        names = [name for name in (diagnosis.pass_name, *reading.pass_classes) if name]
        in_pass = f", pass {names[0]}" + (f" ({', '.join(names[1:])})" if names[1:] else "") if names else ""
        head = f"Triton {self.triton.version}, stage {attempt.stage}{in_pass}: {summary}"
        line = line or (attempt.signature.line if attempt.signature else None)
        if attempt.signature and (why := attempt.signature.why_no_kernel()):
            message = (
                f"@{attempt.signature.name} {why}; `ttlit new` makes a kernel of such a function\n{head}"
            )
            if kind == "compile error":  # which EXPECT-ERROR may ask for
                return Unparsable(message, attempt.signature.line, diagnosis)
            return BadTest(message, attempt.signature.line)
        failure = CompileFailure(kind, "\n".join([head, *details, *_advice(request)]), line, diagnosis)
        if edit and edit.stage == "ttgir" and attempt.stage == "llir" and error and error.line:
            failure.file = edit.path
        return failure


def _advice(request: Request) -> list[str]:
    needs_frontend = suitability.needs_frontend_passes(request.ir, request.target)
    if request.stage == "ttir" and needs_frontend and not request.frontend_passes:
        return ["block pointers, and descriptors below sm_90, need `// FRONTEND-PASSES: on`"]
    if (
        request.stage == "ttgir"
        and not request.passes
        and (early := _LOWERED_BEFORE_TTGIR.search(request.ir))
    ):
        return [f"`{early[0]}` is lowered by passes that a .ttgir file comes after; start from TTIR"]
    if request.stage != "ttir" and "ttg.target" not in request.ir:
        return [
            f'the module has no `ttg.target = "{request.target.module_attribute}"`, which some passes need'
        ]
    return []


def _require_known_passes(request: Request, kernel: Kernel) -> None:
    known = {name for run in kernel.passes for name in (run.name, run.id)}
    for name in sorted(request.skip_passes - known):
        raise BadTest(
            f"no pass `{name}` runs on this file{did_you_mean(name, known) or '; see --list-passes'}"
        )
