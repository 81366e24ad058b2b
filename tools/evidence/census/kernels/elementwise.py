"""Arithmetic, casts, libdevice, random numbers, control flow, printing and assertions."""

import math
from collections.abc import Iterator

import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice

from tools.evidence.census.specimen import DTYPES, Array, Output, Specimen, generator, integers, uniform, wide

SIZE = 512
N = tl.constexpr(SIZE)
INTEGERS = ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64")
FLOATS = {"fp16": 2e-3, "bf16": 2e-2, "fp32": 1e-6, "fp64": 1e-14}


@triton.jit
def put(y, row, value):
    tl.store(y + row * N + tl.arange(0, N), value.to(y.dtype.element_ty))


@triton.jit
def integer_arithmetic(xs, ys, out):
    x, y = tl.load(xs + tl.arange(0, N)), tl.load(ys + tl.arange(0, N))
    results = (x + y, x - y, x * y, x // y, x % y, x // 7, x % 5, x & y, x | y, x ^ y, ~x, x << (y & 7))
    results += (
        x >> (y & 7),
        tl.minimum(x, y),
        tl.maximum(x, y),
        tl.abs(x),
        x < y,
        tl.where(x >= y, x, y + 1),
    )
    for row in tl.static_range(len(results)):
        put(out, row, results[row])


def _integer_arithmetic(name: str) -> Specimen:
    limits = np.iinfo(DTYPES[name])
    x = generator(name).integers(limits.min + 1, limits.max, SIZE, dtype=DTYPES[name])
    y = integers((SIZE,), name, 1, 100)
    quotients = [(x - np.fmod(x, divisor)) // divisor for divisor in (y, 7)]
    rows = [
        x + y,
        x - y,
        x * y,
        quotients[0],
        np.fmod(x, y),
        quotients[1],
        np.fmod(x, 5),
        x & y,
        x | y,
        x ^ y,
    ]
    rows += [~x, x << (y & 7), x >> (y & 7), np.minimum(x, y), np.maximum(x, y), np.abs(x), x < y]
    rows += [np.where(x >= y, x, y + 1)]
    return Specimen(f"arithmetic-{name}", integer_arithmetic, (x, y, Output(np.stack(rows))))


@triton.jit
def float_arithmetic(xs, ys, out):
    x, y = tl.load(xs + tl.arange(0, N)), tl.load(ys + tl.arange(0, N))
    low = -3.0 if x.dtype == tl.float64 else -y  # Triton 3.9 cannot lower a symmetric clamp of fp64
    results = (x + y, x - y, x * y, x / y, x % y, -x, tl.abs(x), tl.fma(x, y, y), x < y, x != y)
    results += (
        tl.minimum(x, y),
        tl.maximum(x, y, tl.PropagateNan.ALL),
        tl.clamp(x, low, y),
        tl.maximum(x, 0),
    )
    for row in tl.static_range(len(results)):
        put(out, row, results[row])


def _float_arithmetic(name: str) -> Specimen:
    xs, ys = uniform((SIZE,), name, -4, 4), uniform((SIZE,), name, 1, 3, key=1)
    x, y = wide(xs), wide(ys)
    rows = [x + y, x - y, x * y, x / y, np.fmod(x, y), -x, abs(x), x * y + y, x < y, x != y]
    rows += [
        np.minimum(x, y),
        np.maximum(x, y),
        np.clip(x, -3 if name == "fp64" else -y, y),
        np.maximum(x, 0),
    ]
    expected = Output(np.stack(rows).astype(xs.dtype), tolerance=FLOATS[name])
    return Specimen(f"arithmetic-{name}", float_arithmetic, (xs, ys, expected))


@triton.jit
def cast(xs, outs, TRUNCATE: tl.constexpr):
    x = tl.load(xs + tl.arange(0, N))
    for i in tl.static_range(len(outs)):
        if TRUNCATE:
            put(outs[i], 0, x.to(outs[i].dtype.element_ty, fp_downcast_rounding="rtz"))
        else:
            put(outs[i], 0, x)


def _toward_zero(x: Array, name: str) -> Array:
    nearest = x.astype(DTYPES[name])
    return (nearest.view(f"u{nearest.itemsize}") - (abs(wide(nearest)) > abs(x))).view(nearest.dtype)


def _casts() -> Iterator[Specimen]:
    for source in ("u1", *INTEGERS, *FLOATS):
        x = uniform((SIZE,), source, 0, 100) if source in FLOATS else integers((SIZE,), source, -100, 100)
        exact = wide(x) if source in FLOATS else x
        targets = [name for name in (*INTEGERS, *FLOATS) if (source[0], name) != ("u", "fp16")]
        outputs = tuple(Output(exact.astype(DTYPES[name])) for name in targets)
        yield Specimen(f"cast-{source}", cast, (x, outputs), {"TRUNCATE": False})
    for narrow, targets in (("fp8e5", (80, 90, 100)), ("fp8e4nv", (90, 100))):
        x = uniform((SIZE,), narrow, -100, 100)
        outputs = tuple(Output(x.astype(DTYPES[name])) for name in ("fp16", "bf16", "fp32"))
        yield Specimen(f"cast-{narrow}", cast, (x, outputs), {"TRUNCATE": False}, targets=targets)
        for source in ("fp16", "bf16", "fp32"):
            # Ampere's conversion in software does not round ties to even, so none is asked for.
            near = (wide(x) * uniform((SIZE,), "fp64", 0.98, 1.02)).astype(DTYPES[source])
            arguments = (near, (Output(x),))
            yield Specimen(f"cast-{source}-{narrow}", cast, arguments, {"TRUNCATE": False}, targets=targets)
    x = uniform((SIZE,), "fp32", -100, 100)
    outputs = tuple(Output(_toward_zero(x, name)) for name in ("fp16", "bf16"))
    yield Specimen("cast-toward-zero", cast, (x, outputs), {"TRUNCATE": True})


@triton.jit
def builtin_math(xs, out):
    x = tl.load(xs + tl.arange(0, N))
    results = (tl.exp(x), tl.exp2(x), tl.log(x), tl.log2(x), tl.sin(x), tl.cos(x), tl.sqrt(x), tl.rsqrt(x))
    results += (tl.erf(x), tl.floor(x * 9), tl.ceil(x * 9), tl.sigmoid(x))
    for row in tl.static_range(len(results)):
        put(out, row, results[row])


@triton.jit
def library_math(xs, out, PART: tl.constexpr):
    x = tl.load(xs + tl.arange(0, N))
    if PART == "trigonometry":
        results = (libdevice.tan(x), libdevice.asin(x), libdevice.acos(x), libdevice.atan(x))
        results += (libdevice.atan2(x, 1 - x), libdevice.sin(x * 1048576), libdevice.sinpi(x))
    elif PART == "exponentials":
        results = (libdevice.sinh(x), libdevice.cosh(x), libdevice.tanh(x), libdevice.asinh(x))
        results += (libdevice.atanh(x), libdevice.expm1(x), libdevice.log1p(x), libdevice.log10(x))
        results += (libdevice.pow(x, 1 + x), libdevice.cbrt(x), libdevice.hypot(x, 1 + x))
    elif PART == "special":
        results = (
            libdevice.erfc(x),
            libdevice.lgamma(x),
            libdevice.tgamma(x),
            libdevice.erf(libdevice.erfinv(x)),
        )
    else:
        y = x * 64
        results = (libdevice.rint(y), libdevice.round(y), libdevice.trunc(y), libdevice.llrint(y))
        results += (libdevice.fmod(y, x), libdevice.copysign(x, -x), libdevice.ilogb(y), libdevice.isnan(x))
        results += (
            libdevice.div_rz(y, x),
            libdevice.add_ru(y, x),
            libdevice.mul_rd(y, x),
            libdevice.sqrt_rn(y),
        )
        results += (libdevice.rcp_rn(x), libdevice.fma_rz(x, y, x), libdevice.nextafter(x, y))
    for row in tl.static_range(len(results)):
        put(out, row, results[row])


def _math(name: str) -> Iterator[Specimen]:
    xs = uniform((SIZE,), name, 0.1, 0.9)
    x, y = wide(xs), wide(xs) * 64
    erf, erfc, lgamma, gamma = (np.vectorize(f)(x) for f in (math.erf, math.erfc, math.lgamma, math.gamma))
    builtin = [np.exp(x), 2**x, np.log(x), np.log2(x), np.sin(x), np.cos(x), x**0.5, x**-0.5, erf]
    builtin += [np.floor(xs * 9), np.ceil(xs * 9), 1 / (1 + np.exp(-x))]
    trigonometry = [np.tan(x), np.arcsin(x), np.arccos(x), np.arctan(x), np.arctan2(x, 1 - x)]
    trigonometry += [np.sin(x * 2**20), np.sin(np.pi * x)]
    exponentials = [
        np.sinh(x),
        np.cosh(x),
        np.tanh(x),
        np.arcsinh(x),
        np.arctanh(x),
        np.expm1(x),
        np.log1p(x),
    ]
    exponentials += [np.log10(x), x ** (1 + x), np.cbrt(x), np.hypot(x, 1 + x)]
    rounding = [
        np.rint(y),
        np.floor(y + 0.5),
        np.trunc(y),
        np.rint(y),
        np.fmod(y, x),
        -x,
        np.floor(np.log2(y)),
    ]
    rounding += [0 * x, y / x, y + x, y * x, y**0.5, 1 / x, x * y + x, x]
    parts = {"trigonometry": trigonometry, "exponentials": exponentials, "rounding": rounding}

    def output(rows: list[Array]) -> Output:
        return Output(np.stack(rows).astype(xs.dtype), tolerance=FLOATS[name])

    yield Specimen(f"math-{name}", builtin_math, (xs, output(builtin)))
    for part, rows in {**parts, "special": [erfc, lgamma, gamma, x]}.items():
        yield Specimen(f"libdevice-{part}-{name}", library_math, (xs, output(rows)), {"PART": part})


@triton.jit
def fast_math(xs, out):
    x = tl.load(xs + tl.arange(0, N))
    results = (libdevice.fast_expf(x), libdevice.fast_logf(x), libdevice.fast_sinf(x), libdevice.fast_cosf(x))
    results += (libdevice.fast_dividef(x, 1 + x), libdevice.fast_powf(x, x), libdevice.saturatef(x * 2))
    results += (tl.div_rn(x, 1 + x), tl.sqrt_rn(x))
    for row in tl.static_range(len(results)):
        put(out, row, results[row])


@triton.jit
def bit_tricks(xs, out):
    x = tl.load(xs + tl.arange(0, N))
    long = x.to(tl.int64) << 20
    results = (
        libdevice.popc(x),
        libdevice.clz(x),
        libdevice.ffs(x),
        libdevice.brev(x),
        libdevice.mulhi(x, x),
    )
    results += (libdevice.popc(long), libdevice.clz(long), tl.umulhi(x, x), libdevice.hadd(x, x + 2))
    results += (libdevice.byte_perm(x, x, tl.full([N], 0x0123, tl.int32)), libdevice.mul24(x & 255, x & 255))
    for row in tl.static_range(len(results)):
        put(out, row, results[row])


def _bit_tricks() -> Specimen:
    xs = integers((SIZE,), "i32", 1, 2**30)
    columns = []
    for x in xs.tolist():
        column = [x.bit_count(), 32 - x.bit_length(), (x & -x).bit_length(), int(f"{x:032b}"[::-1], 2)]
        column += [x * x >> 32, x.bit_count(), 44 - x.bit_length(), x * x >> 32, x + 1]
        columns.append([*column, int.from_bytes(x.to_bytes(4, "big"), "little"), (x & 255) ** 2])
    return Specimen("bit-tricks", bit_tricks, (xs, Output(np.array(columns).T.astype(np.int32, order="C"))))


@triton.jit
def random_numbers(words, reals, seed):
    counter = tl.arange(0, N)
    put(words, 0, tl.randint(seed, counter))
    flat, normal = tl.rand(seed, counter), tl.randn(seed, counter)
    tl.store(reals + 0, tl.sum(flat) / N)
    tl.store(reals + 1, tl.sum(normal * normal) / N)


def _philox(seed: int) -> Array:
    """The first word of Philox 4x32-10 (Salmon et al., 2011) for the counters 0, 1, ..."""
    zero = np.zeros(SIZE, np.uint64)
    state, key, mask = [np.arange(SIZE, dtype=np.uint64), zero, zero, zero], [seed, 0], 2**32 - 1
    for _ in range(10):
        low, high = state[0] * 0xD2511F53, state[2] * 0xCD9E8D57
        state = [high >> 32 ^ state[1] ^ key[0], high & mask, low >> 32 ^ state[3] ^ key[1], low & mask]
        key = [(key[0] + 0x9E3779B9) & mask, (key[1] + 0xBB67AE85) & mask]
    return state[0].astype(np.uint32)


@triton.jit(noinline=True)
def collatz_steps(value):
    steps = 0
    while value != 1:
        if value % 2 == 0:
            value //= 2
        else:
            value = 3 * value + 1
        steps += 1
    return steps


@triton.jit
def control_flow(out, skipped):
    program = tl.program_id(0) + tl.num_programs(0) * (tl.program_id(1) + 2 * tl.program_id(2))
    if program == skipped:
        return
    tl.store(out + program, collatz_steps(program + 1))


@triton.jit
def cache_hints(xs, out, count):
    i = tl.arange(0, N)
    total = tl.load(xs + i, i < count, 1, cache_modifier=".cg") + tl.load(
        xs + i, eviction_policy="evict_last"
    )
    total += tl.load(xs + i, cache_modifier=".ca") + tl.load(xs + i, volatile=True)
    total += tl.load(xs + i, eviction_policy="evict_first")
    tl.store(out + i, total, cache_modifier=".wt")
    tl.store(out + N + i, total, cache_modifier=".cs")
    tl.store(out + 2 * N + i, total, eviction_policy="evict_first")
    tl.store(out + 3 * N + i, total, cache_modifier=".cg")


@triton.jit
def print_and_assert(xs, out):
    i = tl.arange(0, 2)
    x = tl.load(xs + i)
    tl.device_assert(x < 100, "too large")
    tl.device_print("x", x, x.to(tl.float16), x.to(tl.int64), x.to(tl.int8))
    tl.device_print("address", xs, hex=True)
    tl.debug_barrier()
    tl.store(out + i, x + 1)


@triton.jit
def special_registers(out):
    start = tl.extra.cuda.globaltimer()
    tl.store(out + 0, tl.extra.cuda.smid() >= 0)
    tl.store(out + 1, tl.extra.cuda.globaltimer() >= start)


@triton.jit
def dependent_launch(out):
    tl.extra.cuda.gdc_wait()
    tl.store(out, 7)
    tl.extra.cuda.gdc_launch_dependents()


def specimens() -> Iterator[Specimen]:
    yield from map(_integer_arithmetic, INTEGERS)
    yield from map(_float_arithmetic, FLOATS)
    yield from _casts()
    yield from _math("fp32")
    yield from _math("fp64")
    xs = uniform((SIZE,), "fp32", 0.1, 0.9)
    x = wide(xs)
    rows = [
        np.exp(x),
        np.log(x),
        np.sin(x),
        np.cos(x),
        x / (1 + x),
        x**x,
        np.minimum(2 * x, 1),
        x / (1 + x),
        x**0.5,
    ]
    yield Specimen("fast-math", fast_math, (xs, Output(np.stack(rows).astype(np.float32), tolerance=1e-6)))
    yield _bit_tricks()
    # The tolerance is three standard errors of the mean square of 512 normal numbers, over 1 + 1.
    moments = Output(np.array([0.5, 1], np.float32), tolerance=3 * (2 / SIZE) ** 0.5 / 2)
    yield Specimen("random", random_numbers, (Output(_philox(1234)), moments, 1234))
    steps = Output(np.array([0, 1, 7, -1, 5, 8, 16, 3], np.int32), start=np.full(8, -1, np.int32))
    yield Specimen("control-flow", control_flow, (steps, 3), grid=(2, 2, 2))
    xs = integers((SIZE,), "fp32")
    total = np.where(np.arange(SIZE) < 100, xs, 1) + 4 * xs
    yield Specimen("cache-hints", cache_hints, (xs, Output(np.tile(total, 4)), 100))
    yield Specimen("print-assert", print_and_assert, (xs, Output(xs[:2] + 1)), options={"debug": True})
    yield Specimen("special-registers", special_registers, (Output(np.ones(2, np.int32)),))
    if hasattr(tl.extra.cuda, "gdc_wait"):
        yield Specimen(
            "dependent-launch", dependent_launch, (Output(np.array([7], np.int32)),), targets=(90, 100)
        )
