"""NumPy arrays of every element type.

NumPy has no bf16 or fp8, so those are records with one field of raw bits.
"""

from __future__ import annotations

import numpy as np
import torch

from ttlit.base.dtypes import DTYPES, DType
from ttlit.base.formats import MLIR_FLOATS
from ttlit.base.formats import Array as Array

_BY_NUMPY = {dtype.to_numpy(): dtype for dtype in DTYPES.values()}  # a byte is u8, which comes after i1
_FORMATS = {name: format_ for name, format_ in MLIR_FLOATS.items() if DTYPES[name].to_numpy().names}


def dtype_of(array: Array) -> DType:
    return _BY_NUMPY[array.dtype]


def as_bits(array: Array) -> Array:
    return np.asarray(array).view(f"u{array.dtype.itemsize}")


def from_tensor(tensor: torch.Tensor, dtype: DType) -> Array:
    return tensor.view(DTYPES[f"i{dtype.size * 8}"].to_torch()).numpy().view(dtype.to_numpy())


def to_tensor(array: Array) -> torch.Tensor:
    """A contiguous copy."""
    bits = np.array(np.asarray(array).view(f"i{array.dtype.itemsize}"), order="C")
    return torch.from_numpy(bits).view(dtype_of(array).to_torch())


def numeric(array: Array) -> Array:
    """The same values, in a type that NumPy can compute with."""
    if not array.dtype.names:
        return array
    return _FORMATS[array.dtype.names[0]].floats(as_bits(array).ravel()).reshape(array.shape)


def rounded(values: Array, dtype: DType) -> Array:
    """Rounds to a float type. What is beyond its range becomes infinite or NaN, and never saturates."""
    with np.errstate(all="ignore"):
        wide = np.array(numeric(values), np.float64)
        if dtype.name not in _FORMATS:
            return wide.astype(dtype.to_numpy())
        return _FORMATS[dtype.name].round(wide.ravel()).reshape(wide.shape).view(dtype.to_numpy())
