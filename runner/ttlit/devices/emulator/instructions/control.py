"""Branches, calls and the ways in which a thread ends."""

from __future__ import annotations

import numpy as np

from ttlit.devices.emulator.decoder import Decoder, Jump, Step, instruction
from ttlit.devices.emulator.instructions.runtime import BUILT_IN
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.operands import Scalar
from ttlit.devices.emulator.program import EXIT, Label
from ttlit.devices.emulator.ptx.syntax import Function, Name, Operand, Several, Variable


def _label(op: Decoder, name: str) -> Label:
    position = op.syntax.scope.label(name)
    if position is None:
        op.refuse(f"the label `{name}`")
    return op.program.target(op.function, position)


def _text(op: Decoder, operand: Operand) -> str:
    if not isinstance(operand, Name):
        op.refuse("this form of operand")
    return operand.text


def _fan_out(lanes: Lanes, pcs: Array) -> Jump:
    parts = lanes.by_value(pcs)
    return parts if len(parts) > 1 else parts[0][1]


@instruction("bra")
def branch(op: Decoder) -> Step:
    op.take("uni")
    op.expect_operands(1)
    target = _label(op, _text(op, op.operands[0]))
    op.program.branches_to([target])
    return lambda cta, lanes: target.pc


@instruction("brx.idx")
def branch_by_index(op: Decoder) -> Step:
    op.take("uni")
    index = op.source(0, "u32")
    targets = [_label(op, name) for name in op.syntax.scope.table(_text(op, op.operand(1))) or op.refuse()]
    op.program.branches_to(targets)

    def step(cta: Cta, lanes: Lanes) -> Jump:
        chosen = index.read(cta, lanes, "the target of a branch")
        if chosen.max() >= len(targets):
            cta.fail("fault", f"takes entry {chosen.max()} of a table of {len(targets)}", lanes)
        return _fan_out(lanes, np.array([target.pc for target in targets])[chosen])

    return step


def _return_address(op: Decoder, function: Function) -> Scalar:
    return Scalar(op.program.layout.slot((function, "return"), 32), 32)


@instruction("ret", "exit")
def leave(op: Decoder) -> Step:
    op.take("uni")
    op.program.branches_to([])
    if op.function.is_entry or op.name == "exit":
        return lambda cta, lanes: EXIT
    address = _return_address(op, op.function)
    return lambda cta, lanes: _fan_out(lanes, address.peek(cta, lanes))


@instruction("trap", "brkpt")
def trap(op: Decoder) -> Step:
    op.program.branches_to([])
    return lambda cta, lanes: cta.fail("fault", "stops the kernel", lanes)


@instruction("call")
def call(op: Decoder) -> tuple[Step, ...]:
    op.take("uni")
    operands = list(op.operands)
    results = _parameters(op, operands.pop(0)) if operands and isinstance(operands[0], Several) else []
    if len(operands) not in (1, 2):
        op.refuse("indirect calls")
    name = _text(op, operands[0])
    arguments = _parameters(op, operands[1]) if len(operands) == 2 else []
    program = op.program
    callee = program.module.functions.get(name)
    if callee is None or (callee.body is None and name not in BUILT_IN):
        op.refuse(f"the function `{name}`")
    if [each.size for each in arguments + results] != [
        each.size for each in callee.parameters + callee.results
    ]:
        op.refuse(f"arguments that do not fit `{name}`")
    if callee.body is None:
        return (BUILT_IN[name]([program.address_of(each) for each in arguments + results]),)

    def copies(sources: list[Variable], targets: list[Variable]) -> list[tuple[slice, slice]]:
        places = [slice(at := program.address_of(each), at + each.size) for each in sources + targets]
        return list(zip(places[: len(sources)], places[len(sources) :], strict=True))

    passed, returned = copies(arguments, callee.parameters), copies(callee.results, results)
    entry, address = program.calls(op.function, callee), _return_address(op, callee)

    def copy(cta: Cta, lanes: Lanes, pairs: list[tuple[slice, slice]]) -> None:
        for source, target in pairs:
            cta.memories.local[..., lanes.index, target] = cta.memories.local[..., lanes.index, source]

    def enter(cta: Cta, lanes: Lanes) -> Jump:
        copy(cta, lanes, passed)
        address.write(cta, lanes, np.full(lanes.count, cta.pc + 1, np.uint32))
        return entry.pc

    return enter, lambda cta, lanes: copy(cta, lanes, returned)


def _parameters(op: Decoder, operand: Operand) -> list[Variable]:
    variables = [op.syntax.scope.variable(_text(op, item)) for item in op.items(operand)]
    found = [variable for variable in variables if variable and variable.space == "param"]
    if len(found) != len(variables):
        op.refuse("arguments in registers")
    return found
