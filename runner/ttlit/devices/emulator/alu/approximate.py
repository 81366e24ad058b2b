"""Approximate instructions.

The hardware's tables are not public. These give the nearest value to the true one, which lies within
the ISA's bounds, and follow the ISA for special values.
"""

from __future__ import annotations

import numpy as np

from ttlit.base.formats import F32, F64, Array
from ttlit.devices.emulator.alu.floating import flush_to_zero, with_payloads
from ttlit.devices.emulator.alu.forms import Operation, Spelling, form
from ttlit.devices.emulator.alu.types import Compute, flushing, format_of, per_element, then

_FUNCTIONS: dict[str, Compute] = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}


@form("rcp|sqrt|rsqrt|sin|cos|lg2|ex2", "approx [ftz] f32")
@form("tanh", "approx f32|f16|f16x2|bf16|bf16x2")
@form("ex2", "approx f16|f16x2", "approx ftz bf16|bf16x2")
def _function(spelling: Spelling) -> Operation:
    fmt, function = format_of(spelling.type), _FUNCTIONS[spelling.opcode]

    # In float64, so that the result does not depend on the host's vector instructions.
    def nearest(a: Array) -> Array:
        return fmt.round(function(fmt.values(a)))

    compute: Compute = nearest
    if "ftz" in spelling:
        # The power of a subnormal is 1 anyway, and attention kernels spend their time here.
        compute = then(nearest if spelling.opcode == "ex2" else flushing(nearest, fmt), fmt.flush)
    return Operation(spelling.types, spelling.types, per_element(spelling.type, compute))


@form("rsqrt", "approx f64")
def _reciprocal_root(spelling: Spelling) -> Operation:
    return Operation(("f64",), ("f64",), lambda a: with_payloads(1 / np.sqrt(a.view(np.float64)), a))


@form("rcp|rsqrt", "approx ftz f64")
def _upper_word(spelling: Spelling) -> Operation:
    """These read and write only the upper 32 bits."""
    function = _FUNCTIONS[spelling.opcode]

    def compute(a: Array) -> Array:
        result = function(F64.flush(a >> 32 << 32).view(np.float64))
        bits = F64.flush((result.view(np.uint64) + (1 << 31)) >> 32 << 32)
        bits[np.isnan(result)] = 0x7FFFFFFF00000000
        return bits

    return Operation(("f64",), ("f64",), compute)


@form("div", "approx|full [ftz] f32")
def _divide(spelling: Spelling) -> Operation:
    def full(a: Array, b: Array) -> Array:
        return F32.nearest(a.view(np.float32) / b.view(np.float32))

    def fast(a: Array, b: Array) -> Array:
        # The reciprocal of a divisor this large is flushed to zero.
        divisor = b.view(np.float32)
        return full(a, np.where(np.abs(divisor) > 2.0**126, divisor * np.inf, divisor).view(np.uint32))

    compute = full if "full" in spelling else fast
    if "ftz" in spelling:
        compute = flush_to_zero("div", F32, "rn", compute)
    return Operation(("f32", "f32"), ("f32",), compute)
