"""Random shapes, and TTGIR's layouts for them. In TTIR, every layout is the empty string."""

from __future__ import annotations

from collections.abc import Sequence

from ttlit.base.targets import HIP
from ttlit.fuzz.generation import configuration
from ttlit.fuzz.generation.builder import Builder
from ttlit.fuzz.generation.forms import Form, Shape, sliced


def any_shape(b: Builder) -> Shape:
    size = min(int(b.threads * b.dice.pick(configuration.ELEMENTS_A_THREAD)), configuration.MOST_ELEMENTS)
    return tuple(b.dice.factors(size, b.dice.pick(configuration.RANKS)))


def blocked_text(
    each: Sequence[int], lanes: Sequence[int], warps: Sequence[int], order: Sequence[int]
) -> str:
    fields = f"sizePerThread = {list(each)}, threadsPerWarp = {list(lanes)}, warpsPerCTA = {list(warps)}"
    return f"#ttg.blocked<{{{fields}, order = {list(order)}}}>"


def blocked_pair(b: Builder, permutation: Sequence[int]) -> tuple[str, str]:
    """A blocked layout, and what `tt.trans` makes of it."""
    if not b.has_layouts or not permutation:
        return "", ""
    rank = len(permutation)
    totals = b.dice.pick((1, 1, 2, 4, 4, 8)), b.target.warp_size, b.warps
    sizes, order = [b.dice.factors(total, rank) for total in totals], b.dice.shuffled(range(rank))

    def permuted(by: Sequence[int]) -> str:
        each, lanes, warps = ([counts[axis] for axis in by] for counts in sizes)
        return blocked_text(each, lanes, warps, [by.index(axis) for axis in order])

    return permuted(range(rank)), permuted(permutation)


def blocked(b: Builder, rank: int) -> str:
    return blocked_pair(b, range(rank))[0]


def mma(b: Builder, version: int = 2, instruction: Sequence[int] = (16, 8)) -> str:
    group = 4 if version == 3 else 1  # which lies along the rows
    rows, columns = b.dice.factors(b.warps // group, 2)
    fields = f"warpsPerCTA = {[rows * group, columns]}, instrShape = {list(instruction)}"
    return f"#ttg.nvidia_mma<{{versionMajor = {version}, versionMinor = 0, {fields}}}>"


def _matrix(b: Builder) -> str:
    if b.target.backend == HIP:
        version, tile = 3 if b.target.name == "gfx942" else 4, b.dice.pick(([32, 32, 8], [16, 16, 16]))
        fields = f"version = {version}, warpsPerCTA = {b.dice.factors(b.warps, 2)}, instrShape = {tile}"
        return f"#ttg.amd_mfma<{{{fields}, isTransposed = {b.dice.pick(('true', 'false'))}}}>"
    if b.target.capability == 90 and b.warps >= 4 and b.dice.chance(0.4):
        return mma(b, 3, (16, b.dice.pick((8, 16, 32)), 16))
    return mma(b)


def _linear(b: Builder, shape: Shape) -> str:
    """Deals the bits of the coordinates to registers, lanes and warps. A zero basis makes copies."""
    rank, lane_bits, thread_bits = len(shape), b.target.warp_size.bit_length() - 1, b.threads.bit_length() - 1
    bases = [
        [(other == axis) << bit for other in range(rank)]
        for axis, side in enumerate(shape)
        for bit in range(side.bit_length() - 1)
    ]
    bases = b.dice.shuffled(bases + [[0] * rank] * max(thread_bits - len(bases), b.dice.chance(0.2)))
    lanes, warps, registers = bases[:lane_bits], bases[lane_bits:thread_bits], bases[thread_bits:]
    fields = f"register = {list(filter(any, registers))}, lane = {lanes}, warp = {warps}, block = []"
    return f"#ttg.linear<{{{fields}}}>"


def fits_any_shape(layout: str) -> bool:
    return "#ttg.linear" not in layout


def for_any_shape(b: Builder, rank: int) -> str:
    has_matrix = b.target.backend != HIP or b.target.warp_size == 64
    if rank == 2 and has_matrix and b.uses("matrix_layouts"):
        return _matrix(b)
    if rank and b.uses("sliced_layouts"):
        return sliced(
            for_any_shape(b, rank + 1) if rank == 1 else blocked(b, rank + 1), b.dice.between(0, rank)
        )
    return blocked(b, rank)


def distributed(b: Builder, shape: Shape) -> str:
    return _linear(b, shape) if max(shape) > 1 and b.uses("linear_layouts") else for_any_shape(b, len(shape))


def swizzled_text(vector: int, per_phase: int, phases: int, order: Sequence[int]) -> str:
    fields = f"vec = {vector}, perPhase = {per_phase}, maxPhase = {phases}, order = {list(order)}"
    return f"#ttg.swizzled_shared<{{{fields}}}>"


def for_tensor_cores(b: Builder, form: Form, *, transposed: bool = False) -> str:
    """The shared layout of TMA, `wgmma` and `tcgen05.mma`, for rows of 32 bytes or more."""
    row_bytes = form.shape[0 if transposed else 1] * form.bits // 8
    swizzle = b.dice.pick([size for size in (32, 64, 128) if size <= row_bytes])
    fields = f"swizzlingByteWidth = {swizzle}, transposed = {str(transposed).lower()}"
    return f"#ttg.nvmma_shared<{{{fields}, elementBitWidth = {form.bits}}}>"


def suits_tensor_cores(form: Form) -> bool:
    return form.rank == 2 and form.bits <= 32 and form.shape[0] >= 8 and form.shape[1] * form.bits >= 256


def shared(b: Builder, form: Form) -> str:
    if (
        b.target.capability >= 90
        and suits_tensor_cores(form)
        and max(form.shape) <= 256
        and b.dice.chance(0.4)
    ):
        return for_tensor_cores(b, form)
    phases = b.dice.pick((1, 2, 4, 8)) if form.rank > 1 else 1
    vector, per_phase = b.dice.pick((1, 2, 4, 8)), b.dice.pick((1, 2, 4))
    return swizzled_text(vector, per_phase, phases, b.dice.shuffled(range(form.rank)))
