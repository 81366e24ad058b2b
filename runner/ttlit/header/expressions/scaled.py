"""The element and scale formats of block-scaled matrix products."""

from __future__ import annotations

import torch

from ttlit.base.errors import BadTest
from ttlit.base.formats import FLOATS, UE8M0, Array

_E2M1 = FLOATS["e2m1"]


def _bytes(name: str, tensor: torch.Tensor) -> Array:
    if tensor.dtype not in (torch.uint8, torch.int8):
        raise BadTest(f"`{name}` takes a tensor of u8 or i8")
    return tensor.view(torch.uint8).numpy()


def pack_fp4(values: torch.Tensor, dim: int = -1) -> torch.Tensor:
    """Rounds to E2M1 and packs neighbours along `dim` into bytes, the first in the low half."""
    if values.shape[dim] % 2:
        raise BadTest(f"`pack_fp4` needs an even size along dimension {dim}, not {values.shape[dim]}")
    wide = values.double().movedim(dim, -1)
    if wide.isnan().any():
        raise BadTest("fp4 has no NaN, so `pack_fp4` cannot take one")
    codes = torch.from_numpy(_E2M1.round(wide.numpy(), finite=True))
    return (codes[..., 0::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()


def unpack_fp4(packed: torch.Tensor, dim: int = -1) -> torch.Tensor:
    codes = _E2M1.split(_bytes("unpack_fp4", packed.movedim(dim, -1)))
    return torch.from_numpy(_E2M1.floats(codes)).movedim(-1, dim).contiguous()


def to_e8m0(values: torch.Tensor) -> torch.Tensor:
    """The nearest power of two, as its biased exponent. NaN is 255."""
    wide = values.double()
    if (wide <= 0).any() or wide.isinf().any():
        raise BadTest("`to_e8m0` takes positive, finite scales")
    return torch.from_numpy(UE8M0.round(wide.numpy(), finite=True))


def from_e8m0(codes: torch.Tensor) -> torch.Tensor:
    return torch.as_tensor(UE8M0.values(_bytes("from_e8m0", codes))).float()
