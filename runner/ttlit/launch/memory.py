"""Global memory, as every device takes it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Allocation:
    """A device aligns it to 256 bytes and updates `data` in place."""

    name: str
    data: Bytes
    writable: bool = True
    initialized: bool = True  # False where `data` is only poison
    # Where launches follow each other: 0xFF for each byte that none has written. The emulator updates it.
    unwritten: Bytes | None = None
