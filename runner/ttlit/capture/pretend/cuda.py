"""`torch.cuda`, as if there were one GPU of the target's kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.utils.checkpoint

from ttlit.base.patching import around
from ttlit.capture.pretend import tensors
from ttlit.capture.pretend.card import Context, Event, Properties, Stream, nothing

_DO_NOTHING = (
    *("init", "synchronize", "set_device", "set_stream", "empty_cache", "ipc_collect", "set_rng_state"),
    *("set_rng_state_all", "reset_peak_memory_stats", "reset_max_memory_allocated"),
)
_ZERO = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")


def _always(value: Any) -> Callable[..., Any]:
    return lambda *_arguments, **_keywords: value


def install(target: str) -> None:
    card = Properties.of(target)
    answers = {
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
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "get_rng_state_all": [torch.zeros(16, dtype=torch.uint8)],
        **dict.fromkeys(_ZERO, 0),
        **dict.fromkeys(_DO_NOTHING),
    }
    replacements: dict[str, Any] = {name: _always(answer) for name, answer in answers.items()}
    replacements |= {"Event": Event, "Stream": Stream}
    replacements |= dict.fromkeys(("manual_seed", "manual_seed_all"), torch.default_generator.manual_seed)
    replacements |= {
        name: type(name, (Context,), {}) for name in ("device", "device_of", "_DeviceGuard", "stream")
    }
    for name, replacement in replacements.items():
        setattr(torch.cuda, name, replacement)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, nothing)
    torch.accelerator.synchronize = nothing
    around(torch.autocast, "__init__")(_autocast_on_cpu)
    # Checkpoints compare what a tensor says of its device in two places, and one is out of our reach.
    checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns
    checks["default"] = lambda tensor: {"shape": tensor.shape, "dtype": tensor.dtype}
    tensors.install()


def _autocast_on_cpu(
    start: Any, self: Any, device_type: str, dtype: Any = None, *rest: Any, **keywords: Any
) -> None:
    if device_type == "cuda":
        device_type, dtype = "cpu", dtype or torch.float16
    start(self, device_type, dtype, *rest, **keywords)
