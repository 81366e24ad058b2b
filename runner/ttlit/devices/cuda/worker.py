"""The jobs of a GPU worker."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ttlit.base.errors import CannotJudge, Failure, Unusable
from ttlit.devices.cuda.gpus import Gpu
from ttlit.workers import job

if TYPE_CHECKING:
    from ttlit.launch.memory import Bytes
    from ttlit.launch.ptx_launch import PtxLaunch

_MULTIPROCESSOR_COUNT, _MAJOR, _MINOR = 16, 75, 76
_NO_CARD = (34, 100)  # the toolkit's stub of a driver, and no device
_ASSERTION = re.compile(r"^(\S+):(\d+): .*block: (\[.*?\]), thread: (\[.*?\]) Assertion `(.*)` failed", re.M)


def probe() -> list[Gpu]:
    """Through ctypes, because everything waits for this answer and the bindings are slow to import."""
    job.retire()
    cuda = ctypes.CDLL("libcuda.so.1")
    count = ctypes.c_int()
    status = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
    if status in _NO_CARD:
        return []
    if status:
        text = ctypes.c_char_p()
        with suppress(AttributeError):
            cuda.cuGetErrorString(status, ctypes.byref(text))
        detail = f" ({text.value.decode(errors='replace')})" if text.value else ""
        raise Unusable(f"the CUDA driver does not start: `cuInit` gives error {status}{detail}")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = []
    for index in range(count.value):
        device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
        cuda.cuDeviceGet(ctypes.byref(device), index)
        cuda.cuDeviceGetName(name, len(name), device)
        values = {code: ctypes.c_int() for code in (_MULTIPROCESSOR_COUNT, _MAJOR, _MINOR)}
        for code, value in values.items():
            cuda.cuDeviceGetAttribute(ctypes.byref(value), code, device)
        sms, major, minor = (value.value for value in values.values())
        card = visible.split(",")[index].strip() if visible else str(index)
        gpus.append(Gpu(card, name.value.decode(), f"sm_{major}{minor}", sms))
    return gpus


def preload() -> None:
    try:
        import ttlit.devices.cuda.driver  # noqa: F401
    except ImportError as error:
        raise CannotJudge(f"cannot use the GPU: {error}; run `pip install cuda-bindings`") from None


def prepare() -> None:
    from ttlit.devices.cuda import driver

    try:
        driver.open_context()
    except (driver.DriverError, RuntimeError) as error:
        raise CannotJudge(f"cannot open the GPU: {error}") from None


def run(launch: PtxLaunch, timeout: float) -> tuple[list[Bytes], str]:
    from ttlit.devices.cuda import driver

    try:
        driver.launch_on_gpu(launch, timeout)
    except CannotJudge:
        job.retire()
        raise
    except driver.Spoiled as failure:
        job.retire()
        if found := _ASSERTION.search(job.take_output()):
            file, line, block, thread, text = found.groups()
            message = f"device assertion `{text}` failed in block {block}, thread {thread}"
            raise Failure("assertion", message, int(line) if file.startswith("kernel.") else None) from None
        raise Failure(failure.kind, failure.message) from None
    return [allocation.data for allocation in launch.allocations], job.take_output()


def time(sides: Sequence[Sequence[PtxLaunch]], timeout: float) -> list[list[float]]:
    from ttlit.devices.cuda import driver

    try:
        return driver.time_in_turn(sides, timeout)
    except (CannotJudge, driver.Spoiled) as problem:
        job.retire()
        raise CannotJudge(problem.message) from None
