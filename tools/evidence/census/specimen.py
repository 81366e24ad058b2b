"""A kernel with its arguments and, from NumPy, the results that it must give."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ALL_TARGETS = (80, 90, 100)
WITH_TMA = (90, 100)

DTYPES: dict[str, Any] = {
    "u1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp64": np.float64,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
}


def type_name(array: Array) -> str:
    return next(name for name, dtype in DTYPES.items() if array.dtype == dtype)


def generator(*key: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def integers(shape: tuple[int, ...], dtype: str, low: int = -3, high: int = 4, key: object = 0) -> Array:
    """Small whole numbers: their sums are exact in any order, so results can be compared exactly."""
    return generator(shape, dtype, key).integers(low, high, shape).astype(DTYPES[dtype])


def uniform(shape: tuple[int, ...], dtype: str, low: float, high: float, key: object = 0) -> Array:
    return generator(shape, dtype, key).uniform(low, high, shape).astype(DTYPES[dtype])


def wide(array: Array) -> Array:
    return array.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Output:
    expected: Array
    start: Array | None = None  # uninitialized if there is none
    tolerance: float = 0.0  # of each element's error, relative to one plus its size


@dataclass(frozen=True, eq=False)
class Described:
    """A tensor that is passed as a host descriptor."""

    tensor: Array | Output
    block: tuple[int, ...]
    layout: Any = None  # only Gluon states one
    nan_fill: bool = False


Argument = Array | Output | Described | int | float


@dataclass(frozen=True, eq=False)
class Specimen:
    name: str
    kernel: Any
    arguments: tuple[Argument, ...]
    constants: dict[str, Any] = field(default_factory=dict)
    grid: tuple[int, ...] = (1,)
    options: dict[str, Any] = field(default_factory=dict)
    targets: tuple[int, ...] = ALL_TARGETS
