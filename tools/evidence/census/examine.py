"""What becomes of one specimen on one target."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from tools.evidence.census.build import compile_specimen, make_launch
from tools.evidence.census.specimen import Output, Specimen, wide
from ttlit.base.errors import Problem
from ttlit.base.targets import TARGETS
from ttlit.compiler.model import Kernel
from ttlit.devices import emulator
from ttlit.devices.device import Conditions, Device
from ttlit.devices.emulator.ptx.parser import parse
from ttlit.launch.memory import Allocation
from ttlit.launch.resources import check_resources

_GPU_SECONDS = 10


@dataclass(frozen=True)
class Finding:
    not_compiled: str = ""  # Triton's reason
    ptx: str = ""
    spellings: frozenset[str] = frozenset()
    gaps: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)  # what running it showed
    notes: list[str] = field(default_factory=list)


def _mismatch(output: Output, allocation: Allocation) -> str | None:
    expected = output.expected
    found = allocation.data.view(expected.dtype).reshape(expected.shape)
    agrees = (found == expected) | (found != found) & (expected != expected)
    if output.tolerance:
        agrees |= abs(wide(found) - wide(expected)) <= output.tolerance * (1 + abs(wide(expected)))
    if agrees.all():
        return None
    first = tuple(np.argwhere(~agrees)[0].tolist())
    count = f"{np.count_nonzero(~agrees)} of {agrees.size} elements of {allocation.name}"
    return f"{count} are wrong; at {list(first)} is {found[first]}, not {expected[first]}"


def compile_or_explain(specimen: Specimen, target: int) -> Kernel | str:
    try:
        kernel = compile_specimen(specimen, target)
        check_resources(kernel, TARGETS[f"sm_{target}"])
    except Exception as error:
        cause = error
        while isinstance(cause.__cause__, Exception):
            cause = cause.__cause__
        last_line = str(cause).strip().rpartition("\n")[2]
        return f"{type(cause).__name__}: {last_line}"
    return kernel


def examine(specimen: Specimen, kernel: Kernel, device: Device | None) -> Finding:
    ptx = kernel.stages["ptx"]
    spellings = frozenset(
        each.name for function in parse(ptx).functions.values() for each in function.body or ()
    )
    gaps, wrong, notes = emulator.gaps(ptx), [], []
    if device and (device.is_hardware or not gaps):
        try:
            launch, outputs = make_launch(specimen, kernel)
            outcome = device.run(launch, Conditions(_GPU_SECONDS) if device.is_hardware else Conditions())
            notes = [text for _, text in outcome.notes]
            wrong = [message for pair in outputs if (message := _mismatch(*pair))]
        except Problem as problem:
            wrong = [f"{getattr(problem, 'kind', 'cannot judge')}: {problem}"]
    return Finding("", ptx, spellings, gaps, wrong, notes)
