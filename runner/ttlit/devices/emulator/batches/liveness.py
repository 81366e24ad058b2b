"""Lets a batch drop each value after its last use.

PTX gives every value a register of its own. Kept to the end, they would flood the cache and slow every split.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from ttlit.devices.emulator.decoder import Jump, Step
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.program import Program

if TYPE_CHECKING:
    from ttlit.devices.emulator.machine import Cta


@lru_cache(maxsize=16)
def tidy_steps(program: Program) -> list[Step]:
    return [
        _dropping(step, dead) if dead else step
        for step, dead in zip(program.steps, _last_uses(program), strict=True)
    ]


def _dropping(step: Step, dead: list[int]) -> Step:
    def dropping(cta: Cta, lanes: Lanes) -> Jump:
        jump = step(cta, lanes)
        if jump is None and cta.registers.varying:
            cta.registers.varying.drop(dead, lanes)
        return jump

    return dropping


def _last_uses(program: Program) -> list[list[int]]:
    """For each step, the registers that it reads and nothing after it does."""
    reads, writes = [], []
    kept = 0
    for pc, syntax in enumerate(program.instructions):
        sources, results = program.registers_of.get(pc, ((), ()))
        is_whole = syntax.guard is None and not syntax.name.startswith("wgmma")  # which adds to its results
        reads.append(sources if is_whole else (*sources, *results))
        writes.append(_bits(results) if is_whole else 0)
        if syntax.name.startswith("setp") and ".f" not in syntax.name:
            kept |= _bits(sources)  # the watch for progress looks at these later
    read_bits, live, before = list(map(_bits, reads)), [0] * (len(reads) + 1), None
    while live != before:
        before = live.copy()
        for pc in reversed(range(len(reads))):
            after = 0
            for following in program.successors(pc):
                after |= live[following]
            live[pc] = after & ~writes[pc] | read_bits[pc]
    names = program.layout.names
    return [
        [number for number in set(read) if number in names and not needed >> number & 1]
        for read, needed in zip(reads, (each | kept for each in live[1:]), strict=True)
    ]


def _bits(numbers: Sequence[int]) -> int:
    return sum(1 << number for number in set(numbers))
