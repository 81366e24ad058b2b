"""Division, roots and transcendental functions, which a GPU only approximates.

The limits are the larger of those that NVIDIA states for its approximate instruction, where a compiler
would use one, and for its library's function. AMD's library is held to OpenCL's limits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ttlit.base.formats import F32, F64, Values
from ttlit.base.targets import HIP
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.bounds import Interval, distance, image, plus, rounded, roundoff
from ttlit.devices.interpreter.doubts import Mask, gravest
from ttlit.devices.interpreter.operations.floats import correctly_rounded, float_format, fused
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor


@dataclass(frozen=True)
class Function:
    exact: Callable[..., Any]
    ulps: float | Callable[..., Any]  # or as a function of the operands
    absolute: float | Callable[..., Any] = 0.0  # a further error in f32, which is not relative to the result
    # Where inexact operands may have a pole, a jump or a turn between their ends.
    is_rough: Callable[..., Mask] | None = None
    is_ieee_in_f64: bool = False


def _spans(x: Interval, period: float, start: float = 0.0) -> Mask:
    """Whether it holds `start` plus a multiple of the period."""
    low, high = (x.ends() * 2)[:2]
    return np.asarray((low < high) & (np.floor((high - start) / period) >= np.ceil((low - start) / period)))


def holds_zero(x: Interval) -> Mask:
    return np.asarray(x.radius is not None and (x.radius > 0) & (x.radius >= np.abs(x.centre)))


def is_wide(*operands: Interval) -> Mask:
    """Near a single turn, one end is still the farthest from the centre. Over a whole wave, it is not."""
    return np.asarray(operands[-1].radius is not None and operands[-1].radius > 0.25)


def jumps(x: Interval, y: Interval, start: float = 0.0) -> Mask:
    """Whether a remainder's quotient may be either of two integers."""
    return holds_zero(y) | _spans(image(np.divide, [x, y]), 1.0, start)


def special(name: str) -> Callable[[Values], Values]:
    """One that NumPy lacks."""

    def function(x: Values) -> Values:
        import torch

        return np.asarray(getattr(torch.special, name)(torch.from_numpy(np.array(x))).numpy())

    return function


def rounded_away(x: Values) -> Values:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _at_poles(x: Interval) -> Mask:
    return _spans(x, 1.0) & (x.ends()[0] <= 0)


def growing(base: float, slope: float) -> Callable[..., Values]:
    """Rounding an exponent costs in proportion to it."""
    return lambda x, *_: base + slope * np.fmin(np.abs(x), 1100)


