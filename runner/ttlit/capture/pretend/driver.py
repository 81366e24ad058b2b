"""A Triton driver with no GPU behind it. The launch itself is made by the hook around its launcher."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from triton._C import libtriton
from triton.backends import backends
from triton.backends.compiler import GPUTarget
from triton.runtime import _allocation

from ttlit.base.targets import CUDA, Target
from ttlit.capture.pretend.card import Event, Properties, Stream, nothing
from ttlit.capture.pretend.tuning import run_once
from ttlit.compiler import cubin

_BEFORE_ARGUMENTS = 5  # a launcher's function, two kinds of metadata and two hooks


def install(target: Target) -> None:
    card, vendor = Properties.of(target), target.backend.vendor.lower()
    real: Any = backends[vendor].driver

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
            return GPUTarget(target.backend.name, target.architecture, target.warp_size)

        def get_active_torch_device(self) -> Any:
            import torch

            return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")

        def get_device_interface(self) -> Any:
            return SimpleNamespace(Event=Event, Stream=Stream, synchronize=nothing, current_stream=Stream)

        def get_benchmarker(self) -> Callable[..., Any]:
            return run_once

    backends[vendor] = dataclasses.replace(backends[vendor], driver=EmulatedDriver)
    if target.backend == CUDA:
        libtriton.nvidia.cublas.CublasLt = _blas
    else:
        libtriton.amd.hipblas = SimpleNamespace(HipblasLt=_blas)


def _blas(workspace: Any) -> Any:
    from ttlit.capture.pretend.blas import BlasLt

    return BlasLt()


class _Utilities:
    unload_module = set_printf_fifo_size = nothing

    def __init__(self, card: Properties) -> None:
        self._card = card

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[int, ...]:
        """A module, a function, registers, spills, and the most threads that a CTA can have."""
        if self._card.gcnArchName:  # AMD's compiler fits the registers to the threads
            return 1, 1, 1, 0, self._card.max_threads_per_block
        used = cubin.resources(binary)
        registers = used.get("registers", 0)
        warps = self._card.regs_per_multiprocessor // (max(-(-registers // 8), 1) * 256)
        return 1, 1, registers, used.get("spills", 0), min(warps * 32, self._card.max_threads_per_block)

    def get_device_properties(self, device: int) -> dict[str, int | str]:
        return {
            "max_shared_mem": self._card.shared_memory_per_block_optin,
            "max_num_regs": self._card.regs_per_multiprocessor,
            "max_threads_per_sm": self._card.max_threads_per_multi_processor,
            "multiprocessor_count": self._card.multi_processor_count,
            "warpSize": self._card.warp_size,
            "arch": self._card.gcnArchName,
            **dict.fromkeys(("sm_clock_rate", "mem_clock_rate", "mem_bus_width"), 1),
        }

    def cuOccupancyMaxActiveClusters(self, *arguments: int) -> int:
        return 1

    def is_stream_capturing(self, stream: int) -> bool:
        return False


class _Launcher:
    """Counts arguments and asks for scratch memory, so that a program fails here as it would on a GPU."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._metadata = metadata
        # Newer launchers never look at the constexprs that come last.
        kinds = enumerate(source.signature.values(), 1)
        self._count = max((place for place, kind in kinds if kind != "constexpr"), default=0)

    def __call__(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        facts, given = self._metadata, len(rest) - _BEFORE_ARGUMENTS
        if given < self._count:
            raise TypeError(f"`{facts.name}` needs {self._count} arguments with constexprs, not {given}")
        if getattr(facts, "global_scratch_size", 0):
            size = math.prod((x, y, z, facts.num_ctas, facts.global_scratch_size))
            _allocation._allocator.get()(size, facts.global_scratch_align, stream)
