"""The place where a test runs: which device takes each target, and which Triton compiles."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping

from ttlit.base.errors import NotApplicable
from ttlit.base.targets import DEFAULT_TARGET, EMULATED_SMS
from ttlit.compiler.client import Compiler
from ttlit.compiler.releases import Triton, find_triton
from ttlit.devices.cuda.gpus import Gpu, begin_probe, find_gpus

DEVICES = ("auto", "cuda", "emu", "none")


class Host:
    """Each question is asked at most once, and only when a test needs its answer."""

    def __init__(
        self, device: str = "auto", triton: str | None = None, environment: Mapping[str, str] | None = None
    ) -> None:
        self.device = device
        self._triton = triton
        self._environment = environment

    @functools.cached_property
    def gpus(self) -> list[Gpu]:
        return find_gpus()

    @functools.cached_property
    def triton(self) -> Triton:
        return find_triton(self._triton)

    @functools.cached_property
    def compiler(self) -> Compiler:
        return Compiler(self.triton, os.environ if self._environment is None else self._environment)

    def warm_up(self, jobs: int) -> None:
        """Starts the compiler, and the search for GPUs, without waiting for either."""
        self.compiler.service.start()
        if self.device in ("auto", "cuda"):
            begin_probe(jobs)

    def triton_version(self) -> tuple[int, ...]:
        return self.triton.version_numbers

    def default_target(self) -> str:
        return self.gpus[0].target if self.gpus else DEFAULT_TARGET

    def device_for(self, target: str) -> str:
        if self.device != "auto":
            return self.device
        return "cuda" if any(gpu.target == target for gpu in self.gpus) else "emu"

    def gpus_for(self, target: str) -> list[Gpu]:
        matching = [gpu for gpu in self.gpus if gpu.target == target]
        if not matching:
            found = ", ".join(sorted({f"{gpu.name} ({gpu.target})" for gpu in self.gpus})) or "none"
            raise NotApplicable(f"there is no {target} GPU here (found: {found}); `--device emu` needs none")
        # Cards of one model, so that `num_sms` is true whichever of them is free.
        return [gpu for gpu in matching if gpu.sms == matching[0].sms]

    def num_sms(self, target: str) -> int:
        if self.device_for(target) != "cuda":
            return EMULATED_SMS
        return next((gpu.sms for gpu in self.gpus if gpu.target == target), EMULATED_SMS)
