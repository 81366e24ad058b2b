"""Which values are still to be read, so that a batch can drop the others.

PTX gives every value a register of its own. Kept to the end, they would flood the cache and slow every split.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ttlit.devices.emulator.lanes import Lanes

if TYPE_CHECKING:
    from ttlit.devices.emulator.decoder import Jump, Step
    from ttlit.devices.emulator.machine import Cta
    from ttlit.devices.emulator.program import Program


class Liveness:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._reads: list[Sequence[int]] = []
        self._writes: list[int] = []  # of the steps that always write all their results
        self._kept = 0
        for pc, syntax in enumerate(program.instructions):
            sources, results = program.registers_of.get(pc, ((), ()))
            is_whole = syntax.guard is None and not syntax.name.startswith("wgmma")  # which adds to them
            self._reads.append(sources if is_whole else (*sources, *results))
            self._writes.append(_bits(results) if is_whole else 0)
            if syntax.name.startswith("setp") and ".f" not in syntax.name:
                self._kept |= _bits(sources)  # the watch for progress looks at these later
        self._live = self._solve()

    def _solve(self) -> list[int]:
        """For each step, a bit for each register whose value it or a later one may read."""
        reads, live, before = list(map(_bits, self._reads)), [0] * (len(self._reads) + 1), None
        while live != before:
            before = live.copy()
            for pc in reversed(range(len(reads))):
                after = 0
                for following in self._program.successors(pc):
                    after |= live[following]
                live[pc] = after & ~self._writes[pc] | reads[pc]
        return live

    def spoils(self, pc: int, others: Iterable[int]) -> bool:
        """Whether the step would harm the lanes that stand at other steps, if it ran for them too."""
        return not self._writes[pc] or any(self._live[other] & self._writes[pc] for other in others)

    @cached_property
    def steps(self) -> list[Step]:
        """The program's, each followed by dropping what it was the last to read."""
        steps, names = list(self._program.steps), self._program.layout.names
        for pc, reads in enumerate(self._reads):
            needed = self._live[pc + 1] | self._kept
            if dead := [number for number in set(reads) if number in names and not needed >> number & 1]:
                steps[pc] = _dropping(steps[pc], dead)
        return steps


def _dropping(step: Step, dead: list[int]) -> Step:
    def dropping(cta: Cta, lanes: Lanes) -> Jump:
        jump = step(cta, lanes)
        if jump is None and cta.registers.varying:
            cta.registers.varying.drop(dead, lanes)
        return jump

    return dropping


def _bits(numbers: Sequence[int]) -> int:
    return sum(1 << number for number in set(numbers))
