"""`--device cuda`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ttlit.base.errors import NotApplicable, Unusable
from ttlit.base.targets import TARGETS, Target
from ttlit.devices.cuda.gpus import ask, begin_probe, find_gpus, run_on_gpu, service_for, survey
from ttlit.devices.device import Conditions, Outcome, PtxDevice

if TYPE_CHECKING:
    from ttlit.launch.ptx_launch import PtxLaunch


class Cuda(PtxDevice):
    name, place, is_hardware = "cuda", "on the GPU", True

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        gpus, trouble = survey()
        if gpus and all(gpu.target not in TARGETS for gpu in gpus):
            trouble = (
                f"this machine's GPU, {gpus[0].name} ({gpus[0].target}), is of no target that ttlit knows"
            )
        if trouble:
            raise Unusable(trouble)
        matching = [gpu for gpu in gpus if gpu.target == target.name]
        if not matching:
            found = ", ".join(sorted({f"{gpu.name} ({gpu.target})" for gpu in gpus})) or "none"
            raise NotApplicable(f"there is no {target} GPU here (found: {found}); `--device emu` needs none")
        self.model, self.num_sms = matching[0].name, matching[0].sms
        # Cards of one model, so that `num_sms` is true whichever of them is free.
        self._gpus = [gpu for gpu in matching if gpu.sms == self.num_sms]

    @classmethod
    def own_target(cls) -> Target | None:
        return next((TARGETS[gpu.target] for gpu in find_gpus() if gpu.target in TARGETS), None)

    @classmethod
    def warm_up(cls, jobs: int) -> None:
        begin_probe(jobs)

    def run_ptx(self, launch: PtxLaunch, conditions: Conditions) -> Outcome:
        return Outcome(run_on_gpu(launch, self._gpus, conditions.timeout))

    def time_in_turn(self, sides: Sequence[Sequence[PtxLaunch]], timeout: float) -> list[list[float]]:
        samples: list[list[float]] = ask(
            service_for(self._gpus[0]), "ttlit.devices.cuda.worker:time", sides, timeout
        )
        return samples
