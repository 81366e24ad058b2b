"""From a case to its result. `run`, lit, `bisect` and `reduce` all come through here."""

from __future__ import annotations

import functools
import os
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ttlit.base.background import in_background
from ttlit.base.errors import BadTest, CannotJudge, Failure, NotApplicable, Problem
from ttlit.base.files import as_argument
from ttlit.base.targets import CUDA
from ttlit.compiler import metrics, stages, suitability
from ttlit.compiler.model import BadOption, CompileFailure, Kernel, Request, Signature, Unparsable, distinct
from ttlit.devices.device import Device
from ttlit.devices.registry import NONE
from ttlit.header import features
from ttlit.header.model import Call, Case
from ttlit.header.scope import Scope
from ttlit.ir import scanner
from ttlit.launch.resources import check_resources
from ttlit.running.claims import Ledger
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.overrides import overridden
from ttlit.running.result import Finding, Result
from ttlit.verdict import check_lines
from ttlit.workers.job import internal_error
from ttlit.workers.session import session_folder

if TYPE_CHECKING:
    from ttlit.ir.model import Module
    from ttlit.running.trial import Trial

_OF_SYNCHRONIZATION = ("race", "deadlock", "timeout", "uninitialized", "out of bounds")


def host_for(options: Options) -> Host:
    environment = {**os.environ, **options.variables()}
    return Host(options.device, options.triton, environment, options.timeout, options.suite_features)


def rerun_command(case: Case, options: Options) -> str:
    variables = [f"{name}={shlex.quote(value)} " for name, value in options.compiler_environment]
    return "".join(variables) + shlex.join(
        ["ttlit", "run", as_argument(case.file.path), *case.flags, *options.flags()]
    )


def compile_requests(scope: Scope, options: Options) -> list[Request]:
    """One for each launch."""
    return [compile_request(scope, options, call) for call in scope.case.file.calls or (None,)]


def compile_request(scope: Scope, options: Options, call: Call | None = None) -> Request:
    file, target, ir = scope.case.file, scope.case.target, scanner.bare(scope.ir())
    ir = scanner.only_kernel(ir, call.kernel) if call else ir
    # A test that was written for other targets had no reason to ask for the passes that this one needs.
    is_guest = target.backend != CUDA or scope.case.is_retargeted
    is_implied = is_guest and file.stage == "ttir" and not file.line_of("FRONTEND-PASSES")
    wants_sass = options.emit == "sass" or any(c.stage == "SASS" and scope.applies(c) for c in file.checks)
    return Request(
        ir=ir,
        stage=file.stage,
        target=target,
        options=tuple(scope.options(call).items()),
        frontend_passes=file.frontend_passes
        or (is_implied and suitability.needs_frontend_passes(ir, target)),
        skip_passes=frozenset(options.skip_passes),
        want_sass=wants_sass and target.backend == CUDA,
        trace=options.trace,
        respell=options.respell,
        until=options.until,
        passes=scope.passes(),
        shared_cubins=session_folder() if options.is_one_side else None,
    )


def compile_all(host: Host, requests: Sequence[Request], timeout: float, *, locate: bool) -> list[Kernel]:
    """A kernel that is launched again is not compiled again."""
    kernels: list[Kernel] = []
    for index, request in enumerate(requests):
        first = requests.index(request)
        kernels.append(
            kernels[first] if first < index else host.compiler.compile(request, timeout, locate=locate)
        )
    return kernels


def interpreted_by(
    device: Device, host: Host, requests: Sequence[Request], kernels: Sequence[Kernel]
) -> list[Module]:
    """What the device runs in place of machine code, if it does."""
    if not device.runs_passes:
        return list(map(host.compiler.read_written, requests))
    return [
        host.compiler.read_printed(kernel.stages["ttgir"], kernel.edit.text if kernel.edit else request.ir)
        for request, kernel in zip(requests, kernels, strict=True)
        if not device.runs_lowered_code
    ]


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


def _begin(work: Callable[[], list[Kernel]]) -> Callable[[], list[Kernel]]:
    """In a cold process the compiler works while torch is imported. In a warm one it can wait its turn."""
    return work if "torch" in sys.modules else in_background(work).result


