"""Lets the emulator run kernels that get `tensor.data_ptr()` as a number, or in a table of pointers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ttlit.base.targets import Target
from ttlit.capture.call import Call, Region, regions_for
from ttlit.capture.pointers import live_tensors
from ttlit.devices.device import Conditions, Outcome
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.emulator.memory.addresses import FIRST_VARIABLE_REGION, region_base
from ttlit.devices.emulator.program import Program
from ttlit.devices.emulator.ptx.parser import parse
from ttlit.devices.emulator.table import INSTRUCTIONS
from ttlit.launch.memory import Allocation, Bytes
from ttlit.launch.ptx_launch import PtxLaunch


class RelocatingEmulator(Emulator):
    def __init__(self, target: Target, call: Call) -> None:
        super().__init__(target)
        self._call = call

    def run_ptx(self, launch: PtxLaunch, conditions: Conditions) -> Outcome:
        relocated = _Relocated(launch, self._call)
        outcome = super().run_ptx(relocated.launch, conditions)
        relocated.finish()
        return outcome


class _Relocated:
    """A launch in which each 64-bit integer that points into a live tensor has the emulator's address."""

    def __init__(self, launch: PtxLaunch, call: Call) -> None:
        self._allocations = list(launch.allocations)
        self._regions = dict(enumerate(call.regions))  # by allocation
        program = Program(parse(launch.ptx), launch.entry, INSTRUCTIONS)
        self._first = FIRST_VARIABLE_REGION + len(program.globals)
        self._others = regions_for(live_tensors())
        self._tables = {a.view.storage for a in call.arguments if a.view and a.view.dtype.mlir == "i64"}
        for index in self._tables:
            self._relocate(launch.allocations[index].data)
        parameters = list(launch.parameters)
        for position, parameter in enumerate(parameters):
            if isinstance(parameter, bytes) and len(parameter) == 8:
                parameters[position] = self._relocate(np.frombuffer(parameter, np.uint8).copy()).tobytes()
        self.launch = replace(launch, parameters=tuple(parameters), allocations=tuple(self._allocations))

    def _relocate(self, data: Bytes) -> Bytes:
        words = _words(data)
        given = words.copy()
        pending = np.ones(words.size, np.bool_)
        for index, region in [*self._regions.items(), *((None, other) for other in self._others)]:
            inside = pending & (given >= region.start) & (given < region.end)
            if inside.any():
                base = region_base(self._first + (self._add(region) if index is None else index))
                words[inside] += base - region.start
                pending &= ~inside
        return data

    def _add(self, region: Region) -> int:
        self._regions[len(self._allocations)] = region
        self._allocations.append(Allocation(f"the tensor at {region.start:#x}", region.read()))
        return len(self._allocations) - 1

    def finish(self) -> None:
        """Gives the tables the program's addresses again, and the other tensors their new contents."""
        for table in self._tables:
            words = _words(self._allocations[table].data)
            for index, region in self._regions.items():
                base = region_base(self._first + index)
                words[(words >= base) & (words < base + region.size)] += region.start - base
        for index, region in self._regions.items():
            if region in self._others:
                region.write(self._allocations[index].data)


def _words(data: Bytes) -> np.typing.NDArray[np.int64]:
    return data[: data.size - data.size % 8].view(np.int64)
