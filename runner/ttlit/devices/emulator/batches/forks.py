"""Splits a batch whose members go different ways. Each part goes on from where it stands."""

from __future__ import annotations

import re
from copy import deepcopy

from ttlit.devices.emulator.batches.batch import Diverged, Unbatchable
from ttlit.devices.emulator.decoder import Blocked
from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.scheduler import Scheduler

# These read all that steers them before they change anything, so they can be run again.
_RESTARTABLE = re.compile(
    r"brx|ld|st(?!\.async)|atom|red\.|shfl|cp\.async\.c[ag]|cp\.(reduce\.)?async\.bulk"
    r"|mbarrier\.(arrive|try_wait|test_wait)|wgmma\.mma|tcgen05\.(mma|commit|ld|st)"
)


def parts_of(scheduler: Scheduler, diverged: Diverged) -> list[Array]:
    name = scheduler.machine.program.instructions[scheduler.runnable[0].pc].name
    parts = diverged.parts()
    if len(parts) == 1 or not (diverged.is_guard or _RESTARTABLE.match(name)):
        raise Unbatchable(f"the members cannot be told apart in `{name}`")
    return parts


def split(scheduler: Scheduler, parts: list[Array]) -> list[Scheduler]:
    for group in scheduler.waiting:  # what it waits for cannot be copied, so it asks again
        group.blocked = _ASK_AGAIN
    forks = [*(_copy(scheduler) for _ in parts[1:]), scheduler]
    for fork, places in zip(forks, parts, strict=True):
        fork.cluster.narrow(places)
    return forks


_ASK_AGAIN = Blocked(0, lambda: True, lambda: "its turn")


def _copy(scheduler: Scheduler) -> Scheduler:
    machine = scheduler.machine
    shared = [
        machine,
        machine.program.flow,
        *vars(machine).values(),
        *machine.tensor_maps.values(),
        _ASK_AGAIN,
    ]
    for cta in scheduler.cluster.ctas:
        shared += [each for memory in cta.scratchpads for each in memory.contents()]
        shared += [values for left in cta.since_wgmma_fence.values() for values in left.values()]
    return deepcopy(scheduler, {id(each): each for each in shared})
