"""Tells a launch that is slow from one that hangs, by whether some loop is closing in on its bound.

An inner loop shows nothing, since an endless loop may start it again and again. So a loop counts only if it
has not been seen to end. The loops around it that count their turns say how often it is still to run.
"""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

from ttlit.devices.emulator.decoder import Jump, Step
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.loops import Comparison, Exit, exits_of
from ttlit.devices.emulator.machine import Cta, Machine
from ttlit.devices.emulator.reports import Position

_MOST_TURNS = 2**40  # that a GPU would ever finish


@dataclass
class _Approach:
    """Of the two sides of a comparison, as one exit of one thread has seen them."""

    first_gap: int
    gap: int
    started: float
    narrowed: float  # when the gap last did
    counted: int | None  # the turns that were to come, if the loop counts them
    repeats: int  # how often the whole loop is to run again
    turns: int = 0
    is_steady: bool = True  # the thread has always stayed in the loop, and the gap has never widened

    def seconds_left(self, now: float, patience: float) -> float | None:
        if not self.is_steady:
            return None
        if not self.turns:  # its one turn is longer than the watch
            turns = self.gap if self.counted is None else self.counted + 1
            return turns * (now - self.started) if turns < _MOST_TURNS else None
        covered, taken = self.first_gap - self.gap, self.narrowed - self.started
        if not covered or now - self.narrowed > max(3 * taken / self.turns, patience):
            return None
        if self.gap / covered * self.turns >= _MOST_TURNS:
            return None
        return (self.gap + self.repeats * self.first_gap) / covered * taken


class Progress:
    """Watches every exit from a loop from now on, which slows them."""

    def __init__(self, machine: Machine) -> None:
        self.started = time.monotonic()
        self._approaches: dict[tuple[Position, int, Comparison], _Approach] = {}
        self._exits = exits_of(machine.program)
        for each in self._exits:
            machine.steps[each.pc] = self._watched(machine.steps[each.pc], each)

    def _watched(self, step: Step, way_out: Exit) -> Step:
        def watched(cta: Cta, lanes: Lanes) -> Jump:
            jump, now = step(cta, lanes), time.monotonic()
            for comparison in way_out.comparisons:
                key, gap = (cta.position, lanes.first, comparison), comparison.gap(cta, lanes)
                if seen := self._approaches.get(key):
                    seen.is_steady &= gap <= seen.gap
                    seen.narrowed = now if gap < seen.gap else seen.narrowed
                    seen.gap, seen.turns = gap, seen.turns + 1
                else:
                    counts = comparison.turns(cta, lanes), self._repeats(way_out, cta, lanes)
                    seen = self._approaches[key] = _Approach(gap, gap, now, now, *counts)
                seen.is_steady &= (jump is not None) == way_out.stays_by_jumping
            return jump

        return watched

    def _repeats(self, inner: Exit, cta: Cta, lanes: Lanes) -> int:
        fewest: dict[int, int] = {}  # by loop
        for outer in (each for each in self._exits if each.body > inner.body):
            for turns in (each.turns(cta, lanes) or 0 for each in outer.comparisons):
                fewest[id(outer.body)] = min(turns, fewest.get(id(outer.body), turns))
        return math.prod(turns + 1 for turns in fewest.values()) - 1

    def seconds_left(self, running: set[Position], fewest_turns: int) -> float | None:
        """Until the slowest loop of these CTAs ends; None if no loop is on its way to its end."""
        now = time.monotonic()
        estimates = [
            seen.seconds_left(now, (now - self.started) / 4)
            for (position, *_), seen in self._approaches.items()
            if position in running and seen.turns >= fewest_turns
        ]
        return max((each for each in estimates if each is not None), default=None)
