"""Guards on which the members of a batch disagree.

A step that only computes, touches global memory, or is a relaxed atomic, runs for all of them and counts
where its guard holds. So do the paths of a branch, if they have only such steps until they meet. Any other
guard splits the batch.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ttlit.devices.emulator.batches.batch import Batch, Diverged, Unbatchable
from ttlit.devices.emulator.detours import is_arithmetic, only_computes, region_from
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.ptx.syntax import Bracketed, Instruction, Name

if TYPE_CHECKING:
    from ttlit.devices.emulator.decoder import Jump
    from ttlit.devices.emulator.machine import Cta
    from ttlit.devices.emulator.program import Program

_CARRY = re.compile(r".*\.cc\b")
_MASKABLE = re.compile(
    r"(mov|selp|cvta)\.|(ld|st|atom|red)\b(?!\.async).*\.global\b|(atom|red)\.(relaxed\.\w+\.)?shared\."
)


def _is_maskable(program: Program, instruction: Instruction) -> bool:
    if instruction.name.startswith("ld.param") and isinstance(address := instruction.operands[1], Bracketed):
        variable = instruction.scope.variable(address.base.text) if isinstance(address.base, Name) else None
        return variable in program.kernel.parameters  # those of a call are in local memory
    return is_arithmetic(program, instruction) or bool(_MASKABLE.match(instruction.name))


def _may_be_on_a_path(program: Program, instruction: Instruction) -> bool:
    """libdevice's rare paths have calls and local memory. They are no obstacle until a lane takes them."""
    return _is_maskable(program, instruction) or only_computes(program, instruction)


def run_where(cta: Cta, batch: Batch, lanes: Lanes, flags: Array) -> Jump:
    """Runs the guarded step at which the CTA stands. `flags` is [member, lane]."""
    program, pc = cta.machine.program, cta.pc
    instruction = program.instructions[pc]
    if _is_maskable(program, instruction):
        with batch.only(flags):
            return program.guards[pc].step(cta, lanes)
    region = region_from(program, pc, _may_be_on_a_path) if instruction.name.startswith("bra") else None
    if region is None:
        raise Diverged(flags, is_guard=True)
    target, following = program.successors(pc)
    try:
        _run_paths(cta, batch, lanes, [(target, flags), (following, ~flags)], region.end)
    except Diverged:
        raise Unbatchable("the members differ on a path that only some lanes take") from None
    return region.end


def _run_paths(cta: Cta, batch: Batch, lanes: Lanes, going: list[tuple[int, Array]], end: int) -> None:
    program, waiting = cta.machine.program, dict[int, Array]()
    while True:
        for pc, active in going:
            if pc != end and (len(going) == 1 or active.any()):
                waiting[pc] = waiting[pc] | active if pc in waiting else active
        if not waiting:
            return
        pc = cta.pc = min(waiting, key=program.ranks.__getitem__)
        active = waiting.pop(pc)
        # A spin may wait for a lane that has left the path, and cannot go on before it ends.
        if cta.spinning or any(each.end == pc for each in cta.detours):
            raise Unbatchable("a path does not meet the others")
        if pc in program.joins:
            going = [(pc + 1, active)]
        elif is_arithmetic(program, program.instructions[pc]) and _is_private(cta, [*waiting, end]):
            program.steps[pc](cta, lanes)
            going = [(pc + 1, active)]
        else:
            with batch.only(active):
                going = _take_step(cta, batch, lanes, active)


def _is_private(cta: Cta, others: list[int]) -> bool:
    """Whether the lanes at other steps have no use for the step's results, so that it needs no mask."""
    program = cta.machine.program
    uses_carry = _CARRY.match(program.instructions[cta.pc].name)
    return not uses_carry and not program.liveness.spoils(cta.pc, others)


def _take_step(cta: Cta, batch: Batch, lanes: Lanes, active: Array) -> list[tuple[int, Array]]:
    program, pc = cta.machine.program, cta.pc
    instruction, guard = program.instructions[pc], program.guards.get(pc)
    chosen = active if guard is None else active & guard.holds(cta, lanes)
    if instruction.name.startswith("bra"):
        cta.machine.check_time()  # the scheduler gets no turn until the paths meet
        return [(program.successors(pc)[0], chosen), (pc + 1, active & ~chosen)]
    if guard is None or chosen.any():
        if not _is_maskable(program, instruction):
            raise Unbatchable(f"only some lanes of some members run `{instruction.name}`")
        batch.active = chosen
        (program.steps[pc] if guard is None else guard.step)(cta, lanes)
    return [(pc + 1, active)]
