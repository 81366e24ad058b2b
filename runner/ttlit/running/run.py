"""From a case to its result. `run`, lit, `bisect` and `reduce` all come through here."""

from __future__ import annotations

import functools
import os
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ttlit.base.background import in_background
from ttlit.base.errors import BadTest, CannotJudge, Failure, NotApplicable, Problem
from ttlit.base.files import as_argument
from ttlit.base.targets import CUDA
from ttlit.compiler import metrics, stages, suitability
from ttlit.compiler.model import BadOption, CompileFailure, Kernel, Request, Signature, Unparsable
from ttlit.devices.device import Device
from ttlit.devices.registry import NONE
from ttlit.header import features
from ttlit.header.model import Case
from ttlit.header.scope import Scope
from ttlit.ir import scanner
from ttlit.launch.resources import check_resources
from ttlit.running.claims import Ledger
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.result import Finding, Result
from ttlit.verdict import check_lines
from ttlit.workers.job import internal_error

if TYPE_CHECKING:
    from ttlit.ir.model import Module
    from ttlit.running.trial import Trial

_OF_SYNCHRONIZATION = ("race", "deadlock", "timeout", "uninitialized", "out of bounds")


def host_for(options: Options) -> Host:
    environment = {**os.environ, **dict(options.compiler_environment)}
    return Host(options.device, options.triton, environment, options.timeout)


def rerun_command(case: Case, options: Options) -> str:
    variables = [f"{name}={shlex.quote(value)} " for name, value in options.compiler_environment]
    return "".join(variables) + shlex.join(
        ["ttlit", "run", as_argument(case.file.path), *case.flags, *options.flags()]
    )


def compile_request(scope: Scope, options: Options) -> Request:
    file, target, ir = scope.case.file, scope.case.target, scanner.bare(scope.ir())
    # A test that also runs for NVIDIA has no reason to ask for the passes that AMD needs.
    is_implied = target.backend != CUDA and file.stage == "ttir" and not file.line_of("FRONTEND-PASSES")
    wants_sass = options.emit == "sass" or any(c.stage == "SASS" and scope.applies(c) for c in file.checks)
    return Request(
        ir=ir,
        stage=file.stage,
        target=target,
        options=tuple(scope.options().items()),
        frontend_passes=file.frontend_passes
        or (is_implied and suitability.needs_frontend_passes(ir, target)),
        skip_passes=frozenset(options.skip_passes),
        want_sass=wants_sass and target.backend == CUDA,
        trace=options.trace,
        respell=options.respell,
        until=options.until,
    )


def run_case(
    case: Case, options: Options | None = None, host: Host | None = None, device: Device | None = None
) -> Result:
    """Never raises for a fault in the test, the compiler or the kernel. `device` overrules the host's."""
    options = options or Options()
    run = _Run(case, options, host or host_for(options), device)
    try:
        run.execute()
    except Problem as problem:
        run.record(problem)
    except Exception as error:
        run.record(internal_error(error))
    return run.closed()


def _begin(work: Callable[[], Kernel]) -> Callable[[], Kernel]:
    """In a cold process the compiler works while torch is imported. In a warm one it can wait its turn."""
    return work if "torch" in sys.modules else in_background(work).result


