"""What every device offers. Choosing one imports neither NumPy nor torch."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from ttlit.base.errors import NotApplicable
from ttlit.base.targets import CUDA, EMULATED_SMS, Target
from ttlit.base.waivers import Waiver

if TYPE_CHECKING:
    from ttlit.launch.launch import Launch
    from ttlit.launch.ptx_launch import PtxLaunch


@dataclass(frozen=True)
class Conditions:
    """What a caller can choose about a launch. A device ignores what it has no use for."""

    timeout: float = 60.0  # seconds
    allow: frozenset[Waiver] = frozenset()  # checks that are waived
    exact_mma: bool = False  # round like the tensor cores, bit for bit
    schedule: int | None = None  # seed of a random order of warps; None runs them together
    strict: bool = False  # what would be a note is a failure
    patience: float = math.inf  # seconds; the interpreter refuses work that has more than this ahead of it
    sms: int = EMULATED_SMS  # that the emulator tells a kernel of


@dataclass(frozen=True)
class Outcome:
    printed: str = ""  # by the kernel
    notes: tuple[tuple[int | None, str], ...] = ()  # breaches of the ISA that are no failure, by line


class Device(ABC):
    name: ClassVar[str]  # for `--device`, lit's features and reports
    place: ClassVar[str]  # as in "passed on the GPU"
    is_hardware: ClassVar[bool] = False  # so it runs what the assembler made, and only for its own target
    runs_lowered_code: ClassVar[bool] = True  # or else `Launch.module`
    runs_passes: ClassVar[bool] = True  # or else the IR as written, and then `auto` never chooses it

    model = ""  # of the hardware
    num_sms = EMULATED_SMS

    def __init__(self, target: Target) -> None:
        """Raises NotApplicable if this machine has no such device for the target."""
        self.target = target

    @classmethod
    def own_target(cls) -> Target | None:
        """That of this machine's hardware."""
        return None

    @classmethod  # noqa: B027
    def warm_up(cls, jobs: int) -> None:
        """Starts what is slow to start, without waiting for it."""

    @abstractmethod
    def run(self, launch: Launch, conditions: Conditions) -> Outcome:
        """Updates the launch's allocations in place, or raises a Problem."""

    def run_all(self, launches: Sequence[Launch], conditions: Conditions) -> Outcome:
        """In order. They share the data of their allocations."""
        printed, notes = "", list[tuple[int | None, str]]()
        for launch in launches:
            with launch.named_in_failures():
                outcome = self.run(launch, conditions)
            printed += outcome.printed
            for line, text in outcome.notes:
                notes.append(
                    (None, f"{launch.source}:{line}: {text}") if launch.kernel.edit else (line, text)
                )
        return Outcome(printed, tuple(notes))


class PtxDevice(Device):
    """One that runs the machine form of a launch."""

    def __init__(self, target: Target) -> None:
        if target.backend != CUDA:
            raise NotApplicable(f"`--device {self.name}` runs only PTX; for {target}, use `--device ttgir`")
        super().__init__(target)

    def run(self, launch: Launch, conditions: Conditions) -> Outcome:
        from ttlit.launch.abi import lower

        return self.run_ptx(lower(launch), conditions)

    @abstractmethod
    def run_ptx(self, launch: PtxLaunch, conditions: Conditions) -> Outcome: ...
