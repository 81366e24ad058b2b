"""What the copy engine computes when it reduces into memory."""

from __future__ import annotations

from functools import cache

from ttlit.devices.emulator.memory.updates import Update, update_of
from ttlit.devices.emulator.registers import DTYPES
from ttlit.devices.emulator.tensor.faults import Invalid

_WORDS = ("u32", "s32", "u64", "s64")
OPERATIONS = {  # with the element types of each
    "add": (*_WORDS[:3], "f16", "bf16", "f32", "f32.ftz", "tf32", "tf32.ftz", "f64"),
    **dict.fromkeys(("min", "max"), (*_WORDS, "f16", "bf16")),
    **dict.fromkeys(("inc", "dec"), ("u32",)),
    **dict.fromkeys(("and", "or", "xor"), (*_WORDS, "b32", "b64")),
}


@cache
def reduction(operation: str, element: str) -> Update:
    if element not in OPERATIONS[operation]:
        raise Invalid("fault", f"the copy engine has no reduction `{operation}` of {element}")
    type_name, *flush = element.replace("tf32", "f32").split(".")
    bits = int(type_name[-2:])
    type_name = f"b{bits}" if operation in ("and", "or", "xor") else type_name
    return update_of(operation, type_name, DTYPES[bits], bool(flush))
