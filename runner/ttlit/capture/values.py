"""Writes arrays as header expressions: inline when they are small or regular, and else in a file."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import safetensors.torch
import torch

from ttlit.base.arrays import Array, as_bits, dtype_of, from_tensor, numeric, to_tensor
from ttlit.base.dtypes import DTYPES, DType
from ttlit.header.expressions import creation

_INLINE_ELEMENTS = 32


def sizes(shape: tuple[int, ...]) -> str:
    return ", ".join(map(str, shape)) or "()"


def number(value: bool | int | float) -> str:
    return repr(value)  # `nan` and `inf` are names in a header too


def reshaping(shape: tuple[int, ...]) -> str:
    """What follows the expression for a flat tensor."""
    return "" if len(shape) == 1 else f".reshape({sizes(shape)})"


def progression(flat: Array) -> tuple[int, ...] | None:
    """The arguments of an `arange` that gives these numbers."""
    if flat.size <= 3 or not (np.abs(flat.astype(np.float64)) < 2**61).all():
        return None
    start, step = int(flat[0]), int(flat[1]) - int(flat[0])
    end = start + step * flat.size
    if not step or abs(end) >= 2**62 or (flat != start + step * np.arange(flat.size)).any():
        return None
    return (end,) if (start, step) == (0, 1) else (start, end) if step == 1 else (start, end, step)


class Values:
    def __init__(self, file: str) -> None:
        self._file = file
        self._stored: dict[str, torch.Tensor] = {}

    def expression(self, array: Array, dtype: DType, name: str) -> str:
        """Gives exactly these bits, in a new contiguous tensor."""
        if dtype.name == "i1" and array.size and array.max() > 1:
            return f"{self.expression(array, DTYPES['u8'], name)}.view(i1)"
        if inline := next(_inline(array, dtype), None):
            return inline
        self._stored[name] = to_tensor(array).view(dtype.to_torch())
        return f'load("{self._file}", "{name}")'

    def file_contents(self) -> bytes | None:
        return safetensors.torch.save(self._stored) if self._stored else None


def _literals(array: Array, dtype: DType) -> list[bool | int | float]:
    """With no more digits than the type needs."""
    if dtype.name == "i1":
        return [bool(value) for value in array.flat]
    if dtype.is_float:
        return [float(str(value)) for value in numeric(array).flat]
    return [int(value) for value in array.flat]


def _inline(array: Array, dtype: DType) -> Iterator[str]:
    flat, shape = array.reshape(-1), array.shape
    bits = as_bits(flat)
    reshape = reshaping(shape)

    def gives(made: torch.Tensor, wanted: Array) -> bool:
        return np.array_equal(as_bits(from_tensor(made, dtype)), wanted)

    if not bits.any():
        yield f"zeros({sizes(shape)}, dtype={dtype})"
    head = _literals(flat[:_INLINE_ELEMENTS], dtype)
    if (bits == bits[0]).all() and gives(creation.tensor(head[:1], dtype.to_torch()), bits[:1]):
        yield f"full({shape}, {number(head[0])}, dtype={dtype})"
    # The head alone rules most arrays out, and cheaply.
    steps = dtype.name != "i1" and progression(numeric(flat[:4])) and progression(numeric(flat))
    if steps and gives(torch.arange(*steps).to(dtype.to_torch()), bits):
        yield f"arange({sizes(steps)}, dtype={dtype}){reshape}"
    if flat.size <= _INLINE_ELEMENTS and gives(creation.tensor(head, dtype.to_torch()), bits):
        yield f"tensor([{', '.join(map(number, head))}], dtype={dtype}){reshape}"


def is_all_nan(array: Array) -> bool:
    return dtype_of(array).is_float and bool(np.isnan(numeric(array)).all())
