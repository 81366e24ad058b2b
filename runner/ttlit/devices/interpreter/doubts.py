"""Why an element has no one value.

A doubt is a 32-bit code for a cause and a line, and 0 is none. Graver doubts have larger codes, so
the doubt of a result is the largest among its operands'.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttlit.base.errors import Failure, Kind

Doubts = NDArray[np.uint32]
Mask = NDArray[np.bool_]

# The value is one of several that lead to the same effects, so addresses and branches may follow it.
FOLLOWED = 1 << 30
UNDETERMINED = 2 << 30
POISON = 3 << 30
_LINE_BITS = 24
_LINE_MASK = (1 << _LINE_BITS) - 1
_TEXTS: dict[int, str] = {}
_KINDS: dict[int, Kind] = {}


class Cause:
    def __init__(self, gravity: int, text: str, kind: Kind = "undefined") -> None:
        """The text is a noun phrase. The kind is that of the failure, where poison is used."""
        self.code = gravity + (sum(code >> 30 == gravity >> 30 for code in _TEXTS) << _LINE_BITS)
        _TEXTS[self.code], _KINDS[self.code] = text, kind

    def at(self, line: int | None) -> np.uint32:
        return np.uint32(self.code | (line or 0) & _LINE_MASK)

    def where(self, mask: Mask | np.bool_, line: int | None) -> Doubts | None:
        return np.asarray(mask * self.at(line)) if np.count_nonzero(mask) else None

    def removed_from(self, doubts: Doubts | None) -> Doubts | None:
        return None if doubts is None else some(doubts * (doubts >> _LINE_BITS != self.code >> _LINE_BITS))


ADDRESS = Cause(FOLLOWED, "the address of a buffer")
ATOMIC_ORDER = Cause(FOLLOWED, "the order of atomics")
UNWRITTEN = Cause(UNDETERMINED, "memory that nothing wrote")
MASKED = Cause(UNDETERMINED, "a masked load with no `other`")
NEAR_TIE = Cause(UNDETERMINED, "a near tie between inexact floats")
UNBOUNDED = Cause(UNDETERMINED, "an inexact float near an overflow or a pole")
TOO_WIDE = Cause(UNDETERMINED, "a bound so wide that zero would pass")
INEXACT_BITS = Cause(UNDETERMINED, "the bits of an inexact float or of a NaN")
COLLISION = Cause(UNDETERMINED, "different values stored to one address")
PROGRAM_ORDER = Cause(UNDETERMINED, "the order in which programs or atomics run")
STRAY = Cause(UNDETERMINED, "an access that is out of bounds or misaligned")


def explain(code: int) -> tuple[str, int | None]:
    """Its cause in words, and its line."""
    return _TEXTS[int(code) & ~_LINE_MASK], int(code) & _LINE_MASK or None


def some(array: NDArray[Any] | None) -> NDArray[Any] | None:
    """None in place of all zeros."""
    return array if array is not None and np.count_nonzero(array) else None


def gravest(*doubts: Doubts | np.uint32 | None) -> Any:
    worst: Any = None
    for each in doubts:
        if each is not None:
            worst = each if worst is None else np.maximum(worst, each)
    return worst


def is_known(doubts: Doubts | None) -> Mask | np.bool_:
    return np.True_ if doubts is None else doubts < UNDETERMINED


def undefined(code: int, reached: str) -> Failure:
    text, line = explain(code)
    kind = _KINDS[int(code) & ~_LINE_MASK]
    return Failure(kind, f"the IR's behaviour is undefined: {text} reaches {reached}", line)


class Undecided(Exception):
    """Control flow depends on an undetermined value, so nothing that follows is known."""

    def __init__(self, code: int) -> None:
        self.code = np.uint32(code)
