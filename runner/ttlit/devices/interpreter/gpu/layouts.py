"""Where the encoding of a memdesc puts each element. It matters wherever two types share memory."""

from __future__ import annotations

import ast
import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ttlit.devices.interpreter.memory import Index
from ttlit.devices.interpreter.values import element_of
from ttlit.ir.types import Type

TENSOR_MEMORY_ROWS = 128
_LONGEST_BOX = 256


@dataclass(frozen=True, eq=False)
class Placement:
    """A bank is one CTA's shared memory, or one row of its tensor memory. Offsets count bytes along it."""

    banks: Index
    offsets: Index
    size: int  # of each bank's part
    copies: tuple[int, ...] = (0,)  # each element is also so many banks further on
    is_known: bool = True  # else the elements are merely kept apart


# Is given an encoding's fields, one CTA's coordinates and shape, and the size of an element.
_Rule = Callable[[Mapping[str, Any], Sequence[Index], Sequence[int], int], Placement]


def is_in_tensor_memory(type_: Type) -> bool:
    return "#ttng.tensor_memory" in type_.text


def _raveled(coordinates: Sequence[Any], shape: Sequence[int], fastest_first: Sequence[int]) -> Index:
    position: Any = 0
    for axis in reversed(fastest_first):
        position = position * shape[axis] + coordinates[axis]
    return np.asarray(position)


def _in_one_bank(offsets: Index, size: int) -> Placement:
    return Placement(np.zeros_like(offsets), offsets, size)


def _swizzled(
    fields: Mapping[str, Any], at: Sequence[Index], shape: Sequence[int], size: int, *, rotates: bool = False
) -> Placement:
    order, at = fields["order"], list(at)
    if len(order) > 1:
        phase = at[order[1]] // fields["perPhase"] % fields["maxPhase"]
        if rotates:
            phase = phase ^ at[order[1]] // fields["perPhase"] // fields["maxPhase"] % fields["maxPhase"]
        at[order[0]] = at[order[0]] ^ phase * fields["vec"] % shape[order[0]]
    return _in_one_bank(_raveled(at, shape, order) * size, math.prod(shape) * size)


