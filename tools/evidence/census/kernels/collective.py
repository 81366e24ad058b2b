"""Kernels whose threads work together: reductions, scans, sorts, gathers, layout changes and atomics."""

from collections.abc import Iterator

import numpy as np
import triton
import triton.language as tl

from tools.evidence.census.specimen import (
    DTYPES,
    WITH_TMA,
    Output,
    Specimen,
    generator,
    integers,
    uniform,
    wide,
)


@triton.jit
def places(M: tl.constexpr, N: tl.constexpr):
    return tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]


@triton.jit
def reductions(xs, rows, columns, whole, M: tl.constexpr, N: tl.constexpr):
    x = tl.load(xs + places(M, N))
    i, j = tl.arange(0, M), tl.arange(0, N)
    tl.store(rows + i, tl.sum(x, 1))
    tl.store(rows + M + i, tl.max(x, 1))
    tl.store(rows + 2 * M + i, tl.argmin(x, 1))
    tl.store(columns + j, tl.min(x, 0))
    tl.store(columns + N + j, tl.argmax(x, 0))
    tl.store(whole, tl.sum(x))
    tl.store(whole + 1, tl.max(x))


@triton.jit
def either(a, b):
    return a | b


@triton.jit
def both(a, b):
    return a & b


@triton.jit
def largest_or_nan(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def warp_reductions(xs, out):
    x = tl.load(xs + tl.arange(0, 128))
    tl.store(out, tl.xor_sum(x))
    tl.store(out + 1, tl.reduce(x, 0, either))
    tl.store(out + 2, tl.reduce(x | 5, 0, both))
    tl.store(out + 3, tl.reduce(x.to(tl.float32), 0, largest_or_nan))
    tl.store(out + 4, tl.max(tl.abs(x.to(tl.float32))))
    tl.store(out + 5, tl.reduce(x > 900, 0, either))


@triton.jit
def scans(xs, out, M: tl.constexpr, N: tl.constexpr):
    at = places(M, N)
    x = tl.load(xs + at)
    tl.store(out + at, tl.cumsum(x, 0))
    tl.store(out + M * N + at, tl.cumsum(x, 1, reverse=True))
    tl.store(out + 2 * M * N + at, tl.cumprod(tl.where(x < 0, -1, 1).to(x.dtype), 1))


@triton.jit
def sorts(xs, out, M: tl.constexpr, N: tl.constexpr):
    x = tl.load(xs + places(M, N))
    tl.store(out + places(M, N), tl.sort(x, descending=True))
    tl.store(out + M * N + places(M, N), tl.flip(x, 1))


@triton.jit
def histogram(xs, out, N: tl.constexpr, BINS: tl.constexpr):
    tl.store(out + tl.arange(0, BINS), tl.histogram(tl.load(xs + tl.arange(0, N)), BINS))


@triton.jit
def gather(xs, indices, out, M: tl.constexpr, N: tl.constexpr, AXIS: tl.constexpr):
    at = places(M, N)
    tl.store(out + at, tl.gather(tl.load(xs + at), tl.load(indices + at), AXIS))


@triton.jit
def rearrange(xs, out, M: tl.constexpr, N: tl.constexpr):
    x = tl.load(xs + places(M, N))
    tl.store(out + places(N, M), x.T)
    even, odd = tl.split(x.reshape(M, N // 2, 2))
    tl.store(out + M * N + places(M, N), tl.interleave(odd, even))
    tl.store(out + 2 * M * N + places(M, N), x.reshape(M, 4, N // 4).permute(1, 2, 0).reshape(M, N))


@triton.jit
def softmax(xs, out, count, M: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, M)[:, None] * count + tl.arange(0, N)[None, :]
    inside = tl.arange(0, N)[None, :] < count
    x = tl.load(xs + at, inside, -float("inf"))
    weights = tl.exp(x - tl.max(x, 1)[:, None])
    tl.store(out + at, weights / tl.sum(weights, 1)[:, None], inside)


@triton.jit
def atomics(xs, out, olds, N: tl.constexpr, KINDS: tl.constexpr, SEM: tl.constexpr, SCOPE: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(xs + i)
    tl.store(olds + i, tl.atomic_add(out + i, x, sem=SEM, scope=SCOPE))
    tl.atomic_add(out + N + i, x, sem=SEM, scope=SCOPE)
    tl.atomic_add(out + 2 * N + i % 32, x, i < 96, sem=SEM, scope=SCOPE)
    if KINDS > 3:
        tl.atomic_max(out + 3 * N + i, x, sem=SEM, scope=SCOPE)
        tl.atomic_min(out + 4 * N + i, x, sem=SEM, scope=SCOPE)
        tl.atomic_xchg(out + 5 * N + i, x, sem=SEM, scope=SCOPE)
        tl.atomic_cas(out + 6 * N + i, tl.full([N], 1, x.dtype), x, sem=SEM, scope=SCOPE)
    if KINDS > 7:
        tl.atomic_and(out + 7 * N + i, x, sem=SEM, scope=SCOPE)
        tl.atomic_or(out + 8 * N + i, x, sem=SEM, scope=SCOPE)
        tl.atomic_xor(out + 9 * N + i, x, sem=SEM, scope=SCOPE)


def _atomics(name: str, kinds: int, sem: str, scope: str, size: int = 1024) -> Specimen:
    low = 0 if name[0] == "u" else -3
    x, start = integers((size,), name, low), integers((kinds, size), name, low)
    crowded = start[2].copy()
    crowded[:32] += x[:96].reshape(3, 32).sum(0)
    rows = [start[0] + x, start[1] + x, crowded]
    if kinds > 3:
        rows += [np.maximum(start[3], x), np.minimum(start[4], x), x, np.where(start[6] == 1, x, start[6])]
    if kinds > 7:
        rows += [start[7] & x, start[8] | x, start[9] ^ x]
    constants = {"N": size, "KINDS": kinds, "SEM": sem, "SCOPE": scope}
    arguments = (x, Output(np.stack(rows), start), Output(start[0]))
    return Specimen(f"atomics-{name}-{sem}", atomics, arguments, constants)


@triton.jit
def locked_sum(xs, lock, total, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(xs + tl.program_id(0) * N + i)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + x)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def pipelined_sum(xs, out, count, N: tl.constexpr):
    total = tl.zeros([N], xs.dtype.element_ty)
    for row in tl.range(count, num_stages=3):
        total += tl.load(xs + row * N + tl.arange(0, N))
    tl.store(out + tl.arange(0, N), total)


def _reductions(name: str, shape: tuple[int, int], **options: int) -> Specimen:
    x = integers(shape, name, 0 if name[0] == "u" else -3)
    v = wide(x)
    results = ([v.sum(1), v.max(1), v.argmin(1)], [v.min(0), v.argmax(0)], [v.sum(), v.max()])
    outputs = (Output(np.stack(rows).astype(np.float32)) for rows in results)
    label = "-".join([name, *(f"{key}{value}" for key, value in options.items())])
    targets = WITH_TMA if "num_ctas" in options else (80, 90, 100)
    return Specimen(
        f"reduce-{label}",
        reductions,
        (x, *outputs),
        dict(zip("MN", shape, strict=True)),
        options=options,
        targets=targets,
    )


def specimens() -> Iterator[Specimen]:
    for name in ("i8", "i32", "u32", "i64", "fp16", "bf16", "fp32", "fp64"):
        yield _reductions(name, (16, 64))
    yield _reductions("fp32", (64, 128), num_ctas=2)
    yield _reductions("i32", (8, 32), num_warps=1)
    x = integers((128,), "i32", -1000, 1000)
    folded = [np.bitwise_xor.reduce(x), np.bitwise_or.reduce(x), np.bitwise_and.reduce(x | 5)]
    folded += [x.max(), abs(x).max(), (x > 900).any()]
    yield Specimen("reduce-warp", warp_reductions, (x, Output(np.array(folded, np.int32))))

    sizes = {"M": 16, "N": 64}
    for name in ("i32", "i64", "fp16", "fp32"):
        x = integers((16, 64), name)
        rows = [x.cumsum(0), x[:, ::-1].cumsum(1)[:, ::-1], np.where(x < 0, -1, 1).cumprod(1)]
        yield Specimen(f"scan-{name}", scans, (x, Output(np.stack(rows).astype(x.dtype))), sizes)
        x = integers((16, 64), name, -500, 500)
        yield Specimen(f"sort-{name}", sorts, (x, Output(np.stack([np.sort(x)[:, ::-1], x[:, ::-1]]))), sizes)
    for bins in (8, 128):
        x = integers((512,), "i32", 0, bins)
        counts = Output(np.bincount(x, minlength=bins).astype(np.int32))
        yield Specimen(f"histogram-{bins}", histogram, (x, counts), {"N": 512, "BINS": bins})
    for name, axis in (("fp32", 0), ("fp16", 1), ("i64", 1)):
        x, indices = integers((16, 64), name, -500, 500), integers((16, 64), "i32", 0, 16)
        arguments = (x, indices, Output(np.take_along_axis(x, indices, axis)))
        yield Specimen(f"gather-{name}", gather, arguments, {**sizes, "AXIS": axis})
    for name, ctas in (("i8", 1), ("fp16", 1), ("fp32", 1), ("i64", 1), ("fp16", 2)):
        x = integers((64, 64), name, -100, 100)
        rows = [x.T, x.reshape(64, 32, 2)[..., ::-1], x.reshape(64, 4, 16).transpose(1, 2, 0)]
        arguments = (x, Output(np.stack([row.reshape(64, 64) for row in rows])))
        yield Specimen(
            f"rearrange-{name}-ctas{ctas}",
            rearrange,
            arguments,
            {"M": 64, "N": 64},
            options={"num_ctas": ctas},
            targets=WITH_TMA if ctas > 1 else (80, 90, 100),
        )
    x = uniform((16, 50), "fp32", -5, 5)
    weights = np.exp(wide(x)) / np.exp(wide(x)).sum(1, keepdims=True)
    yield Specimen("softmax", softmax, (x, Output(weights.astype(np.float32), tolerance=1e-6), 50), sizes)

    for name, kinds in (("i32", 10), ("u64", 10), ("fp32", 7), ("fp64", 7), ("fp16", 3), ("bf16", 3)):
        yield _atomics(name, kinds, "acq_rel", "gpu")
        yield _atomics(name, kinds, "relaxed", "cta")
    yield _atomics("u32", 10, "acquire", "sys", size=128)
    yield _atomics("i64", 10, "release", "gpu", size=128)
    x, zeros = generator("lock").integers(0, 99, (4, 128), np.int32), np.zeros(128, np.int32)
    arguments = (x, Output(zeros[:1], zeros[:1]), Output(x.sum(0, np.int32), zeros))
    yield Specimen("lock", locked_sum, arguments, {"N": 128}, grid=(4,))
    for name, size in (("fp32", 128), ("fp32", 512), ("fp16", 512)):
        x = integers((7, size), name)
        arguments = (x, Output(wide(x).sum(0).astype(DTYPES[name])), 7)
        yield Specimen(f"pipelined-{name}-{size}", pipelined_sum, arguments, {"N": size})
