"""`mma.sync`: each warp multiplies matrices that are spread over its registers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from ttlit.base.formats import FORMATS, Format, Values
from ttlit.devices.emulator import alu
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import WARP, Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.registers import Data
from ttlit.devices.emulator.tensor.fragments import (
    Fragments,
    accumulator_layout,
    operand_layout,
    quad_pair_layout,
)
from ttlit.devices.emulator.tensor.instruction_descriptor import SCALES_PER_ROW
from ttlit.devices.emulator.tensor.matrix import Matrix, undefined_in_product
from ttlit.devices.emulator.tensor.multiply import Arithmetic
from ttlit.devices.emulator.tensor.operands import read_factor, read_sums, write_sums
from ttlit.devices.emulator.tensor.rounding import FP4_ADDER, HOPPER_ADDER, Adder, exact_sum

_FP8 = ("e4m3", "e5m2")
_NARROW = (*_FP8, "e3m2", "e2m3", "e2m1")
# For each kind and type of A: the types of B and of the accumulator, and the shapes as (M, K).
_Form = tuple[tuple[str, ...], tuple[str, ...], tuple[tuple[int, int], ...]]
FORMS: dict[str | None, dict[str, _Form]] = {
    None: {
        "f16": (("f16",), ("f16", "f32"), ((8, 4), (16, 8), (16, 16))),
        "bf16": (("bf16",), ("f32",), ((16, 8), (16, 16))),
        "tf32": (("tf32",), ("f32",), ((16, 4), (16, 8))),
        "f64": (("f64",), ("f64",), ((8, 4), (16, 4), (16, 8), (16, 16))),
        "b1": (("b1",), ("s32",), ((8, 128), (16, 128), (16, 256))),
        **dict.fromkeys(_FP8, (_FP8, ("f16", "f32"), ((16, 16), (16, 32)))),
        **dict.fromkeys(("s8", "u8"), (("s8", "u8"), ("s32",), ((8, 16), (16, 16), (16, 32)))),
        **dict.fromkeys(("s4", "u4"), (("s4", "u4"), ("s32",), ((8, 32), (16, 32), (16, 64)))),
    },
    "f8f6f4": dict.fromkeys(_NARROW, (_NARROW, ("f16", "f32"), ((16, 32),))),
    "mxf8f6f4": dict.fromkeys(_NARROW, (_NARROW, ("f32",), ((16, 32),))),
    **{kind: {"e2m1": (("e2m1",), ("f32",), ((16, 64),))} for kind in ("mxf4", "mxf4nvf4")},
}
_N = 8

Multiply = Callable[[Matrix, Matrix, Matrix, bool], Data]


def _adder(architecture: int, element: Format, depth: int) -> Adder:
    if architecture >= 90:
        return FP4_ADDER if depth == 64 else HOPPER_ADDER
    if element.bits == 8:
        return Adder(kept_bits=13, terms=16, result_bits=13)
    return Adder(kept_bits=24, terms=128 // element.bits)


def _f64_in_turn(a: Values, b: Values, c: Values, fused: Callable[..., Array]) -> Array:
    total = c.view(np.uint64)
    for k in range(a.shape[-1]):
        left, right = np.broadcast_arrays(a[..., :, None, k], b[..., None, :, k], c)[:2]
        total = fused(*(each.ravel().view(np.uint64) for each in (left, right, total))).reshape(c.shape)
    return total


def _f32_in_turn(a: Values, b: Values, c: Values, arithmetic: Arithmetic) -> Array:
    """What ptxas makes of the f16 shape m8n8k4, which only Volta's tensor cores have."""
    total = np.full(c.shape, -0.0 if arithmetic.result.name == "f16" else 0.0)
    for term in (*(a[..., :, None, k] * b[..., None, :, k] for k in range(a.shape[-1])), c):
        total = (total + term).astype(np.float32).astype(np.float64)
    return arithmetic.encode(total)


def _through_f16(a: Values, b: Values, c: Values, arithmetic: Arithmetic) -> Array:
    """What ptxas makes of fp8 where `wgmma` or `tcgen05` is the fast way: two f16 products, and then C."""
    total, half = np.zeros_like(c), np.arange(a.shape[-1]) // 2 % 2
    for chosen in (half == 0, half == 1):
        left, right = (Matrix(each[..., chosen], FORMATS["f16"]) for each in (a, b))
        total = exact_sum(left, right, total, arithmetic.adder, arithmetic.result)
    return arithmetic.encode(total + c)


def _with_complement(bits: Matrix, order: int) -> Matrix:
    return bits._replace(values=np.concatenate([bits.values, 1 - bits.values][::order], axis=-1))


