"""Element types, under their MLIR, torch and NumPy names. Importing this loads neither library."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    import torch


@dataclass(frozen=True)
class DType:
    name: str
    torch_name: str
    size: int

    def __repr__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return "f" in self.name

    @property
    def mlir(self) -> str:
        return "i" + self.name[1:] if self.name[0] == "u" else self.name

    def to_torch(self) -> torch.dtype:
        import torch

        dtype: torch.dtype = getattr(torch, self.torch_name)
        return dtype

    def to_numpy(self) -> np.dtype[Any]:
        """`i1` is a byte here, because a kernel can leave any byte in a buffer of booleans."""
        import numpy as np

        if self.name.startswith(("bf16", "f8")):
            return np.dtype([(self.name, f"u{self.size}")])  # see arrays.py
        return np.dtype("uint8" if self.name == "i1" else self.torch_name)


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("i1", "bool", 1),
        *(DType(f"i{bits}", f"int{bits}", bits // 8) for bits in (8, 16, 32, 64)),
        *(DType(f"u{bits}", f"uint{bits}", bits // 8) for bits in (8, 16, 32, 64)),
        *(DType(f"f{bits}", f"float{bits}", bits // 8) for bits in (16, 32, 64)),
        DType("bf16", "bfloat16", 2),
        DType("f8E4M3FN", "float8_e4m3fn", 1),
        DType("f8E5M2", "float8_e5m2", 1),
        DType("f8E4M3FNUZ", "float8_e4m3fnuz", 1),
        DType("f8E5M2FNUZ", "float8_e5m2fnuz", 1),
    )
}
_TORCH_ALIASES = {"half": "f16", "float": "f32", "double": "f64", "short": "i16", "int": "i32", "long": "i64"}
DTYPES_BY_ANY_NAME = (
    DTYPES
    | {dtype.torch_name: dtype for dtype in DTYPES.values()}
    | {alias: DTYPES[name] for alias, name in _TORCH_ALIASES.items()}
)
# As Triton's language and signatures have them. They are no names in a header, where they may be strings.
OTHER_SPELLINGS = {
    **{f"fp{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **dict.fromkeys(("fp8e4nv", "float8e4nv", "fp8e4m3", "f8e4m3", "f8e4m3fn", "f8E4M3", "e4m3"), "f8E4M3FN"),
    **dict.fromkeys(("fp8e5", "float8e5", "fp8e5m2", "f8e5m2", "e5m2"), "f8E5M2"),
    **dict.fromkeys(("fp8e4b8", "float8e4b8", "f8e4m3fnuz", "e4m3fnuz"), "f8E4M3FNUZ"),
    **dict.fromkeys(("fp8e5b16", "float8e5b16", "f8e5m2fnuz", "e5m2fnuz"), "f8E5M2FNUZ"),
    **{
        f"{sign}{bits}": f"{new}{bits}" for sign, new in (("s", "i"), ("ui", "u")) for bits in (8, 16, 32, 64)
    },
    **{"int1": "i1", "bfp16": "bf16"},
}


def from_torch(dtype: torch.dtype) -> DType | None:
    return DTYPES_BY_ANY_NAME.get(str(dtype).removeprefix("torch."))
