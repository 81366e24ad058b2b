"""The modifiers and the data that loads, stores and atomics have in common."""

from __future__ import annotations

import numpy as np

from ttlit.devices.emulator.batches.batch import common
from ttlit.devices.emulator.decoder import Decoder
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.spaces import GENERIC, GLOBAL, SPACES, Space
from ttlit.devices.emulator.operands import Vector
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.releases import Ordering
from ttlit.devices.emulator.registers import Data, Undefined, rearranged

_HINT = (
    r"ca|cg|cs|lu|cv|wb|wt|nc|L1::(evict_(normal|unchanged|first|last)|no_allocate)"
    r"|L2::(evict_(normal|first|last)|64B|128B|256B)"
)


def take_space(op: Decoder) -> Space:
    name = op.take(*SPACES)
    return SPACES[name] if name else GENERIC


def take_hints(op: Decoder) -> int:
    """Takes the hints for the caches. Returns how many operands they add."""
    while op.match(_HINT):
        pass
    return int(op.take("L2::cache_hint") is not None)


def take_ordering(op: Decoder, default: str = "weak") -> Ordering | None:
    """None for a weak access."""
    op.take("mmio")
    order = op.take("weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc") or default
    scope = op.take("cta", "cluster", "gpu", "sys")
    if order == "weak":
        return None
    both = order in ("acq_rel", "sc")
    return Ordering(both or order == "acquire", both or order == "release", scope in ("cta", "cluster"))


def check_count(op: Decoder, which: int) -> None:
    """Takes `.v2` and the like, which must match the operand."""
    vector = op.match(r"v(2|4|8)")
    if len(op.items(which)) != (int(vector[1]) if vector else 1):
        op.refuse("a vector of this length")


def synchronize(
    cta: Cta, actor: Actor, space: Space, addresses: Array, ordering: Ordering, reads: bool, writes: bool
) -> None:
    """Passes order on through the locations of a strong access."""
    if space is GENERIC:
        space, window = GENERIC.resolve(int(addresses.flat[0]))
        addresses = addresses - window
    latest = cta.machine.releases if space is GLOBAL else cta.cluster.shared_releases
    if cta.batch and space is GLOBAL:  # a batch follows no order through global memory
        if cta.batch.active is not None:
            return
        latest, addresses = {}, addresses.reshape(-1, actor.lanes.count)[0]
    addresses = common(addresses)
    cta.releases.access(actor, latest, addresses, ordering, reads, writes)


def to_bytes(values: Array) -> Array:
    """From a row per register to a row of bytes per lane."""
    if values.ndim == 2:
        return np.array(values.T, order="C").view(np.uint8)
    return np.stack(list(values.swapaxes(0, 1)), axis=-1).view(np.uint8)


def read_bytes(data: Vector, cta: Cta, lanes: Lanes) -> Data:
    return rearranged(data.read(cta, lanes), to_bytes)


def write_bytes(data: Vector, cta: Cta, lanes: Lanes, values: Array, undefined: Undefined | None) -> None:
    data.write(
        cta, lanes, *rearranged((values, undefined), lambda each: each.view(data.dtype).swapaxes(-1, -2))
    )
