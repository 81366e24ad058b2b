"""What the copy engine computes when it reduces into memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from ttlit.devices.emulator.instructions.atomics import combiner
from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.tensor.faults import Invalid

Combine = Callable[[Array, Array], Array]  # of what is in memory and what arrives

_WORDS = ("u32", "s32", "u64", "s64")
OPERATIONS = {  # with the element types of each
    "add": (*_WORDS[:3], "f16", "bf16", "f32", "f32.ftz", "tf32", "tf32.ftz", "f64"),
    **dict.fromkeys(("min", "max"), (*_WORDS, "f16", "bf16")),
    **dict.fromkeys(("inc", "dec"), ("u32",)),
    **dict.fromkeys(("and", "or", "xor"), (*_WORDS, "b32", "b64")),
}


@cache
def reduction(operation: str, element: str) -> Combine:
    """On rows of bytes."""
    if element not in OPERATIONS[operation]:
        raise Invalid("fault", f"the copy engine has no reduction `{operation}` of {element}")
    type_name, *flush = element.replace("tf32", "f32").split(".")
    bits = int(type_name[-2:])
    combine = combiner(operation, f"b{bits}" if operation in ("and", "or", "xor") else type_name, bool(flush))

    def on_bytes(old: Array, new: Array) -> Array:
        words = (rows.ravel().view(f"u{bits // 8}") for rows in (old, new))
        return combine(*words).view(np.uint8).reshape(old.shape)

    return on_bytes
