"""Matrix products, alone and accumulated in loops."""

from __future__ import annotations

from tools.evidence.random_kernels import layouts
from tools.evidence.random_kernels.builder import FP8, Builder, Tensor, width_of
from tools.evidence.random_kernels.memory import load
from tools.evidence.random_kernels.structure import through_shared, to_shared


def _plain_dot(builder: Builder, a: Tensor, b: Tensor, total: Tensor, precision: str) -> Tensor:
    types = f"{a.type} * {b.type} -> {total.type}"
    return builder.define(total, f"tt.dot {a}, {b}, {total}, inputPrecision = {precision} : {types}")


def _operand_layout(builder: Builder, index: int, parent: str, k_width: int) -> str:
    fields = f"opIdx = {index}, parent = {parent}" + f", kWidth = {k_width}" * bool(k_width)
    return builder.alias("operand", f"#ttg.dot_op<{{{fields}}}>")


def _register_dot(builder: Builder, a: Tensor, b: Tensor, total: Tensor) -> Tensor:
    """`mma.sync` for an MMA layout, and `fma` for a blocked one."""
    on_tensor_cores = total.layout.startswith("#mma")
    k_width = 32 // width_of(a.dtype) * on_tensor_cores
    route = builder.pick(builder.move, lambda value, layout: through_shared(builder, value, layout))
    a, b = (route(each, _operand_layout(builder, i, total.layout, k_width)) for i, each in enumerate((a, b)))
    return _plain_dot(builder, a, b, total, "tf32" if on_tensor_cores else "ieee")


def _warp_group_dot(builder: Builder, a: Tensor, b: Tensor, total: Tensor) -> Tensor:
    width = width_of(a.dtype)

    def staged(value: Tensor, k_is_first: bool) -> tuple[str, str]:
        # Only 16-bit operands may be laid out with K as the slow axis.
        transposed = builder.chance(0.5) if width == 16 else k_is_first
        row_bytes = value.shape[0 if transposed else 1] * width // 8
        swizzle = builder.pick(*[size for size in (32, 64, 128) if size <= row_bytes])
        fields = (
            f"swizzlingByteWidth = {swizzle}, transposed = {str(transposed).lower()}, "
            f"elementBitWidth = {width}"
        )
        return to_shared(builder, value, builder.alias("shared", f"#ttg.nvmma_shared<{{{fields}}}>"))

    if builder.chance(0.3):
        a = builder.move(a, _operand_layout(builder, 0, total.layout, 32 // width))
        left, left_type = a.name, a.type
    else:
        left, left_type = staged(a, k_is_first=False)
    right, right_type = staged(b, k_is_first=True)
    builder.line("ttng.fence_async_shared {bCluster = false}")
    attributes = "{inputPrecision = 0 : i32, maxNumImpreciseAcc = 1073741824 : i32}"
    types = f"{left_type} * {right_type} -> {total.type}"
    return builder.define(total, f"ttng.warp_group_dot {left}, {right}, {total} {attributes} : {types}")


def product(builder: Builder) -> Tensor:
    """The sum of one or more products of loaded tiles."""
    dtype = builder.pick("f16", "f16", "bf16", "f32", "i8", *FP8)
    on_tensor_cores = dtype != "f32" or builder.chance(0.6)
    grouped = on_tensor_cores and builder.warps >= 4 and builder.chance(0.6)
    rows = 64 if grouped else builder.pick(16, 32)
    if grouped and builder.warps >= 8:
        rows = builder.pick(64, 128)
    columns = builder.pick(16, 32, 64) if on_tensor_cores else 16
    depth = builder.pick(32, 64) if on_tensor_cores else 16
    total = Tensor((rows, columns), "i32" if dtype == "i8" else "f32")
    if dtype == "f16" and builder.chance(0.25):
        total = total.but(dtype="f16")
    if builder.has_layouts and grouped:
        instruction = (16, builder.pick(*[n for n in (16, 32, 64) if n <= columns]), 256 // width_of(dtype))
        total = total.but(layout=layouts.mma(builder, 3, instruction))
    elif builder.has_layouts:
        total = total.but(layout=layouts.mma(builder) if on_tensor_cores else layouts.blocked(builder, 2))

    def add_product(total: Tensor, tile: str, tiles: int) -> Tensor:
        shapes = (rows, depth), (depth, columns)
        a, b = (
            load(builder, Tensor(each, dtype, layouts.blocked(builder, 2)), tile, tiles) for each in shapes
        )
        if builder.has_layouts:
            return (_warp_group_dot if grouped else _register_dot)(builder, a, b, total)
        return _plain_dot(builder, a, b, total, builder.pick("tf32", "tf32x3") if on_tensor_cores else "ieee")

    start = load(builder, total) if builder.chance(0.3) else builder.constant(total, 0)
    if builder.chance(0.5):
        return add_product(start, "%program", builder.programs)
    trips, carried, index = builder.pick(2, 3, 5), total.but(name=builder.fresh_name()), builder.fresh_name()
    end, one = (builder.scalar(f"arith.constant {value} : i32") for value in (trips, 1))
    loop = f"scf.for {index} = %program to {end} step {one} iter_args({carried} = {start})"
    result = builder.define(total, f"{loop} -> ({total.type}) : i32 {{")
    with builder.indented():
        builder.line(f"scf.yield {add_product(carried, index, trips)} : {total.type}")
    builder.line("}")
    return result
