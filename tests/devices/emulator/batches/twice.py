"""Runs a launch with batches and without, which must give the same bytes, notes and report."""

from dataclasses import dataclass, replace
from unittest import mock

from ttlit.base.errors import Failure
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import reruns


@dataclass
class Run:
    memory: list[bytes]
    notes: tuple = ()
    failure: tuple | None = None  # its kind, message and line
    in_batches: bool = False  # to the end


def _run(launch, conditions, width):
    allocations = tuple(replace(each, data=each.data.copy()) for each in launch.allocations)
    emulation = reruns.Emulation(replace(launch, allocations=allocations))
    notes, failure = (), None
    with mock.patch.object(reruns, "widest_wave", lambda *_: width):
        try:
            notes = emulation.run(conditions).notes
        except Failure as found:
            failure = found.kind, found.message, found.line
    return Run([each.data.tobytes() for each in allocations], notes, failure, bool(emulation.machine.batched))


def twice(launch, width=8, allow=(), **conditions):
    """The run in waves of `width` clusters."""
    conditions = Conditions(allow=frozenset(allow), **conditions)
    alone, together = _run(launch, conditions, 1), _run(launch, conditions, width)
    assert not alone.in_batches
    assert (together.failure, together.notes) == (alone.failure, alone.notes)
    assert together.memory == alone.memory
    return together
