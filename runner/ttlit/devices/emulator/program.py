"""A kernel and the functions that it calls, decoded once into a flat list of steps."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from ttlit.base.errors import CannotJudge
from ttlit.base.targets import TARGETS
from ttlit.devices.emulator.batches.liveness import Liveness
from ttlit.devices.emulator.batches.masks import run_where
from ttlit.devices.emulator.decoder import Decoder, Jump, Step, Table
from ttlit.devices.emulator.detours import Region, take_detour
from ttlit.devices.emulator.lanes import Array, Lanes, lanes_of
from ttlit.devices.emulator.memory import addresses
from ttlit.devices.emulator.operands import Scalar
from ttlit.devices.emulator.ptx.dataflow import Dataflow
from ttlit.devices.emulator.ptx.flow import loops, meeting_order
from ttlit.devices.emulator.ptx.partitions import find_dispatches
from ttlit.devices.emulator.ptx.syntax import Function, Instruction, Module, Name, Variable
from ttlit.devices.emulator.registers import RegisterLayout

if TYPE_CHECKING:
    from ttlit.devices.emulator.machine import Cta
    from ttlit.launch.ptx_launch import PtxLaunch

EXIT = -1  # where lanes jump to end
_MEMORY_FENCE = re.compile(r"(fence|membar)\.(?!proxy|mbarrier_init)")


@dataclass(eq=False)
class Label:
    """A place in a function. Its step is known once the whole program is decoded."""

    pc: int = EXIT


class Guard(NamedTuple):
    flag: Scalar
    negated: bool
    use: str
    step: Step  # which it guards

    def holds(self, cta: Cta, lanes: Lanes) -> Array:
        flags = self.flag.read(cta, lanes, self.use, may_vary=True)
        return ~flags if self.negated else flags


class Program:
    def __init__(
        self, module: Module, entry: str, table: Table, refusals: list[CannotJudge] | None = None
    ) -> None:
        """With `refusals`, what cannot be decoded is listed there instead of raised."""
        kernel = module.functions.get(entry)
        if kernel is None or kernel.body is None:
            raise CannotJudge(f"the PTX has no kernel named `{entry}`")
        self.module = module
        self.table = table
        self.kernel = kernel
        self.layout = RegisterLayout()
        self.steps: list[Step] = []
        self.instructions: list[Instruction] = []  # of each step
        self.guards: dict[int, Guard] = {}  # by step
        # By the last step of each instruction: those that it reads, and those that it writes.
        self.registers_of: dict[int, tuple[Sequence[int], Sequence[int]]] = {}
        self.regions: dict[Hashable, Region | None] = {}  # those that have been asked for
        self.spellings: dict[str, tuple[str, list[str]]] = {}  # each split into a name and modifiers
        self.joins: set[int] = set()  # the steps that stand before labels
        self.dispatches = find_dispatches(kernel.body)
        self.functions = [kernel]
        self.callees: dict[Function, set[Function]] = {}
        self.globals: list[Variable] = []  # each has a region of its own
        self.constants: list[Variable] = []  # these lie after the parameters
        self.constants_end = 0
        self.has_weak_barriers = False
        self.flow = Dataflow(self.instructions)
        self.architecture = int(re.sub(r"\D", "", module.target) or 0)
        target = TARGETS.get(f"sm_{self.architecture}")
        self.tensor_memory_columns = target.tensor_memory_columns if target else 0
        self.local_end = addresses.LOCAL_START
        self._addresses: dict[Variable, int] = {}
        self._targets: dict[tuple[Function, int], Label] = {}
        self._branches: dict[int, tuple[Sequence[Label], bool]] = {}  # with whether it can fall through
        self._pending_branch: Sequence[Label] | None = None
        self._refusals = refusals

        for parameter in kernel.parameters:
            self._place_constant(parameter)
        self.dynamic_start = self._place_shared()
        for function in self.functions:  # grows as calls are decoded
            self._decode_function(function)
        self._refuse_recursion(kernel, ())

    def _place_constant(self, variable: Variable) -> None:
        self._addresses[variable] = _round_up(self.constants_end, variable.align)
        self.constants_end = self._addresses[variable] + variable.size

    def _place_shared(self) -> int:
        scopes = {self.module.scope: None}
        for function in self.module.functions.values():
            scopes.update({instruction.scope: None for instruction in function.body or ()})
        shared = [each for scope in scopes for each in scope.variables.values() if each.space == "shared"]
        end = addresses.SHARED_START
        for variable in shared:
            if variable.count:
                self._addresses[variable] = _round_up(end, variable.align)
                end = self._addresses[variable] + variable.size
        dynamic = [variable for variable in shared if not variable.count]
        end = _round_up(end, max((variable.align for variable in dynamic), default=1))
        self._addresses.update(dict.fromkeys(dynamic, end))
        return end

    def address_of(self, variable: Variable) -> int:
        """In the variable's own space. With no recursion, every frame has a fixed place."""
        if variable in self._addresses:
            return self._addresses[variable]
        if variable.space == "global":
            region = addresses.FIRST_VARIABLE_REGION + len(self.globals)
            self._addresses[variable] = addresses.region_base(region)
            self.globals.append(variable)
        elif variable.space == "const":
            self._place_constant(variable)
            self.constants.append(variable)
        else:
            self._addresses[variable] = _round_up(self.local_end, variable.align)
            self.local_end = self._addresses[variable] + variable.size
        return self._addresses[variable]

    def target(self, function: Function, position: int) -> Label:
        return self._targets.setdefault((function, position), Label())

    def branches_to(self, targets: Sequence[Label]) -> None:
        """Declares where the instruction that is being decoded may go instead of on."""
        self._pending_branch = targets

    def calls(self, caller: Function, callee: Function) -> Label:
        self.callees.setdefault(caller, set()).add(callee)
        if callee not in self.functions:
            self.functions.append(callee)
        return self.target(callee, 0)

    def _refuse_recursion(self, function: Function, callers: tuple[Function, ...]) -> None:
        if function in callers:
            raise CannotJudge(f"the emulator lacks recursion, which `{function.name}` needs")
        for callee in self.callees.get(function, ()):
            self._refuse_recursion(callee, (*callers, function))

    def _decode_function(self, function: Function) -> None:
        assert function.body is not None
        scope = function.body[-1].scope if function.body else self.module.scope
        body = [*function.body, Instruction("ret", (), None, None, scope, (0, 0))]
        joins: set[int] = set()
        for each in {instruction.scope for instruction in body}:
            while each.parent is not None:
                # Labels of this name only serve the debug data.
                joins.update(at for name, at in each.labels.items() if not name.startswith("$L__tmp"))
                each = each.parent
        starts = []
        for position, syntax in enumerate(body):
            if position in joins and position:
                self.joins.add(len(self.steps))
                self._append(_join(len(self.steps) + 1), syntax)
            starts.append(len(self.steps))
            try:
                self._decode(Decoder(self, function, position, syntax))
            except CannotJudge as refusal:
                refusal.line = refusal.line or syntax.line
                if self._refusals is None:
                    raise
                self._refusals.append(refusal)
        self.target(function, 0)
        for (owner, position), target in self._targets.items():
            if owner is function:
                target.pc = starts[position]

    def _append(self, step: Step, syntax: Instruction) -> None:
        self.steps.append(step)
        self.instructions.append(syntax)

    def _decode(self, op: Decoder) -> None:
        self._pending_branch = None
        decoded = self.table.get(op.name, self.table[""])(op)
        if op.modifiers:
            op.refuse(f"the modifier `.{op.modifiers[0]}`")
        guard = op.syntax.guard
        if self._pending_branch is not None:
            self._branches[len(self.steps)] = self._pending_branch, guard is not None
        for step in decoded if isinstance(decoded, tuple) else (decoded,):
            if guard is not None:
                use = "a predicate" if self._pending_branch is None else "the condition of a branch"
                flag = op.source(Name(guard.text), "pred")
                self.guards[len(self.steps)] = Guard(flag, guard.negated, use, step)
                step = _guarded(self.guards[len(self.steps)], len(self.steps) + 1)
            self._append(step, op.syntax)
        self.registers_of[len(self.steps) - 1] = op.reads, op.writes

    def weak_barrier(self) -> bool:
        """Declares a barrier that orders no memory by itself. False if a fence may make up for that."""
        bodies = (function.body or () for function in self.module.functions.values())
        if any(_MEMORY_FENCE.match(each.name) for body in bodies for each in body):
            return False
        self.has_weak_barriers = True
        return True

    def bytes_per_cta(self, launch: PtxLaunch) -> int:
        """In registers, local memory and shared memory."""
        registers = sum(width * count for width, count in self.layout.counts.items()) // 8
        return (registers + 2 * self.local_end) * launch.threads + launch.shared_bytes

    def successors(self, pc: int) -> list[int]:
        targets, falls_through = self._branches.get(pc, ((), True))
        return [target.pc for target in targets] + ([pc + 1] if falls_through else [])

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self)

    @cached_property
    def families(self) -> frozenset[str]:
        """The first words of the instructions that have an entry of their own in the table."""
        return frozenset(name.partition(".")[0] for name in self.table)

    def _blocks(self) -> tuple[list[int], dict[int, int], dict[int, list[int]]]:
        """By their first steps: those that start functions, where each ends, and its successors."""
        entries = [self.target(function, 0).pc for function in self.functions]
        leaders = {target.pc for target in self._targets.values()} | {pc + 1 for pc in self._branches}
        ends = dict(pairwise(sorted(leaders | {len(self.steps)})))
        return entries, ends, {start: self.successors(end - 1) for start, end in ends.items()}

    @cached_property
    def loops(self) -> list[set[int]]:
        """The steps of each. One comes before those that are inside it."""
        entries, ends, successors = self._blocks()
        found = loops(successors, set(successors), entries)
        return [{pc for start in blocks for pc in range(start, ends[start])} for blocks in found]

    @cached_property
    def ranks(self) -> list[int]:
        """For each step, its turn among diverged lanes: the lowest runs first. Callees precede callers."""
        entries, ends, successors = self._blocks()
        ranks, turn = [0] * len(self.steps), 0
        for entry in reversed(entries):
            for start in meeting_order(successors, entry):
                ranks[start : ends[start]] = range(turn, turn + ends[start] - start)
                turn += ends[start] - start
        return ranks


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _join(following: int) -> Step:
    """Stands before a label: a jump lets the scheduler look for lanes that are waiting to meet these."""
    return lambda cta, lanes: following


def _guarded(guard: Guard, following: int) -> Step:
    flag, step = guard.flag, guard.step

    def guarded(cta: Cta, lanes: Lanes) -> Jump:
        if flag.number in cta.registers.watched:
            take_detour(cta, lanes, flag)
        flags = guard.holds(cta, lanes)
        if flags.ndim > 1 and cta.batch:
            return run_where(cta, cta.batch, lanes, flags)
        chosen = lanes.where(flags)
        if chosen is None:
            return None
        jump = step(cta, chosen)
        if jump is None or chosen is lanes or chosen.mask == lanes.mask:
            return jump
        parts = [(chosen, jump)] if isinstance(jump, int) else jump
        return [*parts, (lanes_of(lanes.mask ^ chosen.mask), following)]

    return guarded
