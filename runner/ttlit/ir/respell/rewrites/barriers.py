"""Barriers across a cluster, and the types of mbarriers in a kernel of several CTAs.

Up to 3.6 every CTA has its own copy of a `1xi64` barrier. From 3.7 that is a `2xi64` split over
two CTAs, and the old type means one barrier that both share.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ttlit.ir.respell.encodings import Buffer, buffer_at, buffers, specialize, views
from ttlit.ir.respell.rewrites.clusters import cga_layout
from ttlit.ir.respell.rewrites.simple import replace
from ttlit.ir.respell.source import Edit, Source, Unspellable
from ttlit.ir.respell.syntax import integer, mentions, module_attributes, operations

_ONLY_UP_TO_3_6 = re.compile(r"ttg\.local_barrier|ttg\.memdesc_subview|\b(?:unpacked|CTAsPerCGA)\s*=")
_ONLY_FROM_3_7 = re.compile(
    r"ttg\.barrier\b|ttng\.(?:fence_mbarrier_init|cluster_barrier)|tensordesc<\s*[\d$]|#tt\.cache_policy"
    r"|tensor_memory_encoding<[^>]*CGALayout|\bmulticast\b"
)
_RELAXED = r"\s*\{\s*relaxed\s*=\s*(?:true|false)\s*\}"
join_cluster_barrier = replace(
    rf"ttng\.cluster_arrive({_RELAXED})\s*ttng\.cluster_wait", r"ttng.cluster_barrier\1"
)


def split_cluster_barrier(source: Source) -> Iterator[Edit]:
    for match in mentions(source, rf"ttng\.cluster_barrier({_RELAXED})?"):
        if any(mentions(source, r"ttg\.warp_specialize")):
            raise Unspellable(
                match.start(),
                "this Triton has no cluster barrier that the warps of `ttg.warp_specialize` take part in; "
                "use a newer release",
            )
        relaxed = "true" if "true" in match[0] else "false"
        yield Edit(*match.span(), f"ttng.cluster_arrive {{relaxed = {relaxed}}} ttng.cluster_wait")


def _cta_count(source: Source) -> int:
    module = module_attributes(source) if "ttng.init_barrier" in source.code else None
    count = integer(module.get("ttg.num-ctas")) if module else None
    return count if count and count.bit_count() == 1 else 1


def _operand_types(source: Source, *names: str) -> list[Buffer]:
    found = (buffer_at(source, span) for operation in operations(source, *names) for span in operation.types)
    return [buffer for buffer in found if buffer and buffer.element == "i64"]


def _is_split(barrier: Buffer, ctas: int) -> bool:
    return barrier.shape == (ctas,) and cga_layout(barrier.encoding.fields) == _one_each(ctas)


def _one_each(ctas: int) -> list[list[int]]:
    return [[1 << bit] for bit in range(ctas.bit_length() - 1)]


def _retype(source: Source, barriers: list[Buffer], size: int, bases: list[list[int]]) -> Iterator[Edit]:
    """Gives these types, and the rings that they are slots of, a new last dimension and `CGALayout`."""
    changing = {barrier.identity for barrier in barriers}
    changing |= {
        ring.identity for ring, slot in views(source, "ttg.memdesc_index") if slot.identity in changing
    }
    for buffer in buffers(source):
        if buffer.identity in changing:
            last = re.compile(r"[\d$]+(?=xi64)").search(source.code, *buffer.parts[0])
            yield from [Edit(*last.span(), str(size))] if last else []
    layout = {"CGALayout": f"CGALayout = {bases}"}
    yield from specialize(source, lambda buffer: layout if buffer.identity in changing else {})


def _unsplit_barriers(source: Source) -> list[Buffer]:
    """The barriers of a kernel of several CTAs, unless something shows that it has the newer spelling."""
    barriers = _operand_types(source, "ttng.init_barrier") if _cta_count(source) > 1 else []
    if not barriers or _ONLY_FROM_3_7.search(source.original.code):
        return []
    return barriers if all(barrier.shape == (1,) for barrier in barriers) else []


def split_mbarriers(source: Source) -> Iterator[Edit]:
    barriers, ctas = _unsplit_barriers(source), _cta_count(source)
    if barriers and (
        _ONLY_UP_TO_3_6.search(source.original.code)
        or not all(cga_layout(barrier.encoding.fields) for barrier in barriers)
        # In the newer spelling, a kernel that uses TMA or MMA always has a barrier in each CTA.
        or _operand_types(source, "ttng.barrier_expect", "ttng.tc_gen5_mma", "ttng.tc_gen5_commit")
    ):
        yield from _retype(source, barriers, ctas, _one_each(ctas))


def refuse_mbarriers_of_unknown_age(source: Source) -> Iterable[Edit]:
    """Runs last, when it is known whether the text was written for an older release at all."""
    if source.ancestor and (barriers := _unsplit_barriers(source)):
        ctas = _cta_count(source)
        raise Unspellable(
            barriers[0].parts[0].start,
            "up to Triton 3.6 each CTA has its own copy of this barrier, and from 3.7 they share it; "
            f"for a copy each, write `{ctas}xi64` with `CGALayout = {_one_each(ctas)}`",
        )
    return ()


def repeat_mbarriers(source: Source) -> Iterator[Edit]:
    ctas = _cta_count(source)
    barriers = _operand_types(source, "ttng.init_barrier") if ctas > 1 else []
    own = [barrier for barrier in barriers if _is_split(barrier, ctas)]
    shared = [barrier for barrier in barriers if not _is_split(barrier, ctas)]
    if shared and (own or _ONLY_FROM_3_7.search(source.original.code)):
        raise Unspellable(
            shared[0].parts[0].start,
            "this Triton has no barriers that CTAs share, and would give each a copy; use a newer release",
        )
    if own:
        yield from _retype(source, own, 1, [[0]] * len(_one_each(ctas)))
