"""Waits for TMA stores.

Up to 3.7 a wait covers only the reads of shared memory. From 3.8 that is written `read_only`, and
a wait without it also covers the writes to global memory. The descriptor types, which changed in
the same release, tell which a file means.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ttlit.ir.respell.source import Edit, Source, Span, Unspellable
from ttlit.ir.respell.syntax import VALUE, Fields, mentions

_STORES = r"ttng\.async_tma_(?:copy_local_to_global|scatter|reduce\s+[\w$]+\s*,)"
_LOADS = r"ttng\.async_tma_(?:copy_global_to_local|gather)"
_READS_GLOBAL_MEMORY = r"tt\.(?:load|atomic_\w+)|ttg\.async_copy_global_to_local"


def _waits(source: Source) -> Iterator[Fields]:
    for wait in mentions(source, r"ttng\.async_tma_store_wait\s*\{([^{}]*)\}"):
        yield Fields(source, Span(*wait.span(1)))


def _full_waits(source: Source) -> Iterator[Fields]:
    return (wait for wait in _waits(source) if "read_only" not in wait)


def mark_read_only(source: Source) -> Iterator[Edit]:
    if re.search(r"tensordesc<\s*(?:tensor<|!)", source.original.code):
        for wait in _full_waits(source):
            yield from wait.changed({"read_only": "read_only"})


def unmark_read_only(source: Source) -> Iterator[Edit]:
    for wait in _waits(source):
        yield from wait.changed({"read_only": None})


def shorten_full_waits(source: Source) -> Iterator[Edit]:
    """The shorter wait shows only if the kernel goes on to read global memory, or to signal through it."""
    wait = next(_full_waits(source), None)
    if wait and re.search(r"tensordesc<\s*[\d$]", source.original.code):
        stored, loaded = (
            {use[1] for use in mentions(source, rf"{names}\s*({VALUE})")} for names in (_STORES, _LOADS)
        )
        if stored & loaded or any(
            read.start() > wait.span.end for read in mentions(source, _READS_GLOBAL_MEMORY)
        ):
            raise Unspellable(
                wait.span.start,
                "this Triton can wait only until a TMA store has read shared memory, and the kernel may read "
                "what it stored; add `read_only` if that wait is enough, or use a newer release",
            )
        # The text stays, but the user is told.
        yield Edit(wait.span.start, wait.span.start, "")
