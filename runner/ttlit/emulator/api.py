"""All that an instruction module outside the core needs, under one name."""

from ttlit.emulator.decoder import Blocked, Decoder, Step, instruction
from ttlit.emulator.lanes import WARP, Array, Lanes
from ttlit.emulator.machine import Cta
from ttlit.emulator.memory.addresses import OFFSET_MASK, RANK_SHIFT
from ttlit.emulator.memory.footprint import Footprint
from ttlit.emulator.memory.shared import span
from ttlit.emulator.memory.spaces import CLUSTER, GENERIC, GLOBAL, SHARED
from ttlit.emulator.operands import Address, Scalar, Vector
from ttlit.emulator.order.clocks import Actor, Stream
from ttlit.emulator.order.mbarrier import Mbarrier
from ttlit.emulator.registers import Origin, Undefined

__all__ = [
    "CLUSTER",
    "GENERIC",
    "GLOBAL",
    "OFFSET_MASK",
    "RANK_SHIFT",
    "SHARED",
    "WARP",
    "Actor",
    "Address",
    "Array",
    "Blocked",
    "Cta",
    "Decoder",
    "Footprint",
    "Lanes",
    "Mbarrier",
    "Origin",
    "Scalar",
    "Step",
    "Stream",
    "Undefined",
    "Vector",
    "instruction",
    "span",
]
