"""Special registers: %tid, %ctaid and the like."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ttlit.devices.emulator.lanes import FULL_WARP, WARP, Array

if TYPE_CHECKING:
    from ttlit.devices.emulator.machine import Cta

# These change as the kernel runs, so `mov` reads them itself.
TIMERS = ("%clock", "%clock64", "%clock_hi", "%globaltimer", "%globaltimer_lo", "%globaltimer_hi")

_Triple = tuple["int | Array", "int | Array", "int | Array"]
_TRIPLES: dict[str, Callable[[Cta], _Triple]] = {
    "%tid": lambda cta: (cta.everyone.ids, 0, 0),
    "%ntid": lambda cta: (cta.everyone.count, 1, 1),
    "%ctaid": lambda cta: _position(cta),
    "%nctaid": lambda cta: cta.machine.launch.grid,
    "%clusterid": lambda cta: (_position(cta)[0] // cta.machine.launch.cluster, *_position(cta)[1:]),
    "%nclusterid": lambda cta: cta.machine.cluster_grid,
    "%cluster_ctaid": lambda cta: (cta.rank, 0, 0),
    "%cluster_nctaid": lambda cta: (cta.machine.launch.cluster, 1, 1),
}
_SINGLES: dict[str, Callable[[Cta], int | Array]] = {
    "%laneid": lambda cta: cta.everyone.ids % WARP,
    "%warpid": lambda cta: cta.everyone.warp_of,
    "%nwarpid": lambda cta: 64,
    "%smid": lambda cta: (_cluster(cta) * cta.machine.launch.cluster + cta.rank) % cta.machine.conditions.sms,
    "%nsmid": lambda cta: cta.machine.conditions.sms,
    "%gridid": lambda cta: 1,
    "%cluster_ctarank": lambda cta: cta.rank,
    "%cluster_nctarank": lambda cta: cta.machine.launch.cluster,
    "%is_explicit_cluster": lambda cta: cta.machine.launch.cluster > 1,
    "%dynamic_smem_size": lambda cta: cta.machine.launch.shared_bytes,
    "%total_smem_size": lambda cta: cta.shared.end - cta.shared.start,
    "%lanemask_eq": lambda cta: _lane_bit(cta),
    "%lanemask_lt": lambda cta: _lane_bit(cta) - 1,
    "%lanemask_le": lambda cta: 2 * _lane_bit(cta) - 1,
    "%lanemask_ge": lambda cta: FULL_WARP & ~(_lane_bit(cta) - 1),
    "%lanemask_gt": lambda cta: FULL_WARP & ~(2 * _lane_bit(cta) - 1),
}


def _cluster(cta: Cta) -> Any:
    """Its number, or in a batch a column of them."""
    return cta.cluster.number if cta.batch is None else cta.batch.numbers[:, None]


def _position(cta: Cta) -> _Triple:
    return cta.machine.position_of(_cluster(cta), cta.rank)


def _lane_bit(cta: Cta) -> Array:
    bits: Array = 1 << cta.everyone.ids % WARP
    return bits


def is_special(name: str) -> bool:
    stem, _, axis = name.partition(".")
    return name in _SINGLES or (stem in _TRIPLES and axis in ("x", "y", "z"))


def special_value(cta: Cta, name: str) -> int | Array:
    stem, _, axis = name.partition(".")
    return _TRIPLES[stem](cta)["xyz".index(axis)] if axis else _SINGLES[name](cta)
