"""The names that `ALLOW` takes."""

from typing import Literal, get_args

from ttlit.base.errors import Kind

Hazard = Literal[
    "proxy fence",
    "cp.async fence",
    "refill fence",
    "overwrite fence",
    "global proxy fence",
    "wgmma operand",
    "wgmma fence",
    "wgmma partial sum",
    "tcgen05 order",
    "live mbarrier",
    "barrier order",
    "atomic scope",
    "warp sync",
    "tmem column",
    "tmem growth",
]
Waiver = Kind | Hazard

# A hazard is one rule of the ISA. It fails as its kind, and waiving that kind waives it too.
HAZARDS: dict[Hazard, Kind] = {
    **dict.fromkeys(get_args(Hazard), "race"),
    "tmem column": "misaligned",
    "tmem growth": "fault",
}
# The emulator's checks that can be waived: execution can go on after each of them.
WAIVABLE: tuple[Waiver, ...] = ("race", "uninitialized", "out of bounds", "misaligned", "leak", *HAZARDS)
