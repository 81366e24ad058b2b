"""NVIDIA's library of functions, by what its documentation says that each computes."""

from __future__ import annotations

import ctypes
import ctypes.util
import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ttlit.base.formats import F64, TO_INTEGRAL, Array, Values
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.bounds import Interval, bits_of, image
from ttlit.devices.interpreter.doubts import UNDETERMINED, Cause, gravest
from ttlit.devices.interpreter.operations import casts, floats, functions, integers
from ttlit.devices.interpreter.operations.functions import Function, approximated, growing, is_wide, special
from ttlit.devices.interpreter.table import Compute, Site
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor, signed, unsigned, wrapped

_BEYOND = Cause(UNDETERMINED, "a library's conversion of a float that the integer type cannot hold")
_MODES = {"rn": "rn", "rz": "rz", "rd": "rm", "ru": "rp"}


def _from_c(name: str, *types: Any) -> Callable[..., Values]:
    def function(*operands: Values) -> Values:
        found = ctypes.CDLL(ctypes.util.find_library("m"))[name]
        found.restype, found.argtypes = ctypes.c_double, types or [ctypes.c_double] * len(operands)
        given = [
            x.astype(np.int64) if kind is ctypes.c_int else x
            for x, kind in zip(operands, found.argtypes, strict=True)
        ]
        return np.asarray(np.vectorize(lambda *each: found(*each), [np.float64])(*given))

    return function


def _norm(*sides: Values) -> Values:
    return np.asarray(functools.reduce(np.hypot, sides))


def _sine_of_half_turns(x: Values) -> Values:
    nearest = np.rint(x)
    return np.asarray(np.sin(math.pi * (x - nearest)) * (1 - 2 * (nearest % 2)))


def _erfcinv(x: Values) -> Values:
    return np.where(x < 0.5, special("ndtri")(x / 2) / -math.sqrt(2), special("erfinv")(1 - x))


_TAN, _POWER = functions.FUNCTIONS["tan"], functions.FUNCTIONS["powf"]
APPROXIMATE = {
    **functions.FUNCTIONS,
    "pow": _POWER,
    "exp10": Function(lambda x: np.power(10.0, x), 2),
    "rcbrt": Function(lambda x: 1 / np.cbrt(x), 2),
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), Function(_norm, 3)),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), Function(lambda *sides: 1 / _norm(*sides), 2)),
    "sinpi": Function(_sine_of_half_turns, 2, is_rough=is_wide),
    "cospi": Function(
        lambda x: _sine_of_half_turns(0.5 - np.abs(x - 2 * np.rint(x / 2))), 2, is_rough=is_wide
    ),
    "erfcx": Function(special("erfcx"), lambda x: 4 + 2 * np.fmin(x, 0) ** 2),
    "erfinv": Function(special("erfinv"), 8),
    "erfcinv": Function(_erfcinv, 8),
    "normcdf": Function(
        lambda x: special("erfc")(x / -math.sqrt(2)) / 2, lambda x: 5 + np.clip(x, -40, 0) ** 2
    ),
    "normcdfinv": Function(special("ndtri"), 8),
    "tgamma": Function(_from_c("tgamma"), 11, is_rough=functions.FUNCTIONS["lgamma"].is_rough),
    "cyl_bessel_i0": Function(special("i0"), 12),
    "cyl_bessel_i1": Function(special("i1"), 12),
    **{name: Function(_from_c(name), 9, 2.0**-8 / 1000, is_wide) for name in ("j0", "j1", "y0", "y1")},
    "fmod": Function(np.fmod, 0, is_rough=functions.jumps, is_ieee_in_f64=True),
    "remainder": Function(
        _from_c("remainder"), 0, is_rough=lambda x, y: functions.jumps(x, y, 0.5), is_ieee_in_f64=True
    ),
    "fast_exp": functions.FAST_EXP,
    "fast_exp10": Function(lambda x: np.power(10.0, x), growing(2, 3)),
    "fast_fdivide": functions.FAST_DIVIDE,
    "fast_log": Function(np.log, 3, 2.0**-21),
    "fast_log2": Function(np.log2, 2, 2.0**-22),
    "fast_log10": Function(np.log10, 3, 2.0**-23),
    "fast_sin": Function(np.sin, 0, lambda x: 2.0**-21 * (1 + np.abs(x)), is_wide),
    "fast_cos": Function(np.cos, 0, lambda x: 2.0**-21 * (1 + np.abs(x)), is_wide),
    "fast_tan": Function(np.tan, 2, lambda x: 2.0**-20 * (1 + np.abs(x)) / np.cos(x) ** 2, _TAN.is_rough),
    "fast_tanh": Function(np.tanh, 2**12),
    "fast_pow": Function(
        lambda x, y: np.exp2(y * np.log2(x)),
        lambda x, y: 2 + np.abs(y) * (2 + 3 * np.abs(np.log2(x))),
        is_rough=_POWER.is_rough,
    ),
}
_EXACT: dict[str, Callable[..., Any]] = {
    **functions.WHOLE,
    **dict.fromkeys(("rint", "nearbyint"), np.rint),
    "fdim": lambda x, y: np.where(x <= y, 0.0, x - y),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "logb": lambda x: np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log(np.abs(x))),
    "fmax": np.fmax,
    "fmin": np.fmin,
}


