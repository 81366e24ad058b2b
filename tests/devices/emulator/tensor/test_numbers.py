"""Element formats against ml_dtypes, and tensor core sums against exact arithmetic."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttlit.base.formats import FORMATS
from ttlit.devices.emulator.tensor.matrix import Matrix
from ttlit.devices.emulator.tensor.multiply import Arithmetic
from ttlit.devices.emulator.tensor.rounding import Adder

F32 = FORMATS["f32"]
REFERENCES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "ue8m0": ml_dtypes.float8_e8m0fnu,
    "s8": np.int8,
    "u8": np.uint8,
    "s4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
}


@pytest.mark.parametrize("name", REFERENCES)
def test_every_code_has_its_value(name):
    element = FORMATS[name]
    codes = np.arange(2**element.bits, dtype=np.uint16 if element.bits > 8 else np.uint8)
    with np.errstate(invalid="ignore"):
        expected = codes.view(REFERENCES[name]).astype(np.float64)
    found = element.values(codes)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_halves_are_rounded_as_numpy_rounds_each(dtype):
    """At each value and each tie between two, on both sides of those, and beyond the range."""
    with np.errstate(all="ignore"):
        halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(dtype)
        ties = (halves + np.append(halves[1:], 65536).astype(dtype)) / 2
        sizes = np.concatenate([halves, ties, np.array([1e-40, 1e-30, 65536, 1e5, 1e38, np.inf], dtype)])
        sizes = np.concatenate([sizes, np.nextafter(sizes, 0), np.nextafter(sizes, np.inf)])
        numbers = np.concatenate([sizes, -sizes, np.array([np.nan, -np.nan], dtype)])
        expected = np.where(np.isnan(numbers), 0x7FFF, numbers.astype(np.float16).view(np.uint16))
        np.testing.assert_array_equal(FORMATS["f16"].round(numbers), expected)


@given(st.sampled_from(["b1", "e2m1", "e3m2", "e4m3", "f16", "tf32"]), st.binary(min_size=12, max_size=12))
def test_elements_are_packed_from_the_lowest_bit(name, data):
    bits, whole = FORMATS[name].bits, int.from_bytes(data, "little")
    found = FORMATS[name].split(np.frombuffer(data, np.uint8)).tolist()
    assert found == [whole >> start & 2**bits - 1 for start in range(0, 96, bits)]


halves = st.lists(st.integers(0, 2**16 - 1), min_size=16, max_size=16).map(
    lambda codes: np.nan_to_num(np.array(codes, np.uint16).view(np.float16)).tolist()
)
singles = st.builds(
    lambda whole, power: whole * 2.0**power, st.integers(-(2**24), 2**24), st.integers(-60, 20)
)


@given(halves, halves, singles, st.sampled_from([Adder(25), Adder(24, terms=8)]))
def test_sums_are_within_their_rounding_of_the_exact_one(a, b, c, adder):
    terms = [Fraction(c), *(Fraction(x) * Fraction(y) for x, y in zip(a, b, strict=True))]
    factors = [Matrix(np.array([row]), FORMATS["f16"]) for row in (a, b)]

    def error(exact):
        codes, _ = Arithmetic(F32, adder).multiply(*factors, Matrix(np.array([[c]]), F32), exact)
        return abs(Fraction(codes.view(np.float32).item()) - sum(terms))

    assert error(False) <= abs(sum(terms)) / 2**24 + sum(map(abs, terms)) / 2**48
    # A subnormal factor counts as large as the smallest normal one when terms are lined up.
    sizes = [abs(c), *(max(abs(x), 2**-14) * max(abs(y), 2**-14) for x, y in zip(a, b, strict=True) if x * y)]
    assert error(True) <= sum(sizes) * (18 / 2**adder.kept_bits + 2 / 2**23)


def test_terms_below_the_kept_bits_are_dropped_one_by_one():
    a, b = (Matrix(np.full((1, 8), 2.0**-power), FORMATS["f16"]) for power in (12, 13))
    one = Matrix(np.ones((1, 1)), F32)
    sums = [Arithmetic(F32, Adder(bits)).multiply(a, b, one, True)[0] for bits in (24, 25)]
    assert [each.view(np.float32).item() for each in sums] == [1, 1 + 2**-22]
