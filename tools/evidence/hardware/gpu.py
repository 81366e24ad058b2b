"""Running launches on the GPU, so that one fault does not end the rest."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Sequence
from typing import TypeVar

from cuda.bindings import driver

from tools.evidence.hardware.recording import Result, digest, fingerprint, launch_to_json
from ttlit.base.errors import CannotJudge, Failure
from ttlit.compiler import assembling
from ttlit.devices.cuda.driver import Spoiled, launch_on_gpu
from ttlit.launch.ptx_launch import PtxLaunch

Key = TypeVar("Key")
Value = TypeVar("Value")
_SECONDS_PER_LAUNCH = 10


def assemble(ptx: str, *flags: str) -> bytes:
    """The cubin that Triton's own ptxas makes."""
    from triton.backends.nvidia.compiler import get_ptxas

    try:
        return assembling.assemble(ptx, get_ptxas(90).path, *flags)
    except CannotJudge as refusal:
        raise Failure("compile error", refusal.message) from None


def _device_name() -> str:
    name = driver.cuDeviceGetName(256, driver.cuDeviceGet(0)[1])[1].partition(b"\0")[0].decode()
    version = driver.cuDriverGetVersion()[1]
    return f"{name}, CUDA {version // 1000}.{version % 1000 // 10}"


def record(launch: PtxLaunch, *, keep_launch: bool, keep_outputs: bool) -> Result:
    outputs = {each.name: each.data for each in launch.allocations if each.writable}
    if not outputs or len(outputs) != sum(each.writable for each in launch.allocations):
        raise ValueError("a probe needs writable allocations, each with a name of its own")
    before, identity = launch_to_json(launch) if keep_launch else None, fingerprint(launch)
    launch_on_gpu(launch, _SECONDS_PER_LAUNCH)
    digests = {name: digest(data) for name, data in outputs.items()}
    kept = {name: data.tobytes().hex() for name, data in outputs.items() if keep_outputs}
    return Result(_device_name(), identity, digests, kept, before)


def _until_fault(work: Callable[[Key], Value], keys: Sequence[Key]) -> dict[Key, Value | str]:
    """Runs in a child, as a fault leaves a process's CUDA context unusable."""
    done: dict[Key, Value | str] = {}
    for key in keys:
        try:
            done[key] = work(key)
        except Exception as error:
            done[key] = f"{type(error).__name__}: {error}"
            if isinstance(error, Spoiled):
                break
    return done


def in_children(work: Callable[[Key], Value], keys: Sequence[Key], jobs: int) -> dict[Key, Value | str]:
    """The result of `work` for each key, or the text of its error."""
    done: dict[Key, Value | str] = {}
    while left := [key for key in keys if key not in done]:
        shares = [(work, left[start::jobs]) for start in range(min(jobs, len(left)))]
        with multiprocessing.get_context("spawn").Pool(len(shares), maxtasksperchild=1) as pool:
            for share in pool.starmap(_until_fault, shares, chunksize=1):
                done |= share
    return done