def _low_24(x: Array) -> Array:
    return np.asarray(x << 8 >> 8)


def _permuted(a: Array, b: Array, selector: Array) -> Array:
    pool = a.astype(np.uint64) | b.astype(np.uint64) << 32
    return np.asarray(sum((pool >> 8 * (selector >> 4 * at & 7) & 0xFF) << 8 * at for at in range(4)))


def _reversed(x: Array) -> Array:
    return np.asarray((integers.each_bit(x)[..., ::-1] << np.arange(8 * x.itemsize, dtype=np.uint8)).sum(-1))


# Under their signed names. With a `u` in front, each reads its operands as unsigned.
_INTEGER: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("abs", "llabs"), np.abs),
    **dict.fromkeys(("clz", "clzll"), integers.FUNCTIONS["math.ctlz"][1]),
    **dict.fromkeys(("popc", "popcll"), lambda x: np.bitwise_count(unsigned(x))),
    **dict.fromkeys(
        ("ffs", "ffsll"), lambda x: (integers.zeros_before_one(integers.each_bit(x)) + 1) * (x != 0)
    ),
    **dict.fromkeys(("brev", "brevll"), _reversed),
    **dict.fromkeys(("mulhi", "mul64hi"), integers.high_half),
    "mul24": lambda a, b: _low_24(a) * _low_24(b),
    "hadd": lambda a, b: (a.astype(np.int64) + b) >> 1,
    "rhadd": lambda a, b: (a.astype(np.int64) + b + 1) >> 1,
    "sad": lambda a, b, c: np.abs(a.astype(np.int64) - b) + c,
    "byte_perm": lambda *operands: _permuted(*map(unsigned, operands)),
}
# Of the operands' bits, and so only of exact ones.
_ON_BITS: dict[str, Callable[..., Array]] = {
    "double2hiint": lambda x: x >> 32,
    "double2loint": lambda x: x,
    "hiloint2double": lambda high, low: high.astype(np.int64) << 32 | unsigned(low),
    "nextafter": lambda x, y: unsigned(np.nextafter(x.view(f"f{x.itemsize}"), y.view(f"f{y.itemsize}"))),
}
_TESTS = {"isnan": np.isnan, "isinf": np.isinf, "finite": np.isfinite, "isfinite": np.isfinite}


def _of_data(site: Site, function: Callable[..., Array], read: Callable[[Array], Array]) -> Compute:
    def compute(task: Task, *operands: Tensor) -> Tensor:
        doubt = gravest(*(bits_of(x, site.operand(at), site.line).doubt for at, x in enumerate(operands)))
        return Tensor(wrapped(function(*(read(x.data) for x in operands)), site.result().dtype), None, doubt)

    return compute


