"""What TTIR means for AMD: the FNUZ types, its library, and its assembly."""

import ml_dtypes
import numpy as np
import pytest
import torch

from devices.interpreter.fragments import assert_admits, assert_exactly, f32, i32, share_refused, y_of
from ttlit.base.errors import CannotJudge
from ttlit.base.formats import FLOATS

FNUZ = [ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz]
EVERY_BYTE = np.arange(256, dtype=np.uint8)


@pytest.mark.parametrize("dtype", FNUZ)
def test_every_fnuz_value_widens_and_changes_sign(dtype):
    x = EVERY_BYTE.view(dtype)
    wide = x.astype(np.float32)
    assert_exactly(y_of("%y = tt.fp_to_fp %x : $x -> $y", like=wide, x=x), wide)
    assert_exactly(y_of("%y = arith.negf %x : $x", x=x), -wide)
    assert_exactly(y_of("%y = math.absf %x : $x", x=x), np.abs(wide))
    bits = EVERY_BYTE.view(np.int8)
    assert_exactly(y_of("%y = tt.bitcast %x : $x -> $y", like=bits, x=x), bits)


@pytest.mark.parametrize("dtype", FNUZ)
def test_narrowing_to_fnuz_saturates_and_has_one_zero(dtype):
    generator, largest = np.random.default_rng(0), float(ml_dtypes.finfo(dtype).max)
    x = (generator.integers(-64, 64, 4096) * 2.0 ** generator.integers(-26, 14, 4096)).astype(np.float32)
    x[:3] = -0.0, np.nan, -1e-30
    expected = x.clip(-largest, largest).astype(dtype)
    reading = y_of("%y = tt.fp_to_fp %x, rounding = rtne : $x -> $y", like=expected, x=x)
    assert not reading.undetermined.any()
    np.testing.assert_array_equal(reading.values.view(np.uint8), expected.view(np.uint8))


@pytest.mark.parametrize("dtype", FNUZ)
def test_directed_rounding_to_fnuz_gives_the_neighbours(dtype):
    format_, held = FLOATS[dtype.__name__.removeprefix("float8_")], EVERY_BYTE.view(dtype).astype(np.float64)
    held = np.sort(held[np.isfinite(held)])
    between = (held[:-1] + held[1:]) / 2
    towards_zero = np.where(between > 0, held[:-1], held[1:])
    for mode, expected in {"rm": held[:-1], "rp": held[1:], "rz": towards_zero}.items():
        np.testing.assert_array_equal(format_.round(between, mode), expected.astype(dtype).view(np.uint8))


@pytest.mark.parametrize("dtype", FNUZ)
def test_a_dot_of_fnuz_admits_torchs_and_no_other_bias(dtype):
    x = np.random.default_rng(0).normal(size=(32, 32)).astype(dtype)
    wide = torch.from_numpy(x.astype(np.float32))
    body = "%c = arith.constant dense<0.0> : $y\n%y = tt.dot %x, %x, %c : $x * $x -> $y"
    reading = y_of(body, like=wide.numpy(), x=x, target="gfx942")
    assert_admits(reading, wide @ wide)
    assert share_refused(reading, 4 * wide @ wide) > 0.98


def called(symbol, x, like=None):
    attributes = f'{{libname = "", libpath = "", pure = true, symbol = "{symbol}"}}'
    return y_of(f"%y = tt.extern_elementwise %x {attributes} : ($x) -> $y", like=like, x=x, target="gfx942")


@pytest.mark.parametrize(
    ("symbol", "function"),
    [
        ("__ocml_erf_f32", torch.erf),
        ("__ocml_log1p_f32", torch.log1p),
        ("__ocml_i0_f32", torch.i0),
        ("__ocml_rsqrt_f32", torch.rsqrt),
        ("__ocml_ceil_f32", torch.ceil),
        ("__triton_hip_fast_expf", torch.exp),
        ("__triton_hip_fast_tanhf", lambda x: 1 - 2 / (torch.exp(2 * x) + 1)),
        ("__triton_hip_rint", torch.round),
    ],
)
def test_amds_library(symbol, function):
    x = torch.linspace(0.6, 3, 64)
    reading = called(symbol, x.numpy())
    assert_admits(reading, function(x), 0)
    assert share_refused(reading, function(x) * (1 + 2.0**-16)) == 1


def test_amds_library_of_integers():
    x = i32(0, 1, -1, 0x00F0F000)
    assert_exactly(called("__ockl_clz_u32", x), [32, 31, 0, 8])
    assert_exactly(called("__ockl_popcount_u32", x), [0, 1, 32, 8])
    assert_exactly(called("__triton_hip_iabs", x), np.abs(x))
    assert_exactly(called("__ocml_isnan_f32", f32(1, np.nan), like=i32(0, 0)), [0, 1])


def test_what_is_unknown_is_refused_by_name():
    with pytest.raises(CannotJudge, match="`__ockl_lane_u32`"):
        called("__ockl_lane_u32", i32(0, 1))
    assembly = '"v_mov_b32 $0, $1" {constraints = "=v,v", packed_element = 1 : i32, pure = true}'
    with pytest.raises(CannotJudge, match="of AMD's assembly"):
        y_of(f"%y = tt.elementwise_inline_asm {assembly} %x : $x -> $y", x=i32(0, 1), target="gfx942")