class _Run:
    def __init__(self, case: Case, options: Options, host: Host, device: Device | None) -> None:
        self.scope, self.file = Scope(case, host, options.seed), case.file
        self.options, self.host, self.device = options, host, device
        self.ledger = Ledger(case.file)
        self.requests: list[Request] = []
        self.result = Result(str(self.file.path), case.label, rerun=rerun_command(case, options))

    def update(self, **changes: Any) -> None:
        self.result = replace(self.result, **changes)

    def record(self, *problems: Problem) -> None:
        self.update(findings=self.result.findings + tuple(map(Finding.of, problems)))
        self.ledger.enter((p.line for p in problems if isinstance(p, Failure) and not p.file), "failed")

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
        self.requests = requests = compile_requests(scope, options)
        if options.override:
            self.requests = requests = overridden(requests, options.override, self.host.device_name(target))
        launches = options.device != NONE and not scope.expected_errors()
        self._excuse_claims()
        if launches:
            self.host.require_device(target)
        compiled = _begin(
            lambda: compile_all(self.host, requests, options.timeout, locate=options.locate_pass)
        )

        trial = None
        if launches or (
            not options.is_one_side and (self.file.definitions or self.file.grid or self.file.calls)
        ):
            from ttlit.running.trial import Trial

            trial = Trial(scope, options, launches=launches)
        if not (kernels := self._kernels(compiled, trial)):
            return
        self._check_lines(Kernel.joined(kernels))
        if (classic := self.file.classic_checks) and not options.emit:
            self.note(f"lines such as {classic[0].line} are for the RUN line's FileCheck, not this run")
        if trial and launches:
            self._launch(trial, kernels)

    def _excuse_claims(self) -> None:
        file, scope, excuse = self.file, self.scope, self.ledger.excuse
        errors = scope.expected_errors()
        excuse((e.line for e in file.expect_errors if e not in errors), "its condition does not hold")
        if scope.case.is_retargeted and file.checks:
            self.note("its check lines are for its own targets, and were not run")
        excuse((check.line for check in file.checks if not scope.applies(check)), "it is for other variants")
        if errors:
            for claims in (file.expects, file.checks):
                excuse((claim.line for claim in claims), "the compiler must refuse this variant")
        if self.options.device == NONE:
            excuse((expect.line for expect in file.expects), f"`--device {NONE}` launches nothing")

    def _kernels(self, compiled: Callable[[], list[Kernel]], trial: Trial | None) -> list[Kernel]:
        """One for each launch. None at all if the compiler refused one."""

        def bind(signature: Signature | None) -> None:
            if trial and signature and (trial.launches or self.file.arguments):
                trial.check_arguments(signature)

        started = time.perf_counter()
        try:
            kernels = compiled()
        except BadOption as error:
            raise BadTest(error.message, self.file.option_line(error.option)) from None
        except (CompileFailure, Unparsable) as failure:
            diagnosis = failure.diagnosis
            self.update(diagnosis=diagnosis, metrics={"compile_seconds": time.perf_counter() - started})
            self.update(toolchain=diagnosis.toolchain)
            self._note_respelling(diagnosis.respelled)
            if self.file.arguments:
                bind(diagnosis.signature)
            self._judge_refusal(failure, diagnosis.diagnostics)
            return []

        whole = Kernel.joined(each := distinct(kernels))
        self._note_respelling(whole.respelled)
        measured = {"compile_seconds": whole.seconds, **metrics.largest_resources(each)}
        self.update(toolchain=whole.toolchain, printed=whole.log, metrics=measured)
        if self.options.keep or self.options.trace or self.options.is_one_side:
            self.update(kernels=tuple(kernels))
        if stage := self.options.emit:
            if stage not in whole.stages:
                made = f"a .{self.file.stage} file has only {', '.join(whole.stages)}"
                raise BadTest(f"--emit {stage}: for {self.scope.case.target}, {made}")
            self.update(emitted=stages.clean(stage, whole.shown(stage)))
        try:
            for kernel in each:
                bind(kernel.signature)
                check_resources(kernel, self.scope.case.target)
        except Failure as failure:
            self._judge_refusal(failure, failure.message)
            return []
        for expected in self.scope.expected_errors():
            message = f'the compiler accepted the IR, but should refuse it with "{expected.message}"'
            raise Failure("check failed", message, expected.line)
        return kernels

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
            return stages.clean(stage, kernel.shown(stage))

        binary = check_lines.llvm_binary(self.options.filecheck, self.host.triton)
        self.record(*(failures := list(check_lines.run_checks(checks, stage_text, binary))))
        # FileCheck stops at its first failure, so the lines beside that one are left untested.
        self.ledger.enter((check.line for check in checks if not failures), "held")
        self.update(check_lines=len(checks))

    def _launch(self, trial: Trial, kernels: Sequence[Kernel]) -> None:
        options, device = self.options, self.device or self.host.device_for(self.scope.case.target)
        self.update(
            device=device.name,
            device_model=device.model,
            rerun=rerun_command(self.scope.case, replace(options, device=device.name)),
        )
        for trouble in self.host.troubles:
            self.note(f"{trouble}; so this runs {device.place}")
        if trial.needs_module(device):
            trial.modules = list(map(self.host.compiler.read_written, self.requests))
        trial.lowered = interpreted_by(device, self.host, self.requests, kernels)
        for twin in trial.workload.twins:
            scope = Scope(twin.case, self.host, options.seed)
            try:
                requests = compile_requests(scope, options)
                reference = compile_all(self.host, requests, options.timeout, locate=True)
                trial.expect_same(
                    twin, scope, reference, interpreted_by(device, self.host, requests, reference), device
                )
            except Problem as problem:
                problem.message = f"in the reference run [{twin.case.label}]: {problem.message}"
                problem.line = problem.line or twin.expect.line
                raise
        try:
            problems = trial.judge(kernels, device)
            for first in problems[:1] if options.locate_pass and device.runs_passes else ():
                if isinstance(first, Failure) and first.kind in _OF_SYNCHRONIZATION:
                    self._reword(first, trial, kernels)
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

    def _reword(self, failure: Failure, trial: Trial, kernels: Sequence[Kernel]) -> None:
        from ttlit.running import terms

        compiler, options = self.host.compiler, self.options
        if options.override:  # whose lines and buffers are not the test's
            return
        starts = [kernel.signature.line for kernel in kernels]
        index = starts.index(max((line for line in starts if line <= (failure.line or 0)), default=starts[0]))
        # The verdict stands, however little can be said of it.
        with suppress(Exception):
            if terms.has_places(failure.message):
                request, traced = replace(self.requests[index], trace=True), kernels[index]
                traced = traced if options.trace else compiler.compile(request, options.timeout, locate=False)
                if module := compiler.read_module(terms.allocated_ir(traced.passes), source=request.ir):
                    failure.message = terms.named(failure, module)
        with suppress(Exception):
            if trial.modules:  # it was interpreted before the launch
                return
            trial.modules = list(map(compiler.read_written, self.requests))
            if own := trial.own_fault(kernels):
                failure.message = terms.with_own_fault(failure, own, str(self.file.path))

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
