"""The bulk copy engine: how its copies complete, and those that need no tensor map."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.batches.global_memory import Listed
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.addresses import RANK_SHIFT
from ttlit.devices.emulator.memory.shared import span
from ttlit.devices.emulator.memory.spaces import GLOBAL, Place
from ttlit.devices.emulator.memory.updates import Update
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.clocks import Stream
from ttlit.devices.emulator.registers import Data, rearranged
from ttlit.devices.emulator.tensor.clusters import at_same_offset, masked_ctas
from ttlit.devices.emulator.tensor.faults import Invalid, for_each
from ttlit.devices.emulator.tensor.reductions import OPERATIONS, reduction
from ttlit.devices.emulator.tensor.shared_tiles import CHUNK

LOADS = Stream("a wait on its mbarrier", async_proxy=True)
# A store is done with shared memory before its writes are, and `.read` waits only for that.
STORE_READS = Stream("cp.async.bulk.wait_group", async_proxy=True, must_finish=True)
STORE_WRITES = Stream("cp.async.bulk.wait_group without `.read`", async_proxy=True)

SPACES = ("global", "shared::cta", "shared::cluster")


def take_cache_hint(op: Decoder, operands: int) -> None:
    """The policy is the last operand, after `operands` others. It changes no result."""
    op.expect_operands(operands + bool(op.take("L2::cache_hint")))


def own_cell(cta: Cta, thread: Lanes, address: int) -> int:
    owner, cell = cta.owner(address, thread)
    if owner is not cta:
        cta.fail(
            "out of bounds", f"has a shared::cta address that is in CTA {owner.rank} of the cluster", thread
        )
    return cell


class Delivery:
    """Where a copy into shared memory goes, and which mbarriers it signals."""

    def __init__(self, op: Decoder, space: str, barrier: int, between: int = 0) -> None:
        """`between` operands part the barrier from the mask."""
        op.need("mbarrier::complete_tx::bytes")
        self.whole_cluster = space == "shared::cluster"
        self.in_pairs = op.take("cta_group::1", "cta_group::2") == "cta_group::2"
        multicast = self.whole_cluster and bool(op.take("multicast::cluster"))
        take_cache_hint(op, barrier + between + 1 + multicast)
        self.target, self.barrier = op.address(0), op.address(barrier)
        self.mask = op.source(barrier + between + 1, "b16") if multicast else None

    def copies(self, cta: Cta, thread: Lanes, size: int) -> Iterator[tuple[Actor, Cta, int]]:
        """The operation, CTA and cell of each receiver. It signals once the caller has copied."""
        target, signal = self.target.uniform(cta, thread), self.barrier.uniform(cta, thread)
        owner, cell = (
            cta.owner(target, thread) if self.whole_cluster else (cta, own_cell(cta, thread, target))
        )
        if self.mask is None and signal >> RANK_SHIFT + self.in_pairs != owner.rank >> self.in_pairs:
            problem = f"signals an mbarrier in CTA {signal >> RANK_SHIFT}"
            cta.fail("fault", f"copies to CTA {owner.rank} of the cluster, but {problem}", thread)
        for each in masked_ctas(cta, thread, self.mask) if self.mask else [owner]:
            rank = each.rank & ~1 | signal >> RANK_SHIFT & 1 if self.in_pairs else each.rank
            barrier = cta.mbarrier(at_same_offset(signal, rank), thread)
            actor = Actor(cta, thread, LOADS, barrier.address)
            yield actor, each, cell
            barrier.complete(actor, size)


def _find_rows(actor: Actor, addresses: Array, inside: Array, width: int) -> tuple[Place, int]:
    """Cuts rows of `width` bytes into the longest aligned runs that global memory takes."""
    starts = addresses[inside]
    grain = int(np.bitwise_or.reduce(starts)) | width | 128
    size = grain & -grain
    runs = starts if size == width else (starts[:, None] + np.arange(0, width, size)).ravel()
    if (batched := actor.cta.memories.batched) is None:
        return GLOBAL.find(actor, runs, size), size
    members = np.nonzero(inside)[0].repeat(width // size) if inside.ndim > 1 else None
    return batched.listed(actor, runs, size, np.full(len(runs), actor.lanes.warps[0]), members), size


def reshaped(data: Data, axes: int, *shape: int) -> Data:
    """Gives a new shape to the last axes."""
    return rearranged(data, lambda each: each.reshape(*each.shape[:-axes], *shape))


def load_rows(actor: Actor, addresses: Array, inside: Array, width: int) -> Data:
    """The rows that are inside, as one list also for a batch."""
    return reshaped(_find_rows(actor, addresses, inside, width)[0].read(actor, "read"), 2, -1, width)


def _combined(old: Data, new: Data, combine: Update) -> Data:
    return combine(old[0], new[0]), new[1] or old[1]


def store_rows(actor: Actor, addresses: Array, inside: Array, rows: Data, combine: Update | None) -> None:
    """Stores the rows that are inside."""
    if batch := actor.cta.batch:
        addresses, inside = batch.widened(addresses), batch.widened(inside)
        rows = rearranged(rows, lambda each: batch.widened(each, 2))
    place, size = _find_rows(actor, addresses, inside, rows[0].shape[-1])
    values, undefined = rearranged(rows, lambda each: each[inside].reshape(-1, size))
    undefined = undefined if undefined and undefined.bits.any() else None
    if combine is None:
        place.write(actor, values, undefined, "write")
    elif isinstance(place, Listed):
        if undefined is not None:
            reports.undefined_use(actor.cta, actor.lanes, undefined, "data")
        place.update(combine, [values], is_used=False)
    else:
        place.write(actor, *_combined(place.read(actor, "update"), (values, undefined), combine), "update")


def _one_row(address: int | Array) -> tuple[Array, Array]:
    addresses = np.atleast_1d(address)
    return addresses, np.ones(addresses.shape, np.bool_)


def _check_alignment(**values: int | Array) -> None:
    for name, each in values.items():
        value = int(np.bitwise_or.reduce(each, axis=None))
        if value % CHUNK:
            raise Invalid("misaligned", f"its {name}, {value:#x}, is no multiple of {CHUNK}")


@instruction("cp.async.bulk", "cp.reduce.async.bulk")
def _copy(op: Decoder) -> Step:
    to_space, from_space = op.need(*SPACES), op.need(*SPACES[:2])
    combine = None
    if "reduce" in op.name:
        operation, element = op.need(*OPERATIONS), op.take_type()
        op.take("noftz")
        combine = reduction(operation, "f32.ftz" if element == "f32" else element)
    if to_space == from_space or (combine and from_space == "global"):
        op.refuse()
    target, source, count = op.address(0), op.address(1), op.source(2, "b32")

    def locate(cta: Cta, thread: Lanes) -> tuple[int | Array, int, int]:
        """The address in global memory, if there is one, the source's cell otherwise, and the size."""
        to, start = (
            each.by_member(cta, thread) if space == "global" else each.uniform(cta, thread)
            for each, space in ((target, to_space), (source, from_space))
        )
        size = count.uniform(cta, thread)
        _check_alignment(destination=to, source=start, size=size)
        return (start, 0, size) if from_space == "global" else (to, own_cell(cta, thread, int(start)), size)

    if to_space == "global":
        op.need("bulk_group")
        take_cache_hint(op, 3)

        def store(cta: Cta, thread: Lanes) -> None:
            to, cell, size = locate(cta, thread)
            if size:
                data = cta.shared.read(Actor(cta, thread, STORE_READS), span(cell, size))
                store_rows(
                    Actor(cta, thread, STORE_WRITES), *_one_row(to), reshaped(data, 2, 1, size), combine
                )

        return for_each(1, store)

    delivery = Delivery(op, to_space, barrier=3)

    def load(cta: Cta, thread: Lanes) -> None:
        address, start, size = locate(cta, thread)
        for actor, owner, cell in delivery.copies(cta, thread, size) if size else ():
            cells = span(cell, size)
            if from_space == "global":
                data = load_rows(actor, *_one_row(address), size)
                data = reshaped(data, 2, *np.shape(address)[:1], 1, size)
            else:
                data = cta.shared.read(actor, span(start, size))
            data = reshaped(data, 2, -1, cells.size)
            if combine is not None:
                cta.needs_own_turn()
                data = _combined(owner.shared.read(actor, cells, "update"), data, combine)
            owner.shared.write(actor, cells, *data, mode="update" if combine else "write")

    return for_each(1, load)


@instruction("cp.async.bulk.prefetch")
def _prefetch(op: Decoder) -> Step:
    if op.take("tensor"):
        op.match(r"[1-5]d"), op.take("tile", "tile::gather4")
    op.need("L2"), op.need("global"), op.take("L2::cache_hint")
    return lambda cta, lanes: None


@instruction("cp.async.bulk.commit_group")
def _commit_group(op: Decoder) -> Step:
    op.expect_operands(0)

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.commit(lanes, STORE_READS)
        cta.commit(lanes, STORE_WRITES)

    return step


@instruction("cp.async.bulk.wait_group")
def _wait_group(op: Decoder) -> Step:
    streams = (STORE_READS,) if op.take("read") else (STORE_READS, STORE_WRITES)
    op.expect_operands(1)
    pending = op.constant(0)

    def step(cta: Cta, lanes: Lanes) -> None:
        for stream in streams:
            cta.wait(lanes, stream, pending)

    return step
