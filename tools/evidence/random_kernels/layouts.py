"""Random TTGIR layouts. In TTIR, each of these is the empty string."""

from __future__ import annotations

from collections.abc import Sequence

from tools.evidence.random_kernels.builder import Builder, Shape


def _factors(builder: Builder, product: int, rank: int) -> list[int]:
    factors = [1] * rank
    for _ in range(product.bit_length() - 1):
        factors[builder.random.randrange(rank)] *= 2
    return factors


def blocked_pair(builder: Builder, permutation: Sequence[int]) -> tuple[str, str]:
    """A blocked layout, and what `tt.trans` makes of it."""
    if not builder.has_layouts:
        return "", ""
    rank = len(permutation)
    sizes = [_factors(builder, total, rank) for total in (builder.pick(1, 1, 2, 4, 8), 32, builder.warps)]
    order = builder.random.sample(range(rank), rank)

    def permuted(by: Sequence[int]) -> str:
        elements, threads, warps = ([each[axis] for axis in by] for each in sizes)
        fields = f"sizePerThread = {elements}, threadsPerWarp = {threads}, warpsPerCTA = {warps}"
        return builder.alias("blocked", f"#ttg.blocked<{{{fields}, order = {[by.index(a) for a in order]}}}>")

    return permuted(range(rank)), permuted(permutation)


def blocked(builder: Builder, rank: int) -> str:
    return blocked_pair(builder, range(rank))[0]


def mma(builder: Builder, version: int = 2, instruction: Sequence[int] = (16, 8)) -> str:
    # A warpgroup lies along M.
    rows = 4 if version == 3 else 1
    warps = _factors(builder, builder.warps // rows, 2)
    fields = f"warpsPerCTA = {[warps[0] * rows, warps[1]]}, instrShape = {list(instruction)}"
    return builder.alias("mma", f"#ttg.nvidia_mma<{{versionMajor = {version}, versionMinor = 0, {fields}}}>")


def _linear(builder: Builder, shape: Shape) -> str:
    """Deal the bits of the coordinates to registers, lanes and warps; a zero basis makes copies."""
    rank, warp_bits = len(shape), builder.warps.bit_length() - 1
    bases = [
        [(other == axis) << bit for other in range(rank)]
        for axis, size in enumerate(shape)
        for bit in range(size.bit_length() - 1)
    ]
    bases += [[0] * rank] * max(5 + warp_bits - len(bases), builder.chance(0.2))
    builder.random.shuffle(bases)
    lanes, warps, registers = bases[:5], bases[5 : 5 + warp_bits], bases[5 + warp_bits :]
    fields = f"register = {list(filter(any, registers))}, lane = {lanes}, warp = {warps}, block = []"
    return builder.alias("linear", f"#ttg.linear<{{{fields}}}>")


def sliced(builder: Builder, parent: str, axis: int) -> str:
    return parent and builder.alias("slice", f"#ttg.slice<{{dim = {axis}, parent = {parent}}}>")


def for_memory(builder: Builder, rank: int) -> str:
    """A layout that fits any shape, as the indices of an access pass through several."""
    if builder.has_layouts and rank == 2 and builder.chance(0.2):
        return mma(builder)
    if builder.chance(0.15):
        return sliced(builder, blocked(builder, rank + 1), builder.random.randrange(rank + 1))
    return blocked(builder, rank)


def distributed(builder: Builder, shape: Shape) -> str:
    if builder.has_layouts and builder.chance(0.3):
        return _linear(builder, shape)
    return for_memory(builder, len(shape))


def swizzled(builder: Builder, rank: int) -> str:
    phases = builder.pick(1, 2, 4, 8) if rank > 1 else 1
    fields = f"vec = {builder.pick(1, 2, 4, 8)}, perPhase = {builder.pick(1, 2, 4)}, maxPhase = {phases}"
    order = builder.random.sample(range(rank), rank)
    return builder.alias("shared", f"#ttg.swizzled_shared<{{{fields}, order = {order}}}>")