def _multiplication(op: Decoder, element: Format, result: Format, shape: tuple[int, int]) -> Multiply:
    architecture = op.program.architecture
    saturate = not result.is_float and bool(op.take("satfinite"))
    arithmetic = Arithmetic(result, _adder(architecture, element, shape[1]), saturate)

    def by(compute: Callable[..., Array], setting: object, always: bool) -> Multiply:
        def multiply(a: Matrix, b: Matrix, c: Matrix, exact: bool) -> Data:
            if not (exact or always):
                return arithmetic.multiply(a, b, c, False)
            members = max((each.values.shape[:-3] for each in (a, b, c)), key=len)
            sums = np.ascontiguousarray(np.broadcast_to(c.values, members + c.values.shape[-3:]), np.float64)
            codes = compute(a.values, b.values, sums, setting)
            return codes, undefined_in_product(codes, a, b, c)

        return multiply

    if element.name == "f64":
        rounding = op.take("rn", "rz", "rm", "rp") or "rn"
        fused = alu.decode("fma", (rounding, "f64"), 1, 3) or op.refuse()
        return by(_f64_in_turn, fused.compute, always=rounding != "rn")
    if (element.name, shape) == ("f16", (8, 4)):
        return by(_f32_in_turn, arithmetic, always=False)
    if element.name in _FP8 and 90 <= architecture < 120:
        return by(_through_f16, arithmetic, always=False)
    if element.name == "b1" and op.need("popc") and op.need("and", "xor") == "xor":
        return lambda a, b, c, exact: arithmetic.multiply(
            _with_complement(a, 1), _with_complement(b, -1), c, exact
        )
    return arithmetic.multiply


def _take_scales(op: Decoder, kind: str) -> list[Callable[[Cta, Lanes], Matrix]]:
    """Readers of the scales of A and B. Selectors say which lane of each four holds them, in which bytes."""
    op.need("block_scale")
    counts = SCALES_PER_ROW[kind]
    count = counts.get(op.take(*filter(None, counts))) or op.refuse()
    element = FORMATS[op.need("ue8m0", "ue4m3")]

    def reader(operand: int, halves: int) -> Callable[[Cta, Lanes], Matrix]:
        words, selectors = (
            op.sources(operand, "b32"),
            [op.source(each, "b16") for each in op.items(operand + 1)],
        )

        def read(cta: Cta, lanes: Lanes) -> Matrix:
            byte, lane = (each.uniform(cta, lanes) for each in selectors)
            if byte not in range(0, 4, count) or lane * halves > 3:
                cta.fail("fault", f"has the invalid scale selector {{{byte}, {lane}}}", lanes)

            def codes(each: Array) -> Array:
                held = np.ascontiguousarray(each).view(np.uint8).reshape(-1, 8, 4 // halves, halves, 4)
                chosen = held[:, :, lane, :, byte : byte + count].swapaxes(1, 2)
                return chosen.reshape(*each.shape[:-2], -1, 8 * halves, count)

            return Matrix.of(words.read(cta, lanes), element, codes)

        return read

    return [reader(4, halves=2), reader(6, halves=1)]


@instruction("mma.sync.aligned")
def _mma_sync(op: Decoder) -> Step:
    kind = (op.match(r"kind::(\w+)") or (None, None))[1]
    m, k = map(int, (op.match(r"m(\d+)n8k(\d+)") or op.refuse()).groups())
    orders = op.need("row", "col"), op.need("row", "col")
    d_type, a_type, b_type, c_type = (FORMATS[op.need(*FORMATS)] for _ in range(4))
    b_types, results, shapes = FORMS.get(kind, {}).get(a_type.name) or op.refuse()
    in_quad_pairs = (m, a_type.name) == (8, "f16")
    if b_type.name not in b_types or (m, k) not in shapes or not {c_type.name, d_type.name} <= set(results):
        op.refuse()
    if not in_quad_pairs and (orders != ("row", "col") or c_type is not d_type):
        op.refuse()
    multiply = _multiplication(op, a_type, d_type, (m, k))
    scale_readers = _take_scales(op, kind) if kind in SCALES_PER_ROW else []
    op.expect_operands(4 + 2 * len(scale_readers))
    bytewise, bits = kind in ("f8f6f4", "mxf8f6f4"), max(a_type.bits, 32)

    @cache
    def layouts(warps: int) -> list[Fragments]:
        """Of D, A, B and C."""
        if in_quad_pairs:
            a, b = (
                "along" if order == usual else "across"
                for order, usual in zip(orders, ("row", "col"), strict=True)
            )
            return [quad_pair_layout(warps, role) for role in (d_type.name, a, b, c_type.name)]
        sums = accumulator_layout(warps, m, _N, bits // d_type.bits)
        packed = 4 if bytewise else bits // a_type.bits
        return [sums, operand_layout(warps, m, k, packed), operand_layout(warps, _N, k, packed), sums]

    vectors = [op.results(0, f"b{bits}"), *(op.sources(index, f"b{bits}") for index in (1, 2, 3))]
    if [len(vector) for vector in vectors] != [len(layout.inverse) for layout in layouts(1)]:
        op.refuse("this number of registers")

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge_whole(lanes)
        d_layout, a_layout, b_layout, c_layout = layouts(lanes.count // WARP)
        a = read_factor(cta, lanes, vectors[1], a_type, a_layout, bytewise)
        b = read_factor(cta, lanes, vectors[2], b_type, b_layout, bytewise)
        c = Matrix.of_sums(read_sums(cta, lanes, vectors[3], c_type, c_layout), c_type)
        if scale_readers:
            a, b = (
                each._replace(scales=read(cta, lanes))
                for each, read in zip((a, b), scale_readers, strict=True)
            )
        write_sums(cta, lanes, vectors[0], multiply(a, b, c, cta.machine.conditions.exact_mma), d_layout)

    return step
