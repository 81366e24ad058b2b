"""Runs a pure `Operation` on registers, and carries undefined bits through it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from operator import attrgetter

import numpy as np

from ttlit.devices.emulator import alu
from ttlit.devices.emulator.alu.types import Compute
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.operands import Scalar, check_readable
from ttlit.devices.emulator.ptx.syntax import Operand
from ttlit.devices.emulator.registers import Undefined

Bits = list[Array | None]
Results = tuple[Array, ...]
# From the function, its sources, their undefined bits and its results: the results' undefined bits.
Spread = Callable[[Compute, list[Array], Bits, Results], list[Array]]

_IS_PLAIN = attrgetter("is_plain")
_BITWISE = {"and", "or", "xor", "not", "lop3", "shl", "shr", "shf", "prmt", "bfe", "bfi", "brev", "szext"}


@instruction("")
def arithmetic(op: Decoder) -> Step:
    """Whatever no other entry of the table claims."""
    modifiers, op.modifiers = tuple(op.modifiers), []
    targets = op.items(0) if op.operands else ()
    inputs: list[Operand] = [item for operand in op.operands[1:] for item in op.items(operand)]
    operation = alu.decode(op.name, modifiers, len(targets), len(inputs))
    if operation is None:
        op.refuse()
    sources = [op.source(item, type_name) for item, type_name in zip(inputs, operation.sources, strict=False)]
    results = [
        op.result(item, type_name) for item, type_name in zip(targets, operation.results, strict=False)
    ]
    if operation.reads_carry or operation.writes_carry:
        carry = Scalar(op.program.layout.slot("carry", 1), 1)
        sources += [carry] if operation.reads_carry else []
        results += [carry] if operation.writes_carry else []
    spread = _spread_of(op.name, modifiers, operation.results[0] == "pred", len(sources))
    return pure_step(operation.compute, sources, results, spread)


@cache
def _spread_of(name: str, modifiers: tuple[str, ...], gives_flag: bool, sources: int) -> Spread:
    if name in _BITWISE or (name == "cvt" and all(each[0] in "us" and each != "sat" for each in modifiers)):
        return by_bit
    if gives_flag or not any(modifier.endswith("x2") for modifier in modifiers):
        return by_lane
    return _by_source if name == "cvt" and sources == 2 else _by_half


def _several(computed: Array | tuple[Array, ...]) -> tuple[Array, ...]:
    return computed if isinstance(computed, tuple) else (computed,)


def _all_ones_where(flags: Array, like: Array) -> Array:
    return flags if like.dtype == np.bool_ else -flags.astype(like.dtype)


def by_lane(compute: Compute, values: list[Array], bits: Bits, results: Results) -> list[Array]:
    """One undefined bit spoils the whole result."""
    flags = np.logical_or.reduce([each != 0 for each in bits if each is not None])
    return [_all_ones_where(flags, result) for result in results]


def by_bit(compute: Compute, values: list[Array], bits: Bits, results: Results) -> list[Array]:
    """A bit of the result is undefined if it depends on what the undefined bits are: try both ways."""
    choices = [(v,) if b is None else (v & ~b, v | b) for v, b in zip(values, bits, strict=True)]
    if sum(each is not None for each in bits) > 4:  # only a `mov` has so many, and each bit has one source
        trials = [[choice[0] for choice in choices], [choice[-1] for choice in choices]]
    else:
        trials = [list(trial) for trial in product(*choices)]
    spread = [np.zeros_like(result) for result in results]
    for trial in trials:
        for differing, result, other in zip(spread, results, _several(compute(*trial)), strict=True):
            differing |= result ^ other
    return spread


def _in_halves(low: Array, high: Array, like: Array) -> list[Array]:
    half = 4 * like.itemsize
    return [_all_ones_where(high, like) << half | _all_ones_where(low, like) >> half]


def _by_half(compute: Compute, values: list[Array], bits: Bits, results: Results) -> list[Array]:
    given = [(each, 4 * each.itemsize) for each in bits if each is not None]
    low = np.logical_or.reduce([each << half != 0 for each, half in given])
    high = np.logical_or.reduce([each >> half != 0 for each, half in given])
    return _in_halves(low, high, results[0])


def _by_source(compute: Compute, values: list[Array], bits: Bits, results: Results) -> list[Array]:
    high, low = (np.zeros(values[0].shape[-1], np.bool_) if each is None else each != 0 for each in bits)
    return _in_halves(low, high, results[0])


def pure_step(
    compute: Compute,
    sources: Sequence[Scalar],
    results: Sequence[Scalar],
    spread: Spread,
    copies: bool = False,
) -> Step:
    """With `copies`, it only renames its sources, so it may read registers that are in flight."""
    reads = tuple([source.number for source in sources])
    numbers = reads + tuple([result.number for result in results])

    def careful(cta: Cta, lanes: Lanes) -> None:
        registers = cta.registers
        holds = registers.holding(reads, lanes) if registers.holds else []
        if holds and not copies:
            check_readable(cta, lanes, reads)
        values = [source.peek(cta, lanes) for source in sources]
        if registers.varying:
            values = registers.varying.alike(reads, values)
        computed = _several(compute(*values))
        marks: list[Undefined | None] = [None] * len(results)
        if not registers.undefined.keys().isdisjoint(reads):
            found = [source.undefined(cta, lanes) for source in sources]
            if origin := next((each.origin for each in found if each), None):
                bits = [each.bits if each else None for each in found]
                marks = [Undefined(each, origin) for each in spread(compute, values, bits, computed)]
        for result, value, mark in zip(results, computed, marks, strict=True):
            result.write(cta, lanes, value, mark, holds[0].actor.stream if holds else None)
            for hold in holds:
                hold.copies.add(result.number)
                registers.watched.add(result.number)

    def general(cta: Cta, lanes: Lanes) -> None:
        registers = cta.registers
        if not registers.watched.isdisjoint(numbers):
            return careful(cta, lanes)
        values = [source.peek(cta, lanes) for source in sources]
        if registers.varying:
            values = registers.varying.alike(reads, values)
        for result, value in zip(results, _several(compute(*values)), strict=True):
            registers.put(result.number, lanes, value if result.is_plain else result.extend(value))

    if len(results) != 1 or not 1 <= len(sources) <= 3 or not all(map(_IS_PLAIN, (*sources, *results))):
        return general

    # Most of a kernel's time goes here, so each usual number of sources is spelled out.
    a, b, c, d = *(reads * 3)[:3], numbers[-1]

    def unary(cta: Cta, lanes: Lanes) -> None:
        registers = cta.registers
        if not registers.watched.isdisjoint(numbers):
            return careful(cta, lanes)
        if registers.varying:
            return registers.varying.apply(compute, reads, d, lanes)
        rows, index = registers.rows, lanes.index
        rows[d][index] = compute(rows[a][index])

    def binary(cta: Cta, lanes: Lanes) -> None:
        registers = cta.registers
        if not registers.watched.isdisjoint(numbers):
            return careful(cta, lanes)
        if registers.varying:
            return registers.varying.apply(compute, reads, d, lanes)
        rows, index = registers.rows, lanes.index
        rows[d][index] = compute(rows[a][index], rows[b][index])

    def ternary(cta: Cta, lanes: Lanes) -> None:
        registers = cta.registers
        if not registers.watched.isdisjoint(numbers):
            return careful(cta, lanes)
        if registers.varying:
            return registers.varying.apply(compute, reads, d, lanes)
        rows, index = registers.rows, lanes.index
        rows[d][index] = compute(rows[a][index], rows[b][index], rows[c][index])

    return (unary, binary, ternary)[len(sources) - 1]
