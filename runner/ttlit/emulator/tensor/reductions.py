"""What the copy engine computes when it reduces into memory."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ttlit.emulator.alu.formats import format_of
from ttlit.emulator.api import Array
from ttlit.emulator.tensor.faults import Invalid

OPERATIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")

Combine = Callable[[Array, Array], Array]  # of what is in memory and what arrives

_BITWISE = ("b32", "b64", "u32", "s32", "u64", "s64")
_ORDERED = ("u32", "s32", "u64", "s64")
_ON_INTEGERS: dict[str, tuple[Combine, tuple[str, ...]]] = {
    "add": (np.add, ("u32", "s32", "u64")),
    "min": (np.minimum, _ORDERED),
    "max": (np.maximum, _ORDERED),
    "inc": (lambda old, limit: np.where(old >= limit, 0, old + 1), ("u32",)),
    "dec": (lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1), ("u32",)),
    "and": (np.bitwise_and, _BITWISE),
    "or": (np.bitwise_or, _BITWISE),
    "xor": (np.bitwise_xor, _BITWISE),
}


def _on_floats(operation: str, element: str) -> Combine:
    number = format_of(element.removesuffix(".ftz").replace("tf32", "f32"))

    def add(old: Array, new: Array) -> Array:
        if element.endswith(".ftz"):
            return number.flush(
                number.round(number.values(number.flush(old)) + number.values(number.flush(new)))
            )
        total = number.values(old) + number.values(new)
        return total.view(np.uint64) if element == "f64" else number.round(total)

    def choose(old: Array, new: Array) -> Array:
        ranks = [np.where(bits & number.sign, ~bits, bits | number.sign) for bits in (old, new)]
        keep = (ranks[0] < ranks[1]) == (operation == "min")
        chosen = np.where(number.is_nan(new) | keep & ~number.is_nan(old), old, new)
        return np.where(number.is_nan(chosen), number.raw.type(number.nan), chosen)

    combine = add if operation == "add" else choose
    return lambda old, new: combine(old.view(number.raw), new.view(number.raw)).view(np.uint8)


def reduction(operation: str, element: str) -> Combine:
    """On rows of bytes."""
    if "f" in element and (operation == "add" or (operation in ("min", "max") and element.endswith("f16"))):
        return _on_floats(operation, element)
    combine, elements = _ON_INTEGERS[operation]
    if element not in elements:
        raise Invalid("fault", f"the copy engine has no reduction `{operation}` of {element}")
    dtype = f"{'i' if element[0] == 's' else 'u'}{int(element[1:]) // 8}"
    return lambda old, new: combine(old.view(dtype), new.view(dtype)).view(np.uint8)