def _directed(site: Site, name: str, mode: str) -> Compute | None:
    """`fadd_rz` and its like. In f64 only rounding to nearest is exact here, and the others are bounded."""
    format_ = site.result().format
    is_double = format_ is F64
    add = np.add if is_double else floats.odd_sum
    operations: dict[str, Callable[..., Any]] = {
        "add": add,
        "sub": lambda a, b: add(a, -b),
        "mul": np.multiply,
        "div": np.divide,
        "rcp": np.reciprocal,
        "sqrt": np.sqrt,
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "ma": floats.fused(format_),
    }
    if not (function := operations.get(name)):
        return None
    if is_double and mode != "rn":
        return approximated(
            site, Function(function, 0, is_rough=functions.DIVIDE.is_rough if name == "div" else None)
        )
    if name == "div":
        return functions.precise_division(site, mode, flushes=not is_double)
    return floats.correctly_rounded(site, function, mode, flushes=not is_double)


def _conversion(site: Site, source: str, result: str, mode: str) -> Compute:
    if source not in ("float", "double"):
        is_exact = site.operand().size == 4 and result == "double"
        return casts.integer_to_float(
            site, unsigned if source[0] == "u" else signed, "rn" if is_exact else mode
        )
    if result == "float":
        return casts.float_to_float(site, mode, flushes=True)
    return casts.float_to_integer(site, result[0] != "u", TO_INTEGRAL[mode], _BEYOND)


def _exponent(site: Site) -> Compute:
    format_ = site.operand().format

    def compute(task: Task, x: Tensor) -> Tensor:
        exponent, radius = image(_EXACT["logb"], [Interval.of(x, format_).flushable(format_)])
        is_open = ~np.isfinite(exponent) | (radius is not None and radius != 0)
        return Tensor(
            exponent.astype(np.int32), None, gravest(x.doubt, doubts.NEAR_TIE.where(is_open, site.line))
        )

    return compute


def _of_floats(site: Site, name: str) -> Compute | None:
    dtype = site.result().dtype
    if name in APPROXIMATE:
        return approximated(site, APPROXIMATE[name])
    if name in _EXACT:
        return floats.correctly_rounded(site, _EXACT[name], flushes=True)
    if name in _ON_BITS:
        return _of_data(site, _ON_BITS[name], np.asarray)
    if name in _TESTS:
        format_ = site.operand().format
        return lambda task, x: Tensor(_TESTS[name](format_.values(x.data)).astype(dtype), None, x.doubt)
    entries: dict[str, Callable[[], Compute]] = {
        "fabs": lambda: floats.change_sign(site),
        "copysign": lambda: floats.copy_sign(site),
        "fma": lambda: floats.correctly_rounded(site, floats.fused(site.result().format), flushes=True),
        "signbit": lambda: (
            lambda task, x: Tensor((sign := floats.sign_bit(site, x)).data.astype(dtype), None, sign.doubt)
        ),
        "llrint": lambda: casts.float_to_integer(site, True, np.rint, _BEYOND),
        "llround": lambda: casts.float_to_integer(site, True, functions.rounded_away, _BEYOND),
        "ilogb": lambda: _exponent(site),
        "powi": lambda: approximated(site, functions.INTEGER_POWER, [1]),
        **dict.fromkeys(
            ("ldexp", "scalbn"),
            lambda: approximated(site, Function(lambda x, n: np.ldexp(x, n.astype(np.int32)), 0), [1]),
        ),
    }
    return entries[name]() if name in entries else None


def lookup(site: Site, name: str) -> Compute | None:
    if "_as_" in name:
        return casts.reinterpret(site)
    if found := re.fullmatch(r"([a-z]+)2([a-z]+)_(r[nzdu])", name):
        return _conversion(site, found[1], found[2], _MODES[found[3]])
    if found := re.fullmatch(r"[fd]([a-z]+?)f?_(r[nzdu])", name):
        return _directed(site, found[1], _MODES[found[2]])
    if name.removeprefix("u") in _INTEGER:
        return _of_data(site, _INTEGER[name.removeprefix("u")], unsigned if name[0] == "u" else signed)
    # A last letter may say which type it is for, which the operands say too.
    return _of_floats(site, name) or (_of_floats(site, name[:-1]) if name[-1] in "fd" else None)
