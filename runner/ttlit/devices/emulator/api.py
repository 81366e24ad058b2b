"""All that an instruction module outside the core needs, under one name."""

from ttlit.devices.emulator.decoder import Blocked, Decoder, Step, instruction
from ttlit.devices.emulator.lanes import WARP, Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.addresses import OFFSET_MASK, RANK_SHIFT
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.memory.shared import span
from ttlit.devices.emulator.memory.spaces import CLUSTER, GENERIC, GLOBAL, SHARED
from ttlit.devices.emulator.operands import Address, Scalar, Vector
from ttlit.devices.emulator.order.clocks import Actor, Stream
from ttlit.devices.emulator.order.mbarrier import Mbarrier
from ttlit.devices.emulator.registers import Origin, Undefined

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
