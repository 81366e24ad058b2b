"""Matrix products."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ttlit.base.formats import BF16, F16, F32, FLOATS, UE8M0, Array, Float, Values
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.bounds import Interval, distance
from ttlit.devices.interpreter.doubts import gravest, some
from ttlit.devices.interpreter.sums import Factor, multiply_add, product_doubt
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Element, Tensor, signed, unsigned, wrapped

PRECISIONS = dict(enumerate(("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")))
SCALED_FORMATS = {
    number: FLOATS[name]
    for number, name in enumerate(("e4m3", "e5m2", "e2m3", "e3m2", "e2m1", "bf16", "f16"))
}
# For an f32 that is split into shorter ones: the bits of each, the share that is lost, and the passes.
_SPLIT = {"tf32x3": (10, 2.0**-20, 3), "bf16x3": (7, 2.0**-15, 3), "bf16x6": (7, 2.0**-22, 6)}
# On these architectures the tensor cores keep only so many bits of a sum of fp8 products.
_SHORT_FP8_SUMS = {89: 13, 90: 13}
_SATURATED = doubts.Cause(doubts.UNDETERMINED, "an integer dot that may overflow")
_FAST_NAN = doubts.Cause(doubts.UNDETERMINED, "a NaN scale under `fastMath`")


def _as_tf32(bits: Array) -> Values:
    """Along a new first axis: truncated, and rounded with ties away from zero and to even."""
    return F32.values(
        np.stack([bits, bits + 0x1000, bits + 0xFFF + (bits >> 13 & 1)]) & np.uint32(0xFFFFE000)
    )


def _shortened(tensor: Tensor) -> Factor:
    factor = Factor.of(tensor, F32)
    if tensor.error is None and not (tensor.data & 0x1FFF).any():
        return factor
    (numbers, radius), short = factor.numbers, _as_tf32(tensor.data)
    if radius is not None:
        low, high = (np.abs(_as_tf32(F32.round(end)) - short).max(0) for end in factor.numbers.ends())
        radius = np.fmax(radius, np.fmax(low, high))
    cuts = np.where(np.isfinite(numbers), short - numbers, 0)
    return replace(factor, numbers=Interval(numbers, radius), cuts=cuts)


def _split(tensor: Tensor, precision: str) -> Factor:
    factor, (bits, share, _) = Factor.of(tensor, F32), _SPLIT[precision]
    lost = share * factor.size * (tensor.data & (1 << 23 - bits) - 1 != 0)
    if tensor.error is not None:
        lost = np.where(tensor.error == 0, lost, share * (factor.size + tensor.error))
    return factor.widened(some(lost))


def product(
    site: Site, a: Element, b: Element, c: Element, precision: str
) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """`a @ b + c` for matrices of these types. `precision` is one of PRECISIONS."""
    if not c.type.is_float:
        wide = np.float64 if max(a.size, b.size) <= 2 else np.int64  # which is exact, and much faster

        def whole(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
            first, second = signed(x.data).astype(wide), signed(y.data).astype(wide)
            total = (first @ second).astype(np.int64) + z.data
            doubt = product_doubt(x.doubt, y.doubt, z.doubt)
            if a.size == 1:  # a tensor core saturates, where other code wraps
                peak = np.abs(first) @ np.abs(second) + np.abs(z.data.astype(np.float64))
                doubt = gravest(doubt, _SATURATED.where(peak >= 2.0 ** (c.type.bits - 1), site.line))
            return Tensor(wrapped(total, c.dtype), None, doubt)

        return whole
    left, right, format_ = a.format, b.format, c.format
    if left is F32 and precision == "tf32":
        return lambda x, y, z: multiply_add(_shortened(x), _shortened(y), z, format_, site.line)
    if left is F32 and precision in _SPLIT:
        return lambda x, y, z: multiply_add(
            _split(x, precision), _split(y, precision), z, format_, site.line, passes=_SPLIT[precision][2]
        )
    kept = _SHORT_FP8_SUMS.get(site.code.target.capability, 23) if left.bits == right.bits == 8 else 23
    return lambda x, y, z: multiply_add(Factor.of(x, left), Factor.of(y, right), z, format_, site.line, kept)


@means("tt.dot", ignoring="maxNumImpreciseAcc")
def _dot(site: Site) -> Compute:
    precision = site.choice("inputPrecision", PRECISIONS, 2)
    multiply = product(site, site.operand(0), site.operand(1), site.result(), precision)
    return lambda task, a, b, c: multiply(a, b, c)


def fp4_halves(packed: Tensor, axis: int) -> Tensor:
    """The bits of each element, low half first."""
    halves = FLOATS["e2m1"].split(np.ascontiguousarray(packed.data.swapaxes(axis, -1))).swapaxes(axis, -1)
    return Tensor(halves, None, None if packed.doubt is None else packed.doubt.repeat(2, axis))


def scaled(
    tensor: Tensor,
    format_: Float,
    scale: Tensor | None,
    depth_axis: int,
    packed_axis: int = 0,
    narrow: Float | None = None,
) -> Factor:
    """A microscaled operand, whose K is its `depth_axis`, -1 or -2. A scale always has K last.

    fp4 has two elements in a byte along `packed_axis`, which is K unless it is given.
    A scale held in integers is e8m0, and one held in floats e4m3.
    Without hardware for it, an operand is scaled in a `narrow` type, where it may overflow or vanish.
    """
    tensor = Tensor(unsigned(tensor.data), tensor.error, tensor.doubt)
    if format_.bits == 4:
        tensor = fp4_halves(tensor, packed_axis or depth_axis)
    factor = Factor.of(tensor, format_)
    if scale is None:
        return factor
    group = tensor.data.shape[depth_axis] // scale.data.shape[-1]
    scale = scale.moved(lambda array: array.repeat(group, -1).swapaxes(-1, depth_axis))
    by = (UE8M0 if scale.data.dtype.kind == "i" else FLOATS["e4m3"]).values(unsigned(scale.data))
    numbers, radius = factor.numbers
    inexact = None if scale.error is None else doubts.INEXACT_BITS.where(scale.error > 0, None)
    exact = Interval(numbers * by, None if radius is None else radius * np.abs(by))
    if narrow:
        exact = exact.widened(some(_lost_in(narrow, exact.centre) + np.abs(numbers) * _lost_in(narrow, by)))
    return Factor(exact, factor.size * np.abs(by), gravest(factor.doubt, scale.doubt, inexact))


def _lost_in(format_: Float, numbers: Values) -> Values:
    lost = distance(format_.values(format_.round(numbers)), numbers)
    is_flushed = (format_ is BF16) & (np.abs(numbers) < 2.0**format_.min_exponent)
    return np.where(is_flushed, np.abs(numbers), lost)


@means("tt.dot_scaled")
def _dot_scaled(site: Site) -> Compute:
    left, right = (site.choice(f"{side}_elem_type", SCALED_FORMATS) for side in "ab")
    left_packed = -1 if site.attribute("lhs_k_pack", True) else -2
    right_packed = -2 if site.attribute("rhs_k_pack", True) else -1
    format_, is_fast, narrow = (
        site.result().format,
        site.attribute("fastMath"),
        F16 if F16 in (left, right) else BF16,
    )
    if 6 in (left.bits, right.bits):
        raise site.lacks("of fp6")

    def compute(task: Task, *operands: Tensor) -> Tensor:
        (a,), (b,), (c,), a_scale, b_scale = site.grouped(operands)
        factors = (
            scaled(a, left, a_scale[0] if a_scale else None, -1, left_packed, narrow),
            scaled(b, right, b_scale[0] if b_scale else None, -2, right_packed, narrow),
        )
        result = multiply_add(*factors, c, format_, site.line)
        if is_fast:
            return result.doubting(_FAST_NAN.where(~np.isfinite(format_.values(result.data)), site.line))
        return result

    return compute


def with_other_accumulator(add: Site) -> Compute | None:
    """For `dot(a, b, 0) + c`, which a compiler may take as `dot(a, b, c)`. That one's bound covers both."""
    definitions, operands = add.code.definitions, add.operation.operands
    for side, dot in enumerate(map(definitions.get, operands)):
        if (
            not dot
            or dot.name not in ("tt.dot", "tt.dot_scaled")
            or add.code.flow.users[dot.results[0]] != [add.operation]
        ):
            continue
        start = definitions.get(dot.operands[2])
        if start and start.name == "arith.constant" and not any(start.attribute("value").elements):
            multiply = (_dot if dot.name == "tt.dot" else _dot_scaled)(Site(add.code, dot))

            def compute(task: Task, *terms: Tensor) -> Tensor:
                given = [task.frame[operand] for operand in dot.operands]  # noqa: B023
                result: Tensor = multiply(task, *given[:2], terms[1 - side], *given[3:])  # noqa: B023
                return result

            return compute
    return None
