"""Branches on a racing value that decide nothing but what some registers hold.

libdevice branches on its argument, also in the warps that hold a spare copy of a tensor and store nothing. If
the paths do no more than compute until they meet again, the race is handed on to their results.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ttlit.devices.emulator.lanes import Lanes, lanes_of
from ttlit.devices.emulator.ptx.dataflow import names
from ttlit.devices.emulator.ptx.syntax import Instruction
from ttlit.devices.emulator.registers import Origin, Undefined

if TYPE_CHECKING:
    from ttlit.devices.emulator.decoder import Jump, Step
    from ttlit.devices.emulator.machine import Cta
    from ttlit.devices.emulator.operands import Scalar
    from ttlit.devices.emulator.program import Program

_HARMLESS = re.compile(r"(mov|selp|cvta|bra|st\.local|st\.param|ld(?!.*\.(volatile|relaxed|acquire)))\b")


@dataclass(eq=False)
class Detour:
    lanes: int  # a bit for each thread that is still on it
    end: int  # the step at which its paths meet
    results: frozenset[int]  # the registers that any of them writes
    origin: Origin


def take_detour(cta: Cta, lanes: Lanes, guard: Scalar) -> None:
    """If the guard of the running step is racing, and that can be put off."""
    undefined = guard.undefined(cta, lanes)
    if undefined is None or undefined.origin.kind != "race":
        return
    region, racing = region_from(cta.machine.program, cta.pc, only_computes), lanes.where(undefined.bits)
    if region and racing:
        end, results = region
        cta.detours.append(Detour(racing.mask, end, results, undefined.origin))
        if end not in cta.machine.detour_ends:
            cta.machine.detour_ends.add(end)
            cta.machine.steps[end] = _ending_detours(cta.machine.steps[end])


def _ending_detours(step: Step) -> Step:
    def ending(cta: Cta, lanes: Lanes) -> Jump:
        for detour in cta.detours:
            if detour.end == cta.pc and (arrived := detour.lanes & lanes.mask):
                detour.lanes ^= arrived
                for number in detour.results:
                    bits = ~np.zeros((), cta.registers.rows[number].dtype)
                    cta.registers.mark(number, lanes_of(arrived), Undefined(bits, detour.origin))
        cta.detours = [detour for detour in cta.detours if detour.lanes]
        return step(cta, lanes)

    return ending


class Region(NamedTuple):
    end: int  # the step at which its paths meet
    results: frozenset[int]  # the registers that any of them writes


def region_from(
    program: Program, start: int, admits: Callable[[Program, Instruction], bool]
) -> Region | None:
    """The paths from a guarded step; None if they have an instruction that it does not admit."""
    if (start, admits) not in program.regions:
        program.regions[start, admits] = _walk(program, start, admits)
    return program.regions[start, admits]


def _walk(program: Program, start: int, admits: Callable[[Program, Instruction], bool]) -> Region | None:
    seen, frontier, results = set(), {start}, set()
    while start not in seen or len(frontier) > 1:
        pc = min(frontier, key=program.ranks.__getitem__)
        instruction = program.instructions[pc]
        # The step before a label carries the instruction after it, but only passes lanes on.
        if pc not in program.joins:
            if not admits(program, instruction):
                return None
            variables = map(instruction.scope.variable, names(instruction.operands[:1]))
            results |= {slot.number for each in variables if (slot := program.layout.slots.get((each, "")))}
        seen.add(pc)
        frontier = frontier.union(program.successors(pc)) - seen
    return Region(frontier.pop(), frozenset(results)) if frontier else None


def only_computes(program: Program, instruction: Instruction) -> bool:
    if instruction.name.partition(".")[0] == "call":
        callees = (program.module.functions.get(name) for name in names(instruction.operands))
        body = next(filter(None, callees)).body
        return body is not None and all(each.name == "ret" or only_computes(program, each) for each in body)
    return is_arithmetic(program, instruction) or bool(_HARMLESS.match(instruction.name))


def is_arithmetic(program: Program, instruction: Instruction) -> bool:
    return instruction.name.partition(".")[0] not in program.families
