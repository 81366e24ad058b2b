"""Logic, shifts and bit fields.

NumPy's shifts clamp their distance, as those of PTX do: shifting by the width or more leaves zeros,
or copies of the sign.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from ttlit.base.formats import Array
from ttlit.devices.emulator.alu.forms import Operation, Spelling, form
from ttlit.devices.emulator.alu.types import Compute, integer_type, unsigned, width_of

BOOLEAN: dict[str, Compute] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_NOT_FOUND = np.uint32(0xFFFFFFFF)


@form("and|or|xor", "pred|b16|b32|b64")
def _boolean(spelling: Spelling) -> Operation:
    return Operation(spelling.types * 2, spelling.types, BOOLEAN[spelling.opcode])


@form("not", "pred|b16|b32|b64")
def _not(spelling: Spelling) -> Operation:
    return Operation(spelling.types, spelling.types, np.invert)


@form("cnot", "b16|b32|b64")
def _logical_not(spelling: Spelling) -> Operation:
    return Operation(spelling.types, spelling.types, lambda a: (a == 0).astype(a.dtype))


def _truth_table(table: int, inputs: tuple[Array, ...]) -> Array | bool:
    """Evaluate a table by splitting it on the first input; a bool is a constant result."""
    if not inputs:
        return bool(table)
    half = 1 << (len(inputs) - 1)
    where_set, where_clear = table >> half, table & ((1 << half) - 1)
    first, low = inputs[0], _truth_table(where_clear, inputs[1:])
    change = _truth_table(where_set ^ where_clear, inputs[1:])
    if change is False:
        return low
    flips = first if change is True else first & change
    return flips if low is False else ~flips if low is True else flips ^ low


def _lop3(a: Array, b: Array, c: Array, table: Array) -> Array:
    # The table is an immediate, and so the same in every lane.
    result = _truth_table(int(table.flat[0]) & 0xFF, (a, b, c))
    return np.full_like(a, 0xFFFFFFFF * result) if isinstance(result, bool) else result.copy()


@form("lop3", "[and|or] b32")
def _lookup(spelling: Spelling) -> Operation:
    if not spelling.flags:
        return Operation(("b32",) * 4, ("b32",), _lop3)
    combine = BOOLEAN[spelling.choice(BOOLEAN)]

    def compute(a: Array, b: Array, c: Array, table: Array, q: Array) -> tuple[Array, Array]:
        result = _lop3(a, b, c, table)
        return result, combine(result != 0, q)

    return Operation(("b32",) * 4 + ("pred",), ("b32", "pred"), compute)


@form("shl", "b16|b32|b64")
@form("shr", "b16|b32|b64|u16|u32|u64|s16|s32|s64")
def _shift(spelling: Spelling) -> Operation:
    shift: Compute = np.left_shift if spelling.opcode == "shl" else np.right_shift
    dtype, width = integer_type(spelling.type), width_of(spelling.type)
    raw = unsigned(width)

    def in_own_type(a: Array, distance: Array) -> Array:
        result: Array = shift(a.view(dtype), np.minimum(distance, width).astype(dtype)).view(raw)
        return result

    direct = dtype.kind == "u" and width >= 32
    return Operation((spelling.type, "u32"), spelling.types, shift if direct else in_own_type)


def _limit(spelling: Spelling) -> Compute:
    return (lambda n: np.minimum(n, 32)) if "clamp" in spelling else (lambda n: n & 31)


@form("shf", "l|r clamp|wrap b32")
def _funnel_shift(spelling: Spelling) -> Operation:
    limit, left = _limit(spelling), "l" in spelling

    def compute(low: Array, high: Array, distance: Array) -> Array:
        right = 32 - limit(distance) if left else limit(distance)
        result: Array = (high << (32 - right)) | (low >> right)
        return result

    return Operation(("b32", "b32", "u32"), ("b32",), compute)


def _low_bits(count: Array, like: Array) -> Array:
    mask: Array = ~(~like.dtype.type(0) << count)
    return mask


def _field_size(width: int) -> Compute:
    """The ISA admits positions and lengths up to 255. Beyond that, only the 32-bit forms wrap around."""
    return (lambda n: n & 0xFF) if width == 32 else (lambda n: np.minimum(n, 0xFF))


@form("bfe", "u32|u64|s32|s64")
def _extract(spelling: Spelling) -> Operation:
    width = width_of(spelling.type)
    size, dtype = _field_size(width), integer_type(spelling.type)

    def zero_extended(a: Array, start: Array, length: Array) -> Array:
        result: Array = (a >> size(start)) & _low_bits(size(length), a)
        return result

    def sign_extended(a: Array, start: Array, length: Array) -> Array:
        # Move the field to the top, then down again with its sign.
        spare = (width - np.minimum(size(length), width)).astype(dtype)
        result: Array = (a.view(dtype) >> size(start).astype(dtype) << spare >> spare).view(a.dtype)
        return result

    compute = sign_extended if spelling.type[0] == "s" else zero_extended
    return Operation((spelling.type, "u32", "u32"), spelling.types, compute)


@form("bfi", "b32|b64")
def _insert(spelling: Spelling) -> Operation:
    size = _field_size(width_of(spelling.type))

    def compute(field: Array, into: Array, start: Array, length: Array) -> Array:
        start = size(start)
        mask = _low_bits(size(length), into) << start
        result: Array = (into & ~mask) | ((field << start) & mask)
        return result

    return Operation((spelling.type, spelling.type, "u32", "u32"), spelling.types, compute)


@form("szext", "clamp|wrap u32|s32")
def _sign_or_zero_extend(spelling: Spelling) -> Operation:
    limit, dtype = _limit(spelling), integer_type(spelling.type)

    def compute(a: Array, length: Array) -> Array:
        spare = (32 - limit(length)).view(dtype)
        result: Array = (a.view(dtype) << spare >> spare).view(np.uint32)
        return result

    return Operation((spelling.type, "u32"), spelling.types, compute)


@form("bmsk", "clamp|wrap b32")
def _mask(spelling: Spelling) -> Operation:
    limit = _limit(spelling)
    return Operation(("u32", "u32"), ("b32",), lambda start, n: _low_bits(limit(n), n) << limit(start))


def bit_length(a: Array) -> Array:
    """What `int.bit_length` gives for unsigned lanes, as uint32."""
    # With no two neighbouring bits set, the conversion to float64 cannot round up to a power of two.
    length: Array = np.frexp((a & ~(a >> 1)).astype(np.float64))[1].astype(np.uint32)
    return length


@form("popc", "b32|b64")
def _population(spelling: Spelling) -> Operation:
    return Operation(spelling.types, ("u32",), lambda a: np.bitwise_count(a).astype(np.uint32))


@form("clz", "b32|b64")
def _leading_zeros(spelling: Spelling) -> Operation:
    width = width_of(spelling.type)
    return Operation(spelling.types, ("u32",), lambda a: width - bit_length(a))


@form("bfind", "[shiftamt] u32|u64|s32|s64")
def _find_highest(spelling: Spelling) -> Operation:
    width = width_of(spelling.type)

    def compute(a: Array) -> Array:
        length = bit_length(a ^ -(a >> (width - 1)) if spelling.type[0] == "s" else a)
        return np.where(length == 0, _NOT_FOUND, width - length if "shiftamt" in spelling else length - 1)

    return Operation(spelling.types, ("u32",), compute)


@form("brev", "b32|b64")
def _reverse(spelling: Spelling) -> Operation:
    mirrored = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
    return Operation(
        spelling.types, spelling.types, lambda a: mirrored[a.byteswap().view(np.uint8)].view(a.dtype)
    )


@form("fns", "b32")
def _find_nth_set(spelling: Spelling) -> Operation:
    def compute(mask: Array, base: Array, offset: Array) -> Array:
        position = np.arange(32)
        steps = offset.view(np.int32).astype(np.int64)[..., None]
        direction = np.sign(position - base[..., None])
        seen = (mask[..., None] >> position & 1 == 1) & ((direction == 0) | (direction == np.sign(steps)))
        rank = np.where(steps < 0, seen[..., ::-1].cumsum(-1)[..., ::-1], seen.cumsum(-1))
        found = seen & (rank == np.maximum(abs(steps), 1))
        result = np.where(found.any(-1) & (base < 32), found.argmax(-1).astype(np.uint32), _NOT_FOUND)
        result[offset == 1 << 31] = 0  # what an H100 gives for the one offset that has no absolute value
        return result

    return Operation(("b32", "u32", "s32"), ("b32",), compute)


# The general selector that each mode stands for, by the two low bits of the third source.
_PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@cache
def _byte_choices(selector: int) -> tuple[tuple[int, int, bool], ...]:
    """For each byte of the result: its source, the byte in that source, and whether to spread its sign."""
    nibbles = [selector >> shift & 15 for shift in (0, 4, 8, 12)]
    return tuple((nibble >> 2 & 1, nibble & 3, nibble >= 8) for nibble in nibbles)


def _permute(a: Array, b: Array, selector: Array) -> Array:
    result = np.zeros_like(a)
    first = selector.flat[0]
    if not np.count_nonzero(selector != first):
        sources, target = (a.view(np.int8), b.view(np.int8)), result.view(np.int8)
        for index, (source, byte, spread) in enumerate(_byte_choices(int(first) & 0xFFFF)):
            chosen = sources[source][..., byte::4]
            target[..., index::4] = chosen >> 7 if spread else chosen
        return result
    for index in range(4):
        nibble = selector >> (4 * index)
        chosen = np.where(nibble & 4, b, a) >> ((nibble & 3) << 3) & 0xFF
        result |= np.where(nibble & 8, (chosen >> 7) * 0xFF, chosen) << (8 * index)
    return result


@form("prmt", f"[{'|'.join(_PERMUTE_MODES)}] b32")
def _permute_bytes(spelling: Spelling) -> Operation:
    if not spelling.flags:
        return Operation(("b32",) * 3, ("b32",), _permute)
    selectors = np.array(_PERMUTE_MODES[spelling.choice(_PERMUTE_MODES)], np.uint32)
    return Operation(("b32",) * 3, ("b32",), lambda a, b, c: _permute(a, b, selectors[c & 3]))
