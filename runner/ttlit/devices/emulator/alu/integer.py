"""Integer arithmetic."""

from __future__ import annotations

import numpy as np

from ttlit.base.formats import Array
from ttlit.devices.emulator.alu.forms import Operation, Spelling, form
from ttlit.devices.emulator.alu.types import (
    Compute,
    integer_type,
    per_element,
    signed,
    unsigned,
    width_of,
)

_SIGNED = "s16|s32|s64"
_ANY = f"u16|u32|u64|{_SIGNED}"
_CARRIED = "u32|s32|u64|s64"


def _uniform(type_name: str, arity: int, compute: Compute) -> Operation:
    return Operation((type_name,) * arity, (type_name,), compute)


def _by_value(type_name: str, compute: Compute) -> Compute:
    """Turn a function of signed or unsigned values into a function of their bits."""
    dtype = integer_type(type_name)
    if dtype.kind == "u":
        return compute
    raw = unsigned(8 * dtype.itemsize)
    return lambda *sources: compute(*[source.view(dtype) for source in sources]).view(raw)


def _saturating(combine: Compute, a: Array, b: Array) -> Array:
    exact: Array = combine(a.view(np.int32), b.view(np.int32), dtype=np.int64)
    return exact.clip(-(2**31), 2**31 - 1).astype(np.uint32)


@form("add", f"{_ANY}|u16x2|s16x2", "sat s32")
@form("sub", _ANY, "sat s32")
def _add(spelling: Spelling) -> Operation:
    combine = np.add if spelling.opcode == "add" else np.subtract
    if "sat" in spelling:
        return _uniform("s32", 2, lambda a, b: _saturating(combine, a, b))
    return _uniform(spelling.type, 2, per_element(spelling.type, combine))


def _wide_product(type_name: str) -> Compute:
    narrow, width = integer_type(type_name), 2 * width_of(type_name)
    if narrow.kind == "u":
        raw = unsigned(width)
        return lambda a, b: np.multiply(a, b, dtype=raw)
    wide, raw = signed(width), unsigned(width)
    return lambda a, b: np.multiply(a.view(narrow), b.view(narrow), dtype=wide).view(raw)


def _high_u64(a: Array, b: Array) -> Array:
    a_low, a_high, b_low, b_high = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & 0xFFFFFFFF)
    high: Array = a_high * b_high + (first >> 32) + (second >> 32)
    return high


def _high_s64(a: Array, b: Array) -> Array:
    high: Array = _high_u64(a, b) - (a >> 63) * b - (b >> 63) * a
    return high


def _product(spelling: Spelling) -> Compute:
    """The part of the product that `.lo`, `.hi` or `.wide` asks for."""
    width = width_of(spelling.type)
    if spelling.opcode.endswith("24"):
        dtype, shift = integer_type(spelling.type), 16 if "hi" in spelling else 0

        def extend(a: Array) -> Array:
            wide: Array = ((a << 8).view(dtype) >> 8).astype(np.int64)
            return wide

        return lambda a, b: (extend(a) * extend(b) >> shift).astype(np.uint32)
    if "lo" in spelling:
        return np.multiply
    if width == 64:
        return _high_s64 if spelling.type == "s64" else _high_u64
    wide, raw = _wide_product(spelling.type), unsigned(width)
    return wide if "wide" in spelling else lambda a, b: (wide(a, b) >> width).astype(raw)


@form("mul|mad", f"lo|hi {_ANY}", "wide u16|u32|s16|s32")
@form("mul24|mad24", "lo|hi u32|s32")
@form("mad|mad24", "hi sat s32")
def _multiply(spelling: Spelling) -> Operation:
    factor, product = spelling.type, _product(spelling)
    result = f"{factor[0]}{2 * width_of(factor)}" if "wide" in spelling else factor
    if spelling.opcode.startswith("mul"):
        return Operation((factor, factor), (result,), product)
    if "sat" in spelling:
        return _uniform("s32", 3, lambda a, b, c: _saturating(np.add, product(a, b), c))
    return Operation((factor, factor, result), (result,), lambda a, b, c: product(a, b) + c)


