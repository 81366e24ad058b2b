"""Loads and stores through tensor descriptors, whose blocks may reach past the tensor's edge."""

from __future__ import annotations

import math
from collections.abc import Callable

from tools.evidence.random_kernels.builder import Builder, Tensor, width_of


def fit(like: Tensor) -> bool:
    return like.shape[-1] * width_of(like.dtype) >= 128 and max(like.shape) <= 256


def _descriptor(
    builder: Builder, directive: str, like: Tensor, tile: str, tiles: int, values: Callable[[int], str]
) -> tuple[str, str]:
    """The descriptor with the coordinates of a tile, and its type. Tiles lie along the first axis."""
    stored = [like.shape[0] * tiles, *like.shape[1:]]
    strides = [math.prod(stored[axis + 1 :]) for axis in range(len(stored))]
    # The last extent shrinks by 16 bytes, as the hardware writes no smaller piece.
    cuts = [3] * (len(stored) - 1) + [128 // width_of(like.dtype)]
    shape = [
        size - cut * (size > cut and builder.chance(0.3)) for size, cut in zip(stored, cuts, strict=True)
    ]
    element = like.dtype.replace("i", "si")
    descriptor_type = f"!tt.tensordesc<{like.but(dtype=element).type}>"
    contents = values(math.prod(stored))

    def constants(numbers: list[int], dtype: str) -> str:
        return ", ".join(builder.scalar(f"arith.constant {number} : {dtype}") for number in numbers)

    if builder.chance(0.5):
        view = f"{contents}.reshape({stored})[{', '.join(f':{size}' for size in shape)}]"
        name = builder.argument(directive, like.dtype, f"desc({view})", descriptor_type)
    else:
        pointer = f"!tt.ptr<{like.dtype}>"
        base = builder.argument(directive, like.dtype, contents, f"{pointer} {{tt.divisibility = 16 : i32}}")
        extents = f"[{constants(shape, 'i32')}], [{constants(strides, 'i64')}]"
        name = builder.scalar(f"tt.make_tensor_descriptor {base}, {extents} : {pointer}, {descriptor_type}")
    first = builder.scalar(f"arith.muli {tile}, {constants([like.shape[0]], 'i32')} : i32")
    return f"{name}[{', '.join([first] + ['%zero'] * (len(stored) - 1))}]", descriptor_type


def load(builder: Builder, like: Tensor, tile: str, tiles: int, values: Callable[[int], str]) -> Tensor:
    block, descriptor_type = _descriptor(builder, "INPUT", like, tile, tiles, values)
    return builder.define(like, f"tt.descriptor_load {block} : {descriptor_type} -> {like.type}")


def store(builder: Builder, value: Tensor, values: Callable[[int], str]) -> None:
    block, descriptor_type = _descriptor(builder, "OUTPUT", value, "%program", builder.programs, values)
    operation = "store"
    if value.dtype in ("i32", "f16", "bf16", "f32") and builder.chance(0.25):
        operation = f"reduce {'add' if value.dtype == 'f32' else builder.pick('add', 'min', 'max')},"
    builder.line(f"tt.descriptor_{operation} {block}, {value} : {descriptor_type}, {value.type}")
