"""How far an approximate instruction may be from the true value, by PTX ISA 9.1."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ttlit.launch.memory import Bytes
from ttlit.launch.ptx_launch import PtxLaunch

Values = NDArray[np.float64]
_TYPES: dict[str, Any] = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


def _bound(words: list[str], element: str, x: Values, size: Values, ulp: Values) -> Values | float:
    """`x` is the last source, and `size` the magnitude of the result."""
    opcode = words[0]
    if element == "f64":
        # The ISA gives no figure. `.ftz` forms keep 20 bits of mantissa; the other is refined in software.
        return ulp * 2.0**32 if "ftz" in words else ulp
    if opcode in ("sin", "cos"):
        return np.select([abs(x) <= 2 * np.pi, abs(x) <= 100 * np.pi], [2**-20.5, 2**-14.7], np.inf)
    if opcode == "lg2":
        return np.where((x > 0.5) & (x < 2), 2.0**-22, size * 2.0**-22)
    bounds: dict[tuple[str, str], Values | float] = {
        ("div", "f32"): 2 * ulp,
        ("rcp", "f32"): ulp,
        ("sqrt", "f32"): size * 2**-23,
        ("rsqrt", "f32"): size * 2**-22.9,
        ("ex2", "f32"): 2 * ulp,
        ("ex2", "f16"): size * 2**-9.9,
        ("ex2", "bf16"): size * 2**-7,
        ("tanh", "f32"): size * 2**-11,
        ("tanh", "f16"): 2**-10.987,
        ("tanh", "bf16"): 2**-8,
    }
    return bounds[opcode, element]


def within_isa_bounds(launch: PtxLaunch, name: str, gpu: Bytes, emulated: Bytes) -> str | None:
    """Judge the output of the instruction `name`. NaNs must have the same bits."""
    words = name.split(".")
    element = words[-1].partition("x")[0]
    dtype, limits = _TYPES[element], ml_dtypes.finfo(_TYPES[element])
    last_source = [each.data for each in launch.allocations if not each.writable][-1]
    raw = f"u{np.dtype(dtype).itemsize}"
    with np.errstate(all="ignore"):
        x, theirs, ours = (each.view(dtype).astype(np.float64) for each in (last_source, gpu, emulated))
        size = np.maximum(abs(ours), float(limits.smallest_normal))
        ulp = np.ldexp(float(limits.eps), np.frexp(size)[1] - 1)
        # The bound is from the true value, which the emulator's own rounding moves by up to half a step.
        near = abs(theirs - ours) <= _bound(words, element, x, size, ulp) + ulp / 2
    wrong = np.flatnonzero((gpu.view(raw) != emulated.view(raw)) & ~(near & np.isfinite(ours)))
    if not wrong.size:
        return None
    lane = wrong[0]
    return (
        f"{wrong.size} lanes are out of bounds; for {x[lane]}, the GPU gave {theirs[lane]}, not {ours[lane]}"
    )
