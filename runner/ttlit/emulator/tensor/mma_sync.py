"""`mma.sync`: each warp multiplies matrices that are spread over its registers."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from ttlit.emulator import alu
from ttlit.emulator.api import WARP, Array, Cta, Decoder, Lanes, Step, instruction
from ttlit.emulator.tensor.formats import FORMATS, Format, Values
from ttlit.emulator.tensor.fragments import Layout, accumulator_layout, operand_layout, quad_pair_layout
from ttlit.emulator.tensor.multiply import Arithmetic
from ttlit.emulator.tensor.operands import from_registers, to_registers, undefined_in_result
from ttlit.emulator.tensor.rounding import Adder, Factor, exact_sum

# For each type of A: the types of B and of the accumulator, and the shapes as (M, K).
_FORMS: dict[str, tuple[tuple[str, ...], tuple[str, ...], tuple[tuple[int, int], ...]]] = {
    "f16": (("f16",), ("f16", "f32"), ((8, 4), (16, 8), (16, 16))),
    "bf16": (("bf16",), ("f32",), ((16, 8), (16, 16))),
    "tf32": (("tf32",), ("f32",), ((16, 4), (16, 8))),
    "f64": (("f64",), ("f64",), ((8, 4), (16, 4), (16, 8), (16, 16))),
    "b1": (("b1",), ("s32",), ((8, 128), (16, 128), (16, 256))),
    **dict.fromkeys(("e4m3", "e5m2"), (("e4m3", "e5m2"), ("f16", "f32"), ((16, 16), (16, 32)))),
    **dict.fromkeys(("s8", "u8"), (("s8", "u8"), ("s32",), ((8, 16), (16, 16), (16, 32)))),
    **dict.fromkeys(("s4", "u4"), (("s4", "u4"), ("s32",), ((8, 32), (16, 32), (16, 64)))),
}
_N = 8

Multiply = Callable[[Values, Values, Values, bool], Array]


def _adder(architecture: int, element: Format) -> Adder:
    if architecture >= 90:
        return Adder(kept_bits=25)
    if element.bits == 8:
        return Adder(kept_bits=13, terms=16, result_bits=13)
    return Adder(kept_bits=24, terms=128 // element.bits)


def _f64_in_turn(a: Values, b: Values, c: Values, fused: Callable[..., Array]) -> Array:
    total = c.view(np.uint64)
    for k in range(a.shape[-1]):
        left, right = np.broadcast_arrays(a[:, :, None, k], b[:, None, :, k])
        total = fused(*(each.ravel().view(np.uint64) for each in (left, right, total))).reshape(c.shape)
    return total


def _f32_in_turn(a: Values, b: Values, c: Values, result: Format) -> Values:
    """What ptxas makes of the f16 shape m8n8k4, which only Volta's tensor cores have."""
    total = np.full(c.shape, -0.0 if result.name == "f16" else 0.0)
    for term in (*(a[:, :, None, k] * b[:, None, :, k] for k in range(a.shape[-1])), c):
        total = (total + term).astype(np.float32).astype(np.float64)
    return total


def _through_f16(a: Values, b: Values, c: Values, adder: Adder, result: Format) -> Values:
    """What ptxas makes of fp8 from Hopper on: an f16 product for each half of the registers, then C."""
    total, half = None, np.arange(a.shape[-1]) // 2 % 2
    for chosen in (half == 0, half == 1):
        total = exact_sum(
            *(Factor(each[..., chosen], FORMATS["f16"]) for each in (a, b)), total, adder, result
        )
    assert total is not None
    return total + c


