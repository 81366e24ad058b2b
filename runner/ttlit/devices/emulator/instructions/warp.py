"""Instructions in which the lanes of a warp exchange values."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ttlit.devices.emulator import alu
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import FULL_WARP, WARP, Array, Lanes, mask_of
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.operands import Scalar
from ttlit.devices.emulator.registers import Origin, Undefined

_BIT = np.uint32(1) << np.arange(WARP, dtype=np.uint32)


def _masks(lanes: Lanes, of: int) -> Array:
    """For each lane, the bits of `of` that belong to its warp."""
    return np.array([of >> WARP * warp & FULL_WARP for warp in range(lanes.warps[-1] + 1)], np.uint32)[
        lanes.warp_of
    ]


def _gather(op: Decoder, which: int) -> Callable[[Cta, Lanes], Array | None]:
    """Decodes a member mask. The function blocks until the members are here, and gives each lane's.

    It gives None in the usual case, where these are whole warps.
    """
    op.need("sync")
    op.expect_operands(which + 1)
    operand = op.source(which, "b32")

    def gather(cta: Cta, lanes: Lanes) -> Array | None:
        if operand.literal == FULL_WARP and lanes.whole_warps:
            return None
        named = operand.read(cta, lanes, "a member mask")
        if outsiders := lanes.where(named & _BIT[lanes.ids % WARP] == 0):
            cta.fail("fault", "is run by lanes that are not in its member mask", outsiders)
        members: Array = named & _masks(lanes, cta.live)
        if lacking := lanes.where(members & ~_masks(lanes, lanes.mask) != 0):
            cta.wait_for_lanes(mask_of(lacking.warps), "lanes of its member mask")
        return members

    return gather


def _by_warp(lanes: Lanes, values: Array) -> Array:
    """For each lane, the values of all 32 of its warp; 0 for those that are absent."""
    members = values.shape[:-1]
    table = np.zeros((*members, (lanes.warps[-1] + 1) * WARP), values.dtype)
    table[..., lanes.index] = values
    return table.reshape(*members, -1, WARP).take(lanes.warp_of, axis=-2)


def _ballot(flags: Array) -> Array:
    return np.packbits(flags, axis=-1, bitorder="little").view(np.uint32)[..., 0]


def _shared_by_members(
    undefined: Undefined | None, lanes: Lanes, members: Array, result: Scalar
) -> Undefined | None:
    """One undefined value spoils the result of all the lanes that see it."""
    if undefined is None:
        return None
    spoilt = _ballot(_by_warp(lanes, undefined.bits != 0)) & members != 0
    return Undefined(spoilt if result.dtype == np.bool_ else -spoilt.astype(result.dtype), undefined.origin)


def _or_full(members: Array | None, lanes: Lanes) -> Array:
    return np.full(lanes.count, FULL_WARP, np.uint32) if members is None else members


@instruction("bar.warp")
def synchronize_warp(op: Decoder) -> Step:
    gather = _gather(op, 0)

    def step(cta: Cta, lanes: Lanes) -> None:
        gather(cta, lanes)
        cta.clocks.met[cta.party(lanes).index] = cta.clocks.timeline.tick()

    return step


@instruction("activemask")
def active_mask(op: Decoder) -> Step:
    result = op.result(0, op.need("b32"))
    return lambda cta, lanes: result.write(cta, lanes, _masks(lanes, lanes.mask))


def _shuffle_sources(
    mode: str, lanes: Lanes, distance: Array | int, control: Array | int
) -> tuple[Array, Array]:
    """The thread that each lane reads, and whether it was within range."""
    lane, distance, segment = lanes.ids % WARP, distance & 31, control >> 8 & 31
    bound = lane & segment | control & 31 & ~segment
    if mode == "idx":
        source = lane & segment | distance & ~segment
    else:
        source = lane - distance if mode == "up" else lane + distance if mode == "down" else lane ^ distance
    within = source >= bound if mode == "up" else source <= bound
    return lanes.ids - lane + np.where(within, source, lane), within


@lru_cache(maxsize=1024)
def _fixed_shuffle(mode: str, lanes: Lanes, distance: int, control: int) -> tuple[Array, Array]:
    threads, within = _shuffle_sources(mode, lanes, distance, control)
    return np.searchsorted(lanes.ids, threads), within


@instruction("shfl")
def shuffle(op: Decoder) -> Step:
    gather, mode = _gather(op, 4), op.need("up", "down", "bfly", "idx")
    op.need("b32")
    result, *flag = (op.result(item, name) for item, name in zip(op.items(0), ("b32", "pred"), strict=False))
    source, distance, control = (op.source(which, "b32") for which in (1, 2, 3))

    def step(cta: Cta, lanes: Lanes) -> None:
        members = gather(cta, lanes)
        values, undefined = source.read_data(cta, lanes)
        if members is None and distance.literal is not None and control.literal is not None:
            picks, within = _fixed_shuffle(mode, lanes, distance.literal, control.literal)
            undefined = undefined and Undefined(undefined.bits[picks], undefined.origin)
        else:
            distances, unsure = distance.read_data(cta, lanes)
            controls = control.read(cta, lanes).astype(np.intp)
            threads, within = _shuffle_sources(mode, lanes, distances.astype(np.intp), controls)
            picks = np.minimum(np.searchsorted(lanes.ids, threads), lanes.count - 1)
            undefined = undefined and Undefined(undefined.bits[picks], undefined.origin)
            if unsure is not None:
                undefined = _spoil(undefined, unsure.bits & 31 != 0, unsure.origin)
            if members is not None:
                origin = Origin(f"was shuffled at {cta.place} from a lane that took no part")
                undefined = _spoil(undefined, members & _BIT[threads % WARP] == 0, origin)
        if values.ndim == picks.ndim == 2:
            result.write(cta, lanes, np.take_along_axis(values, picks, axis=1), undefined)
        else:
            result.write(cta, lanes, values.take(picks, axis=-1), undefined)
        if flag:
            flag[0].write(cta, lanes, within)

    return step


def _spoil(undefined: Undefined | None, flags: Array, origin: Origin) -> Undefined | None:
    if not flags.any():
        return undefined
    return Undefined(-flags.astype(np.uint32) | (undefined.bits if undefined else 0), origin)


@instruction("vote")
def vote(op: Decoder) -> Step:
    gather, mode = _gather(op, 2), op.need("all", "any", "uni", "ballot")
    result, source = op.result(0, op.need("b32" if mode == "ballot" else "pred")), op.source(1, "pred")

    def step(cta: Cta, lanes: Lanes) -> None:
        members = _or_full(gather(cta, lanes), lanes)
        votes, undefined = source.read_data(cta, lanes)
        ballot = _ballot(_by_warp(lanes, votes)) & members
        if mode == "ballot":
            unsure = undefined and Undefined(
                _ballot(_by_warp(lanes, undefined.bits)) & members, undefined.origin
            )
            result.write(cta, lanes, ballot, unsure)
            return
        everyone, someone = ballot == members, ballot != 0
        outcome = everyone if mode == "all" else someone if mode == "any" else everyone | ~someone
        result.write(cta, lanes, outcome, _shared_by_members(undefined, lanes, members, result))

    return step


@instruction("match")
def match(op: Decoder) -> Step:
    gather, mode = _gather(op, 2), op.need("any", "all")
    source = op.source(1, op.need("b32", "b64"))
    result, *flag = (op.result(item, name) for item, name in zip(op.items(0), ("b32", "pred"), strict=False))

    def step(cta: Cta, lanes: Lanes) -> None:
        members = _or_full(gather(cta, lanes), lanes)
        values, undefined = source.read_data(cta, lanes)
        same = _ballot(_by_warp(lanes, values) == values[..., None]) & members
        found = same if mode == "any" else np.where(same == members, members, 0).astype(np.uint32)
        result.write(cta, lanes, found, _shared_by_members(undefined, lanes, members, result))
        if flag:
            flag[0].write(cta, lanes, same == members, _shared_by_members(undefined, lanes, members, flag[0]))

    return step


@instruction("redux")
def reduce(op: Decoder) -> Step:
    gather, name = _gather(op, 2), op.need("add", "min", "max", "and", "or", "xor")
    magnitudes, propagates = op.take("abs"), op.take("NaN")
    type_name = op.need("u32", "s32", "b32", "f32")
    result, source = op.result(0, type_name), op.source(1, type_name)
    operation = alu.decode(name, ("NaN", type_name) if propagates else (type_name,), 1, 2)
    assert operation is not None
    combine = operation.compute

    def step(cta: Cta, lanes: Lanes) -> None:
        members = gather(cta, lanes)
        values, undefined = source.read_data(cta, lanes)
        if magnitudes:
            values = values & 0x7FFFFFFF
        table = values
        if members is not None:  # a lane that takes no part is replaced by what changes nothing
            neutral = 0 if name in ("add", "xor") else values[..., None]
            table = np.where(members[:, None] & _BIT != 0, _by_warp(lanes, values), neutral)
        table = np.ascontiguousarray(table.reshape(-1, WARP).T)
        while len(table) > 1:
            table = combine(table[: len(table) // 2], table[len(table) // 2 :])
        total = (table[0].repeat(WARP) if members is None else table[0]).reshape(values.shape)
        result.write(
            cta, lanes, total, _shared_by_members(undefined, lanes, _or_full(members, lanes), result)
        )

    return step


@instruction("elect")
def elect(op: Decoder) -> Step:
    """The lowest lane wins."""
    gather = _gather(op, 1)
    if len(op.items(0)) != 2:
        op.refuse("this form of operand")
    leader, chosen = (op.result(item, name) for item, name in zip(op.items(0), ("b32", "pred"), strict=True))

    def step(cta: Cta, lanes: Lanes) -> None:
        members = gather(cta, lanes)
        lowest = np.zeros(1, np.uint32) if members is None else np.bitwise_count((members & -members) - 1)
        leader.write(cta, lanes, lowest.astype(np.uint32))
        chosen.write(cta, lanes, lanes.ids % WARP == lowest)

    return step
