"""How a launch differs from what its IR means."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ttlit.base.arrays import Array, numeric
from ttlit.base.errors import Failure
from ttlit.devices.device import Conditions
from ttlit.devices.interpreter.global_memory import Part
from ttlit.devices.interpreter.meaning import Reading
from ttlit.devices.interpreter.tasks import Observers, Task
from ttlit.devices.interpreter.values import Element
from ttlit.ir.model import Operation
from ttlit.launch.arguments import View
from ttlit.triage.explain.explanation import Tile
from ttlit.triage.observe.bench import WAIVED, Bench
from ttlit.triage.observe.watching import Watch


@dataclass(frozen=True, eq=False)
class Damage:
    """How the kernel with no probes fails: by a fault, or by a buffer that is not what the IR means."""

    failure: Failure | None
    name: str = ""
    view: View | None = None
    reading: Reading | None = None
    actual: Array | None = None
    wrong: Array | None = None

    def recurs_in(self, watch: Watch) -> bool:
        if watch.failure or self.wrong is None:
            first, second = (each and (each.kind, each.line) for each in (self.failure, watch.failure))
            return first == second or bool(self.failure and self.failure.kind in WAIVED and not second)
        assert self.view and self.reading and self.actual is not None
        sides = (self.actual, self.view.values(watch.memory[self.view.storage]), self.reading.values)
        ours, theirs, meant = (numeric(side)[self.wrong].astype(float) for side in sides)
        with np.errstate(all="ignore"):
            # Probes keep products from being contracted, which changes the last bits.
            is_near = np.abs(ours - theirs) < np.abs(ours - meant) / 4
        same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs)) | is_near
        return bool(same.mean() > 0.9)

    @property
    def tile(self) -> Tile | None:
        if self.reading is None or self.actual is None or self.wrong is None:
            return None
        return Tile(self.name, self.wrong, numeric(self.reading.values), numeric(self.actual))


def damage_of(bench: Bench) -> Damage | None:
    """None if the launch leaves what the IR means, wherever that is determined."""
    try:
        return _wrong_buffer(bench, bench.conditions)
    except Failure as failure:
        if failure.kind not in WAIVED:
            return Damage(failure)
        # A wrong address shows first as one of these.
        with suppress(Failure):
            if damage := _wrong_buffer(bench, bench.lenient()):
                return replace(damage, failure=failure)
        return Damage(failure)


def _wrong_buffer(bench: Bench, conditions: Conditions) -> Damage | None:
    launch = bench.launch()
    bench.device.run(launch, conditions)
    meaning = bench.interpret(bench.lowered)
    # What the IR does not write must not change, so inputs are among them.
    for argument in sorted(bench.trial.workload.arguments, key=lambda a: a.role != "OUTPUT"):
        if view := argument.view:
            reading, memory = meaning.read(view), launch.allocations[view.storage].data
            strays = reading.unwritten & (view.bits(memory) != view.bits(bench.contents[view.storage]))
            if (wrong := np.asarray(reading.wrong(view.values(memory)) | strays)).any():
                return Damage(None, argument.name, view, reading, np.array(view.values(memory)), wrong)
    return None


def stores_of(bench: Bench, damage: Damage) -> tuple[list[Operation], int | None]:
    """The operations that write the first wrong element, or else its buffer; and their program, if known."""
    view, wrong = damage.view, damage.wrong
    if view is None or wrong is None:
        found = re.search(r"CTA \((\d+), (\d+), (\d+)\)", str(damage.failure))
        x, y, z = map(int, found.groups()) if found else (0, 0, 0)
        return [], bench.program_number((x // bench.kernel.num_ctas, y, z))
    first = np.unravel_index(int(np.argmax(wrong)), view.shape or 1)
    offset = view.offset + int(np.dot(first, view.strides or 0).sum())
    exact: dict[Operation, int] = {}
    near: dict[Operation, None] = {}

    def observe(task: Task, parts: Sequence[Part], element: Element, writes: bool, _: object) -> None:
        for part in parts if writes else ():
            if part.buffer is task.run.memory.buffers[view.storage]:
                near[task.operation] = None
                if (part.places == offset * view.dtype.size // element.size).any():
                    exact.setdefault(task.operation, task.program.number - 1)

    bench.interpret(bench.lowered, Observers(access=observe))
    return (list(exact), min(exact.values())) if exact else (list(near), None)