def _multiplication(
    op: Decoder, a_type: Format, b_type: Format, result: Format, in_quad_pairs: bool
) -> Multiply:
    architecture = int(re.sub(r"\D", "", op.program.module.target))
    saturate = not result.is_float and bool(op.take("satfinite"))
    arithmetic = Arithmetic(result, _adder(architecture, a_type), saturate)
    through_f16 = architecture >= 90 and a_type.bits == 8 and a_type.is_float

    def multiply(a: Values, b: Values, c: Values, exact: bool) -> Array:
        if exact and through_f16:
            return arithmetic.encode(_through_f16(a, b, c, arithmetic.adder, result))
        return arithmetic.multiply(Factor(a, a_type), Factor(b, b_type), c, exact)

    if in_quad_pairs:
        return lambda a, b, c, exact: arithmetic.encode(_f32_in_turn(a, b, c, result))
    if a_type.name == "f64":
        rounding = op.take("rn", "rz", "rm", "rp") or "rn"
        fused = (alu.decode("fma", (rounding, "f64"), 1, 3) or op.refuse()).compute
        return lambda a, b, c, exact: (
            _f64_in_turn(a, b, c, fused) if exact or rounding != "rn" else multiply(a, b, c, False)
        )
    if a_type.name == "b1" and op.need("popc") and op.need("and", "xor") == "xor":
        return lambda a, b, c, exact: multiply(np.dstack([a, 1 - a]), np.dstack([1 - b, b]), c, exact)
    return multiply


@instruction("mma.sync")
def _mma_sync(op: Decoder) -> Step:
    if lacking := op.match(r"kind::\w+|block_scale"):
        op.refuse(f"`.{lacking[0]}`")
    op.need("aligned")
    shape = op.match(r"m(\d+)n8k(\d+)") or op.refuse()
    m, k = int(shape[1]), int(shape[2])
    orders = op.need("row", "col"), op.need("row", "col")
    d_type, a_type, b_type, c_type = (FORMATS[op.need(*FORMATS)] for _ in range(4))
    b_types, results, shapes = _FORMS.get(a_type.name) or op.refuse()
    in_quad_pairs = (m, a_type.name) == (8, "f16")
    if b_type.name not in b_types or (m, k) not in shapes or not {c_type.name, d_type.name} <= set(results):
        op.refuse()
    if not in_quad_pairs and (orders != ("row", "col") or c_type is not d_type):
        op.refuse()
    multiply = _multiplication(op, a_type, b_type, d_type, in_quad_pairs)
    bits = max(a_type.bits, 32)

    def layouts(warps: int) -> list[Layout]:
        if in_quad_pairs:
            roles = ("along" if orders[0] == "row" else "across", "along" if orders[1] == "col" else "across")
            return [quad_pair_layout(warps, role) for role in (*roles, c_type.name, d_type.name)]
        factors = [operand_layout(warps, rows, k, bits // a_type.bits) for rows in (m, _N)]
        return factors + [accumulator_layout(warps, m, _N, bits // d_type.bits)] * 2

    op.expect_operands(4)
    a_registers, b_registers, c_registers = (op.sources(index, f"b{bits}") for index in (1, 2, 3))
    d_registers = op.results(0, f"b{bits}")
    vectors = zip(
        (a_registers, b_registers, c_registers, d_registers),
        (a_type, b_type, c_type, d_type),
        layouts(1),
        strict=True,
    )
    if any(
        len(vector) * WARP * bits != layout.positions.size * element.bits
        for vector, element, layout in vectors
    ):
        op.refuse("this number of registers")
    kept: dict[int, list[Layout]] = {}

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge(lanes)
        if not lanes.whole_warps:
            cta.fail("fault", "needs all 32 threads of a warp, but some have ended", lanes)
        if lanes.count not in kept:
            kept[lanes.count] = layouts(len(lanes.warps))
        a_layout, b_layout, c_layout, d_layout = kept[lanes.count]
        a = from_registers(a_registers.read(cta, lanes), a_type, a_layout)
        b = from_registers(b_registers.read(cta, lanes), b_type, b_layout)
        c = from_registers(c_registers.read(cta, lanes), c_type, c_layout)
        codes = multiply(a.values, b.values, c.values, cta.machine.settings.exact_mma)
        undefined = undefined_in_result(codes, [a], [b], c)
        d_registers.write(cta, lanes, *to_registers(codes, undefined, d_layout, d_registers.dtype.type))

    return step
