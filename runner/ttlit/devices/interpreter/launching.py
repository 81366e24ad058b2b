"""From a launch to its meaning."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ttlit.base.targets import Target
from ttlit.devices.device import Conditions
from ttlit.devices.interpreter import doubts, liberties
from ttlit.devices.interpreter.global_memory import address_of
from ttlit.devices.interpreter.gpu import operations as gpu_operations
from ttlit.devices.interpreter.meaning import Meaning
from ttlit.devices.interpreter.operations import control, descriptors
from ttlit.devices.interpreter.table import Code
from ttlit.devices.interpreter.tasks import UNOBSERVED, Observers, Run
from ttlit.devices.interpreter.values import Tensor, element_of
from ttlit.ir.model import Module
from ttlit.launch.arguments import Argument
from ttlit.launch.binding import Bound
from ttlit.launch.launch import Launch

__all__ = ["gpu_operations", "interpret", "interpret_all"]


def interpret(
    module: Module, launch: Launch, conditions: Conditions, target: Target, observers: Observers = UNOBSERVED
) -> Meaning:
    """Leaves the launch's allocations as they are, and does not look at its compiled kernel.

    Raises Failure for a fault of the IR's own, and CannotJudge for what the interpreter lacks.
    """
    return interpret_all([replace(launch, module=module)], conditions, target, observers)


def interpret_all(
    launches: Sequence[Launch], conditions: Conditions, target: Target, observers: Observers = UNOBSERVED
) -> Meaning:
    """Each launch finds memory as the one before left it, with its bounds and its doubts."""
    codes = [Code(launch.module, target) for launch in launches if launch.module]
    deadline, runs = time.monotonic() + conditions.timeout * len(launches), list[Run]()
    for order in range(Run.ORDERS):
        run = None
        try:
            for launch, code in zip(launches, codes, strict=True):
                run = Run(
                    launch, conditions, target, deadline, order, UNOBSERVED if order else observers, run
                )
                runs[order:] = [run]
                _execute(run, code)
        except doubts.Undecided as stop:
            runs[-1].memory.spoil(stop.code)
            break
        if not runs[-1].depends_on_order:
            break
    has_signed_zeros = len(runs) == 1 and all(map(liberties.keeps_signs_of_zeros, codes))
    meaning = Meaning(runs, has_signed_zeros=has_signed_zeros)
    for argument in (bound.value for launch in launches for bound in launch.arguments):
        if isinstance(argument, Argument) and argument.role == "OUTPUT" and (view := argument.view):
            may_be_poison = any(run.memory.buffers[view.storage].worst_doubt >= doubts.POISON for run in runs)
            if may_be_poison and (worst := meaning.read(view).doubts.max(initial=0)) >= doubts.POISON:
                raise doubts.undefined(worst, f"the output `{argument.name}`")
    return meaning


def _execute(run: Run, code: Code) -> None:
    module = run.launch.module
    assert module
    with np.errstate(all="ignore"), run.launch.named_in_failures():
        arguments = _as_parameters([_argument(bound) for bound in run.launch.arguments], module)
        kernel = module.kernel
        run.execute(kernel, lambda task: control.call(task, code, kernel, arguments))


def _argument(bound: Bound) -> Any:
    argument = bound.value
    if isinstance(argument, bytes):
        return Tensor(np.frombuffer(argument, element_of(bound.parameter.type).dtype))
    view = argument.view
    assert view
    base = address_of(view.storage, view.offset * view.dtype.size)
    if not argument.padding:
        return Tensor(np.array([base]))
    pads_with_nan = argument.padding == "nan"
    return descriptors.Descriptor(base, view.shape, view.strides, pads_with_nan, argument.round_f32_to_tf32)


def _as_parameters(arguments: list[Any], module: Module) -> list[Any]:
    """Without TMA, a pass turns each descriptor into a pointer, its shape and strides, and some flags."""
    parameters = module.kernel.blocks[0].arguments
    found = [each for each in arguments if isinstance(each, descriptors.Descriptor)]
    if not found or any(parameter.type.is_descriptor for parameter in parameters):
        return arguments
    flags = (len(parameters) - len(arguments) - sum(2 * len(each.shape) for each in found)) // len(found)

    def parts(given: descriptors.Descriptor) -> list[Tensor]:
        numbers = (
            given.base,
            *given.shape,
            *given.strides,
            *(given.pads_with_nan, given.rounds_to_tf32)[:flags],
        )
        return [Tensor(np.array([number])) for number in numbers]

    return [
        part
        for each in arguments
        for part in (parts(each) if isinstance(each, descriptors.Descriptor) else [each])
    ]