def _add_with_carry(a: Array, b: Array, carry: Array | bool = False) -> tuple[Array, Array]:
    partial = a + b
    total = partial + carry
    return total, (partial < a) | (total < partial)


@form("add|sub", f"cc {_CARRIED}")
@form("addc|subc", f"[cc] {_CARRIED}")
@form("mad", f"lo|hi cc {_CARRIED}")
@form("madc", f"lo|hi [cc] {_CARRIED}")
def _extended(spelling: Spelling) -> Operation:
    reads, writes = spelling.opcode.endswith("c"), "cc" in spelling
    arity = 3 if spelling.opcode.startswith("mad") else 2
    both: Compute = _add_with_carry
    if arity == 3:
        product = _product(spelling)

        def both(a: Array, b: Array, c: Array, carry: Array | bool = False) -> tuple[Array, Array]:
            return _add_with_carry(product(a, b), c, carry)

    elif spelling.opcode.startswith("sub"):

        def both(a: Array, b: Array, carry: Array | bool = True) -> tuple[Array, Array]:
            # The flag is the adder's own carry, so after a subtraction it means "no borrow".
            return _add_with_carry(a, ~b, carry)

    return Operation(
        (spelling.type,) * arity + ("pred",) * reads,
        (spelling.type,) + ("pred",) * writes,
        both if writes else lambda *sources: both(*sources)[0],
        reads_carry=reads,
        writes_carry=writes,
    )


@form("div|rem", _ANY)
def _divide(spelling: Spelling) -> Operation:
    def quotient(a: Array, b: Array) -> Array:
        # NumPy rounds down and PTX towards zero, which agree once the remainder is gone.
        result: Array = a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b
        return result

    divide = _by_value(spelling.type, quotient if spelling.opcode == "div" else np.fmod)
    all_ones = (1 << width_of(spelling.type)) - 1

    def compute(a: Array, b: Array) -> Array:
        result: Array = divide(a, b)
        if np.count_nonzero(b) < b.size:
            result[b == 0] = all_ones
        return result

    return _uniform(spelling.type, 2, compute)


@form("abs|neg", _SIGNED)
def _sign(spelling: Spelling) -> Operation:
    compute = _by_value(spelling.type, np.abs) if spelling.opcode == "abs" else np.negative
    return _uniform(spelling.type, 1, compute)


@form("min|max", f"{_ANY}|u16x2|s16x2", "relu s32|s16x2")
def _extreme(spelling: Spelling) -> Operation:
    pick: Compute = np.minimum if spelling.opcode == "min" else np.maximum
    compute = (lambda a, b: np.maximum(pick(a, b), 0)) if "relu" in spelling else pick
    return _uniform(spelling.type, 2, per_element(spelling.type, _by_value(spelling.type, compute)))


@form("sad", _ANY)
def _absolute_difference(spelling: Spelling) -> Operation:
    compute = _by_value(spelling.type, lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c)
    return _uniform(spelling.type, 3, compute)


@form("dp4a", "u32|s32 u32|s32")
@form("dp2a", "lo|hi u32|s32 u32|s32")
def _dot_product(spelling: Spelling) -> Operation:
    count = 4 if spelling.opcode == "dp4a" else 2
    a_type = integer_type(f"{spelling.types[0][0]}{32 // count}")
    b_type = integer_type(f"{spelling.types[1][0]}8")
    first = 2 if "hi" in spelling else 0

    def compute(a: Array, b: Array, c: Array) -> Array:
        a_parts = a.view(a_type).reshape(*a.shape, count)
        b_parts = b.view(b_type).reshape(*b.shape, 4)[..., first : first + count]
        total: Array = np.multiply(a_parts, b_parts, dtype=np.int32).sum(-1).astype(np.uint32) + c
        return total

    result = "s32" if "s32" in spelling.types else "u32"
    return Operation((*spelling.types, result), (result,), compute)