def _nvmma(fields: Mapping[str, Any], at: Sequence[Index], shape: Sequence[int], size: int) -> Placement:
    """Boxes, as TMA writes them, with the 16-byte pieces of each 128 bytes swizzled."""
    width, axes = fields["swizzlingByteWidth"], list(range(len(shape)))
    inner_first = [0, *axes[:0:-1]] if fields["transposed"] else axes[::-1]
    spread = 2 if fields.get("fp4Padded") and width else 1
    box = [min(extent, _LONGEST_BOX) for extent in shape]
    if width:
        box[inner_first[0]] = min(width // size // spread, shape[inner_first[0]])
    counts = [extent // step for extent, step in zip(shape, box, strict=True)]
    which = _raveled([each // step for each, step in zip(at, box, strict=True)], counts, axes)
    within = _raveled([each % step for each, step in zip(at, box, strict=True)], box, inner_first)
    offsets = (which * math.prod(box) + within) * size
    offsets = offsets // 8 * 8 * spread + offsets % 8
    if width:
        offsets ^= (offsets >> 7) % (width // 16) << 4
    return _in_one_bank(offsets, math.prod(shape) * size * spread)


def _tensor_memory(
    fields: Mapping[str, Any], at: Sequence[Index], shape: Sequence[int], size: int
) -> Placement:
    (m, n), height, width = at, fields["blockM"], min(fields["blockN"], shape[1])
    block, rows, columns = m // height + max(shape[0] // height, 1) * (n // width), m % height, n % width
    if height == 64 and fields.get("twoCTAs"):  # the right half of a block is below its left half
        width //= 2
        rows, columns = rows + 64 * (columns // width), columns % width
    elif height == 64:  # two blocks take turns, 16 rows at a time
        rows, block = rows % 16 + rows // 16 * 32 + block % 2 * 16, block // 2
    step = size * fields.get("colStride", 4 // size if fields.get("unpacked") else 1)
    step *= 2 if fields.get("fp4Padded") else 1
    offsets = (block * width + columns) * step
    return Placement(rows, offsets, -(-(int(offsets.max()) + step) // 4) * 4)


def _scales(fields: Mapping[str, Any], at: Sequence[Index], shape: Sequence[int], size: int) -> Placement:
    """Blocks of up to 128 by 4, each folded into 32 rows, which every warp has a copy of."""
    (m, k), counts = at, (-(-shape[0] // 128), -(-shape[1] // 4))
    order = (1, 0) if fields.get("blockRepOrder") == "kThenMn" else (0, 1)
    width = 8 if shape[0] <= 64 else 16
    offsets = _raveled((m // 128, k // 4), counts, order) * width + m % 128 // 32 * 4 + k % 4
    return Placement(m % 32, offsets, math.prod(counts) * width, (0, 32, 64, 96))


_RULES: dict[str, _Rule] = {
    "ttg.swizzled_shared": _swizzled,
    "ttg.amd_rotating_shared": functools.partial(_swizzled, rotates=True),
    "ttg.nvmma_shared": _nvmma,
    "ttng.tensor_memory_encoding": _tensor_memory,
    "ttng.tensor_memory_scales_encoding": _scales,
}


def _listed(type_: Type, key: str) -> Any:
    found = re.search(rf"\b{key} = (\[(?:[^][]|\[[^][]*\])*\])", type_.text)
    return ast.literal_eval(found[1]) if found else None


def cluster_bases(type_: Type) -> list[list[int]]:
    """For each bit of a CTA's number, the part of the buffer that it moves to. Zeros make a copy."""
    if (bases := _listed(type_, "CGALayout") or _listed(type_, "block")) is not None:
        return list(bases)
    fields = type_.layout.fields if type_.layout else {}
    splits = fields.get("CTASplitNum", (fields.get("CTASplitM", 1), fields.get("CTASplitN", 1)))
    order = fields.get("CTAOrder", (0, 1) if fields.get("twoCTAs") else (1, 0))
    return [
        [(1 << bit) % splits[axis] * (axis == other) for other in range(len(splits))]
        for axis in order
        for bit in range(fields.get("CTAsPerCGA", splits)[axis].bit_length() - 1)
    ]


def copying_bits(type_: Type) -> int:
    """The bits in which the numbers of CTAs differ that hold the same part."""
    return sum(1 << bit for bit, basis in enumerate(cluster_bases(type_)) if not any(basis))


def _by_rule(type_: Type, rule: _Rule, fields: Mapping[str, Any]) -> Placement:
    bases = cluster_bases(type_)
    rank = (
        len(bases[0])
        if bases
        else len(fields.get("order", fields.get("CTAOrder", ()))) or fields.get("rank", 2)
    )
    whole = type_.shape[-rank:]
    parts = [2 ** sum(bool(basis[axis]) for basis in bases) for axis in range(len(whole))]
    shape = [max(extent // count, 1) for extent, count in zip(whole, parts, strict=True)]
    at, height = np.indices(whole), TENSOR_MEMORY_ROWS if is_in_tensor_memory(type_) else 1
    tile = rule(
        fields, [each % extent for each, extent in zip(at, shape, strict=True)], shape, element_of(type_).size
    )
    banks, copies = tile.banks, tile.copies
    for bit, basis in enumerate(bases):
        moves = sum(each // extent & step for each, extent, step in zip(at, shape, basis, strict=True)) != 0
        banks = banks + moves * (height << bit)
        copies += () if np.any(moves) else tuple(copy + (height << bit) for copy in copies)
    return Placement(banks, tile.offsets, tile.size, copies)


def _by_bases(type_: Type) -> Placement:
    """Of `shared_linear` and `padded_shared`, which list where each bit of an offset leads."""
    steps, bases, size = _listed(type_, "offset"), _listed(type_, "block") or [], element_of(type_).size
    if steps is None:
        order, shape = _listed(type_, "order"), _listed(type_, "shape")
        unit = np.eye(len(shape), dtype=np.int64)
        steps = [unit[axis] << bit for axis in order for bit in range(shape[axis].bit_length() - 1)]
    whole = type_.shape[-len([*steps, *bases, type_.shape][0]) :]
    reached = np.zeros((1, len(whole)), np.int64)
    for step in (*steps, *bases):
        reached = np.concatenate([reached, reached ^ step])
    numbers = np.full(whole, len(reached))
    np.minimum.at(numbers, tuple(reached.T), np.arange(len(reached)))
    banks, offsets = np.divmod(numbers, count := 1 << len(steps))
    paddings = [(int(a), int(b)) for a, b in re.findall(r"(\d+):\+(\d+)", type_.text)]
    copying = copying_bits(type_)
    return Placement(
        banks,
        (offsets + sum(offsets // every * extra for every, extra in paddings)) * size,
        (count + sum(count // every * extra for every, extra in paddings)) * size,
        tuple(cta for cta in range(copying + 1) if not cta & ~copying),
    )


@functools.lru_cache(maxsize=256)
def placement(type_: Type) -> Placement:
    """Of a memdesc that is no subview. Dimensions before those of its encoding count whole buffers."""
    name = re.search(r"#([\w.]+)<", type_.text)
    if name and name[1] in _RULES and type_.layout:
        tile = _by_rule(type_, _RULES[name[1]], type_.layout.fields)
    elif name and name[1] in ("ttg.shared_linear", "ttg.padded_shared"):
        tile = _by_bases(type_)
    else:
        offsets = np.arange(math.prod(type_.shape)).reshape(type_.shape) * element_of(type_).size
        return Placement(
            np.zeros_like(offsets), offsets, offsets.size * element_of(type_).size, is_known=False
        )
    outer = type_.shape[: len(type_.shape) - tile.offsets.ndim]
    starts = np.arange(math.prod(outer)).reshape(outer + (1,) * tile.offsets.ndim) * tile.size
    return Placement(
        np.broadcast_to(tile.banks, type_.shape), starts + tile.offsets, starts.size * tile.size, tile.copies
    )
