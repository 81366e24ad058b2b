"""The element and scale formats of block-scaled matrix products."""

from __future__ import annotations

import torch

from ttlit.base.errors import BadTest

_E2M1_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def _bytes(name: str, tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype not in (torch.uint8, torch.int8):
        raise BadTest(f"`{name}` takes a tensor of u8 or i8")
    return tensor.view(torch.uint8)


def pack_fp4(values: torch.Tensor, dim: int = -1) -> torch.Tensor:
    """Rounds to E2M1 and packs neighbours along `dim` into bytes, the first in the low half."""
    if values.shape[dim] % 2:
        raise BadTest(f"`pack_fp4` needs an even size along dimension {dim}, not {values.shape[dim]}")
    wide = values.double().movedim(dim, -1)
    if wide.isnan().any():
        raise BadTest("fp4 has no NaN, so `pack_fp4` cannot take one")
    codes, size = wide.signbit().to(torch.uint8) << 3, wide.abs()
    for code in range(1, 8):
        halfway = (_E2M1_MAGNITUDES[code - 1] + _E2M1_MAGNITUDES[code]) / 2
        codes += size > halfway if code % 2 else size >= halfway  # ties go to the even code
    return (codes[..., 0::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()


def unpack_fp4(packed: torch.Tensor, dim: int = -1) -> torch.Tensor:
    pairs = _bytes("unpack_fp4", packed).movedim(dim, -1)
    codes = torch.stack((pairs & 15, pairs >> 4), -1).flatten(-2)
    values = torch.tensor([*_E2M1_MAGNITUDES, *(-magnitude for magnitude in _E2M1_MAGNITUDES)])
    return values[codes.int()].movedim(-1, dim).contiguous()


def to_e8m0(values: torch.Tensor) -> torch.Tensor:
    """The nearest power of two, as its biased exponent. NaN is 255."""
    wide = values.double()
    if (wide <= 0).any() or wide.isinf().any():
        raise BadTest("`to_e8m0` takes positive, finite scales")
    mantissa, exponent = torch.frexp(wide)
    codes = (exponent + 126 + (mantissa >= 0.75)).clamp(0, 254)
    return torch.where(wide.isnan(), 255, codes).to(torch.uint8)


def from_e8m0(codes: torch.Tensor) -> torch.Tensor:
    scales = torch.tensor([2.0 ** (code - 127) for code in range(255)] + [torch.nan])
    return scales[_bytes("from_e8m0", codes).int()]
