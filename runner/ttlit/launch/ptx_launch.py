"""The machine form of a launch, as plain data. The GPU and the emulator take the same one."""

from __future__ import annotations

from dataclasses import dataclass

from ttlit.launch.memory import Allocation

SCRATCH_NAMES = ("global scratch", "profile scratch")  # of the allocations that follow the test's own


@dataclass(frozen=True)
class Pointer:
    allocation: int  # index into PtxLaunch.allocations
    offset: int = 0  # in bytes


@dataclass(frozen=True)
class PixelBox:
    """What an im2col map adds, for each dimension between the channels and the batch, innermost first."""

    lower: tuple[int, ...]  # from the first pixel
    upper: tuple[int, ...]  # from the last
    steps: tuple[int, ...]


@dataclass(frozen=True)
class TensorMap:
    """The arguments of cuTensorMapEncodeTiled. Dimensions are listed innermost first, as there."""

    base: Pointer
    data_type: int  # a CUtensorMapDataType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, for every dimension but the innermost
    box: tuple[int, ...]
    swizzle: int  # a CUtensorMapSwizzle
    nan_fill: bool = False
    pixels: PixelBox | None = None  # only for the emulator; `box` is then channels and pixels


# Scalars and null pointers are little-endian bytes, as wide as their `.param`.
Parameter = bytes | Pointer | TensorMap


@dataclass(frozen=True, eq=False)
class PtxLaunch:
    ptx: str
    entry: str
    parameters: tuple[Parameter, ...]  # one for each `.param` of the entry, hidden ones included
    allocations: tuple[Allocation, ...]
    grid: tuple[int, int, int] = (1, 1, 1)  # in CTAs, so x is a multiple of `cluster`
    threads: int = 128
    cluster: int = 1  # CTAs per cluster, along x
    shared_bytes: int = 0  # dynamic shared memory
    cooperative: bool = False
    cubin: bytes = b""  # when empty, the GPU's driver assembles `ptx`
    source: str = "kernel"  # the file that `.loc` lines refer to, as reports name it
