"""Where a program's values come from, whatever path it takes. It is worked out only when asked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from ttlit.devices.emulator.ptx.syntax import Bracketed, Instruction, Name, Number, Operand, Several

_FLOAT_ARITHMETIC = re.compile(r"(add|sub|mul|fma|mad|div|min|max|setp)\..*f(16|32|64)")


def names(operands: Iterable[Operand]) -> list[str]:
    """Those of registers among them, but for what is in an address."""
    items = (item for each in operands for item in (each.items if isinstance(each, Several) else (each,)))
    return [item.text for item in items if isinstance(item, Name)]


class Dataflow:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions  # of each step
        self._butterflies: dict[int, int] = {}

    @cached_property
    def _writers(self) -> dict[str, list[Instruction]]:
        writers: dict[str, list[Instruction]] = {}
        for each in dict.fromkeys(self._instructions):
            for name in names(each.operands[:1]):
                writers.setdefault(name, []).append(each)
        return writers

    @cached_property
    def _read(self) -> set[str]:
        """It takes the first operand for a source too, unless that is known to be a result."""
        read: set[str] = set()
        for each in self._instructions:
            for operand in each.operands[each.name.startswith(("atom.", "mov.")) :]:
                read.update(
                    names((operand.base, *operand.rest) if isinstance(operand, Bracketed) else (operand,))
                )
        return read

    def is_read(self, registers: Iterable[str]) -> bool:
        return not self._read.isdisjoint(registers)

    def butterfly_lanes(self, pc: int) -> int:
        """The bits of the lane number across which this step's data was reduced in floating point."""
        if pc not in self._butterflies:
            lanes, work = 0, [(name, False) for name in names(self._instructions[pc].operands[1:])]
            seen = set(work)
            for name, combined in work:  # it grows
                for writer in self._writers.get(name, ()):
                    if combined and writer.name.startswith("shfl.sync.bfly"):
                        distance = writer.operands[2]
                        lanes |= distance.value if isinstance(distance, Number) else 0
                    after = combined or bool(_FLOAT_ARITHMETIC.match(writer.name))
                    sources = {(source, after) for source in names(writer.operands[1:])} - seen
                    seen |= sources
                    work += sources
            self._butterflies[pc] = lanes
        return self._butterflies[pc]

    def comparisons(self, predicate: str) -> list[Instruction]:
        """The comparisons of integers that go into a predicate."""
        found, work = [], [predicate]
        for name in work:  # it grows
            for writer in self._writers.get(name, ()):
                if re.fullmatch(r"setp\..*\.[sub]\d+", writer.name):
                    found.append(writer)
                elif writer.name.endswith(".pred"):
                    work += [source for source in names(writer.operands[1:]) if source not in work]
        return found
