"""Gluon kernels for Blackwell: tensor memory in every access shape, copies into it, and `tcgen05.mma`."""

import itertools
from collections.abc import Iterator

import numpy as np
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import TensorMemoryLayout
from triton.experimental.gluon.language.nvidia.hopper import mbarrier

from tools.evidence.census.kernels.dots import scaled_operand
from tools.evidence.census.kernels.gluon_parts import (
    TMEM_FIELDS,
    drain_tmem,
    fill_tmem,
    new_mbarrier,
    operand_layout,
    to_shared,
)
from tools.evidence.census.specimen import DTYPES, Output, Specimen, integers, wide

BLACKWELL = (100,)
SHAPES = ("32x32b", "16x64b", "16x128b", "16x256b")


@gluon.jit
def round_trip(xs, out, M: gl.constexpr, LAYOUT: gl.constexpr, STORE: gl.constexpr, LOAD: gl.constexpr):
    memory = blackwell.allocate_tensor_memory(xs.dtype.element_ty, [M, 64], LAYOUT)
    fill_tmem(memory, xs, STORE)
    drain_tmem(memory, out, LOAD)


def _round_trip(name: str, rows: int, block: int, stride: int, shape: str, warps: int = 4) -> Specimen:
    """Stores in one shape and loads in another, so that each must agree on where an element is."""
    x = integers((rows, 64), name, -100, 100)
    layout = TensorMemoryLayout((block, 64), col_stride=stride)
    return Specimen(
        f"gluon-tmem-{name}-{rows}-block{block}-stride{stride}-{shape}-warps{warps}",
        round_trip,
        (x, Output(x)),
        {"M": rows, "LAYOUT": layout, "STORE": shape, "LOAD": "16x256b" if shape == "32x32b" else "32x32b"},
        options={"num_warps": warps},
        targets=BLACKWELL,
    )


@gluon.jit
def copy_to_tmem(xs, out, M: gl.constexpr, N: gl.constexpr, SHARED: gl.constexpr):
    source = to_shared(xs, M, N, SHARED)
    memory = blackwell.allocate_tensor_memory(
        source.dtype, [M, N], TensorMemoryLayout((128, N), col_stride=1)
    )
    bar = new_mbarrier()
    blackwell.fence_async_shared()
    blackwell.tcgen05_copy(source, memory)
    blackwell.tcgen05_commit(bar)
    mbarrier.wait(bar, 0)
    drain_tmem(memory, out)


@gluon.jit
def dot(a, b, c, M: gl.constexpr, BLOCK: gl.constexpr, SHARED: gl.constexpr, IN_TMEM: gl.constexpr):
    if IN_TMEM:
        x = blackwell.allocate_tensor_memory(
            a.dtype.element_ty, [M, 128], TensorMemoryLayout((BLOCK, 128), 1)
        )
        fill_tmem(x, a)
    else:
        x = to_shared(a, M, 128, SHARED)
    y = to_shared(b, 128, 128, SHARED)
    stride: gl.constexpr = 32 // c.dtype.element_ty.primitive_bitwidth
    total = blackwell.allocate_tensor_memory(
        c.dtype.element_ty, [M, 128], TensorMemoryLayout((BLOCK, 128), stride)
    )
    bar = new_mbarrier()
    blackwell.fence_async_shared()
    blackwell.tcgen05_mma(x, y, total, use_acc=False, mbarriers=[])
    blackwell.tcgen05_mma(x, y, total, mbarriers=[bar])
    mbarrier.wait(bar, 0)
    drain_tmem(total, c)


def _dot(
    name: str, result: str, rows: int, block: int, swizzle: int, transposed: bool, in_tmem: bool
) -> Specimen:
    a, b = integers((rows, 128), name), integers((128, 128), name, key=1)
    layout = operand_layout(swizzle, 8 * a.itemsize, b.shape, transposed)
    placement = f"swizzle{swizzle}-{'nt'[transposed]}{'-tmem' * in_tmem}"
    return Specimen(
        f"gluon-tcgen05-{name}-{result}-{rows}-block{block}-{placement}",
        dot,
        (a, b, Output((2 * wide(a) @ wide(b)).astype(DTYPES[result]))),
        {"M": rows, "BLOCK": block, "SHARED": layout, "IN_TMEM": in_tmem},
        targets=BLACKWELL,
    )


@gluon.jit
def scales_in_tmem(pointer, rows: gl.constexpr, columns: gl.constexpr):
    layout: gl.constexpr = blackwell.TensorMemoryScalesLayout()
    memory = blackwell.allocate_tensor_memory(pointer.dtype.element_ty, [rows, columns], layout)
    fill_tmem(memory, pointer)
    return memory