WHOLE: dict[str, Callable[..., Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "roundeven": np.rint,
    "round": rounded_away,
}
DIVIDE = Function(np.divide, 2, is_rough=lambda x, y: holds_zero(y), is_ieee_in_f64=True)
FUNCTIONS = {
    "sqrt": Function(np.sqrt, 1, is_ieee_in_f64=True),
    "rsqrt": Function(lambda x: 1 / np.sqrt(x), 2),
    "cbrt": Function(np.cbrt, 1),
    "exp": Function(np.exp, 2),
    "exp2": Function(np.exp2, 2),
    "expm1": Function(np.expm1, 1),
    "log": Function(np.log, 1),
    "log2": Function(np.log2, 1),
    "log10": Function(np.log10, 2),
    "log1p": Function(np.log1p, 1),
    "sin": Function(np.sin, 2, is_rough=is_wide),
    "cos": Function(np.cos, 2, is_rough=is_wide),
    "tan": Function(np.tan, 4, is_rough=lambda x: _spans(x, math.pi, math.pi / 2)),
    "asin": Function(np.arcsin, 4),
    "acos": Function(np.arccos, 3),
    "atan": Function(np.arctan, 2),
    "atan2": Function(np.arctan2, 3, is_rough=lambda y, x: holds_zero(y) & (x.ends()[0] <= 0)),
    "sinh": Function(np.sinh, 3),
    "cosh": Function(np.cosh, 2),
    "tanh": Function(np.tanh, 2),
    "asinh": Function(np.arcsinh, 3),
    "acosh": Function(np.arccosh, 4),
    "atanh": Function(np.arctanh, 3),
    "erf": Function(special("erf"), 2),
    "erfc": Function(special("erfc"), 5),
    "powf": Function(np.power, 8, is_rough=lambda x, y: holds_zero(x)),
    "lgamma": Function(special("gammaln"), 6, lambda x: 2.0**-18 * (x < 0), is_rough=_at_poles),
}
INTEGER_POWER = Function(np.power, lambda x, n: np.abs(n) + 2, is_rough=lambda x, n: holds_zero(x))
FAST_EXP = Function(np.exp, growing(2, 1.25))
FAST_DIVIDE = Function(
    np.divide, lambda x, y: np.where(np.abs(y) > 2.0**126, 2.0**24, 2), is_rough=DIVIDE.is_rough
)


AMD_ULPS = {
    name: ulps
    for ulps, names in {
        2: "cbrt log1p",
        3: "exp exp2 exp10 expm1 log log2 log10 sqrt",
        4: "acos acosh asin asinh cos cosh cospi hypot sin sinh sinpi",
        5: "atan atanh tan tanh",
        6: "atan2",
        16: "erf erfc pow tgamma",
    }.items()
    for name in names.split()
}


def on_amd(name: str, function: Function) -> Function:
    return replace(function, ulps=AMD_ULPS.get(name, function.ulps))


def approximated(site: Site, function: Function, integers: Sequence[int] = ()) -> Compute:
    """`integers` are the positions of the operands that are no floats."""
    format_ = site.result().format
    site.flags("fastmath", ("contract",))
    is_exact = function.is_ieee_in_f64 and format_ is F64

    def compute(task: Task, *operands: Tensor) -> Tensor:
        numbers = [
            Interval(x.data.astype(np.float64)) if at in integers else Interval.of(x, format_)
            for at, x in enumerate(operands)
        ]
        numbers = numbers if format_ is F64 else [each.flushable(format_) for each in numbers]
        exact, doubt = image(function.exact, numbers), gravest(*(each.doubt for each in operands))
        if function.is_rough and exact.radius is not None:
            doubt = gravest(doubt, doubts.UNBOUNDED.where(function.is_rough(*numbers), site.line))
        if not is_exact:
            ulps, absolute = (
                limit(*(each.centre for each in numbers)) if callable(limit) else limit
                for limit in (function.ulps, function.absolute)
            )
            size = np.abs(exact.centre) if exact.radius is None else np.abs(exact.centre) + exact.radius
            # The stated limits count from the rounded result. In f64, our own function is inexact too.
            steps = (ulps + (4 if format_ is F64 else 0.5)) * 2 * roundoff(format_)
            lost = steps * size + (absolute * 2.0**-29 if format_ is F64 else absolute)
            exact = exact.widened(np.where(np.isfinite(size), lost, 0)).flushable(format_)
        return rounded(exact, format_, doubt, site.line)

    return compute


@means(*(f"math.{name}" for name in FUNCTIONS if name != "lgamma"))
def _function(site: Site) -> Compute:
    name = site.name.removeprefix("math.")
    if name == "exp" and site.result().format is not F64:
        return approximated(site, FAST_EXP)
    is_amd = site.code.target.backend == HIP
    return approximated(
        site, on_amd(name.replace("powf", "pow"), FUNCTIONS[name]) if is_amd else FUNCTIONS[name]
    )


@means(*(f"math.{name}" for name in WHOLE))
def _whole(site: Site) -> Compute:
    return correctly_rounded(site, WHOLE[site.name.removeprefix("math.")], flushes=True)


@means("math.fpowi")
def _integer_power(site: Site) -> Compute:
    return approximated(site, INTEGER_POWER, [1])


@means("arith.divf", "tt.approx_divf")
def _divide(site: Site) -> Compute:
    return approximated(site, DIVIDE if site.name == "arith.divf" else FAST_DIVIDE)


def precise_division(site: Site, mode: str = "rn", *, flushes: bool = False) -> Compute:
    divide, format_ = correctly_rounded(site, np.divide, mode, flushes=flushes), float_format(site)

    def compute(task: Task, x: Tensor, y: Tensor) -> Tensor:
        result: Tensor = divide(task, x, y)
        return result.doubting(doubts.UNBOUNDED.where(holds_zero(Interval.of(y, format_)), site.line))

    return compute


@means("tt.precise_divf", "tt.precise_sqrt")
def _precise(site: Site) -> Compute:
    return precise_division(site) if site.name == "tt.precise_divf" else correctly_rounded(site, np.sqrt)


@means("arith.remf")
def _remainder(site: Site) -> Compute:
    """LLVM computes it on GPUs as `x - trunc(x / y) * y`, fused or not, and as `x` if `y` is infinite."""
    format_ = float_format(site)
    wide = F64 if format_ is F64 else F32

    def nearest(numbers: Values) -> Values:
        return wide.values(wide.round(numbers))

    def compute(task: Task, a: Tensor, b: Tensor) -> Tensor:
        x, y = Interval.of(a, format_), Interval.of(b, format_)
        exact, doubt = image(np.fmod, [x, y]), gravest(a.doubt, b.doubt)
        times = np.trunc(nearest(x.centre / y.centre))
        for formula in (x.centre - nearest(times * y.centre), fused(wide)(-times, y.centre, x.centre)):
            apart = distance(np.where(np.isinf(y.centre), x.centre, nearest(formula)), exact.centre)
            exact = exact._replace(radius=apart if exact.radius is None else np.maximum(exact.radius, apart))
        if (given := plus(a.error, b.error)) is not None:
            lost = np.where(np.isfinite(exact.centre) & (given > 0), 2 * roundoff(wide) * np.abs(x.centre), 0)
            may_jump = jumps(x.widened(lost), y) & (given > 0)
            exact, doubt = exact.widened(lost), gravest(doubt, doubts.NEAR_TIE.where(may_jump, site.line))
        return rounded(exact, format_, doubt, site.line)

    return compute
