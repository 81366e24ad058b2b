"""Loads, stores and atomics, each with a kernel argument of its own."""

from __future__ import annotations

from functools import partial

from tools.evidence.random_kernels import descriptors, layouts
from tools.evidence.random_kernels.builder import FP8, Builder, Tensor, width_of


def _coordinate(builder: Builder, like: Tensor, axis: int) -> Tensor:
    others = [other for other in range(len(like.shape)) if other != axis]
    nested = [like.layout]
    for other in reversed(others):
        nested.append(layouts.sliced(builder, nested[-1], other))
    line = Tensor((like.shape[axis],), "i32", nested.pop())
    value = builder.define(line, f"tt.make_range {{start = 0 : i32, end = {line.size} : i32}} : {line.type}")
    for other in others:
        shape = (*value.shape[:other], 1, *value.shape[other:])
        attributes = f" {{axis = {other} : i32}}"
        value = builder.convert("tt.expand_dims", value, attributes, shape=shape, layout=nested.pop())
    return value if value.shape == like.shape else builder.convert("tt.broadcast", value, shape=like.shape)


def _offsets(builder: Builder, like: Tensor) -> tuple[Tensor, Tensor | None, int]:
    """Where the elements lie in a tile with a random order and padding, a mask, and the tile's size."""
    offsets, mask, stride = builder.constant(like.but(dtype="i32"), 0), None, 1
    axes = list(reversed(range(len(like.shape))))
    if builder.chance(0.3):
        builder.random.shuffle(axes)
    for axis in axes:
        coordinate, size = _coordinate(builder, like, axis), like.shape[axis]
        step = builder.apply("arith.muli", coordinate, builder.constant(coordinate, stride))
        offsets = builder.apply("arith.addi", offsets, step)
        stride *= size + builder.pick(0, 0, 0, 0, 1, 16)
        if mask is None and size > 1 and builder.chance(0.2):
            limit = builder.constant(coordinate, builder.pick(size - 1, size - size // 4, size // 2))
            mask = builder.apply("arith.cmpi slt,", coordinate, limit).but(dtype="i1")
    return offsets, mask, stride


def _pointers(builder: Builder, buffer: str, dtype: str, offsets: Tensor, tile: str, size: int) -> Tensor:
    start = builder.scalar(f"arith.muli {tile}, {builder.scalar(f'arith.constant {size} : i32')} : i32")
    base = builder.scalar(f"tt.addptr {buffer}, {start} : !tt.ptr<{dtype}>, i32")
    bases = builder.splat(base, offsets.but(dtype=f"!tt.ptr<{dtype}>"))
    return builder.define(bases, f"tt.addptr {bases}, {offsets} : {bases.type}, {offsets.type}")


def _random_values(builder: Builder, dtype: str, count: int) -> str:
    if dtype.startswith("i"):
        limit = 2 ** min(builder.pick(3, 7, 20, 62), width_of(dtype) - 1)
        return f"randint({-limit}, {limit}, ({count},), dtype={dtype})"
    scale = 1 if dtype in FP8 else builder.pick(1, 1, 1, 0.01, 30)
    return f"(randn({count}, dtype=f64) * {scale}).to({dtype})"


def _ones(dtype: str, count: int) -> str:
    return f"ones({count}, dtype={dtype})"


def _through_descriptor(builder: Builder, like: Tensor) -> bool:
    return builder.uses_hopper_features and descriptors.fit(like) and builder.chance(0.7)


def load(builder: Builder, like: Tensor, tile: str = "%program", tiles: int = 0) -> Tensor:
    """Load one of an input's tiles; by default, there is one for each program."""
    tiles = tiles or builder.programs
    if _through_descriptor(builder, like):
        return descriptors.load(builder, like, tile, tiles, partial(_random_values, builder, like.dtype))
    wanted, like = like.layout, like.but(layout=layouts.for_memory(builder, len(like.shape)))
    offsets, mask, size = _offsets(builder, like)
    values = _random_values(builder, like.dtype, size * tiles)
    pointers = _pointers(
        builder, builder.argument("INPUT", like.dtype, values), like.dtype, offsets, tile, size
    )
    guard = f", {mask}, {builder.constant(like, builder.pick(0, 0, 1))}" if mask else ""
    return builder.move(builder.define(like, f"tt.load {pointers}{guard} : {pointers.type}"), wanted)


def _output(builder: Builder, value: Tensor, tile: str) -> tuple[Tensor, str]:
    """The pointers of a new output, and the operands that follow them."""
    value = builder.move(value, layouts.for_memory(builder, len(value.shape)))
    offsets, mask, size = _offsets(builder, value)
    buffer = builder.argument("OUTPUT", value.dtype, _ones(value.dtype, size * builder.programs))
    pointers = _pointers(builder, buffer, value.dtype, offsets, tile, size)
    return pointers, f"{value}, {mask or builder.constant(value.but(dtype='i1'), 1)}"


def store(builder: Builder, value: Tensor) -> None:
    if _through_descriptor(builder, value):
        descriptors.store(builder, value, partial(_ones, value.dtype))
        return
    pointers, operands = _output(builder, value, "%program")
    builder.line(f"tt.store {pointers}, {operands} : {pointers.type}")


def accumulate(builder: Builder, value: Tensor) -> None:
    """Update an output atomically. Programs share one tile only where their order cannot matter."""
    is_float = not value.dtype.startswith("i")
    operation = "fadd" if is_float else builder.pick("add", "and", "or", "xor", "max", "min", "umax", "umin")
    pointers, operands = _output(builder, value, "%program" if is_float else "%zero")
    data, mask = pointers.but(dtype=value.dtype), pointers.but(dtype="i1")
    builder.scalar(
        f"tt.atomic_rmw {operation}, {builder.pick('relaxed', 'acq_rel')}, gpu, {pointers}, {operands} : "
        f"({pointers.type}, {data.type}, {mask.type}) -> {data.type}"
    )
