"""torch's creation functions, for every dtype: values are computed wide, then cast."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ttlit.base import limits
from ttlit.base.dtypes import from_torch
from ttlit.base.errors import BadTest, OverLimit
from ttlit.base.formats import MLIR_FLOATS
from ttlit.header.expressions.randomness import Stream

# Part of the definition of the random values: changing it changes every large `randn`.
_CHUNK = 1 << 16


def check_size(count: int, dtype: torch.dtype) -> None:
    if count * dtype.itemsize > limits.TENSOR_BYTES:
        raise OverLimit(
            f"a tensor of {count:,} elements is over the limit of {limits.TENSOR_BYTES >> 30} GiB; "
            "use a smaller shape"
        )


def _as_shape(sizes: Sequence[Any], size: Any, dtype: torch.dtype) -> tuple[int, ...]:
    if size is not None:
        sizes = (size,)
    if len(sizes) == 1 and isinstance(sizes[0], list | tuple):
        sizes = sizes[0]
    try:
        shape = tuple(map(operator.index, sizes))
    except TypeError:
        raise BadTest(f"sizes are integers, not {tuple(sizes)}; use `//` to divide, and `dtype=`") from None
    if any(n < 0 for n in shape):
        raise BadTest(f"the shape {shape} has a negative size")
    check_size(math.prod(shape), dtype)
    return shape


def _in_chunks(shape: tuple[int, ...], dtype: torch.dtype, wide: Callable[[int, int], Any]) -> torch.Tensor:
    result = torch.empty(math.prod(shape), dtype=dtype)
    for start in range(0, 0 if result.is_meta else len(result), _CHUNK):
        count = min(_CHUNK, len(result) - start)
        result[start : start + count].copy_(torch.as_tensor(wide(start, count)))
    return result.reshape(shape)


def _leaves(data: Any) -> list[Any]:
    return [leaf for item in data for leaf in _leaves(item)] if isinstance(data, list | tuple) else [data]


def tensor(data: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
    if isinstance(data, torch.Tensor):
        return data.to(dtype or data.dtype, copy=True)
    leaves = _leaves(data)
    if dtype is None:
        return torch.tensor(data)
    if all(isinstance(leaf, int) for leaf in leaves) and not dtype.is_floating_point:
        wide = torch.uint64 if max(leaves, default=0) >= 2**63 else torch.int64
        return torch.tensor(data, dtype=wide).to(dtype)
    return torch.tensor(data, dtype=torch.float64).to(dtype)


class Creation:
    """One method for each function. `stream` gives the random numbers of the name being defined."""

    def __init__(self, stream: Callable[[], Stream], announce: Callable[[int], None]) -> None:
        """`announce` is told a tensor's bytes before they are allocated."""
        self._stream, self._announce = stream, announce

    def _shape(self, sizes: Sequence[Any], size: Any, dtype: torch.dtype) -> tuple[int, ...]:
        shape = _as_shape(sizes, size, dtype)
        self._announce(math.prod(shape) * dtype.itemsize)
        return shape

    tensor = as_tensor = staticmethod(tensor)

    def full(self, size: Any, fill_value: Any, *, dtype: torch.dtype | None = None) -> torch.Tensor:
        value = tensor(fill_value, dtype).reshape(())
        return value.expand(self._shape((), size, value.dtype)).clone(memory_format=torch.contiguous_format)

    def zeros(self, *sizes: Any, size: Any = None, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.zeros(self._shape(sizes, size, dtype), dtype=dtype)

    empty = zeros  # the caller marks it as having no values

    def empty_strided(self, size: Any, stride: Any, *, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        shape = self._shape((), size, dtype)
        extent = 1 + sum((n - 1) * step for n, step in zip(shape, stride, strict=True))
        return self.zeros(max(extent, 0), dtype=dtype).as_strided(shape, stride)

    def ones(self, *sizes: Any, size: Any = None, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return self.full(self._shape(sizes, size, dtype), 1, dtype=dtype)

    def eye(self, n: int, m: int | None = None, *, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.eye(*self._shape((n, n if m is None else m), None, dtype), dtype=torch.int8).to(dtype)

    def arange(
        self, start: Any = 0, end: Any = None, step: Any = 1, *, dtype: torch.dtype | None = None
    ) -> torch.Tensor:
        start, end = (0, start) if end is None else (start, end)
        start, end, step = (v.item() if isinstance(v, torch.Tensor) else v for v in (start, end, step))
        whole = all(isinstance(v, int) for v in (start, end, step))
        dtype = dtype or (torch.int64 if whole else torch.float32)
        shape = self._shape(
            (-((start - end) // step) if whole else math.ceil((end - start) / step),), None, dtype
        )
        if not whole:
            return _in_chunks(shape, dtype, lambda at, n: start + np.arange(at, at + n) * step)
        wide = np.uint64 if max(start, end - 1) >= 2**63 else np.int64
        first, stride = np.uint64(start % 2**64), np.uint64(step % 2**64)
        return _in_chunks(
            shape, dtype, lambda at, n: (first + np.arange(at, at + n, dtype=np.uint64) * stride).view(wide)
        )

    def linspace(
        self, start: float, end: float, steps: int, *, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        check_size(steps, torch.float64)
        return torch.from_numpy(np.linspace(float(start), float(end), steps)).to(dtype)

    def logspace(
        self, start: float, end: float, steps: int, base: float = 10.0, *, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        return torch.pow(base, self.linspace(start, end, steps, dtype=torch.float64)).to(dtype)

    def rand(self, *sizes: Any, size: Any = None, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        stream = self._stream()
        known = from_torch(dtype)  # torch's own `eps` is wrong for f8E5M2FNUZ
        precision = MLIR_FLOATS[known.name].mantissa_bits + 1 if known and known.is_float else 53
        return _in_chunks(self._shape(sizes, size, dtype), dtype, lambda _, n: stream.uniform(n, precision))

    def randn(self, *sizes: Any, size: Any = None, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        stream = self._stream()
        return _in_chunks(self._shape(sizes, size, dtype), dtype, lambda _, n: stream.normal(n))

    def randint(
        self,
        *given: Any,
        low: Any = None,
        high: Any = None,
        size: Any = None,
        dtype: torch.dtype = torch.int64,
    ) -> torch.Tensor:
        parts = [*given, *(part for part in (low, high, size) if part is not None)]
        if len(parts) not in (2, 3) or (len(parts) == 2 and not isinstance(parts[1], list | tuple)):
            raise BadTest("write `randint(low, high, (shape,))` or `randint(high, (shape,))`")
        low, high = map(operator.index, [0, *parts][-3:-1])
        if not -(2**63) <= low < high <= 2**64 or (low < 0 and high > 2**63):
            raise BadTest(f"`randint` needs low < high within 64 bits, not {low} and {high}")
        stream, wide = self._stream(), np.uint64 if high > 2**63 else np.int64
        shape = self._shape((), parts[-1], dtype)
        return _in_chunks(shape, dtype, lambda _, n: stream.integers(n, low, high).view(wide))

    def randperm(self, n: int, *, dtype: torch.dtype = torch.int64) -> torch.Tensor:
        (count,) = self._shape((n,), None, torch.int64)
        return torch.from_numpy(np.argsort(self._stream().bits(count), kind="stable")).to(dtype)

    def like(self, name: str, model: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
        keywords.setdefault("dtype", model.dtype)
        shape = tuple(model.shape)
        made: torch.Tensor = (
            self.randint(*arguments, size=shape, **keywords)
            if name == "randint"
            else getattr(self, name)(shape, *arguments, **keywords)
        )
        # As in torch, a permuted tensor passes its strides on.
        return made if model.is_contiguous() else torch.empty_like(model, dtype=made.dtype).copy_(made)
