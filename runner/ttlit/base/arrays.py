"""NumPy arrays of every element type.

NumPy has no bf16 or fp8, so those are records with one field of raw bits, which torch converts.
`ml_dtypes` would do this too, but importing it takes half as long again as importing torch.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ttlit.base.dtypes import DTYPES, DType

Array = NDArray[Any]

_BY_NUMPY = {dtype.to_numpy(): dtype for dtype in DTYPES.values()}  # a byte is u8, which comes after i1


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
    return to_tensor(array).float().numpy() if array.dtype.names else array


def rounded(values: Array, dtype: DType) -> Array:
    """Rounds to a float type. What is beyond its range becomes infinite or NaN, and never saturates."""
    with np.errstate(all="ignore"):
        wide = np.array(numeric(values), np.float64)
        if not dtype.to_numpy().names:
            return wide.astype(dtype.to_numpy())
        # Rounded here, because torch goes through f32 and so rounds twice.
        facts = torch.finfo(dtype.to_torch())
        power = np.maximum(np.ldexp(0.5, np.frexp(wide)[1]), facts.smallest_normal)
        wide = np.where(np.isfinite(wide), np.rint(wide / (power * facts.eps)) * (power * facts.eps), wide)
        beyond = np.nan if dtype.name == "f8E4M3FN" else np.copysign(np.inf, wide)
        wide = np.where(np.abs(wide) > facts.max, beyond, wide)
    return from_tensor(torch.from_numpy(wide).to(dtype.to_torch()), dtype)
