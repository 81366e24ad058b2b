"""What the pretended GPU says of itself, and its streams and events, which have nothing to wait for."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from typing import Any

from ttlit.base.targets import CUDA, Target


@dataclass(frozen=True)
class Properties:
    """Under torch's names."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    shared_memory_per_block: int = 48 * 1024
    max_threads_per_multi_processor: int = 2048
    max_threads_per_block: int = 1024
    regs_per_multiprocessor: int = 65536
    warp_size: int = 32
    L2_cache_size: int = 1 << 20
    gcnArchName: str = ""
    is_integrated: int = 0

    @staticmethod
    def of(target: Target) -> Properties:
        shared, memory = target.shared_bytes, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if target.backend == CUDA:
            major, minor = divmod(target.capability, 10)
            return Properties(
                f"NVIDIA ttlit emulator ({target})", major, minor, memory, target.sms, shared, shared + 1024
            )
        name, major, minor = f"AMD ttlit interpreter ({target})", int(target.name[3:-2]), int(target.name[-2])
        return Properties(
            name,
            major,
            minor,
            memory,
            target.sms,
            shared,
            shared,
            shared,
            warp_size=target.warp_size,
            gcnArchName=target.name,
        )


def nothing(*_arguments: Any, **_keywords: Any) -> None:
    pass


class Context:
    def __init__(self, *_arguments: Any, **_keywords: Any) -> None:
        pass

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_exception: object) -> None:
        pass


class Event(Context):
    synchronize = wait = nothing
    _time = 0.0

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: Event) -> float:
        return (end._time - self._time) * 1000

    def query(self) -> bool:
        return True


class Stream(Context):
    synchronize = wait_stream = wait_event = nothing
    cuda_stream = 0

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True
