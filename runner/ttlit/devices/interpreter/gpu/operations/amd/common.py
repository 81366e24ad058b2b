"""What the entries for AMD's dialects share."""

from __future__ import annotations

from collections.abc import Callable

from ttlit.devices.interpreter.table import Entry, means


def amd_means(*names: str, ignoring: str = "") -> Callable[[Entry], Entry]:
    """Up to Triton 3.5, the dialect `amdg` is called `amdgpu`."""
    return means(
        *(f"{dialect}.{name}" for dialect in ("amdg", "amdgpu") for name in names), ignoring=ignoring
    )
