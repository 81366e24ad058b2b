"""The two places where a captured program's launches run."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ttlit.base.errors import CannotJudge
from ttlit.capture import replay
from ttlit.capture.addresses import RelocatingEmulator
from ttlit.capture.call import Call, regions_of
from ttlit.capture.code import Compiled
from ttlit.capture.plan import Plan
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.registry import DEVICES
from ttlit.launch.memory import Bytes

_POLL_SECONDS = 0.001


def run_without_gpu(plan: Plan, compiled: Compiled, call: Call, before: Sequence[Bytes]) -> list[Bytes]:
    """The program's tensors change only if the launch succeeds."""
    launch = replay.make_launch(compiled, call, before)
    target = compiled.code.target
    device = DEVICES[plan.device](target)
    if compiled.code.effects.follows_raw_addresses:
        if not isinstance(device, Emulator):
            raise CannotJudge("the interpreter cannot follow addresses that are held in data")
        device = RelocatingEmulator(target, call)
    printed = replay.run(device, compiled, launch, replay.conditions_of(plan))
    after = replay.contents_of(launch)
    for index in regions_of(call.writers):
        call.regions[index].write(after[index])
    if printed:
        sys.stdout.flush()
        with open(1, "wb", closefd=False) as output:  # where a GPU prints
            output.write(printed.encode(errors="surrogateescape"))
    return after


def gpu_name() -> str:
    return f"on the GPU ({torch.cuda.get_device_name()})"


def can_read_gpu() -> bool:
    """Not while a CUDA graph is being recorded: nothing runs then, and waiting is an error."""
    return not torch.cuda.is_current_stream_capturing()


def wait_for_gpu(stream: int, timeout: float | None, on_timeout: Callable[[], None]) -> None:
    """Polls, because a blocking wait could not be interrupted."""
    cuda: Any = torch.cuda
    queue = cuda.ExternalStream(stream) if stream else cuda.default_stream()
    started = time.monotonic()
    while not queue.query():
        if timeout is not None and time.monotonic() - started > timeout:
            on_timeout()
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(1)  # only the end of the process stops a kernel
        time.sleep(_POLL_SECONDS)
