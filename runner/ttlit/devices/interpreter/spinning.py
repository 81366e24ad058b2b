"""Tells a loop that waits for others from one that works."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ttlit.devices.interpreter.tasks import Steps, Task, Wait
from ttlit.devices.interpreter.values import Tensor

_POLLS_FOR_A_TURN = 64


class Loop:
    """One execution of a loop that has no trip count."""

    def __init__(self) -> None:
        self._state: Sequence[Any] | None = None
        self._ticks = -1

    def turn(self, task: Task, state: Sequence[Any]) -> Steps:
        """Before each trip. One that starts as the last did, with memory unchanged, would only repeat it."""
        task.run.check_time(task.line)
        clock, seen = task.run.clock, task.run.clock.ticks
        if self._state is not None and self._ticks == seen and all(map(_same, state, self._state)):
            yield Wait(
                lambda: clock.ticks != seen, lambda: "memory to change, in a loop that nothing else ends"
            )
        elif task.polls >= _POLLS_FOR_A_TURN and not task.in_lanes:
            task.polls = 0
            yield Wait()
        self._state, self._ticks = state, clock.ticks


def _same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, Tensor) and isinstance(b, Tensor) and np.array_equal(a.data, b.data))
