"""Instructions that move bits between registers, or turn one kind of address into another."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from ttlit.devices.emulator.alu.types import Compute
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.instructions.arithmetic import by_bit, by_lane, pure_step
from ttlit.devices.emulator.lanes import Array, Lanes, choose
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory import addresses
from ttlit.devices.emulator.operands import Scalar
from ttlit.devices.emulator.ptx.syntax import WIDTHS, Name
from ttlit.devices.emulator.registers import DTYPES
from ttlit.devices.emulator.special import TIMERS

_WINDOWS = {
    "global": 0,
    "shared": addresses.SHARED_WINDOW,
    "shared::cta": addresses.SHARED_WINDOW,
    "shared::cluster": addresses.SHARED_WINDOW,
    "local": addresses.LOCAL_WINDOW,
    "const": addresses.PARAMETER_WINDOW,
    "param": addresses.PARAMETER_WINDOW,
    "param::entry": addresses.PARAMETER_WINDOW,
}
_NANOSECONDS_PER_READING = 1000


@instruction("mov")
def move(op: Decoder) -> Step:
    type_name = op.take_type()
    op.expect_operands(2)
    width, counts = WIDTHS[type_name], (len(op.items(0)), len(op.items(1)))
    source = op.operands[1]
    if isinstance(source, Name) and source.text in TIMERS:
        return _read_timer(op, type_name, source.text)
    if min(counts) != 1 or max(counts) not in (1, 2, 4) or (max(counts) > 1 and width < 8 * max(counts)):
        op.refuse("this form of operand")
    results: Sequence[Scalar]
    sources: Sequence[Scalar]
    if counts == (1, 1) and type_name != "b128":  # the commonest instruction of all
        results, sources = (op.result(0, type_name),), (op.source(1, type_name),)
    else:
        results = op.results(0, type_name if counts[0] == 1 else f"b{width // counts[0]}").items
        sources = op.sources(1, type_name if counts[1] == 1 else f"b{width // counts[1]}").items
    compute = _regroup(len(sources), len(results), results[0].dtype)
    return pure_step(compute, sources, results, by_bit, copies=True)


@cache
def _regroup(sources: int, results: int, dtype: np.dtype[np.generic]) -> Compute:
    if sources == results == 1:
        return lambda value: value

    def regroup(*parts: Array) -> Array | tuple[Array, ...]:
        packed = np.empty((*parts[0].shape, sources), parts[0].dtype)
        for column, part in enumerate(parts):
            packed[..., column] = part
        pieces = packed.view(dtype)
        return pieces[..., 0] if results == 1 else tuple(pieces[..., at].copy() for at in range(results))

    return regroup


def _read_timer(op: Decoder, type_name: str, name: str) -> Step:
    """Timers only ever go forward; they say nothing about speed."""
    result = op.result(0, type_name)

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.needs_own_turn()
        cta.machine.nanoseconds += _NANOSECONDS_PER_READING
        value = cta.machine.nanoseconds >> (32 if name.endswith("_hi") else 0)
        result.write(cta, lanes, np.full(lanes.count, value, np.uint64).astype(result.dtype))

    return step


@instruction("selp")
def select(op: Decoder) -> Step:
    type_name = op.take_type()
    op.expect_operands(4)
    sources = op.source(3, "pred"), op.source(1, type_name), op.source(2, type_name)
    return pure_step(choose, sources, [op.result(0, type_name)], by_bit)


@instruction("cvta")
def convert_address(op: Decoder) -> Step:
    sign = -1 if op.take("to") else 1
    space = op.need(*_WINDOWS)
    op.need("u64")
    op.expect_operands(2)
    in_frame = space == "param" and not op.function.is_entry
    shift = np.uint64(sign * _WINDOWS["local" if in_frame else space] % (1 << 64))
    return pure_step(lambda address: address + shift, [op.source(1, "u64")], [op.result(0, "u64")], by_lane)


@instruction("isspacep")
def is_in_space(op: Decoder) -> Step:
    space = op.need("global", "local", "shared", "shared::cta", "shared::cluster")
    result, source = op.result(0, "pred"), op.source(1, "u64")

    def step(cta: Cta, lanes: Lanes) -> None:
        address = source.read(cta, lanes, "an address")
        region = address >> addresses.REGION_BITS
        if space == "global":
            inside = (region != addresses.SHARED_REGION) & (region != addresses.LOCAL_REGION)
        else:
            inside = region == _WINDOWS[space] >> addresses.REGION_BITS
        if space in ("shared", "shared::cta"):
            inside &= address >> addresses.RANK_SHIFT & 0xFF == cta.rank
        result.write(cta, lanes, inside)

    return step


@instruction("mapa")
def map_address(op: Decoder) -> Step:
    op.take("shared::cluster")
    type_name = op.need("u32", "u64")
    dtype = DTYPES[WIDTHS[type_name]]
    others = ~dtype.type(0xFF << addresses.RANK_SHIFT)

    def compute(address: Array, rank: Array) -> Array:
        mapped: Array = address & others | (rank & 0xFF).astype(dtype) << addresses.RANK_SHIFT
        return mapped

    return pure_step(
        compute, [op.source(1, type_name), op.source(2, "u32")], [op.result(0, type_name)], by_lane
    )


@instruction("getctarank")
def rank_of_address(op: Decoder) -> Step:
    op.take("shared::cluster")
    source = op.source(1, op.need("u32", "u64"))

    def compute(address: Array) -> Array:
        return (address >> addresses.RANK_SHIFT & 0xFF).astype(np.uint32)

    return pure_step(compute, [source], [op.result(0, "u32")], by_lane)


@instruction("createpolicy")
def create_policy(op: Decoder) -> Step:
    """Caches are not modelled, so any value will do."""
    op.need("fractional", "range")
    op.take("global")
    while op.match(r"L2::evict_(last|normal|first|unchanged)"):
        pass
    op.need("b64")
    result = op.result(0, "b64")
    return lambda cta, lanes: result.write(cta, lanes, np.zeros(lanes.count, np.uint64))
