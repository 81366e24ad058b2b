"""What a probe is, and the parts from which most are built."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ttlit.devices.device import Conditions
from ttlit.launch.memory import Allocation, Bytes
from ttlit.launch.ptx_launch import PtxLaunch

PTX_HEADER = ".version 8.7\n.target sm_90a\n.address_size 64\n"

# Takes the launch, an output's name, the GPU's bytes and the emulator's. Returns what is wrong, if anything.
Judge = Callable[[PtxLaunch, str, Bytes, Bytes], str | None]


@dataclass(frozen=True)
class Probe:
    """A launch whose writable allocations the emulator must leave as the GPU did."""

    name: str
    build: Callable[[], PtxLaunch]  # the same launch on every call and every machine, unless `compiled`
    conditions: Conditions = field(default_factory=Conditions)
    judge: Judge | None = None  # without one, outputs must be equal, and only their digests are kept
    compiled: bool = False  # Triton makes the PTX, which varies by release, so the recording keeps the launch


def random_bits(seed: str, count: int, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    """Uniform bits that, unlike NumPy's generators, are promised never to change."""
    data = hashlib.shake_128(seed.encode()).digest(count * np.dtype(dtype).itemsize)
    return np.frombuffer(data, dtype).copy()


def source(name: str, values: NDArray[Any]) -> Allocation:
    return Allocation(name, np.ascontiguousarray(values).reshape(-1).view(np.uint8).copy(), writable=False)


def output(name: str, size: int) -> Allocation:
    """`size` bytes of a pattern that shows where nothing was written."""
    return Allocation(name, np.full(size, 0xA5, np.uint8))
