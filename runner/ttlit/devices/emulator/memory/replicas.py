"""Lanes that hold copies of one reduction's result, which may differ by rounding.

After a butterfly of shuffles, every lane has combined the same values, each in an order of its own. A fused
`a * b + c`, or Welford's update, then differs between them. All store their copy to one place in shared
memory, and any will do. Triton stores only one copy to global memory, so nothing is excused there.
"""

from __future__ import annotations

import numpy as np

from ttlit.devices.emulator.lanes import WARP, Array
from ttlit.devices.emulator.order.actors import Actor


def agreed(actor: Actor, runs: Array, threads: Array, values: Array) -> Array:
    """The values of a store, with each copy replaced by the last one that its warp stores to that place."""
    copies = actor.cta.memories.flow.butterfly_lanes(actor.pc)
    if not copies or runs.ndim != 1:
        return values
    if actor.cta.reporter.instructions[actor.pc].name.startswith("stmatrix"):
        copies = WARP - 1  # the lanes that give the addresses are not those that hold the values
    groups = (runs * actor.cta.everyone.count + (threads & ~copies))[::-1]
    _, last, group_of = np.unique(groups, return_index=True, return_inverse=True)
    return values[..., ::-1, :].take(last[group_of][::-1], axis=-2)
