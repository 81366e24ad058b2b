"""What the copy engine computes when it reduces into memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from ttlit.devices.emulator import alu
from ttlit.devices.emulator.api import Array
from ttlit.devices.emulator.tensor.faults import Invalid

Combine = Callable[[Array, Array], Array]  # of what is in memory and what arrives

_WORDS = ("u32", "s32", "u64", "s64")
OPERATIONS = {  # with the element types of each
    "add": (*_WORDS[:3], "f16", "bf16", "f32", "f32.ftz", "tf32", "tf32.ftz", "f64"),
    **dict.fromkeys(("min", "max"), (*_WORDS, "f16", "bf16")),
    **dict.fromkeys(("inc", "dec"), ("u32",)),
    **dict.fromkeys(("and", "or", "xor"), (*_WORDS, "b32", "b64")),
}


def _add_f64(old: Array, new: Array) -> Array:
    """Unlike `add.f64`, it passes a NaN on unchanged."""
    left, right = old.view(np.float64), new.view(np.float64)
    total = np.where(np.isnan(left + right), np.uint64(0xFFF8 << 48), (left + right).view(np.uint64))
    return np.where(np.isnan(right), new, np.where(np.isnan(left), old, total))


_OWN: dict[tuple[str, str], Combine] = {
    ("add", "f64"): _add_f64,
    ("inc", "u32"): lambda old, limit: np.where(old >= limit, 0, old + 1),
    ("dec", "u32"): lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


@cache
def reduction(operation: str, element: str) -> Combine:
    """On rows of bytes."""
    if element not in OPERATIONS[operation]:
        raise Invalid("fault", f"the copy engine has no reduction `{operation}` of {element}")
    type_name, *flush = element.replace("tf32", "f32").split(".")
    bits = int(type_name[-2:])
    combine = _OWN.get((operation, element))
    if combine is None:
        bitwise = operation in ("and", "or", "xor")
        found = alu.decode(operation, (*flush, f"b{bits}" if bitwise else type_name), 1, 2)
        assert found is not None
        combine = found.compute

    def on_bytes(old: Array, new: Array) -> Array:
        words = (rows.ravel().view(f"u{bits // 8}") for rows in (old, new))
        return combine(*words).view(np.uint8).reshape(old.shape)

    return on_bytes
