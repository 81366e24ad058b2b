"""`--device ir` and `--device ttgir`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ttlit.devices.device import Conditions, Device, Outcome

if TYPE_CHECKING:
    from ttlit.devices.interpreter.meaning import Meaning
    from ttlit.launch.launch import Launch


@dataclass(frozen=True)
class Interpreted(Outcome):
    meaning: Meaning = field(kw_only=True)


class Interpreter(Device):
    name, place = "ir", "in the interpreter"
    runs_lowered_code = runs_passes = False

    def run(self, launch: Launch, conditions: Conditions) -> Interpreted:
        return self.run_all([launch], conditions)

    def run_all(self, launches: Sequence[Launch], conditions: Conditions) -> Interpreted:
        from ttlit.devices.interpreter.launching import interpret_all

        meaning = interpret_all(launches, conditions, self.target)
        for allocation, data in zip(launches[0].allocations, meaning.contents, strict=True):
            if data is not allocation.data:
                allocation.data[:] = data
        return Interpreted(meaning.printed, meaning=meaning)


class TtgirInterpreter(Interpreter):
    """Its `Launch.module` is the last TTGIR, which is as far as code for AMD can be followed with no card."""

    name, place = "ttgir", "as interpreted TTGIR"
    runs_passes = True
