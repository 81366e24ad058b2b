"""Autocast for "cuda". The CPU's does the casting, and leaves narrow some operations that a GPU's widens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch

from ttlit.base.patching import around

_IN_F32 = (
    *("acos", "asin", "cosh", "sinh", "tan", "erfinv", "exp", "expm1", "log", "log10", "log1p", "log2"),
    *("pow", "__pow__", "__rpow__", "reciprocal", "__rdiv__", "__rtruediv__", "rsqrt", "softplus"),
    *("layer_norm", "group_norm", "rms_norm", "norm", "normalize", "renorm", "dist", "pdist"),
    *("softmax", "softmin", "log_softmax", "logsumexp", "cosine_similarity"),
    *("sum", "prod", "cumsum", "cumprod"),
)
_HALVES = (torch.float16, torch.bfloat16)

# For each block of autocast for "cuda" that is open, the one for the CPU that does its work.
_stand_ins: ContextVar[tuple[torch.autocast, ...]] = ContextVar("stand_ins", default=())


def widened(name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
    """Dynamo traces this."""
    if name not in _IN_F32 or not torch.is_autocast_enabled("cuda") or keywords.get("out") is not None:
        return arguments
    return [
        each.float() if isinstance(each, torch.Tensor) and each.dtype in _HALVES else each
        for each in arguments
    ]


def off_the_card() -> AbstractContextManager[Any]:
    return torch.autocast("cpu", enabled=False) if _stand_ins.get() else nullcontext()


def _enter(enter: Callable[..., Any], block: Any) -> Any:
    entered = enter(block)
    if block.device == "cuda":
        dtype, is_on = torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda")
        is_on &= dtype in _HALVES
        stand_in = torch.autocast("cpu", dtype if is_on else None, is_on, torch.is_autocast_cache_enabled())
        _stand_ins.set((*_stand_ins.get(), enter(stand_in)))
    return entered


def _exit(leave: Callable[..., Any], block: Any, *exception: Any) -> Any:
    if block.device == "cuda" and _stand_ins.get():
        *others, last = _stand_ins.get()
        _stand_ins.set(tuple(others))
        leave(last, *exception)
    return leave(block, *exception)


def install() -> None:
    around(torch.autocast, "__enter__")(_enter)
    around(torch.autocast, "__exit__")(_exit)
