"""Asynchronous copies between global and shared memory: by pointers, and by TMA."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ttlit.base.targets import HIP
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.gpu.barriers import send
from ttlit.devices.interpreter.gpu.global_order import lasting_until
from ttlit.devices.interpreter.gpu.operations.common import TOKEN, Token, await_tokens, holds, release
from ttlit.devices.interpreter.gpu.ordering import learn, strand_of
from ttlit.devices.interpreter.gpu.storage import usable
from ttlit.devices.interpreter.operations.descriptors import REDUCTIONS, block_at, described, rows_at
from ttlit.devices.interpreter.operations.pointers import CACHE_HINTS
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Tensor, element_of


@means("ttg.async_copy_global_to_local", ignoring=f"{CACHE_HINTS} isVolatile contiguity")
def _copy(site: Site) -> Compute:
    element = site.operand(1)
    unspecified = element.filled((1,), 0, doubts.MASKED.at(site.line))

    def compute(task: Task, *operands: Any) -> Any:
        (pointers,), (target,), mask, other = site.grouped(operands)
        filler = other[0] if other else unspecified
        value = task.run.memory.load(task, pointers, mask[0] if mask else None, filler, element)
        usable(task, target).write(task, value, event := strand_of(task).copies.issue())
        return Token.of(event)

    return compute


@means("ttg.async_commit_group")
def _commit(site: Site) -> Compute:
    def compute(task: Task, *_: Any) -> Any:
        copies = strand_of(task).copies
        copies.close_group()
        return Token({copies: copies.last})

    return compute


@means("ttg.async_wait")
def _wait(site: Site) -> Compute:
    """AMD goes by the tokens, if there are any. Only for CDNA, and from Triton 3.8, does it count groups."""
    pending, target = site.attribute("num"), site.code.target

    def compute(task: Task, *tokens: Any) -> Any:
        strand = strand_of(task)
        if tokens and target.backend == HIP and (target.has_descriptors or release(task) < (3, 8)):
            await_tokens(task, tokens)
        else:
            learn(strand.known, strand.copies.over_but_for(pending))
        return TOKEN

    return compute


def _coordinates(site: Site, task: Task, at: Sequence[Tensor]) -> list[Any]:
    type_ = site.operation.operands[0].type
    if not type_.is_descriptor:
        raise site.lacks("in im2col mode")
    # Up to Triton 3.6, these operations count the columns of padded fp4 in halves of bytes.
    if site.name.startswith("ttng") and "fp4Padded = true" in type_.text and release(task) <= (3, 6):
        at = [*at[:-1], Tensor(np.array([task.number(at[-1], "an address") // 2]))]
    by_rows = "gather" in site.name or "scatter" in site.name
    return rows_at(task, type_, *at) if by_rows else block_at(task, type_, at)


def _fetched(site: Site, task: Task, descriptor: Any, at: Sequence[Tensor], shape: tuple[int, ...]) -> Tensor:
    coordinates = _coordinates(site, task, at)
    return described(task, descriptor).load(task, coordinates, site.operand()).reshaped(shape)


@means(
    "ttng.async_tma_copy_global_to_local",
    "ttng.async_tma_gather",
    ignoring=f"{CACHE_HINTS} isVolatile multicast",
)
def _tma_load(site: Site) -> Compute:
    """With multicast or without, each CTA gets the bytes of its own part."""

    def compute(task: Task, descriptor: Any, *operands: Any) -> None:
        *at, signalled, target, predicate = operands
        if holds(task, predicate):
            shape = usable(task, target).window.shape
            send(task, _fetched(site, task, descriptor, at, shape), target, signalled)

    return compute


@means("nvws.descriptor_load", "nvws.descriptor_gather", ignoring=f"{CACHE_HINTS} txCount")
def _synchronous_tma_load(site: Site) -> Compute:
    def compute(task: Task, descriptor: Any, *operands: Any) -> None:
        view = usable(task, operands[-1])
        view.write(task, _fetched(site, task, descriptor, operands[:-1], view.window.shape))

    return compute


@means("ttng.async_shared_store")
def _shared_store(site: Site) -> Compute:
    return send


@means("ttng.async_tma_copy_local_to_global", "ttng.async_tma_scatter", "ttng.async_tma_reduce")
def _tma_store(site: Site) -> Compute:
    type_ = site.operation.operands[0].type
    kind = site.choice("kind", REDUCTIONS) if site.name.endswith("reduce") else None

    def compute(task: Task, descriptor: Any, *operands: Any) -> None:
        strand, coordinates = strand_of(task), _coordinates(site, task, operands[:-1])
        value = usable(task, operands[-1]).read(task, strand.stores.issue())
        with lasting_until(task, strand.written.issue()):
            if kind:
                described(task, descriptor).reduce(task, coordinates, value, kind, type_)
            else:
                described(task, descriptor).store(task, coordinates, value, element_of(type_))
        strand.stores.close_group()
        strand.written.close_group()

    return compute


@means("ttng.async_tma_store_wait")
def _tma_store_wait(site: Site) -> Compute:
    pending, only_reads = site.attribute("pendings"), site.attribute("read_only")

    def compute(task: Task) -> None:
        strand = strand_of(task)
        for queue in (strand.stores,) if only_reads else (strand.stores, strand.written):
            learn(strand.known, queue.over_but_for(pending))

    return compute
