"""Comparisons, and selection by sign."""

from __future__ import annotations

import numpy as np

from ttlit.base.formats import F16, F32, Array
from ttlit.devices.emulator.alu.bits import BOOLEAN
from ttlit.devices.emulator.alu.forms import Operation, Spelling, form
from ttlit.devices.emulator.alu.types import (
    Compute,
    format_of,
    integer_type,
    is_float,
    then,
    unsigned,
    width_of,
)

_ORDER: dict[str, Compute] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_UNSIGNED = _ORDER | {"lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal}
_FLOAT: dict[str, Compute] = _ORDER | {
    "ne": lambda x, y: (x < y) | (x > y),
    "equ": lambda x, y: ~((x < y) | (x > y)),
    "neu": np.not_equal,
    "ltu": lambda x, y: ~(x >= y),
    "leu": lambda x, y: ~(x > y),
    "gtu": lambda x, y: ~(x <= y),
    "geu": lambda x, y: ~(x < y),
    "num": lambda x, y: (x == x) & (y == y),
    "nan": lambda x, y: (x != x) | (y != y),
}
_TESTS = {"b": {name: _ORDER[name] for name in ("eq", "ne")}, "s": _ORDER, "u": _UNSIGNED}

_CONDITION = f"{'|'.join(_UNSIGNED | _FLOAT)} [and|or|xor] [ftz]"
_WORDS = "b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64"


def _test(spelling: Spelling) -> Compute | None:
    """The comparison of two registers, with one result for each element."""
    type_name = spelling.types[-1]
    fmt = format_of(type_name) if is_float(type_name) else None
    tests = _FLOAT if fmt else _TESTS[type_name[0]]
    test = tests.get(spelling.choice(tests))
    if test is None or ("ftz" in spelling and fmt not in (F16, F32)):
        return None
    if fmt is None:
        dtype = integer_type(type_name)
        return test if dtype.kind == "u" else lambda a, b: test(a.view(dtype), b.view(dtype))
    read = then(fmt.flush, fmt.floats) if "ftz" in spelling else fmt.floats
    if "x" in type_name:
        return lambda a, b: test(read(a.view(fmt.raw)), read(b.view(fmt.raw)))
    return lambda a, b: test(read(a), read(b))


def _sources(spelling: Spelling) -> tuple[str, ...]:
    return (spelling.types[-1],) * 2 + ("pred",) * bool(spelling.choice(BOOLEAN))


@form("setp", f"{_CONDITION} {_WORDS}|f16|f16x2|bf16|bf16x2")
def _set_predicate(spelling: Spelling) -> Operation | None:
    test, combine = _test(spelling), BOOLEAN.get(spelling.choice(BOOLEAN))
    if test is None:
        return None
    packed = "x" in spelling.type
    if not packed and (spelling.result_count == 1 or spelling.type in ("f16", "bf16")):
        single = (lambda a, b, c: combine(test(a, b), c)) if combine else test
        return Operation(_sources(spelling), ("pred",), single)

    def both(a: Array, b: Array, c: Array | None = None) -> tuple[Array, Array]:
        holds = test(a, b)
        p, q = (holds[..., 0::2].copy(), holds[..., 1::2].copy()) if packed else (holds, ~holds)
        return (combine(p, c), combine(q, c)) if combine else (p, q)

    return Operation(_sources(spelling), ("pred", "pred"), both)


@form(
    "set",
    f"{_CONDITION} u32|s32|f32 {_WORDS}",
    f"{_CONDITION} f16|bf16 {_WORDS}|f16",
    f"{_CONDITION} u16|s16|u32|s32 f16|bf16",
    f"{_CONDITION} f16x2|u32|s32 f16x2",
    f"{_CONDITION} bf16x2|u32|s32 bf16x2",
)
def _set(spelling: Spelling) -> Operation | None:
    test, combine = _test(spelling), BOOLEAN.get(spelling.choice(BOOLEAN))
    if test is None or ("ftz" in spelling and spelling.type == "bf16"):
        return None
    count, width = 2 if "x" in spelling.types[1] else 1, width_of(spelling.type)
    true = format_of(spelling.type).one if is_float(spelling.type) else (1 << width // count) - 1
    element = unsigned(width // count).type(true)

    def compute(a: Array, b: Array, c: Array | None = None) -> Array:
        holds = test(a, b)
        if combine and c is not None:
            holds = combine(holds, c.repeat(count, -1))
        result: Array = (holds * element).view(unsigned(width))
        return result

    return Operation(_sources(spelling), (spelling.type,), compute)


@form("slct", f"{_WORDS} s32", f"[ftz] {_WORDS} f32")
def _select_by_sign(spelling: Spelling) -> Operation:
    dtype = np.int32 if spelling.types[1] == "s32" else np.float32

    def compute(a: Array, b: Array, c: Array) -> Array:
        return np.where((F32.flush(c) if "ftz" in spelling else c).view(dtype) >= 0, a, b)

    return Operation((spelling.type, *spelling.types), (spelling.type,), compute)


@form("testp", "finite|infinite|number|notanumber|normal|subnormal f32|f64")
def _classify(spelling: Spelling) -> Operation:
    fmt = format_of(spelling.type)
    infinity, smallest_normal = fmt.largest + 1, 1 << fmt.mantissa_bits
    tests: dict[str, Compute] = {
        "finite": lambda size: size < infinity,
        "infinite": lambda size: size == infinity,
        "number": lambda size: size <= infinity,
        "notanumber": lambda size: size > infinity,
        "normal": lambda size: (size == 0) | ((size >= smallest_normal) & (size < infinity)),
        "subnormal": lambda size: (size > 0) & (size < smallest_normal),
    }
    test = tests[spelling.choice(tests)]
    return Operation(spelling.types, ("pred",), lambda a: test(a & (fmt.sign - 1)))
