"""One kernel with the arguments and targets to print it for."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Sample:
    name: str
    kernel: Any
    # One per parameter: a string is a type of Triton's signatures, anything else a constant.
    arguments: tuple[Any, ...]
    targets: tuple[int, ...] = (90,)
    options: dict[str, int] = field(default_factory=dict)
