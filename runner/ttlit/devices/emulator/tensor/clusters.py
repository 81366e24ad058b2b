"""The CTAs of its cluster that an instruction reaches: a pair, or those of a multicast."""

from __future__ import annotations

from ttlit.devices.emulator.decoder import Decoder
from ttlit.devices.emulator.lanes import Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.addresses import OFFSET_MASK, RANK_SHIFT
from ttlit.devices.emulator.operands import Scalar


def take_cta_group(op: Decoder) -> int:
    return int(op.need("cta_group::1", "cta_group::2")[-1])


def cta_group(cta: Cta, lanes: Lanes, size: int) -> list[Cta]:
    """The CTA alone, or its pair with the even one first."""
    first = cta.rank - cta.rank % size
    group = cta.cluster.ctas[first : first + size]
    if len(group) < size:
        cta.fail("fault", "needs a pair of CTAs, but this one has no peer in its cluster", lanes)
    return group


def masked_ctas(cta: Cta, thread: Lanes, mask: Scalar) -> list[Cta]:
    bits, ctas = mask.uniform(cta, thread), cta.cluster.ctas
    if not bits or bits >> len(ctas):
        cta.fail("fault", f"has the multicast mask {bits:#b}, in a cluster of {len(ctas)} CTAs", thread)
    return [each for each in ctas if bits >> each.rank & 1]


def at_same_offset(address: int, rank: int) -> int:
    return rank << RANK_SHIFT | address & OFFSET_MASK
