"""What a test's IR means on its inputs, with nothing compiled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ttlit.base.errors import CannotJudge, Failure, NotApplicable, Problem
from ttlit.compiler.client import Compiler
from ttlit.compiler.model import GivenUp, Kernel, KernelParameter, PassRun, Request, Signature, Stop
from ttlit.devices.device import Conditions
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.device import Interpreter
from ttlit.header.model import Case
from ttlit.header.scope import Scope
from ttlit.ir.model import Module
from ttlit.launch.launch import Launch
from ttlit.running.options import Options
from ttlit.running.result import Result
from ttlit.running.run import compile_request, host_for
from ttlit.running.trial import Trial
from ttlit.triage.each_pass import AfterPass, Reference, reader


def _uncompiled_launch(trial: Trial, module: Module) -> Launch:
    parameters = tuple(KernelParameter(value.type) for value in module.kernel.blocks[0].arguments)
    kernel = Kernel.uncompiled(Signature(module.kernel.attribute("sym_name"), parameters, 1))
    return replace(trial.launch(kernel, trial.initial_contents()), module=module)


def _reference(case: Case, options: Options) -> tuple[Reference, Request, Compiler]:
    if case.file.calls:
        raise CannotJudge("no launch of the test fails by itself")
    host = host_for(options)
    scope = Scope(case, host, options.seed)
    request = compile_request(scope, options)
    module = host.compiler.read_written(request)
    launch = _uncompiled_launch(Trial(scope, replace(options, save=True)), module)
    conditions = Conditions(options.timeout, case.file.allow)
    return Reference(module, launch, conditions, case.target), request, host.compiler


def judge_ttgir(case: Case, options: Options) -> Result:
    """Holds the last TTGIR to what the input means, and so spares the lowering, LLVM and ptxas.

    It is "unsupported" where the input is itself at fault.
    """
    try:
        try:
            reference, request, compiler = _reference(case, options)
        except Failure as own:
            raise own if own.kind == "timeout" else NotApplicable(own.message) from None
        try:
            request = replace(request, until=Stop("ttgir"))
            ttgir = compiler.compile(request, options.timeout, locate=False).stages["ttgir"]  # from the cache
        except GivenUp as stop:
            ttgir = stop.ir
        after = reference.judge(PassRun("ttgir", "", 1, ir_after=ttgir), reader(compiler, request.ir))
        if after.problem or after.lost:
            raise after.problem or CannotJudge("the TTGIR determines less than the input does")
    except Problem as problem:
        return Result.of(case.file.path, problem)
    return Result(str(case.file.path))


def first_to_change(case: Case, options: Options, passes: Sequence[PassRun]) -> AfterPass | None:
    """The first pass after which the IR means something else, if the IR before it was judged and agreed."""
    reference, request, compiler = _reference(case, options)
    agreed = True
    for after in reference.each_pass(passes, reader(compiler, request.ir)):
        if isinstance(after.problem, Failure) and after.problem.kind != "timeout":
            return after if agreed else None
        agreed = after.problem is None
    return None


def judged_elements(scope: Scope, module: Module, timeout: float) -> dict[str, int]:
    """For each OUTPUT, how many elements the IR determines; all 0 if a kernel that did nothing would pass.

    Raises Failure for a fault of the IR's own, and CannotJudge for what the interpreter lacks.
    """
    trial = Trial(scope, Options(save=True))
    before, launch = trial.initial_contents(), _uncompiled_launch(trial, module)
    meaning = Interpreter(scope.case.target).run(launch, Conditions(timeout, scope.case.file.allow)).meaning
    counts, has_effect = {}, False
    for argument in trial.workload.arguments:
        if argument.role == "OUTPUT" and (view := argument.view):
            reading, is_empty = meaning.read(view), trial.workload.storages[view.storage].is_empty
            if any(text == doubts.explain(doubts.COLLISION.code)[0] for _, text, _ in reading.causes()):
                raise Failure("race", f"different values are stored to one element of `{argument.name}`")
            counts[argument.name] = count = int(np.count_nonzero(~reading.undetermined))
            start = np.array(view.values(before[view.storage]))
            has_effect |= bool(count if is_empty else reading.wrong(start).any())
    return counts if has_effect else dict.fromkeys(counts, 0)
