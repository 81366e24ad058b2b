"""Floating-point instructions against rational arithmetic and ml_dtypes."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tools.evidence.hardware.operands import FLOATS, operands
from ttlit.devices.emulator.alu import decode

MODES = ("rn", "rz", "rm", "rp")
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
EXACT = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "fma": lambda a, b, c: a * b + c,
}


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def run(text, *sources):
    opcode, *modifiers = text.split(".")
    return decode(opcode, tuple(modifiers), 1, len(sources)).compute(*sources)


def values(bits, type_name):
    return bits.view(DTYPES[type_name]).astype(np.float64).tolist()


def bits_of(numbers, type_name):
    array = np.array(numbers, np.float64).astype(DTYPES[type_name])
    return array.view(f"u{array.itemsize}")


def rounded(exact, type_name, mode):
    exponent_bits, mantissa_bits = FLOATS[type_name]
    top = 2 ** (exponent_bits - 1) - 1
    if exact == 0:
        return 0.0
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, 1 - top) - mantissa_bits)
    result = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode](exact / step) * step
    largest = (2 - Fraction(1, 2**mantissa_bits)) * 2**top
    if abs(result) <= largest:
        return float(result)
    size = math.inf if mode in ("rn", "rp" if exact > 0 else "rm") else float(largest)
    return size if exact > 0 else -size


def check(text, type_name, mode, source_bits, source_values, function):
    results = values(run(text, *source_bits), type_name)
    checked = 0
    for result, *sources in zip(results, *source_values, strict=True):
        if all(map(math.isfinite, sources)) and not (text.startswith("div") and sources[1] == 0):
            assert result == rounded(function(*map(Fraction, sources)), type_name, mode), (text, sources)
            checked += 1
    assert checked > len(results) // 2


@pytest.mark.parametrize(
    ("name", "mode", "type_name"),
    [(name, mode, type_name) for name in EXACT for mode in MODES for type_name in ("f32", "f64")]
    + [(name, "rn", type_name) for name in ("add", "sub", "mul", "fma") for type_name in ("f16", "bf16")],
)
def test_arithmetic_rounds_once(name, mode, type_name):
    count = 3 if name == "fma" else 2
    sources = [each[768:] for each in operands([type_name] * count, 1536, f"{name} {mode}")]
    if name == "fma":  # an addend that cancels the product leaves only the product's rounding error
        sources[2][::3] = run(f"neg.{type_name}", run(f"mul.{type_name}", *sources[:2]))[::3]
    numbers = [values(each, type_name) for each in sources]
    check(f"{name}.{mode}.{type_name}", type_name, mode, sources, numbers, EXACT[name])


@pytest.mark.parametrize(
    ("a", "b", "c"),
    [
        (1 + 2**-23, 2**-24 - 2**-47, 1 + 2**-23),  # just below a tie, and on it once rounded to float64
        (2**-75 * (1 + 2**-23), 2**-75 * (1 - 2**-23), 2**-127 + 2**-149),  # the same among subnormals
    ],
)
def test_fma_f32_is_not_rounded_twice(a, b, c):
    expected = rounded(Fraction(a) * Fraction(b) + Fraction(c), "f32", "rn")
    assert float(np.float32(a * b + c)) != expected
    assert values(run("fma.rn.f32", *(bits_of([x], "f32") for x in (a, b, c))), "f32") == [expected]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("half", ["f16", "bf16"])
@pytest.mark.parametrize("name", ["add", "sub", "fma"])
def test_mixed_precision_widens_its_first_sources(name, half, mode):
    types = [half, half, "f32"] if name == "fma" else [half, "f32"]
    sources = [each[900:] for each in operands(types, 1200, name)]
    numbers = list(map(values, sources, types))
    check(f"{name}.{mode}.f32.{half}", "f32", mode, sources, numbers, EXACT[name])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["add", "sub", "mul", "fma"])
def test_f32x2_computes_each_half(name, mode):
    sources = operands(["f32x2"] * (3 if name == "fma" else 2), 256, name)
    halves = run(f"{name}.{mode}.f32x2", *sources).view(np.uint32)
    for half in (0, 1):
        alone = run(f"{name}.{mode}.f32", *(each.view(np.uint32)[half::2].copy() for each in sources))
        assert halves[half::2].tolist() == alone.tolist()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("result", "source"),
    [("f16", "f32"), ("bf16", "f32"), ("f16", "f64"), ("bf16", "f64"), ("f32", "f64"), ("f16", "bf16")]
    + [(result, source) for result in DTYPES for source in ("s32", "u64", "s64")],
)
def test_conversions_round_once(result, source, mode):
    (bits,) = operands([source], 300, result)
    if source in DTYPES:
        numbers = values(bits, source)
    else:
        numbers = bits.view(f"{source[0].replace('s', 'i')}{bits.itemsize}").tolist()
    check(f"cvt.{mode}.{result}.{source}", result, mode, [bits], [numbers], lambda x: x)


SMALL = {
    "e4m3": (ml_dtypes.float8_e4m3fn, 8),
    "e5m2": (ml_dtypes.float8_e5m2, 8),
    "e2m3": (ml_dtypes.float6_e2m3fn, 8),
    "e3m2": (ml_dtypes.float6_e3m2fn, 8),
    "e2m1": (ml_dtypes.float4_e2m1fn, 4),
}


@pytest.mark.parametrize("source", ["f32", "f16x2", "bf16x2"])
@pytest.mark.parametrize("name", SMALL)
def test_small_floats_saturate_and_pack_the_first_on_top(name, source):
    dtype, slot = SMALL[name]
    largest, element = float(ml_dtypes.finfo(dtype).max), source.removesuffix("x2")
    upper, lower = operands([element] * 2, 4096, name)
    sources = (upper, lower) if source == "f32" else (upper.astype(np.uint32) << 16 | lower,)
    packed = run(f"cvt.rn.satfinite.{name}x2.{source}", *sources)
    for bits, codes in ((upper, packed >> slot), (lower, packed & (2**slot - 1))):
        numbers = np.array(values(bits, element), np.float32)
        expected = numbers.clip(-largest, largest).astype(dtype).view(np.uint8)
        expected[np.isnan(numbers)] = 0x7F if name in ("e4m3", "e5m2") else dtype(largest).view(np.uint8)
        assert codes.tolist() == expected.tolist()


@pytest.mark.parametrize("result", ["f16", "bf16"])
@pytest.mark.parametrize("name", SMALL)
def test_small_floats_widen_exactly(name, result):
    dtype, slot = SMALL[name]
    lower = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8)
    upper = np.roll(lower, 3)
    packed = upper.astype(f"u{slot // 4}") << slot | lower
    halves = run(f"cvt.rn.{result}x2.{name}x2", packed).view(np.uint16)
    for codes, bits in ((lower, halves[0::2]), (upper, halves[1::2])):
        numbers = codes.view(dtype).astype(np.float64)
        assert bits.tolist() == np.where(np.isnan(numbers), 0x7FFF, bits_of(numbers, result)).tolist()


@pytest.mark.parametrize(
    ("value", "down", "up", "up_finite"),
    [
        (1, 127, 127, 127),
        (-1.5, 127, 128, 128),
        (0, 0, 0, 0),
        (2**-130, 0, 0, 0),
        (1.5 * 2**-127, 0, 1, 1),
        (1.5 * 2**127, 254, 255, 254),
        (math.nan, 255, 255, 255),
    ],
)
def test_scales_are_powers_of_two(value, down, up, up_finite):
    sources = bits_of([value], "f32"), bits_of([2], "f32")
    for mode, code in (("rz", down), ("rp", up), ("rp.satfinite", up_finite)):
        assert run(f"cvt.{mode}.ue8m0x2.f32", *sources).tolist() == [code << 8 | 128]


def test_scales_widen_as_ml_dtypes_reads_them():
    codes = np.arange(256, dtype=np.uint8)
    widened = run("cvt.rn.bf16x2.ue8m0x2", codes.view(np.uint16)).view(np.uint16)
    np.testing.assert_array_equal(values(widened, "bf16"), codes.view(ml_dtypes.float8_e8m0fnu).astype(float))


@pytest.mark.parametrize("flags", ["", ".NaN", ".abs"])
@pytest.mark.parametrize("pick", [min, max])
def test_extremes_of_three(pick, flags):
    sources = operands(["f32"] * 3, 1024, "three")
    expected = []
    for row in zip(*(values(each, "f32") for each in sources), strict=True):
        numbers = [abs(x) if flags == ".abs" else x for x in row if not math.isnan(x)]
        if len(numbers) < (3 if flags == ".NaN" else 1):
            expected.append(0x7FFFFFFF)
        else:
            expected.append(bits_of([pick(numbers, key=lambda x: (x, math.copysign(1, x)))], "f32")[0])
    assert run(f"{pick.__name__}{flags}.f32", *sources).tolist() == expected
