"""What the Gluon kernels share, under one name for every release."""

import dataclasses

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

barrier = getattr(gl, "barrier", None) or gl.thread_barrier
async_load = getattr(async_copy, "async_load", None) or async_copy.async_copy_global_to_shared
tma_load = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
tma_store = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global

TMEM_FIELDS = {field.name for field in dataclasses.fields(blackwell.TensorMemoryLayout)}
PLAIN_SHAPE = gl.constexpr("32x32b")
BLOCKED = gl.constexpr(gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0]))


def operand_layout(swizzle, bits, shape, transposed=False):
    """With no swizzle, tensor cores want blocks of 8 rows of 16 bytes."""
    if swizzle:
        return gl.NVMMASharedLayout(swizzle, bits, 2, transposed)
    rows, columns = shape[::-1] if transposed else shape
    along = [[0, 1 << bit] for bit in range(columns.bit_length() - 1)]
    down = [[1 << bit, 0] for bit in range(rows.bit_length() - 1)]
    chunk = (128 // bits).bit_length() - 1
    bases = along[:chunk] + down + along[chunk:]
    return gl.SharedLinearLayout([base[::-1] for base in bases] if transposed else bases)


@gluon.jit
def places(M: gl.constexpr, N: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, M, gl.SliceLayout(1, layout))
    return rows[:, None] * N + gl.arange(0, N, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def to_shared(pointer, M: gl.constexpr, N: gl.constexpr, layout: gl.constexpr):
    values = gl.load(pointer + places(M, N, BLOCKED))
    return gl.allocate_shared_memory(values.dtype, [M, N], layout, values)


@gluon.jit
def new_mbarrier():
    bar = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(bar, count=1)
    return bar


@gluon.constexpr_function
def register_layout(memory_type, shape="32x32b", warps=4):
    """The layout in which `tcgen05.ld` and `st` of that shape move a whole tensor memory allocation."""
    if hasattr(memory_type, "get_reg_layout"):
        return memory_type.get_reg_layout(warps, shape)
    down, across = memory_type.layout.cta_split_num or (1, 1)
    ctas = [[1, 0]] * (down - 1) + [[0, 1]] * (across - 1)
    return blackwell.get_tmem_reg_layout(
        memory_type.element_ty, tuple(memory_type.shape), memory_type.layout, warps, shape, ctas
    )


@gluon.jit
def fill_tmem(memory, pointer, SHAPE: gl.constexpr = PLAIN_SHAPE):
    layout: gl.constexpr = register_layout(memory.type, SHAPE, gl.num_warps())
    memory.store(gl.load(pointer + places(memory.shape[0], memory.shape[1], layout)))


@gluon.jit
def drain_tmem(memory, pointer, SHAPE: gl.constexpr = PLAIN_SHAPE):
    layout: gl.constexpr = register_layout(memory.type, SHAPE, gl.num_warps())
    gl.store(pointer + places(memory.shape[0], memory.shape[1], layout), memory.load(layout))
