"""What to capture. It reaches the program's processes through their environment."""

from __future__ import annotations

import fnmatch
import json
import os
from dataclasses import asdict, dataclass

from ttlit.base.waivers import Waiver

VARIABLE = "TTLIT_CAPTURE"  # also spelt in boot/sitecustomize.py, which may not be able to import this
OBSERVED = "_observed"  # ends the name of an output's recorded values
STAGES = ("source", "ttir", "ttgir")


@dataclass(frozen=True)
class Plan:
    output: str
    ledger: str
    emulated_target: str | None  # None runs the launches on the GPU
    device: str  # the name of the one that runs them
    pretend_cuda: bool
    sms: int  # of the GPU that is pretended
    stage: str
    kernels: list[str]
    max_tests: int
    max_per_kernel: int | None
    max_bytes: int
    every_config: bool
    timeout: float
    exact_mma: bool
    allow: list[Waiver]
    interprets: bool  # or else the tests expect what was observed
    validates: bool  # every launch is held to the interpreter, and wrong numbers stop the program

    def wants(self, kernel: str) -> bool:
        return not self.kernels or any(fnmatch.fnmatchcase(kernel, pattern) for pattern in self.kernels)

    def to_environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}

    @staticmethod
    def from_environment() -> Plan:
        return Plan(**json.loads(os.environ[VARIABLE]))
