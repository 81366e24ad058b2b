"""A kernel's arguments as plain memory: storages, and the views of them that a test names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttlit.base.arrays import Array
from ttlit.base.dtypes import DType
from ttlit.launch.memory import Bytes
from ttlit.launch.ptx_launch import PixelBox


@dataclass(frozen=True, eq=False)
class View:
    """Elements of one storage. Offsets and strides count elements."""

    storage: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    offset: int = 0
    positions: NDArray[np.int64] | None = None  # instead of strides, after indexing with tensors

    def _typed(self, data: Bytes, dtype: np.dtype[Any]) -> Array:
        if self.positions is not None:
            return data[: data.size - data.size % dtype.itemsize].view(dtype)
        if 0 in self.shape:
            return np.empty(self.shape, dtype)
        strides = tuple(stride * dtype.itemsize for stride in self.strides)
        return np.ndarray(self.shape, dtype, data.data, self.offset * dtype.itemsize, strides)

    def bits(self, data: Bytes) -> Array:
        """The elements as unsigned integers."""
        typed = self._typed(data, np.dtype(f"u{self.dtype.size}"))
        return typed if self.positions is None else np.asarray(typed[self.positions])

    def values(self, data: Bytes) -> Array:
        return self.bits(data).view(self.dtype.to_numpy())

    def write_bits(self, data: Bytes, bits: Array | int) -> None:
        typed = self._typed(data, np.dtype(f"u{self.dtype.size}"))
        typed[... if self.positions is None else self.positions] = bits

    def mark(self, mask: Bytes) -> None:
        """Sets every byte that the view covers, in an array as long as its storage."""
        self.write_bits(mask, 256**self.dtype.size - 1)


@dataclass(frozen=True, eq=False)
class Storage:
    name: str  # of the first argument in it
    line: int
    data: Bytes  # before the launch
    writable: bool
    is_empty: bool


@dataclass(frozen=True, eq=False)
class Argument:
    name: str
    role: str
    line: int
    scalar: bool | int | float | None = None  # a tensor of no dimensions has both a scalar and a view
    view: View | None = None
    padding: str = ""  # set for a descriptor
    round_f32_to_tf32: bool = False
    pixels: PixelBox | None = None  # for an im2col descriptor, which only a captured program can give

    def __str__(self) -> str:
        if self.view is None:
            return "null" if self.scalar is None else f"the scalar {self.scalar!r}"
        return f"{'a descriptor of ' if self.padding else ''}{self.view.dtype}{list(self.view.shape)}"