class _Run:
    def __init__(self, case: Case, options: Options, host: Host, device: Device | None) -> None:
        self.scope, self.file = Scope(case, host, options.seed), case.file
        self.options, self.host, self.device = options, host, device
        self.ledger = Ledger(case.file)
        self.result = Result(str(self.file.path), case.label, rerun=rerun_command(case, options))

    def update(self, **changes: Any) -> None:
        self.result = replace(self.result, **changes)

    def record(self, *problems: Problem) -> None:
        self.update(findings=self.result.findings + tuple(map(Finding.of, problems)))
        self.ledger.enter((problem.line for problem in problems if isinstance(problem, Failure)), "failed")

    def note(self, text: str, line: int | None = None) -> None:
        self.update(notes=(*self.result.notes, f"line {line}: {text}" if line else text))

    def closed(self) -> Result:
        """The result, which is no pass unless every claim is accounted for."""
        for claim in () if self.result.findings else self.ledger.claims:
            if claim.standing == "untested":
                self.record(CannotJudge(f"this `{claim.keyword}` line was not tested", claim.line))
        return replace(self.result, claims=self.ledger.claims)

    def execute(self) -> None:
        scope, options, target = self.scope, self.options, self.scope.case.target
        if obstacle := features.obstacle(scope):
            raise NotApplicable(obstacle.text, obstacle.line)
        self.update(triton=self.host.triton.version)
        request = compile_request(scope, options)
        launches = options.device != NONE and not scope.expected_errors()
        self._excuse_claims()
        if launches:
            self.host.require_device(target)
        compiler = self.host.compiler
        compiled = _begin(
            functools.partial(compiler.compile, request, options.timeout, locate=options.locate_pass)
        )

        trial = None
        if launches or self.file.definitions or self.file.grid:
            from ttlit.running.trial import Trial

            trial = Trial(scope, options, launches=launches)
        kernel = self._kernel(compiled, trial)
        if kernel is None:
            return
        self._check_lines(kernel)
        if (classic := self.file.classic_checks) and not options.emit:
            self.note(f"lines such as {classic[0].line} are for the RUN line's FileCheck, not this run")
        if trial and launches:
            self._launch(trial, kernel)

    def _excuse_claims(self) -> None:
        file, scope, excuse = self.file, self.scope, self.ledger.excuse
        errors = scope.expected_errors()
        excuse((e.line for e in file.expect_errors if e not in errors), "its condition does not hold")
        excuse((check.line for check in file.checks if not scope.applies(check)), "it is for other variants")
        if errors:
            for claims in (file.expects, file.checks):
                excuse((claim.line for claim in claims), "the compiler must refuse this variant")
        if self.options.device == NONE:
            excuse((expect.line for expect in file.expects), f"`--device {NONE}` launches nothing")

    def _kernel(self, compiled: Callable[[], Kernel], trial: Trial | None) -> Kernel | None:
        def bind(signature: Signature | None) -> None:
            if trial and signature and (trial.launches or self.file.arguments):
                trial.check_arguments(signature)

        started = time.perf_counter()
        try:
            kernel = compiled()
        except BadOption as error:
            raise BadTest(error.message, dict(self.file.options)[error.option].line) from None
        except (CompileFailure, Unparsable) as failure:
            diagnosis = failure.diagnosis
            self.update(diagnosis=diagnosis, metrics={"compile_seconds": time.perf_counter() - started})
            self.update(toolchain=diagnosis.toolchain)
            self._note_respelling(diagnosis.respelled)
            if self.file.arguments:
                bind(diagnosis.signature)
            self._judge_refusal(failure, diagnosis.diagnostics)
            return None

        self._note_respelling(kernel.respelled)
        measured = {"compile_seconds": kernel.seconds, **metrics.resources(kernel)}
        self.update(toolchain=kernel.toolchain, printed=kernel.log, metrics=measured)
        if self.options.keep or self.options.trace:
            self.update(kernel=kernel)
        if stage := self.options.emit:
            if stage not in kernel.stages:
                raise BadTest(
                    f"--emit {stage}: a .{self.file.stage} file has only {', '.join(kernel.stages)}"
                )
            self.update(emitted=stages.clean(stage, kernel.stages[stage]))
        bind(kernel.signature)
        try:
            check_resources(kernel, self.scope.case.target)
        except Failure as failure:
            self._judge_refusal(failure, failure.message)
            return None
        for expected in self.scope.expected_errors():
            message = f'the compiler accepted the IR, but should refuse it with "{expected.message}"'
            raise Failure("check failed", message, expected.line)
        return kernel

    def _note_respelling(self, changes: tuple[str, ...]) -> None:
        if changes:
            self.note(f"respelled for Triton {self.result.triton}: {'; '.join(changes)}")

    def _judge_refusal(self, problem: Failure | Unparsable, diagnostics: str) -> None:
        expected = self.scope.expected_errors()
        missing = [error for error in expected if error.message not in diagnostics]
        refused = isinstance(problem, Unparsable) or problem.kind == "compile error"
        if expected and refused and not missing:
            self.update(refused=True)
            self.ledger.enter((error.line for error in expected), "held")
            return
        self.record(problem)
        if expected:
            wanted = (missing or expected)[0]
            why = "it gave another" if refused else "a crash or a hang never counts"
            self.note(f'line {wanted.line} expects the diagnostic "{wanted.message}", but {why}')

    def _check_lines(self, kernel: Kernel) -> None:
        scope = self.scope
        checks = [scope.resolved(check) for check in self.file.checks if scope.applies(check)]
        if not checks:
            return

        @functools.cache
        def stage_text(stage: str) -> str:
            return stages.clean(stage, kernel.stages[stage])

        binary = check_lines.llvm_binary(self.options.filecheck, self.host.triton)
        self.record(*(failures := list(check_lines.run_checks(checks, stage_text, binary))))
        # FileCheck stops at its first failure, so the lines beside that one are left untested.
        self.ledger.enter((check.line for check in checks if not failures), "held")
        self.update(check_lines=len(checks))

    def _launch(self, trial: Trial, kernel: Kernel) -> None:
        options, device = self.options, self.device or self.host.device_for(self.scope.case.target)
        self.update(
            device=device.name,
            device_model=device.model,
            rerun=rerun_command(self.scope.case, replace(options, device=device.name)),
        )
        for trouble in self.host.troubles:
            self.note(f"{trouble}; so this runs {device.place}")
        if trial.needs_module(device):
            trial.module = self._module(self.scope)
        if not device.runs_lowered_code:
            trial.lowered = self._interpreted(self.scope, kernel, device)
        for twin in trial.workload.twins:
            scope = Scope(twin.case, self.host, options.seed)
            try:
                reference = self.host.compiler.compile(compile_request(scope, options), options.timeout)
                module = None if device.runs_lowered_code else self._interpreted(scope, reference, device)
                trial.expect_same(twin, scope, reference, module, device)
            except Problem as problem:
                problem.message = f"in the reference run [{twin.case.label}]: {problem.message}"
                problem.line = problem.line or twin.expect.line
                raise
        try:
            problems = trial.judge(kernel, device)
            for first in problems[:1] if options.locate_pass and device.runs_passes else ():
                if isinstance(first, Failure) and first.kind in _OF_SYNCHRONIZATION:
                    self._reword(first, trial, kernel)
            self.record(*problems)
            if not problems:
                self._enter_expects(trial, device)
        finally:
            for line, text in trial.notes:
                self.note(text, line)
            self.update(
                elements=trial.elements,
                validated=sum(validation.compared for validation in trial.validations),
                undetermined=trial.undetermined,
                unchecked=trial.has_unchecked_outputs or (options.save and not trial.elements),
                printed=self.result.printed + trial.printed,
                metrics={**self.result.metrics, "run_seconds": trial.seconds},
                buffers=trial.buffers() if options.save or options.keep else None,
                expected=trial.references() if options.keep else None,
            )

    def _reword(self, failure: Failure, trial: Trial, kernel: Kernel) -> None:
        from ttlit.running import terms

        compiler, options = self.host.compiler, self.options
        # The verdict stands, however little can be said of it.
        with suppress(Exception):
            if terms.has_places(failure.message):
                request = compile_request(self.scope, replace(options, trace=True))
                traced = kernel if options.trace else compiler.compile(request, options.timeout, locate=False)
                if module := compiler.read_module(terms.allocated_ir(traced.passes), source=request.ir):
                    failure.message = terms.named(failure, module)
        with suppress(Exception):
            if trial.module:  # it was interpreted before the launch
                return
            trial.module = self._module(self.scope)
            if own := trial.own_fault(kernel):
                failure.message = terms.with_own_fault(failure, own, str(self.file.path))

    def _module(self, scope: Scope) -> Module:
        module = self.host.compiler.read_module(scope.ir(), respell=self.options.respell)
        if module is None:
            raise CannotJudge("this Triton compiles the IR, but cannot print it for the interpreter")
        return module

    def _interpreted(self, scope: Scope, kernel: Kernel, device: Device) -> Module:
        if not device.runs_passes:
            return self._module(scope)
        return self.host.compiler.read_printed(kernel.stages["ttgir"], scanner.bare(scope.ir()))

    def _enter_expects(self, trial: Trial, device: Device) -> None:
        ledger, options = self.ledger, self.options
        ledger.enter((expectation.line for expectation in trial.expectations if expectation.compared), "held")
        blanks = [expect.line for expect in self.file.expects if expect.form == "blank"]
        if trial.has_unchecked_outputs:
            ledger.excuse(blanks, "the output is only saved")
        elif options.compare or device.runs_passes:
            ledger.enter(blanks, "held")
        ledger.excuse(
            (expect.line for expect in trial.workload.idle), "it selects no element in this variant"
        )
        if not device.runs_passes:
            meant = [*blanks, *(meant.line for meant in trial.workload.meant)]
            ledger.excuse(meant, "the interpreter would be compared with itself")
