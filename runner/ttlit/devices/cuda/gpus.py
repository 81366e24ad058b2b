"""The machine's GPUs, each behind workers that hold a context and are replaced after a fault."""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Any

from ttlit.base.errors import CannotJudge, Failure, Unusable
from ttlit.base.files import write_atomically
from ttlit.workers.service import Service, WorkerDied
from ttlit.workers.session import exclusive, session_folder

if TYPE_CHECKING:
    from ttlit.launch.ptx_launch import PtxLaunch

# Contexts take turns on a card and are slow to make, so a few serve all jobs.
LAUNCHES_PER_GPU = 4
LARGE_LAUNCHES_PER_GPU = 2
LARGE_BYTES = 256 * 1024 * 1024


@dataclass(frozen=True)
class Gpu:
    id: str  # as CUDA_VISIBLE_DEVICES names it
    name: str
    target: str
    sms: int


def _driver_environment() -> dict[str, str]:
    prefixes = ("CUDA_", "NV", "LD_", "PYTHON", "HOME")
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


def _digest(environment: dict[str, str]) -> str:
    return hashlib.sha256(repr(sorted(environment.items())).encode()).hexdigest()[:16]


def _probe_service() -> Service:
    environment = _driver_environment()
    return Service(f"probe-{_digest(environment)}", "", environment)


def find_gpus() -> list[Gpu]:
    return survey()[0]


def survey() -> tuple[list[Gpu], str]:
    """The cards, and what is wrong with the driver.

    Asks once per run, and in a worker: a process that has initialized CUDA cannot fork.
    """
    if not has_driver():
        return [], ""
    service = _probe_service()
    answer = session_folder() / f"{service.name}.json"
    with exclusive(service.name):
        if not answer.exists():
            try:
                gpus, trouble = service.submit("ttlit.devices.cuda.worker:probe").result(120), ""
            except Unusable as error:
                gpus, trouble = [], error.message
            except (WorkerDied, TimeoutError):
                raise CannotJudge("the CUDA driver does not answer; try --device emu") from None
            write_atomically(answer, json.dumps([[astuple(gpu) for gpu in gpus], trouble]))
        cards, trouble = json.loads(answer.read_text())
        return [Gpu(*fields) for fields in cards], trouble


def begin_probe(jobs: int) -> None:
    """Looks for GPUs and opens contexts on them in the background."""
    if has_driver():
        _probe_service().start()  # the first compile waits for its answer
        environment = _driver_environment() | {"GPU_JOBS": str(jobs)}
        Service(f"warm-{_digest(environment)}", f"{__name__}:_warm_up", environment).start()


def _warm_up() -> None:
    gpus = find_gpus()
    for gpu in gpus:
        service_for(gpu, -(-int(os.environ["GPU_JOBS"]) // len(gpus))).start()


def has_driver() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    with suppress(OSError):
        return bool(ctypes.CDLL("libcuda.so.1"))
    return False


def service_for(gpu: Gpu, eager_workers: int = 1) -> Service:
    environment = _driver_environment() | {"CUDA_VISIBLE_DEVICES": gpu.id, "OPENBLAS_NUM_THREADS": "1"}
    worker = "ttlit.devices.cuda.worker"
    return Service(
        f"gpu-{_digest(environment)}",
        f"{worker}:preload",
        environment,
        prepare=f"{worker}:prepare",
        eager_workers=min(eager_workers, LAUNCHES_PER_GPU),
    )


def ask(service: Service, function: str, given: object, timeout: float) -> Any:
    try:
        # The worker keeps the timeout itself. This one is for a driver call that never returns.
        return service.submit(function, given, timeout).result(timeout + 60)
    except TimeoutError:
        raise Failure("timeout", f"the GPU did not answer within {timeout + 60:g} s") from None
    except WorkerDied as death:
        raise CannotJudge(f"the process that drives the GPU died of {death}\n{death.output}") from None


def run_on_gpu(launch: PtxLaunch, gpus: list[Gpu], timeout: float) -> str:
    """Runs on whichever of `gpus` is free, and returns what the kernel printed."""
    first = os.getpid() % len(gpus)
    gpus = gpus[first:] + gpus[:first]

    with ExitStack() as held:

        def take_slot(kind: str, count: int) -> Gpu:
            names = [f"{kind}-{gpu.id.replace('/', '-')}-{slot}" for slot in range(count) for gpu in gpus]
            return gpus[held.enter_context(exclusive(*names)) % len(gpus)]

        if sum(allocation.data.size for allocation in launch.allocations) > LARGE_BYTES:
            gpus = [take_slot("large", LARGE_LAUNCHES_PER_GPU)]
        service = service_for(take_slot("launch", LAUNCHES_PER_GPU))
        contents, printed = ask(service, "ttlit.devices.cuda.worker:run", launch, timeout)
    for allocation, data in zip(launch.allocations, contents, strict=True):
        allocation.data[:] = data
    return str(printed)
