"""The 32 bits that give a `tcgen05.mma` its shape and types."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from ttlit.base.errors import CannotJudge
from ttlit.base.formats import FORMATS, Format
from ttlit.devices.emulator.tensor.faults import Invalid

_NARROW = {0: "e4m3", 1: "e5m2", 3: "e2m3", 4: "e3m2", 5: "e2m1"}


@dataclass(frozen=True)
class _Kind:
    k: int
    operands: dict[int, str]
    results: dict[int, str] | None = None  # block-scaled kinds always give f32


KINDS = {
    "f16": _Kind(16, {0: "f16", 1: "bf16"}, {0: "f16", 1: "f32"}),
    "tf32": _Kind(8, {2: "tf32"}, {1: "f32"}),
    "i8": _Kind(32, {0: "u8", 1: "s8"}, {2: "s32"}),
    "f8f6f4": _Kind(32, _NARROW, {0: "f16", 1: "f32"}),
    "mxf8f6f4": _Kind(32, _NARROW),
    "mxf4": _Kind(64, {1: "e2m1"}),
    "mxf4nvf4": _Kind(64, {1: "e2m1"}),
}
# For each block-scaled kind, how many scales a row has, by the modifier that says so.
SCALES_PER_ROW: dict[str, dict[str | None, int]] = {
    "mxf8f6f4": {None: 1, "scale_vec::1X": 1, "block32": 1},
    "mxf4": {None: 2, "scale_vec::2X": 2, "block32": 2},
    "mxf4nvf4": {"scale_vec::2X": 2, "block32": 2, "scale_vec::4X": 4, "block16": 4},
}
_RESERVED = 1 << 6 | 1 << 23 | 7 << 29 | 0b11
_RESERVED_IF_SCALED = 1 << 3 | 1 << 6 | 7 << 24 | 1 << 31 | 0b11
_SPARSE = 1 << 2


@dataclass(frozen=True)
class Factor:
    """A or B."""

    format: Format
    negated: bool
    transposed: bool
    scale_byte: int  # the first byte of a scale's cell to use


@dataclass(frozen=True)
class Product:
    m: int  # over both CTAs of a pair
    n: int
    k: int
    a: Factor
    b: Factor
    result: Format
    saturate: bool
    scale_format: Format | None


@lru_cache(maxsize=1024)
def decode(bits: int, kind_name: str, ctas: int) -> Product:
    kind = KINDS[kind_name]

    def field(start: int, width: int) -> int:
        return bits >> start & (1 << width) - 1

    def invalid(reason: str) -> Invalid:
        return Invalid("fault", f"the instruction descriptor {bits:#010x} of kind::{kind_name} has {reason}")

    def element(table: dict[int, str], code: int, role: str) -> Format:
        if code not in table:
            raise invalid(f"the invalid type {code} for {role}")
        return FORMATS[table[code]]

    if bits & _SPARSE:
        raise CannotJudge("the emulator lacks sparse tcgen05.mma")
    scaled = kind.results is None
    if unknown := bits & (_RESERVED_IF_SCALED if scaled else _RESERVED):
        raise CannotJudge(
            f"the emulator lacks bit {unknown.bit_length() - 1} of the instruction descriptor {bits:#010x}"
        )
    a_format, b_format = element(kind.operands, field(7, 3), "A"), element(kind.operands, field(10, 3), "B")
    product = Product(
        m=field(24, 5) << 4,
        n=field(17, 6) << 3,
        k=kind.k,
        a=Factor(a_format, bool(field(13, 1)), bool(field(15, 1)), field(29, 2) if scaled else 0),
        b=Factor(b_format, bool(field(14, 1)), bool(field(16, 1)), field(4, 2) if scaled else 0),
        result=FORMATS["f32"] if kind.results is None else element(kind.results, field(4, 2), "D"),
        saturate=bool(field(3, 1)),
        scale_format=FORMATS["ue8m0" if field(23, 1) else "ue4m3"] if scaled else None,
    )
    if reason := _broken_rule(product, kind_name, ctas):
        raise invalid(reason)
    return product


def _broken_rule(product: Product, kind: str, ctas: int) -> str | None:
    a, b, scales = product.a, product.b, product.scale_format
    heights = (128,) if scales and ctas == 1 else (64 * ctas, 128 * ctas)
    wide_steps = b.transposed and b.format.bits <= 8
    wide_steps |= kind == "i8" and (ctas == 2 or product.n > 32)
    step = 8 * ctas * (2 if wide_steps else 1)
    for broken, rule in (
        (product.m not in heights, f"M = {product.m}, not {' or '.join(map(str, heights))}"),
        (
            not 0 < product.n <= 256 or product.n % step,
            f"N = {product.n}, not a multiple of {step} up to 256",
        ),
        (kind == "f16" and a.format != b.format, "f16 on one side and bf16 on the other"),
        (a.format.name == "bf16" and product.result.name == "f16", "an f16 result for bf16 operands"),
        (kind == "i8" and (a.negated or b.negated), "a negated operand"),
        (kind != "i8" and product.saturate, "saturation"),
        (product.k == 64 and (a.transposed or b.transposed), "a transposed operand"),
        (kind != "mxf4nvf4" and scales and scales.name == "ue4m3", "ue4m3 scales"),
    ):
        if broken:
            return rule
    return None
