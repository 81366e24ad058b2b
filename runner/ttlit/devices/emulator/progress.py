"""Tells a launch that is slow from one that hangs, by whether some loop is closing in on its bound.

An inner loop shows nothing, since an endless loop may start it again and again. So a loop counts only if it
has not been seen to end.
"""

from __future__ import annotations

import time
from dataclasses import dataclass

from ttlit.devices.emulator.decoder import Decoder, Jump, Step
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.machine import Cta, Machine
from ttlit.devices.emulator.operands import Scalar
from ttlit.devices.emulator.reports import Position

_MOST_TURNS = 2**40  # that a GPU would ever finish


@dataclass
class _Approach:
    """Of the two sides of a comparison, as one branch of one thread has seen them."""

    jumped: bool
    first_gap: int
    gap: int
    started: float
    narrowed: float  # when the gap last did
    turns: int = 0
    is_steady: bool = True  # the branch has always gone the same way, and the gap has never widened

    def seconds_left(self, now: float, patience: float, loops_back: bool) -> float | None:
        if not self.is_steady:
            return None
        if not self.turns:  # its one turn is longer than the watch
            return self.gap * (now - self.started) if loops_back and self.jumped else None
        covered, taken = self.first_gap - self.gap, self.narrowed - self.started
        if not covered or now - self.narrowed > max(3 * taken / self.turns, patience):
            return None
        return self.gap / covered * taken if self.gap / covered * self.turns < _MOST_TURNS else None


class Progress:
    """Watches every conditional branch from now on, which slows them."""

    def __init__(self, machine: Machine) -> None:
        self.started = time.monotonic()
        self._program = program = machine.program
        self._approaches: dict[tuple[int, Position, int, Scalar], _Approach] = {}
        for pc, syntax in enumerate(program.instructions):
            if syntax.guard and syntax.name.startswith("bra") and pc not in program.joins:
                sides = []
                for comparison in program.flow.comparisons(syntax.guard.text):
                    op, type_name = (
                        Decoder(program, program.kernel, 0, comparison),
                        comparison.name.split(".")[-1],
                    )
                    sides.append((op.source(1, type_name), op.source(2, type_name)))
                machine.steps[pc] = self._watched(machine.steps[pc], sides)

    def _watched(self, step: Step, sides: list[tuple[Scalar, Scalar]]) -> Step:
        def watched(cta: Cta, lanes: Lanes) -> Jump:
            jump, now = step(cta, lanes), time.monotonic()
            jumped = jump is not None
            for left, right in sides:
                difference = left.peek(cta, lanes).flat[:1] - right.peek(cta, lanes).flat[:1]
                gap = abs(int(difference.view(f"i{difference.itemsize}")[0]))
                key = cta.pc, cta.position, lanes.first, left
                seen = self._approaches.get(key)
                if seen is None:
                    self._approaches[key] = _Approach(jumped, gap, gap, now, now)
                    continue
                seen.is_steady &= jumped == seen.jumped and gap <= seen.gap
                seen.narrowed = now if gap < seen.gap else seen.narrowed
                seen.gap, seen.turns = gap, seen.turns + 1
            return jump

        return watched

    def seconds_left(self, running: set[Position], fewest_turns: int) -> float | None:
        """Until the slowest loop of these CTAs ends; None if no loop is on its way to its end."""
        now = time.monotonic()
        estimates = [
            seen.seconds_left(now, (now - self.started) / 4, self._loops_back(pc))
            for (pc, position, *_), seen in self._approaches.items()
            if position in running and seen.turns >= fewest_turns
        ]
        return max((each for each in estimates if each is not None), default=None)

    def _loops_back(self, pc: int) -> bool:
        ranks = self._program.ranks
        return ranks[self._program.successors(pc)[0]] <= ranks[pc]
