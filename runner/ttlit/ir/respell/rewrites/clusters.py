"""How an encoding spreads a tensor over the CTAs of a cluster.

`CGALayout` has one basis for each bit of a CTA's number: the block of the tensor that this bit
moves to, or zeros where both CTAs hold the same data. The older keys give, for each dimension in
`CTAOrder`, first the bits that split it and then those that repeat it.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from ttlit.ir.respell.encodings import Buffer, Changes, Encoding, encodings, specialize, views
from ttlit.ir.respell.source import Edit, Source, Unspellable
from ttlit.ir.respell.syntax import Fields, integer, integers

Bases = list[list[int]]

_SPREAD = ("blocked", "nvidia_mma", "swizzled_shared", "nvmma_shared")
_IN_TENSOR_MEMORY = ("tensor_memory_encoding", "tensor_memory_scales_encoding")
_OLD_KEYS = ("CTAsPerCGA", "CTASplitNum", "CTAOrder")
_ONLY_FROM_3_6 = re.compile(r"\b(?:rank|colStride|CGALayout)\s*=|ttg\.barrier|tensordesc<\s*[\d$]")
_MAX_RANK = 6
_MAX_CTA_BITS = 4


def bases_of(ctas: Sequence[int], splits: Sequence[int], order: Sequence[int]) -> Bases | None:
    """None where the three lists do not describe a cluster."""
    if len(ctas) != len(splits) or sorted(order) != list(range(len(ctas))):
        return None
    if any(size.bit_count() != 1 for size in [*ctas, *splits]) or any(map(int.__lt__, ctas, splits)):
        return None
    return [
        [1 << bit if axis == dimension and 1 << bit < splits[dimension] else 0 for axis in range(len(ctas))]
        for dimension in order
        for bit in range(ctas[dimension].bit_length() - 1)
    ]


def splits_of(bases: Bases) -> list[int]:
    return [2 ** sum(map(bool, column)) for column in zip(*bases, strict=True)]


def old_keys_of(
    bases: Bases, preferred_order: Sequence[int]
) -> tuple[list[int], list[int], list[int]] | None:
    """Values of the older keys that give exactly these bases, if there are any."""
    splits = splits_of(bases)
    repeats = sum(not any(basis) for basis in bases)
    if len(splits) > _MAX_RANK or repeats > _MAX_CTA_BITS:
        return None
    for order in itertools.permutations(preferred_order):
        for repeated in itertools.combinations_with_replacement(order, repeats):
            ctas = [split << repeated.count(axis) for axis, split in enumerate(splits)]
            if bases_of(ctas, splits, order) == bases:
                return ctas, splits, list(order)
    return None


def _own_order(fields: Fields, rank: int) -> list[int]:
    """Several `CTAOrder`s often mean the same, but a transpose must give exactly the transposed one."""
    order = integers(fields.get("order")) or []
    if len(order) == rank:
        return order
    return list(range(rank)) if fields.get("transposed") == "true" else list(reversed(range(rank)))


def _old_keys(values: tuple[list[int], list[int], list[int]]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in zip(_OLD_KEYS, values, strict=True))


def cga_layout(fields: Fields) -> Bases | None:
    """None where there is none, or where it is not a list of equally long lists of numbers."""
    text = fields.get("CGALayout") or ""
    if not re.fullmatch(r"\[\s*(\[[^][]*\]\s*(,\s*\[[^][]*\]\s*)*)?\]", text):
        return None
    rows = [integers(row) for row in re.findall(r"\[[^][]*\]", text[1:-1])]
    bases = [row for row in rows if row]
    return bases if len(bases) == len(rows) and len(set(map(len, bases))) <= 1 else None


def cta_keys_to_cga_layout(source: Source) -> Iterator[Edit]:
    for encoding in encodings(source, *_SPREAD):
        if not any(key in encoding.fields for key in _OLD_KEYS):
            continue
        ctas, splits, order = (integers(encoding.fields.get(key)) or [] for key in _OLD_KEYS)
        bases = bases_of(ctas, splits, order) if ctas else None
        if bases is None:
            # Left alone, they would be ignored in an MMA encoding.
            raise Unspellable(
                encoding.span.start, f"give {', '.join(_OLD_KEYS)} together, as lists of numbers"
            )
        layout = f"CGALayout = {bases}" if bases else None
        yield from encoding.fields.changed({**dict.fromkeys(_OLD_KEYS), "CTAsPerCGA": layout})


def cga_layout_to_cta_keys(source: Source) -> Iterator[Edit]:
    for encoding in encodings(source, *_SPREAD):
        if "CGALayout" not in encoding.fields:
            continue
        bases = cga_layout(encoding.fields)
        if bases == []:
            yield from encoding.fields.changed({"CGALayout": None})
        elif bases and (values := old_keys_of(bases, _own_order(encoding.fields, len(bases[0])))):
            yield from encoding.fields.changed({"CGALayout": _old_keys(values)})
        else:
            raise _no_older_spelling(encoding, "CTAsPerCGA, CTASplitNum and CTAOrder")


def _tensor_memory_bases(encoding: Encoding, rows: int, columns: int) -> Bases | None:
    # The two CTAs of a pair split the rows, so in that mode rows take the first bits.
    order = [0, 1] if encoding.fields.get("twoCTAs") == "true" else [1, 0]
    return bases_of([rows, columns], [rows, columns], order)


def splits_to_cga_layout(source: Source) -> Iterator[Edit]:
    for encoding in encodings(source, *_IN_TENSOR_MEMORY):
        keys = [key for key in ("CTASplitM", "CTASplitN") if key in encoding.fields]
        rows, columns = (integer(encoding.fields.get(key) or "1") for key in ("CTASplitM", "CTASplitN"))
        if keys and rows and columns and (bases := _tensor_memory_bases(encoding, rows, columns)) is not None:
            layout = f"CGALayout = {bases}" if bases else None
            yield from encoding.fields.changed({**dict.fromkeys(keys), keys[0]: layout})


def cga_layout_to_splits(source: Source) -> Iterator[Edit]:
    for encoding in encodings(source, *_IN_TENSOR_MEMORY):
        bases = cga_layout(encoding.fields)
        if bases is None or any(len(basis) != 2 for basis in bases):
            continue
        rows, columns = splits_of(bases) or (1, 1)
        if _tensor_memory_bases(encoding, rows, columns) != bases:
            raise _no_older_spelling(encoding, "CTASplitM and CTASplitN")
        keys = [f"CTASplit{axis} = {split}" for axis, split in (("M", rows), ("N", columns)) if split > 1]
        yield from encoding.fields.changed({"CGALayout": ", ".join(keys) or None})


def _no_older_spelling(encoding: Encoding, keys: str) -> Unspellable:
    return Unspellable(
        encoding.span.start,
        f"this Triton has only {keys} here, which cannot express this `CGALayout`; use a newer release",
    )


def add_rank(source: Source) -> Iterator[Edit]:
    """The rank of an `nvmma_shared` encoding was not printed. Now it is 2 unless it is given."""
    if "nvmma_shared" not in source.code or _ONLY_FROM_3_6.search(source.original.code):
        return
    rings = {whole.identity for whole, _ in views(source, "ttg.memdesc_index")}

    def rank_for(buffer: Buffer) -> Changes:
        if buffer.encoding.kind != "nvmma_shared" or cga_layout(buffer.encoding.fields):
            return {}
        rank = len(buffer.shape) - (buffer.identity in rings)
        return {} if rank == 2 else {"rank": f"rank = {rank}"}

    yield from specialize(source, rank_for)


def rank_to_cta_keys(source: Source) -> Iterator[Edit]:
    for encoding in encodings(source, "nvmma_shared"):
        rank = integer(encoding.fields.get("rank"))
        if rank == 2 or (rank and cga_layout(encoding.fields)):
            yield from encoding.fields.changed({"rank": None})
        elif rank and 0 < rank <= _MAX_RANK:
            one_cta = ([1] * rank, [1] * rank, list(reversed(range(rank))))
            yield from encoding.fields.changed({"rank": _old_keys(one_cta), "CGALayout": None})


def repeat_rank(source: Source) -> Iterator[Edit]:
    """These releases do not take the rank from `CGALayout`, and so cannot parse what they print."""
    for encoding in encodings(source, "nvmma_shared"):
        bases = cga_layout(encoding.fields)
        if bases and len(bases[0]) != 2 and "rank" not in encoding.fields:
            yield from encoding.fields.changed({"rank": f"rank = {len(bases[0])}"})


def untranspose_vectors(source: Source) -> Iterator[Edit]:
    """One dimension has no transpose, so the flag meant nothing. Now TMA refuses it."""
    for encoding in encodings(source, "nvmma_shared"):
        if encoding.fields.get("rank") == "1" and encoding.fields.get("transposed") == "true":
            yield Edit(*encoding.fields.values["transposed"], "false")
