"""Stands in for the `CublasLt` and `HipblasLt` that Triton's tests and tutorials take references from."""

from __future__ import annotations

import math

import torch

from ttlit.header.expressions import scaled


def _rows(tensor: torch.Tensor) -> torch.Tensor:
    """The library gets only an address and a shape, whatever the strides are."""
    return tensor.as_strided(tensor.shape, (tensor.shape[1], 1))


def _product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if a.dtype != b.dtype or a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise RuntimeError("A and B must be matrices of one type, M by K and N by K: B is given transposed")
    with torch.autocast("cuda", enabled=False):
        return _rows(a).float() @ _rows(b).float().T


def _scaled(values: torch.Tensor, scales: torch.Tensor, group: int) -> torch.Tensor:
    """Scales come in tiles of 128 rows by 4 groups, each stored as [row % 32][row // 32][group]."""
    rows, columns = values.shape
    tiles = scales.reshape(math.ceil(rows / 128), -1, 32, 4, 4).permute(0, 3, 2, 1, 4)
    spread = tiles.reshape(tiles.shape[0] * 128, -1).repeat_interleave(group, 1)
    return values * spread[:rows, :columns]


class BlasLt:
    def matmul(self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        _rows(out).copy_(_product(a, b))

    def gemm(
        self, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, out: torch.Tensor, alpha: float, beta: float
    ) -> None:
        _rows(out).copy_(alpha * _product(a, b) + (beta * _rows(c).float() if beta else 0))

    def block_scaled_matmul_mxfp8(
        self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, *scales: torch.Tensor
    ) -> None:
        left, right = (
            _scaled(_rows(each).float(), scale.view(torch.float8_e8m0fnu).float(), 32)
            for each, scale in zip((a, b), scales, strict=True)
        )
        self.matmul(left, right, out)

    def block_scaled_matmul_nvfp4(
        self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, *scales: torch.Tensor
    ) -> None:
        left, right = (
            _scaled(
                scaled.unpack_fp4(_rows(each)).to(each.device), scale.view(torch.float8_e4m3fn).float(), 16
            )
            for each, scale in zip((a, b), scales, strict=True)
        )
        self.matmul(left, right, out)
