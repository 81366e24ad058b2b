"""What a test's IR means on its inputs, with nothing compiled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ttlit.base.errors import Failure
from ttlit.compiler.model import Kernel, KernelParameter, PassRun, Signature
from ttlit.devices.device import Conditions
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.device import Interpreter
from ttlit.header.model import Case
from ttlit.header.scope import Scope
from ttlit.ir.model import Module
from ttlit.launch.launch import Launch
from ttlit.running.options import Options
from ttlit.running.run import compile_request, host_for
from ttlit.running.trial import Trial
from ttlit.triage.each_pass import AfterPass, Reference, reader


def _uncompiled_launch(trial: Trial, module: Module) -> Launch:
    parameters = tuple(KernelParameter(value.type) for value in module.kernel.blocks[0].arguments)
    kernel = Kernel.uncompiled(Signature(module.kernel.attribute("sym_name"), parameters, 1))
    return replace(trial.launch(kernel, trial.initial_contents()), module=module)


def first_to_change(case: Case, options: Options, passes: Sequence[PassRun]) -> AfterPass | None:
    """The first pass after which the IR means something else, if the IR before it was judged and agreed."""
    host = host_for(options)
    scope = Scope(case, host, options.seed)
    source = compile_request(scope, options).ir
    if not (module := host.compiler.read_module(source, respell=options.respell)):
        return None
    launch = _uncompiled_launch(Trial(scope, replace(options, save=True)), module)
    reference = Reference(module, launch, Conditions(options.timeout, case.file.allow), case.target)
    agreed = True
    for after in reference.each_pass(passes, reader(host.compiler, source)):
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
