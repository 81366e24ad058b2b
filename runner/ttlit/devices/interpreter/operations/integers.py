"""Integer arithmetic, which is exact or poison."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ttlit.base.formats import Array
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.doubts import POISON, Cause, Mask, gravest, is_known, some
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor, signed, unsigned, wrapped

_BY_ZERO = Cause(POISON, "a division by zero")
_QUOTIENT = Cause(POISON, "a signed division that overflows")
_LONG_SHIFT = Cause(POISON, "a shift by the type's width or more")
OVERFLOW = Cause(POISON, "an overflow that `nsw` or `nuw` rules out")


def _remainder(a: Array, b: Array) -> Array:
    return np.asarray(np.fmod(a, np.where(b == -1, 1, b)))


def high_half(a: Array, b: Array) -> Array:
    bits = 8 * a.itemsize
    wide = object if bits == 64 else f"{a.dtype.kind}8"
    return np.asarray((a.astype(wide) * b.astype(wide) >> bits).astype(a.dtype))


def each_bit(a: Array) -> Array:
    """Along a new last axis, the lowest first."""
    return np.asarray(unsigned(a)[..., None] >> np.arange(8 * a.itemsize, dtype=np.uint8) & 1)


def zeros_before_one(bits: Array) -> Array:
    return np.asarray((bits.cumsum(-1) == 0).sum(-1))


# How each reads its operands, and what it does with them.
FUNCTIONS: dict[str, tuple[Callable[[Array], Array], Any]] = {
    "arith.addi": (signed, np.add),
    "arith.subi": (signed, np.subtract),
    "arith.muli": (signed, np.multiply),
    "arith.andi": (np.asarray, np.bitwise_and),
    "arith.ori": (np.asarray, np.bitwise_or),
    "arith.xori": (np.asarray, np.bitwise_xor),
    "arith.maxsi": (signed, np.maximum),
    "arith.minsi": (signed, np.minimum),
    "arith.maxui": (unsigned, np.maximum),
    "arith.minui": (unsigned, np.minimum),
    "arith.divsi": (signed, lambda a, b: (a - _remainder(a, b)) // b),
    "arith.divui": (unsigned, np.floor_divide),
    "arith.floordivsi": (signed, np.floor_divide),
    "arith.ceildivsi": (signed, lambda a, b: a // b + (_remainder(a, b) != 0)),
    "arith.ceildivui": (unsigned, lambda a, b: a // b + (a % b != 0)),
    "arith.remsi": (signed, _remainder),
    "arith.remui": (unsigned, np.remainder),
    "arith.shli": (unsigned, np.left_shift),
    "arith.shrui": (unsigned, np.right_shift),
    "arith.shrsi": (signed, np.right_shift),
    "tt.mulhiui": (unsigned, high_half),
    "math.absi": (signed, np.abs),
    "math.ctpop": (unsigned, np.bitwise_count),
    "math.ctlz": (unsigned, lambda a: zeros_before_one(each_bit(a)[..., ::-1])),
    "math.cttz": (unsigned, lambda a: zeros_before_one(each_bit(a))),
}
# An operand with this value decides the result alone.
_ABSORBING = {"arith.andi": 0, "arith.muli": 0, "arith.ori": -1}
_Hazard = tuple[Cause, Callable[[Array, Array], Mask]]


def _hazards(site: Site) -> list[_Hazard]:
    name, bits, function = site.name, site.result().type.bits, FUNCTIONS[site.name][1]
    hazards: list[_Hazard] = []
    if "div" in name or "rem" in name:
        hazards.append((_BY_ZERO, lambda a, b: b == 0))
    if name.endswith("divsi"):
        hazards.append((_QUOTIENT, lambda a, b: (signed(b) == -1) & (signed(a) == -(1 << bits - 1))))
    if name.startswith("arith.sh"):
        hazards.append((_LONG_SHIFT, lambda a, b: unsigned(b) >= bits))
    for flag in site.flags("overflowFlags", ("nsw", "nuw")):
        read, low = (signed, -(1 << bits - 1)) if flag == "nsw" else (unsigned, 0)

        def overflows(a: Array, b: Array, read: Any = read, low: int = low) -> Mask:
            b = unsigned(b) % bits if name == "arith.shli" else read(b)
            exact = function(read(a).astype(object), b.astype(object))
            return np.asarray((exact < low) | (exact >= low + (1 << bits)))

        hazards.append((OVERFLOW, overflows))
    return hazards


@means(*FUNCTIONS, is_pure=True)
def _arithmetic(site: Site) -> Compute:
    (read, function), dtype, hazards = FUNCTIONS[site.name], site.result().dtype, _hazards(site)
    absorbing = _ABSORBING.get(site.name)
    if dtype.kind == "b" and site.name in ("math.ctlz", "math.cttz"):
        raise site.lacks("of i1")

    def unary(task: Task, a: Tensor) -> Tensor:
        return Tensor(wrapped(function(read(a.data)), dtype), None, a.doubt)

    def binary(task: Task, a: Tensor, b: Tensor) -> Tensor:
        data = function(read(a.data), read(b.data))
        doubt = None if a.doubt is None and b.doubt is None else gravest(a.doubt, b.doubt)
        if doubt is not None and absorbing is not None:
            first, second = (
                (signed(x.data) == absorbing) & (x.doubt is None or x.doubt == 0) for x in (a, b)
            )
            # A false half of a mask guards the other half, as in `(n != 0) & (i % n == 0)`.
            doubt = some(doubt * (~(first | second) | (dtype.kind != "b") & (doubt >= POISON)))
        for cause, applies in hazards:
            known = is_known(b.doubt if cause in (_BY_ZERO, _LONG_SHIFT) else doubt)
            doubt = gravest(doubt, cause.where(applies(a.data, b.data) & known, site.line))
        return Tensor(data if data.dtype == dtype else wrapped(data, dtype), None, doubt)

    return unary if len(site.operation.operands) == 1 else binary


@means("arith.addui_extended", "arith.mulsi_extended", "arith.mului_extended")
def _extended(site: Site) -> Compute:
    read, dtype = signed if "si_" in site.name else unsigned, site.result().dtype
    if dtype.kind == "b":
        raise site.lacks("of i1")

    def compute(task: Task, a: Tensor, b: Tensor) -> list[Tensor]:
        x, y, doubt = read(a.data), read(b.data), gravest(a.doubt, b.doubt)
        low, high = (x + y, x + y < x) if "add" in site.name else (x * y, high_half(x, y).view(dtype))
        return [Tensor(low.view(dtype), None, doubt), Tensor(high, None, doubt)]

    return compute


_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)
_PREDICATES = [(signed, test) for test in (np.equal, np.not_equal, *_ORDERS)] + [
    (unsigned, t) for t in _ORDERS
]


@means("arith.cmpi", is_pure=True)
def _compare(site: Site) -> Compute:
    read, test = site.choice("predicate", dict(enumerate(_PREDICATES)))

    def compute(task: Task, a: Tensor, b: Tensor) -> Tensor:
        # Tests of addresses, for null or for alignment, come out alike wherever the buffers lie.
        doubt = doubts.ADDRESS.removed_from(gravest(a.doubt, b.doubt))
        return Tensor(test(read(a.data), read(b.data)), None, doubt)

    return compute
