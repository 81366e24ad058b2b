"""The common distributions give a card's numbers, since a test with a fixed seed may pass with no others."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ttlit.base.formats import Array
from ttlit.capture.modes import for_card, holding
from ttlit.capture.pretend import philox, randomness
from ttlit.capture.pretend.card import Properties
from ttlit.capture.pretend.operators import Kernel, stack

_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
_WIDE_RANGE = 1 << 28  # from which an integer takes two words

# The numbers that a block gives, how, and what then mends them in their tensor. None leaves it to the CPU.
_Recipe = tuple[int, philox.Shaping, Callable[[torch.Tensor], Any] | None] | None

_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


def _fused(numbers: Array, factor: float, term: float) -> Array:
    if (factor, term) == (1, 0):
        return numbers
    return (numbers * np.float64(np.float32(factor)) + np.float32(term)).astype(np.float32)


def _normal(dtype: torch.dtype, mean: float = 0, std: float = 1) -> _Recipe:
    if dtype not in _FLOATS:
        return None
    return philox.WORDS, lambda words: _fused(philox.normal(words), std, mean), None


def _uniform(dtype: torch.dtype, start: float = 0, stop: float = 1) -> _Recipe:
    if dtype not in _FLOATS:
        return None
    ends = torch.tensor([start, stop], dtype=dtype)
    (low, high), width = ends.tolist(), float(ends[1] - ends[0])
    return (
        philox.WORDS,
        lambda words: _fused(philox.uniform(words), width, low),
        lambda tensor: tensor.masked_fill_(tensor == high, low),
    )


def _integers(dtype: torch.dtype, start: int, stop: int | None) -> _Recipe:
    is_rounded = dtype.is_floating_point and max(abs(start), abs(stop or 0)) > 2 / torch.finfo(dtype).eps
    if stop is None or is_rounded:
        return None
    if (size := stop - start) < _WIDE_RANGE:
        return philox.WORDS, lambda words: (words % np.uint32(size)).astype(np.int64) + start, None
    return 2, lambda words: (philox.doubled(words) % np.uint64(size)).view(np.int64) + start, None


def _on_card(card: Properties, recipe_for: Callable[..., _Recipe], hidden: Kernel) -> Kernel:
    most_threads = card.multi_processor_count * card.max_threads_per_multi_processor

    def run(keys: Any, /, tensor: torch.Tensor, *arguments: Any, generator: Any = None) -> Any:
        source = randomness.DEFAULT if generator is None else randomness.in_use.get()
        if not (for_card.get() and source and tensor.numel() and 0 not in tensor.stride()):
            return hidden(keys, tensor, *arguments, generator=generator)
        with holding(for_card, None):
            if not (recipe := recipe_for(tensor.dtype, *arguments)):
                return hidden(keys, tensor, *arguments, generator=generator)
            hidden(keys, tensor.new_empty(1), *arguments, generator=generator)  # for torch's own errors
            per_block, shape, mend = recipe
            draw, offset = philox.Draw(tensor.numel(), most_threads, per_block), source.get_offset()
            source.set_offset(offset + draw.turns * philox.WORDS)
            in_memory = tensor.detach().permute(sorted(range(tensor.ndim), key=tensor.stride, reverse=True))
            flat = in_memory.view(-1) if in_memory.is_contiguous() else tensor.new_empty(tensor.numel())
            for start, numbers in draw.rows(source.initial_seed(), offset, shape):
                flat[start : start + len(numbers)].copy_(torch.from_numpy(numbers))
            if mend:
                mend(flat)
            if not in_memory.is_contiguous():
                in_memory.copy_(flat.view(in_memory.shape))
        return tensor

    return run


def install(card: Properties) -> None:
    recipes: dict[str, Callable[..., _Recipe]] = {
        "normal_": _normal,
        "uniform_": _uniform,
        "random_.from": _integers,
    }
    for name, recipe_for in recipes.items():
        stack(_library, name, "CPU", functools.partial(_on_card, card, recipe_for))
