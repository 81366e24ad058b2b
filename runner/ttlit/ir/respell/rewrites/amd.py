"""AMD's spellings: the types of buffer operations, the masks of scheduling hints, and WMMA's warps."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ttlit.ir.respell.encodings import encodings, resolved
from ttlit.ir.respell.source import Edit, Source, Span, Unspellable
from ttlit.ir.respell.syntax import Fields, inside, integers, mentions, operations

_BUFFER_OPERATIONS = tuple(f"amdg.buffer_{verb}" for verb in ("load", "store", "atomic_rmw", "atomic_cas"))
_TENSOR = re.compile(r"tensor<\s*(?:[\d$]+x)*([^,>]+)")
_SCHEDULING = r"rocdl\.sched\.(?:group\.)?barrier\s+"
# From the lowest bit of a mask.
_CLASSES = """
    non_mem_non_sideeffect valu salu mfma_wmma all_vmem vmem_read vmem_write all_ds ds_read ds_write
    transcendental ldsdma""".split()  # noqa: SIM905


def add_base_types(source: Source) -> Iterator[Edit]:
    for operation in operations(source, *_BUFFER_OPERATIONS):
        if len(types := operation.types) == 1 and (
            tensor := _TENSOR.match(source.code, resolved(source, types[0]).start)
        ):
            element = source.spelling(Span(*tensor.span(1)))
            yield Edit(types[0].start, types[0].start, f"!tt.ptr<{element}> -> ")
    for operation in operations(source, "amdg.buffer_load_to_local"):
        if (types := operation.types) and source.code[types[0].start] == "<":
            yield Edit(types[0].start, types[0].start, "!tt.ptr")


def drop_base_types(source: Source) -> Iterator[Edit]:
    for operation in operations(source, *_BUFFER_OPERATIONS):
        if not operation.is_generic and len(types := operation.types) == 2:
            yield Edit(types[0].start, types[1].start, "")


def name_masks(source: Source) -> Iterator[Edit]:
    for found in mentions(source, rf"{_SCHEDULING}(\d{{1,4}})"):
        if (mask := int(found[1])) < 1 << len(_CLASSES):
            names = [name for bit, name in enumerate(_CLASSES) if mask >> bit & 1]
            yield Edit(*found.span(1), "|".join(names) or "none")


def number_masks(source: Source) -> Iterator[Edit]:
    for found in mentions(source, rf"{_SCHEDULING}([a-z_]+(?:\s*\|\s*[a-z_]+)*)"):
        if (names := set(re.findall(r"\w+", found[1])) - {"none"}) <= set(_CLASSES):
            yield Edit(*found.span(1), str(sum(1 << _CLASSES.index(name) for name in names)))


def _cta_layout(warps: Sequence[int], tiles: Sequence[int]) -> str:
    """Along each axis, from the last, a warp's own tiles come first."""
    registers, others = [], []
    for axis in reversed(range(len(warps))):
        steps = [
            [(other == axis) << bit for other in range(len(warps))]
            for bit in range((warps[axis] * tiles[axis]).bit_length() - 1)
        ]
        registers += steps[: tiles[axis].bit_length() - 1]
        others += steps[tiles[axis].bit_length() - 1 :]
    return f"{{register = {registers}, warp = {others}}}" if registers else f"{{warp = {others}}}"


def warps_to_bases(source: Source) -> Iterator[Edit]:
    for encoding in encodings(source, "amd_wmma"):
        if warps := integers(encoding.fields.get("warpsPerCTA")):
            tiles = integers(encoding.fields.get("tilesPerWarp")) or [1] * len(warps)
            if len(tiles) == len(warps):
                layout = f"ctaLayout = {_cta_layout(warps, tiles)}"
                yield from encoding.fields.changed({"warpsPerCTA": layout, "tilesPerWarp": None})


def complete_layouts(source: Source) -> Iterator[Edit]:
    """Triton's printer leaves out what its parser needs: a rank other than 2, and a lone warp's bases."""
    for fields in (encoding.fields for encoding in encodings(source, "amd_wmma")):
        if body := "ctaLayout" in fields and inside(source, fields.values["ctaLayout"].start):
            if "warp" not in (bases := Fields(source, body)):
                yield from bases.changed({"warp": "warp = []"})
            if (rank := _rank(source.code_at(body))) != 2 and "rank" not in fields:
                yield from fields.changed({"rank": f"rank = {rank}"})


def _rank(layout: str) -> int:
    first = re.search(r"\[[\d,\s]+\]", layout)
    return len(integers(first[0]) or ()) if first else 2


def _counts(layout: str, key: str, rank: int) -> list[int]:
    listed = re.search(rf"{key}=\[((?:\[[\d,]*\],?)*)\]", layout)
    bases = [integers(basis) or [] for basis in re.findall(r"\[[\d,]*\]", listed[1] if listed else "")]
    return [1 << sum(any(basis[axis : axis + 1]) for basis in bases) for axis in range(rank)]


def bases_to_warps(source: Source) -> Iterator[Edit]:
    for encoding in encodings(source, "amd_wmma"):
        if layout := "".join((encoding.fields.get("ctaLayout") or "").split()).replace("register=[],", ""):
            warps, tiles = (_counts(layout, key, _rank(layout)) for key in ("warp", "register"))
            meant = _cta_layout(warps, tiles).replace(" ", "")
            if layout not in (meant, re.sub(r",?warp=\[\]", "", meant)):
                raise Unspellable(
                    encoding.span.start,
                    "this Triton would silently ignore `ctaLayout`, and `warpsPerCTA` cannot say this one; "
                    "use a release that has it (in a suite, with a REQUIRES line)",
                )
            keys = f"warpsPerCTA = {warps}" + (f", tilesPerWarp = {tiles}" if max(tiles) > 1 else "")
            yield from encoding.fields.changed({"ctaLayout": keys, "rank": None})
