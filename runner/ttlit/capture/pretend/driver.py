"""A Triton driver with no GPU behind it. The launch itself is made by the hook around its launcher."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from triton.backends import backends
from triton.backends.compiler import GPUTarget
from triton.runtime import _allocation
from triton.runtime.autotuner import Autotuner

from ttlit.base.targets import TARGETS
from ttlit.capture.pretend.card import Event, Properties, Stream, nothing
from ttlit.compiler import cubin


def install(target: str) -> None:
    card = Properties.of(target)
    real: Any = backends["nvidia"].driver

    class EmulatedDriver(real):  # type: ignore[misc]
        def __init__(self) -> None:
            self.utils = _Utilities(card)
            self.launcher_cls = _Launcher
            self.get_device_capability = lambda device=None: (card.major, card.minor)
            self.get_current_device = lambda: 0
            self.get_current_stream = lambda device=None: 0
            self.set_current_device = self.clear_cache = self.get_empty_cache_for_benchmark = nothing

        @staticmethod
        def is_active() -> bool:
            return True

        def get_current_target(self) -> Any:
            return GPUTarget("cuda", TARGETS[target].architecture, 32)

        def get_active_torch_device(self) -> Any:
            import torch

            return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")

        def get_device_interface(self) -> Any:
            return SimpleNamespace(Event=Event, Stream=Stream, synchronize=nothing, current_stream=Stream)

        def get_benchmarker(self) -> Callable[..., Any]:
            return _run_once

    backends["nvidia"] = dataclasses.replace(backends["nvidia"], driver=EmulatedDriver)
    Autotuner.check_disk_cache = _tune_without_cache


def _run_once(launch: Callable[[], None], quantiles: Sequence[float] | None = None, **_: Any) -> Any:
    """The emulator's speed says nothing of a GPU's, so all configs tie and the first that works is chosen."""
    launch()
    return [1.0] * len(quantiles) if quantiles else 1.0


def _tune_without_cache(tuner: Any, key: Any, configs: Any, tune: Callable[[], None]) -> bool:
    """A later run on a GPU must not find these choices."""
    tune()
    return False


class _Utilities:
    unload_module = set_printf_fifo_size = nothing

    def __init__(self, card: Properties) -> None:
        self._card = card

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[int, ...]:
        """A module, a function, registers, spills, and the most threads that a CTA can have."""
        used = cubin.resources(binary)
        registers = used.get("registers", 0)
        warps = self._card.regs_per_multiprocessor // (max(-(-registers // 8), 1) * 256)
        return 1, 1, registers, used.get("spills", 0), min(warps * 32, self._card.max_threads_per_block)

    def get_device_properties(self, device: int) -> dict[str, int]:
        return {
            "max_shared_mem": self._card.shared_memory_per_block_optin,
            "max_num_regs": self._card.regs_per_multiprocessor,
            "multiprocessor_count": self._card.multi_processor_count,
            "warpSize": self._card.warp_size,
            **dict.fromkeys(("sm_clock_rate", "mem_clock_rate", "mem_bus_width"), 1),
        }

    def cuOccupancyMaxActiveClusters(self, *arguments: int) -> int:
        return 1

    def is_stream_capturing(self, stream: int) -> bool:
        return False


class _Launcher:
    """Asks for scratch memory as on a GPU, so that a program which sets no allocator fails here too."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._metadata = metadata

    def __call__(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        facts = self._metadata
        if facts.global_scratch_size:
            size = math.prod((x, y, z, facts.num_ctas, facts.global_scratch_size))
            _allocation._allocator.get()(size, facts.global_scratch_align, stream)
