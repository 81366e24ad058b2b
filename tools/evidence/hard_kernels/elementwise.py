"""Each elementwise operation, on the edges of its type and on numbers of every size."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import math

import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError
from triton.language.extra.cuda import libdevice

_COUNT = 2048
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_INTEGERS = (torch.int32, torch.uint32, torch.int64, torch.uint64)


def operand(dtype: torch.dtype, position: int = 0) -> torch.Tensor:
    """The first two positions meet in every pair of edges."""
    if dtype.is_floating_point:
        limits = torch.finfo(dtype)
        tiny = limits.smallest_normal
        sizes = [0, tiny * limits.eps, tiny / 2, tiny, 0.5, 1, 1.5, 2, 2.5, 3, limits.max, math.inf]
        edges = torch.tensor([*sizes, *(-float(size) for size in sizes), math.nan], dtype=torch.float64)
        anywhere = torch.randint(256, (512 * dtype.itemsize,), dtype=torch.uint8).view(dtype).double()
        rest = torch.cat([anywhere, torch.randn(_COUNT, dtype=torch.float64) * 10 ** torch.randn(_COUNT)])
    else:
        edges = torch.tensor(
            [0, 1, 2, 7, 31, -1, -2, -7, 2**24 + 1, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
        )
        rest = torch.randint(-(2**63), 2**63 - 1, (_COUNT,)) >> torch.randint(64, (_COUNT,))
    pairs = edges.repeat_interleave(len(edges)) if position == 1 else edges.repeat(len(edges)).roll(position)
    return torch.cat([pairs, rest])[:_COUNT].to(dtype).cuda()


@triton.jit
def _operator(NAME: tl.constexpr, x, y, z):
    if NAME == "+":
        return x + y
    elif NAME == "-":
        return x - y
    elif NAME == "*":
        return x * y
    elif NAME == "/":
        return x / y
    elif NAME == "%":
        return x % y
    elif NAME == "*+":
        return x * y + z
    elif NAME == "max with NaN":
        return tl.maximum(x, y, tl.PropagateNan.ALL)
    elif NAME == "clamp":
        return tl.clamp(x, -tl.abs(y), tl.abs(y))
    else:
        return tl.where(x < y, x, z)


@triton.jit
def elementwise(a, b, c, d, results, NAME: tl.constexpr, MODULE: tl.constexpr, ARITY: tl.constexpr):
    """The result goes to whichever of `results` has its type."""
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    x, y, z, w = tl.load(a + at), tl.load(b + at), tl.load(c + at), tl.load(d + at)
    if MODULE == "":
        result = _operator(NAME, x, y, z)
    elif MODULE == "tl":
        result = getattr(tl, NAME)(*(x, y, z, w)[:ARITY])
    else:
        result = getattr(libdevice, NAME)(*(x, y, z, w)[:ARITY])
    if result.dtype == tl.int1:
        result = result.to(tl.int32)
    for index in tl.static_range(len(results)):
        if results[index].dtype.element_ty == result.dtype:
            tl.store(results[index] + at, result)


def _launch(module: str, name: str, dtypes: tuple[torch.dtype, ...]) -> None:
    operands = [operand(dtype, at) for at, dtype in enumerate((dtypes * 4)[:4])]
    results = tuple(torch.empty(_COUNT, dtype=dtype, device="cuda") for dtype in (*_FLOATS, *_INTEGERS))
    # It may not be defined for these types. If the compiler fails on it, capture has kept that as a test.
    with contextlib.suppress(CompilationError, RuntimeError):
        elementwise[(_COUNT // 128,)](*operands, results, name, module, len(dtypes))


def arithmetic() -> None:
    functions = {
        1: "abs ceil cos erf exp exp2 floor log log2 rsqrt sigmoid sin sqrt sqrt_rn",
        2: "div_rn fdiv maximum minimum",
        3: "fma",
    }
    for dtype in _FLOATS:
        for name in ("+", "-", "*", "/", "%", "*+", "max with NaN", "clamp", "where"):
            _launch("", name, (dtype,))
        for arity, names in functions.items():
            for name in names.split():
                _launch("tl", name, (dtype,) * arity)


def library() -> None:
    for name, function in inspect.getmembers(libdevice, inspect.isfunction):
        arity = sum(each.startswith("arg") for each in inspect.signature(function).parameters)
        choices = [(dtype,) * arity for dtype in (*_FLOATS[2:], *_INTEGERS)]
        for dtype in _FLOATS[2:] if arity == 2 else ():
            choices.append((dtype, torch.int32))
        for dtypes in choices if arity else ():
            _launch("libdevice", name, dtypes)


@triton.jit
def cast(source, result, ROUNDING: tl.constexpr):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(result + at, tl.load(source + at).to(result.dtype.element_ty, ROUNDING))


def casts() -> None:
    for source, dtype in itertools.permutations((*_FP8, *_FLOATS, torch.int8, *_INTEGERS[1:3]), 2):
        x = operand(source)
        if source.is_floating_point and not dtype.is_floating_point:  # what does not fit is undefined
            limits, wide = torch.iinfo(dtype), x.cpu().double()
            x = torch.where((wide > limits.min - 1.0) & (wide < float(limits.max)), wide, 0).to(source).cuda()
        if (source in _FP8 or dtype in _FP8) and not {source, dtype} & set(_FLOATS[:3]):
            continue  # Triton has no such conversion
        for rounding in (None, "rtz") if source == torch.float32 and dtype in _FLOATS[:2] else (None,):
            cast[(_COUNT // 512,)](x, torch.empty(_COUNT, dtype=dtype, device="cuda"), rounding)