@gluon.jit
def scaled_dot(
    a, a_scales, b, b_scales, c, A: gl.constexpr, B: gl.constexpr, N: gl.constexpr, SCALES: gl.constexpr,
    A_TMEM: gl.constexpr,
):  # fmt: skip
    KA: gl.constexpr = 128 if A == "e2m1" else 256
    KB: gl.constexpr = 128 if B == "e2m1" else 256
    if A_TMEM is None:
        x = to_shared(a, 128, KA, gl.NVMMASharedLayout(128, 8, 2, fp4_padded=KA < KB))
    else:
        x = blackwell.allocate_tensor_memory(a.dtype.element_ty, [128, KA], A_TMEM)
        if KA < KB:
            fill_tmem(x.reinterpret(gl.uint8, [128, 256], TensorMemoryLayout((128, 256), 1)), a)
        else:
            fill_tmem(x, a)
    y = to_shared(b, N, KB, gl.NVMMASharedLayout(128, 8, 2, fp4_padded=KB < KA)).permute((1, 0))
    x_scales, y_scales = scales_in_tmem(a_scales, 128, SCALES), scales_in_tmem(b_scales, N, SCALES)
    total = blackwell.allocate_tensor_memory(gl.float32, [128, N], TensorMemoryLayout((128, N), 1))
    bar = new_mbarrier()
    blackwell.fence_async_shared()
    blackwell.tcgen05_mma_scaled(x, y, total, x_scales, y_scales, A, B, use_acc=False, mbarriers=[bar])
    mbarrier.wait(bar, 0)
    drain_tmem(total, c)


def _scaled_dot(names: tuple[str, str], n: int, block: int, a_layout: object = None) -> Specimen:
    a, a_scales, a_values = scaled_operand(128, 256, names[0], block, 0)
    b, b_scales, b_values = scaled_operand(n, 256, names[1], block, 1)
    if getattr(a_layout, "fp4_padded", False):  # each element is in the middle of a byte
        a = np.stack([a & 15, a >> 4], axis=-1).reshape(128, 256) << 2
    return Specimen(
        f"gluon-scaled-{names[0]}-{names[1]}-{n}-block{block}{'-tmem' * bool(a_layout)}",
        scaled_dot,
        (a, a_scales, b, b_scales, Output((a_values @ b_values.T).astype(np.float32))),
        {"A": names[0], "B": names[1], "N": n, "SCALES": 256 // block, "A_TMEM": a_layout},
        targets=BLACKWELL,
    )


def specimens() -> Iterator[Specimen]:
    for shape in SHAPES:
        yield _round_trip("fp32", 128, 128, 1, shape)
        yield _round_trip("fp32", 64, 64, 1, shape)
        yield _round_trip("fp16", 128, 128, 2, shape)
    for name, rows, block, stride in (("fp32", 128, 128, 1), ("fp16", 64, 64, 2), ("fp16", 128, 128, 2)):
        yield _round_trip(name, rows, block, stride, "32x32b_splitn")
    yield _round_trip("fp16", 64, 64, 2, "16x128b")
    yield _round_trip("fp16", 128, 64, 1, "16x64b")
    yield _round_trip("i8", 256, 128, 1, "16x128b", warps=8)
    yield _round_trip("fp32", 128, 128, 1, "16x256b", warps=16)

    for swizzle, (m, n) in ((32, (128, 8)), (64, (256, 32)), (128, (128, 64)), (0, (128, 4)), (0, (128, 16))):
        x = integers((m, n), "i32", -1000, 1000)
        constants = {"M": m, "N": n, "SHARED": operand_layout(swizzle, 32, (m, n))}
        yield Specimen(
            f"gluon-tmem-copy-{m}x{n}-swizzle{swizzle}",
            copy_to_tmem,
            (x, Output(x)),
            constants,
            targets=BLACKWELL,
        )

    for swizzle, transposed in itertools.product((0, 32, 64, 128), (False, True)):
        yield _dot("fp16", "fp32", 128, 128, swizzle, transposed, False)
    for name, result in (("fp16", "fp16"), ("fp8e4nv", "fp32"), ("i8", "i32"), ("fp32", "fp32")):
        yield _dot(name, result, 128, 128, 128, True, True)
        yield _dot(name, result, 64, 64, 64, True, True)
    yield _dot("bf16", "fp32", 128, 64, 128, False, False)
    yield _dot("fp8e5", "fp16", 128, 128, 32, False, False)

    for names in (("e4m3", "e5m2"), ("e2m1", "e4m3"), ("e4m3", "e2m1"), ("e2m1", "e2m1")):
        yield _scaled_dot(names, 128, 32)
    yield _scaled_dot(("e2m1", "e2m1"), 256, 16)
    yield _scaled_dot(("e4m3", "e4m3"), 32, 32)
    yield _scaled_dot(("e4m3", "e4m3"), 128, 32, TensorMemoryLayout((128, 256), 1))
    if "fp4_padded" in TMEM_FIELDS:
        yield _scaled_dot(("e2m1", "e2m1"), 128, 32, TensorMemoryLayout((128, 128), 1))
        yield _scaled_dot(("e2m1", "e4m3"), 128, 32, TensorMemoryLayout((128, 128), 1, fp4_padded=True))
