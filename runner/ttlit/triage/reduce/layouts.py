"""Keeps TTGIR's layouts valid as shapes and warps shrink.

Blocked, linear and swizzled layouts hold any shape. Those of tensor cores and TMA have a tile of their own.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ttlit.ir.model import Module
from ttlit.ir.types import Record, Type
from ttlit.triage.reduce.retyping import retyped, values_in

WARPGROUP = 4

_TILED = re.compile(r"#(?:ttg\.nvmma_shared|ttg\.nvidia_mma|ttng\.tensor_memory_encoding)<[^<>]*>")
_OVER_WARPS = re.compile(r"#ttg\.(?:blocked|nvidia_mma|linear)<[^<>]*>")
_FOR_ANY_SHAPE = (
    "ttg.blocked",
    "ttg.linear",
    "ttg.swizzled_shared",
    "ttg.slice",
    "ttg.dot_op",
    "ttg.nvidia_mma",
)
_LEAST_SWIZZLE, _SWIZZLED_ROWS = 32, 8


def _bytes_each(layout: Record) -> int:
    return max(int(layout.fields["elementBitWidth"]) // 8, 1) * (2 if layout.fields.get("fp4Padded") else 1)


def _across_and_along(type_: Type, layout: Record) -> tuple[int, int]:
    """Of a tile in an `nvmma_shared` layout: its rows, and the length of each."""
    rows, columns = (1, *type_.shape)[-2:]
    return (columns, rows) if layout.fields.get("transposed") else (rows, columns)


def limits(type_: Type) -> Iterator[tuple[int, int]]:
    """A side, and the shortest that the type's layout can be fitted to there."""
    layout = type_.layout
    if not layout or layout.name in _FOR_ANY_SHAPE or "#gluon" in type_.text:
        return
    if layout.name == "ttg.nvmma_shared":
        rows, length = _across_and_along(type_, layout)
        swizzled = layout.fields["swizzlingByteWidth"]
        yield from (
            (rows, _SWIZZLED_ROWS),
            (length, (_LEAST_SWIZZLE if swizzled else 16) // _bytes_each(layout)),
        )
    elif layout.name == "ttng.tensor_memory_encoding":
        yield from ((type_.shape[-2], layout.fields["blockM"]), (type_.shape[-1], 16))
    elif layout.name != "ttg.shared_memory":  # which stands where a layout would in a type that has none
        yield from ((side, side) for side in type_.shape)


def fitted(before: Module, after: Module) -> Module:
    """`after` has the smaller shapes. A layout whose tile no longer fits gets a smaller one everywhere."""
    tiles: dict[str, int] = {}
    results = {value.id for op in after.body() if op.name == "ttng.warp_group_dot" for value in op.results}
    for old, new in zip(values_in(before), values_in(after), strict=True):
        layout, found = new.type.layout, _TILED.search(new.type.text)
        if not layout or not found or old.type.shape == new.type.shape:
            continue
        if layout.name == "ttg.nvmma_shared":
            most = _across_and_along(new.type, layout)[1] * _bytes_each(layout)
        elif layout.name == "ttng.tensor_memory_encoding" or (
            layout.name == "ttg.nvidia_mma" and new.id in results
        ):
            most = new.type.shape[-1]
        else:
            continue
        tiles[found[0]] = min(most, tiles.get(found[0], most))

    def smaller(found: re.Match[str]) -> str:
        width = r"(swizzlingByteWidth = |blockN = |instrShape = \[\d+, )(\d+)"
        most = tiles.get(found[0], math.inf)
        return re.sub(width, lambda field: f"{field[1]}{min(int(field[2]), most)}", found[0])

    return retyped(after, partial(_TILED.sub, smaller)) if tiles else after


def needs_warpgroups(module: Module) -> bool:
    return any(
        op.name.startswith(("ttng.warp_group", "ttng.tmem", "ttg.warp_specialize"))
        or "tt.warp_specialize" in op.attributes
        for op in module.body()
    )


def with_half_the_warps(end: int, module: Module) -> Module:
    """In each layout over all the warps, the first (0) or last (-1) dimension that can gives up half."""
    count = module.root.attribute("ttg.num-warps")
    root = retyped(module, partial(_OVER_WARPS.sub, lambda found: _halved(found[0], count, end))).root
    return Module(replace(root, attributes={**root.attributes, "ttg.num-warps": f"{count // 2} : i32"}))


def _halved(layout: str, count: int, end: int) -> str:
    def listed(field: str) -> tuple[str, list[list[int]]]:
        found = re.search(rf"\b{field} = (\[(?:[\d, ]|\[[\d, ]*\])*\])", layout)
        assert found
        return found[0], ast.literal_eval(found[1])

    if layout.startswith("#ttg.linear"):  # what the lost warps held goes into the registers of the others
        (warp_text, warps), (register_text, registers) = listed("warp"), listed("register")
        if 2 ** len(warps) != count:
            return layout
        registers += [basis for basis in [warps.pop()] if any(basis)]
        return layout.replace(warp_text, f"warp = {warps}").replace(register_text, f"register = {registers}")
    found = re.search(r"warpsPerCTA = \[([\d, ]+)\]", layout)
    assert found
    counts = [int(number) for number in found[1].split(",")]
    if math.prod(counts) != count:  # a partition's
        return layout
    fewest_rows = WARPGROUP if "versionMajor = 3" in layout else 1
    axes = [axis for axis, each in enumerate(counts) if each > (1 if axis else fewest_rows)]
    for axis in axes[end:][:1]:
        counts[axis] //= 2
    return layout.replace(found[0], f"warpsPerCTA = {counts}")
