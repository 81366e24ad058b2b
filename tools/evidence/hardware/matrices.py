"""Elements for tensor cores, in ranges that each show another part of how they round."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.evidence.hardware.probe import random_bits

_FLOATS = {  # bits of the exponent and of the fraction
    "f64": (11, 52),
    "f32": (8, 23),
    "tf32": (8, 23),
    "f16": (5, 10),
    "bf16": (8, 7),
    "e4m3": (4, 3),
    "e5m2": (5, 2),
}
RANGES = ("near one", "wide", "sparse", "underflow", "sparse underflow", "subnormal", "overflow", "special")


def type_bits(type_name: str) -> int:
    return 1 + sum(_FLOATS[type_name]) if type_name in _FLOATS else int(type_name[1:])


def _exponent_limits(kind: str, role: str, top: int) -> tuple[int, int]:
    bias = top // 2
    if kind.endswith("underflow"):
        middle = bias - bias // 2 - 6 if top > 31 else 2
        return (0, 2) if role == "c" else (max(middle - 7, 0), middle + 3)
    if kind == "subnormal":
        return {"a": (0, 1), "b": (top - 4, top - 1), "c": (max(bias - 14, 0), bias)}[role]
    if kind == "overflow":
        return (top - 3, top - 1) if role == "c" else (bias + bias // 2 - 2, bias + bias // 2 + 1)
    spread = 2 if kind == "near one" else min(bias - 1, 24 if role == "c" else 9)
    return bias - spread, bias + spread


def elements(seed: str, type_name: str, role: str, kind: str, size: int) -> NDArray[Any]:
    """`size` bytes of the matrix `role` (a, b or c)."""
    seed = f"{seed} {role} {kind}"
    data = random_bits(seed, size)
    if type_name == "s32" and kind == "overflow":
        data = (data.view(np.uint32) & 0x3FF) + np.uint32(2**31 - 0x200)
    if type_name not in _FLOATS:
        return data.view(np.uint8)
    exponent_bits, fraction_bits = _FLOATS[type_name]
    codes = data.view(f"<u{type_bits(type_name) // 8}")
    top = (1 << exponent_bits) - 1
    sign = 1 << exponent_bits + fraction_bits
    low, high = _exponent_limits(kind, role, top)
    exponents = low + random_bits(seed + " exponents", codes.size, np.uint16) % (high - low + 1)
    codes = codes & (sign | (1 << fraction_bits) - 1) | exponents.astype(codes.dtype) << fraction_bits
    dice = random_bits(seed + " dice", codes.size)
    if kind.startswith("sparse") or kind == "special":
        codes[dice > 80] &= sign
    if kind == "special":
        codes[dice < 2] |= (sign - 1) if type_name != "f64" else 0
        codes[dice > 250] |= top << fraction_bits
    return codes.view(np.uint8)


def in_every_range(seed: str, type_name: str, role: str, size: int) -> NDArray[Any]:
    return np.stack([elements(seed, type_name, role, kind, size) for kind in RANGES])


def vector(name: str, count: int) -> str:
    return "{" + ", ".join(f"%{name}{i}" for i in range(count)) + "}"


def move_registers(name: str, count: int, bits: int = 32, store: bool = False) -> str:
    """PTX that loads or stores the registers of thread number %index, at the parameter `name`."""
    lines = [f"ld.param.u64 %at, [{name}];", f"mad.wide.u32 %at, %index, {count * bits // 8}, %at;"]
    for i in range(count):
        place = f"[%at+{i * bits // 8}]"
        lines.append(
            f"st.global.b{bits} {place}, %{name}{i};" if store else f"ld.global.b{bits} %{name}{i}, {place};"
        )
    return "\n".join(lines)
