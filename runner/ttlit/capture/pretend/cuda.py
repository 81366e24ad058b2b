"""`torch.cuda`, as if there were one GPU of the target's kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.utils.checkpoint

from ttlit.base.targets import CUDA, Target
from ttlit.capture.ledger import Ledger
from ttlit.capture.pretend import (
    autocast,
    compiling,
    distributions,
    operators,
    randomness,
    references,
    tensors,
)
from ttlit.capture.pretend.card import Context, Event, Properties, Stream, nothing

_DO_NOTHING = (
    *("init", "synchronize", "set_device", "set_stream", "empty_cache", "ipc_collect"),
    *("reset_peak_memory_stats", "reset_max_memory_allocated"),
)
_ZERO = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")
_EXCHANGES = ("_exchange_device", "_maybe_exchange_device")


def _always(value: Any) -> Callable[..., Any]:
    return lambda *_arguments, **_keywords: value


def install(target: Target, ledger: Ledger) -> None:
    card = Properties.of(target)
    answers: dict[str, Any] = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_properties": card,
        "get_device_name": card.name,
        "get_device_capability": (card.major, card.minor),
        "is_bf16_supported": card.major >= 8,
        "is_current_stream_capturing": False,
        "mem_get_info": (card.total_memory, card.total_memory),
        "current_stream": Stream(),
        "default_stream": Stream(),
        "memory_stats": {},
        **dict.fromkeys((*_ZERO, *_EXCHANGES), 0),
        **dict.fromkeys(_DO_NOTHING),
    }
    replacements: dict[str, Any] = {name: _always(answer) for name, answer in answers.items()}
    replacements |= {"Event": Event, "Stream": Stream, "_initialized": True}
    replacements |= {
        name: type(name, (Context,), {}) for name in ("device", "device_of", "_DeviceGuard", "stream")
    }
    for name, replacement in replacements.items():
        setattr(torch.cuda, name, replacement)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, nothing)
    vars(torch.cuda.random).update({name: replacements[name] for name in ("current_device", "device_count")})
    vars(torch.accelerator).update(synchronize=nothing, current_device_index=_always(0))
    versions = (torch.version.cuda or "12.8", None) if target.backend == CUDA else (None, "7.0.0")
    torch.version.cuda, torch.version.hip = versions
    # Checkpoints compare what a tensor says of its device in two places, and one is out of our reach.
    checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns
    checks["default"] = lambda tensor: {"shape": tensor.shape, "dtype": tensor.dtype}
    autocast.install()
    randomness.install()
    distributions.install(card)
    references.install(ledger)
    operators.install()
    compiling.for_output_code()
    tensors.install()
