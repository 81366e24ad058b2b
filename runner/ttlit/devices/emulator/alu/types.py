"""PTX types as NumPy types, and packed registers as arrays of their elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ttlit.base.formats import FLOATS, Float

Compute = Callable[..., Any]


def width_of(type_name: str) -> int:
    """The bits in a register of a type such as "s32" or "bf16x2"."""
    element, _, count = type_name.partition("x")
    return int(element.lstrip("bsuft")) * int(count or 1)


def unsigned(width: int) -> np.dtype[Any]:
    return np.dtype(f"u{width // 8}")


def signed(width: int) -> np.dtype[Any]:
    return np.dtype(f"i{width // 8}")


def element_of(type_name: str) -> str:
    return type_name.partition("x")[0]


def integer_type(type_name: str) -> np.dtype[Any]:
    """The NumPy type that orders and extends the elements of an integer or bit type."""
    width = width_of(element_of(type_name))
    return signed(width) if type_name[0] == "s" else unsigned(width)


def per_element(type_name: str, compute: Compute) -> Compute:
    """Apply a function of single elements to both halves of an `x2` type, in one call."""
    if "x" not in type_name:
        return compute
    whole = unsigned(width_of(type_name))
    half = unsigned(width_of(type_name) // 2)
    return lambda *sources: compute(*[source.view(half) for source in sources]).view(whole)


def then(first: Compute, second: Compute) -> Compute:
    return lambda *sources: second(first(*sources))


def format_of(type_name: str) -> Float:
    return FLOATS[element_of(type_name)]


def is_float(type_name: str) -> bool:
    return element_of(type_name) in FLOATS


def flushing(compute: Compute, fmt: Float) -> Compute:
    """Flush the subnormals among a function's sources."""
    return lambda *sources: compute(*map(fmt.flush, sources))
