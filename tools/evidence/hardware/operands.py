"""Operand bits that go where arithmetic goes wrong: every pair of edge values, then awkward random ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.evidence.hardware.probe import random_bits

Bits = NDArray[Any]
EDGES = 32
# The exponent and mantissa bits of each float type.
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}


def _integer_edges(width: int) -> list[int]:
    top = 1 << (width - 1)
    small = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65, 127, 128, 255, 256, -1, -2, -128, -129]
    half = 1 << (width // 2)
    large = [top, top - 1, top + 1, half, half - 1, -half, half // 2, 0x800000, 0x5555555555555555, top // 2]
    return [value % (1 << width) for value in small + large]


def _float_edges(exponent_bits: int, mantissa_bits: int) -> list[int]:
    unit = 1 << mantissa_bits  # the smallest normal value, and the step that doubles one
    one = ((1 << (exponent_bits - 1)) - 1) * unit
    sign, infinity = unit << exponent_bits, ((1 << exponent_bits) - 1) * unit
    both_signs = [0, 1, unit - 1, unit, one, one - unit, one + unit + unit // 4, infinity - 1, infinity]
    positive = [unit + 1, 2 * unit - 1, one + 1, one - 1, one - 2, one + unit // 2, one + unit]
    half_ulp_of_one = one - (mantissa_bits + 1) * unit
    nans = [infinity + unit // 2, sign + infinity + unit // 2 + unit // 8, infinity + 1, sign - 1]
    others = [half_ulp_of_one, sign + half_ulp_of_one, infinity - unit]
    return both_signs + [sign + value for value in both_signs] + positive + others + nans


def _near_ties(bits: Bits, width: int, seed: str) -> Bits:
    """Clear some low bits in most lanes and step by one, so that roundings meet ties and their neighbours."""
    cleared, step, keep = random_bits(seed, 3 * bits.size).astype(np.uint64).reshape(3, -1)
    cleared %= width + 1
    return np.where(
        keep % 3 == 0,
        bits,
        (bits >> cleared << cleared) + np.array([0, 0, 1, -1]).astype(np.uint64)[step % 4],
    )


def _random_integers(width: int, count: int, seed: str) -> Bits:
    bits, shift, choice = random_bits(seed, 3 * count, np.uint64).reshape(3, -1)
    bits = _near_ties(bits >> (64 - width) >> (shift % width) * (choice % 3 != 0), width // 2, f"{seed} ties")
    return np.where(choice % 4 == 0, -bits, np.where(choice % 7 == 1, bits % 70, bits))


def _random_floats(exponent_bits: int, mantissa_bits: int, count: int, seed: str) -> Bits:
    mantissa, exponent, choice = random_bits(seed, 3 * count, np.uint64).reshape(3, -1)
    bias, exponents = (1 << (exponent_bits - 1)) - 1, 1 << exponent_bits
    # The ranges of the narrower floats and of the integers, the subnormals of f32, and everything.
    ranges = np.array(
        [(-2, 2), (-2, 2), (-11, 10), (-26, 17), (0, 65), (-151, -124), (-bias, 3 - bias), (-bias, bias)]
    )
    low, high = ranges[choice % len(ranges)].T
    biased = (bias + low + (exponent >> 1).astype(np.int64) % (high - low + 1)) % exponents
    mantissa = _near_ties(mantissa, mantissa_bits, f"{seed} ties") % (1 << mantissa_bits)
    bits: Bits = (choice >> 63 << exponent_bits | biased.astype(np.uint64)) << mantissa_bits | mantissa
    return bits


def _operand(type_name: str, position: int, edge_lanes: int, count: int, seed: str) -> Bits:
    if type_name == "pred":
        return random_bits(seed, count) < 128
    element, _, packed = type_name.partition("x")
    width = max(int(element.lstrip("bsuf")), 16)  # as LLVM does, bytes live in wider registers
    if packed:
        low = _operand(element, position, edge_lanes, count, seed).astype(f"u{width // 4}")
        pairs: Bits = np.roll(low, count // 3) << width | low
        return pairs
    if element in FLOATS:
        edges, bits = _float_edges(*FLOATS[element]), _random_floats(*FLOATS[element], count, seed)
    else:
        edges, bits = _integer_edges(width), _random_integers(width, count, seed)
    lane = np.arange(edge_lanes)
    index = (lane, lane // EDGES)[position] if position < 2 else random_bits(f"{seed} edges", edge_lanes)
    bits[:edge_lanes] = np.array(edges, np.uint64)[index % EDGES]
    return bits.astype(f"u{width // 8}")


def operands(types: Sequence[str], count: int, seed: str) -> list[Bits]:
    """`count` lanes of raw bits for each PTX type."""
    edge_lanes = min(count, EDGES ** min(len(types), 2))
    return [_operand(name, index, edge_lanes, count, f"{seed} {index}") for index, name in enumerate(types)]
