"""Rewrites of PTX that each take away one freedom that the ISA leaves to ptxas or the hardware.

If the GPU and the emulator differ on a kernel and agree on its rewrite, that freedom was the cause.
"""

from __future__ import annotations

import re

# What a stand-in computes does not matter, as long as the ISA defines it exactly.
_STAND_INS = {"div": "div.rn", "rcp": "rcp.rn", "sqrt": "sqrt.rn", "rsqrt": "rcp.rn"}


def without_contraction(ptx: str) -> str:
    """ptxas may fuse a multiplication with an addition, unless they name their rounding."""
    return re.sub(r"(?<![\w.])(add|sub|mul)(?=(\.ftz)?(\.sat)?\.b?f(16|32|64))", r"\1.rn", ptx)


def without_approximation(ptx: str) -> str:
    def stand_in(found: re.Match[str]) -> str:
        return f"{_STAND_INS.get(found['opcode'], 'neg')}.{found['type']}"

    approximate = r"\b(?P<opcode>\w+)\.(approx|full)(\.ftz)?\.(?P<type>b?f\d+)"
    return re.sub(approximate, stand_in, without_contraction(ptx))
