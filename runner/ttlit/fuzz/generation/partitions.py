"""Explicit warp specialization: a chain of partitions that hand tiles on through rings of mbarriers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from ttlit.fuzz.generation import configuration, descriptors, dtypes, elementwise, layouts, memory, spellings
from ttlit.fuzz.generation.buffers import BARRIER, buffer_of, wait
from ttlit.fuzz.generation.builder import Builder, Frame, Position, captured
from ttlit.fuzz.generation.forms import I1, I32, Form, Term, term


@dataclass(frozen=True)
class _Ring:
    tile: Form  # with its layout in shared memory
    slots: int
    buffers: Term
    fulls: Term
    frees: Term
    by_tma: bool


def _each_barrier(b: Builder, ring: _Ring) -> Iterator[Term]:
    for barriers in (ring.fulls, ring.frees):
        for slot in range(ring.slots):
            yield b.emit("ttg.memdesc_index", [barriers, b.constant(I32, slot)], buffer_of(BARRIER))


def _new_ring(b: Builder, form: Form, *, by_tma: bool) -> _Ring:
    slots = b.dice.pick(configuration.RING_SLOTS)
    tile = form.but(layout=layouts.for_tensor_cores(b, form) if by_tma else layouts.shared(b, form))
    buffers, fulls, frees = (
        b.emit("ttg.local_alloc", [], buffer_of(each.but(shape=(slots, *each.shape))))
        for each in (tile, BARRIER, BARRIER)
    )
    ring = _Ring(tile, slots, buffers, fulls, frees, by_tma)
    for barrier in _each_barrier(b, ring):
        b.do("ttng.init_barrier", barrier, count=1)
    return ring


def _slot(b: Builder, ring: _Ring) -> tuple[Term, Term, Term, Term]:
    """This iteration's buffer, its two barriers, and its phase."""
    index = b.positions()[-1].value
    slot, phase = b.apply("remui", index, ring.slots), b.apply("andi", b.apply("divui", index, ring.slots), 1)
    parts = (ring.buffers, ring.tile), (ring.fulls, BARRIER), (ring.frees, BARRIER)
    buffer, full, free = (
        b.emit("ttg.memdesc_index", [whole, slot], buffer_of(form)) for whole, form in parts
    )
    return buffer, full, free, phase


def _arrive(b: Builder, barrier: Term) -> None:
    spellings.synchronize_warps(b)  # one thread arrives for all
    b.do("ttng.arrive_barrier", barrier, count=1)


def _in_registers(b: Builder, ring: _Ring) -> Form:
    return ring.tile.but(layout=layouts.distributed(b, ring.tile.shape))


def _take(b: Builder, ring: _Ring) -> Term:
    buffer, full, free, phase = _slot(b, ring)
    wait(b, full, phase, buffer)
    value = b.emit("ttg.local_load", [buffer], _in_registers(b, ring))
    if ring.by_tma:
        b.do("ttng.fence_async_shared", bCluster=False)
    _arrive(b, free)
    return value


def _fill(b: Builder, ring: _Ring, source: _Ring | None, _: list[Term]) -> list[Term]:
    buffer, full, free, phase = _slot(b, ring)
    previous = b.apply("xori", phase, 1)  # which a new mbarrier counts as complete
    if ring.by_tma:
        position, tile = b.positions()[-1], ring.tile
        stored = tile.with_side(0, tile.shape[0] * position.count).shape
        descriptor = descriptors.describe(b, "INPUT", tile, stored, partial(dtypes.contents, b, tile.dtype))
        wait(b, free, previous)
        b.do("ttng.barrier_expect", full, b.constant(I1, 1), size=tile.size * tile.bits // 8)
        at = b.apply("muli", position.value, tile.shape[0]), b.constant(I32, 0)
        spellings.copy_by_tma(b, descriptor, at, full, buffer)
        return []
    value = _take(b, source) if source else memory.load(b, _in_registers(b, ring))
    value = dtypes.cast(b, b.grow(value, b.dice.between(0, 1)), ring.tile.dtype)
    wait(b, free, previous)
    b.do("ttg.local_store", value, buffer)
    _arrive(b, full)
    return []


def _repeat(
    b: Builder, end: Position, firsts: list[Term], body: Callable[[list[Term]], list[Term]]
) -> list[Term]:
    """Every partition makes the same trips."""
    index, currents = term(I32), [term(first.form) for first in firsts]
    with b.inside(Frame(position=Position(index, end.count))) as frame:
        b.do("scf.yield", *body(currents))
    operands = b.constant(I32, 0), end.value, b.constant(I32, 1), *firsts
    return b.operation(
        "scf.for", operands, [each.form for each in firsts], [frame.region([index, *currents])]
    )


@contextmanager
def _worker(b: Builder, warps: int) -> Iterator[Frame]:
    before, b.warps = b.warps, warps
    with b.inside(Frame(is_isolated=True)) as frame:
        yield frame
        b.do("ttg.warp_return")
    b.warps = before


def ring(b: Builder) -> Term:
    form = Form(
        (b.dice.pick((8, 16)), b.dice.pick((16, 32))), b.dice.pick(("i32", "i32", "f32", "f16", "i16"))
    )
    trips = 0 if b.uses("empty_ranges") else b.dice.between(1, 7)
    end = Position(b.parameter(trips), max(trips, 1))
    warps = [b.dice.pick((1, 2, 4)) for _ in range(b.dice.pick((1, 1, 2)))]
    rings = [_new_ring(b, form, by_tma=not number and b.dice.chance(0.5)) for number in range(len(warps))]
    workers = []
    for count, filled, source in zip(warps, rings, [None, *rings], strict=False):
        with _worker(b, count) as frame:
            _repeat(b, end, [], partial(_fill, b, filled, source))
        workers.append(frame)

    def consume(totals: list[Term]) -> list[Term]:
        return [elementwise.mixed(b, totals[0], b.grow(_take(b, rings[-1]), b.dice.between(0, 1)))]

    with b.inside(Frame()) as default:
        (total,) = _repeat(b, end, [b.constant(_in_registers(b, rings[-1]), 1)], consume)
        b.do("ttg.warp_yield", total)
    captures, regions = captured(workers)
    result = spellings.specialize(b, default.region(), regions, warps, captures, total.form)
    for each in rings:
        for barrier in _each_barrier(b, each):
            b.do("ttng.inval_barrier", barrier)
    return result
