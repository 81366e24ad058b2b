"""Channels between partitions, before they become barriers: arefs, and the tokens of Hopper's pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ttlit.devices.interpreter.gpu.barriers import Barrier
from ttlit.devices.interpreter.gpu.operations.views import slot
from ttlit.devices.interpreter.gpu.ordering import strand_of
from ttlit.devices.interpreter.gpu.storage import usable
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Steps, Task
from ttlit.devices.interpreter.values import Tensor
from ttlit.ir.model import Operation, Value

_QUEUES = {"tc5mma": "tensor_core", "tmem_copy": "tensor_core", "cp_async": "copies", "wgmma": "dots"}
_SIGNALLED = {"nvws.aref.put.exit": "full", "nvws.producer_commit": "full"}
_SIGNALLED |= {"nvws.aref.get.exit": "empty", "nvws.consumer_release": "empty"}


class _Channel:
    """A ring of stages. Each is full once all producers have left it, and empty once all consumers have."""

    def __init__(
        self, site: Site, depth: int, buffers: Sequence[Any], owners: Mapping[Operation, Hashable]
    ) -> None:
        made = site.operation.results[0]
        name = f"`%{made.name}`" if made.name else f"the channel of line {site.line or '?'}"
        self.depth, self.buffers = depth, buffers
        self._owners = owners
        self._entries: dict[str, Counter[Hashable]] = {"full": Counter(), "empty": Counter()}
        leavers = {(_SIGNALLED.get(user.name), owner) for user, owner in owners.items() if owner is not None}
        counts = Counter(state for state, _ in leavers)
        self._barriers = {
            (state, stage): Barrier(
                f"the `{state}` of stage {stage} of {name}", (made, state, stage), counts[state] or 1
            )
            for state in self._entries
            for stage in range(depth)
        }

    def next_turn(self, entering: Operation, state: str) -> tuple[int, int]:
        """The lap and the stage. Each partition goes round on its own, and what is in none moves them all."""
        entries, owner = self._entries[state], self._owners.get(entering)
        turn = max(entries.values(), default=0) if owner is None else max(entries[owner], entries[None])
        entries[owner] = turn + 1
        return divmod(turn, self.depth)

    def barrier(self, task: Task, state: str, stage: int) -> Barrier:
        if not 0 <= stage < self.depth:
            raise task.undefined(f"stage {stage} is used of a channel that has {self.depth}")
        return self._barriers[state, stage]

    def views(self, task: Task, stage: int, results: Sequence[Value]) -> list[Any]:
        """A buffer that has no stages, as scales have none, is used whole."""
        rings = [usable(task, each) for each in self.buffers]
        pairs = zip(rings, results, strict=False)
        return [
            ring if ring.window.shape == made.type.shape else slot(task, ring, stage) for ring, made in pairs
        ]


@dataclass(frozen=True)
class _Entered:
    stage: int


def _users(holder: Operation, channel: set[Value], owner: Hashable) -> Iterator[tuple[Operation, Hashable]]:
    """Each operation on the channel, and its partition: by its region, or else by its mark."""
    for number, region in enumerate(holder.regions):
        is_partition = holder.name in ("nvws.warp_group", "ttg.warp_specialize.partitions")
        inner = number + (holder.name != "nvws.warp_group") if is_partition else owner
        for operation in (each for block in region for each in block.operations):
            if operation.name == "ttg.warp_specialize":
                partitions = operation.regions[1][0].operations[0]
                for block in (each[0] for each in partitions.regions):
                    pairs = zip(operation.operands or partitions.operands, block.arguments, strict=True)
                    channel.update(argument for given, argument in pairs if given in channel)
            elif operation.operands and operation.operands[0] in channel:
                yield operation, _mark(operation) if inner is None else inner
            yield from _users(operation, channel, inner)


def _mark(operation: Operation) -> Hashable:
    mark: Hashable = operation.attribute("ttg.partition", operation.attribute("async_task_id"))
    return mark


def _owners(site: Site) -> dict[Operation, Hashable]:
    return dict(_users(site.code.module.root, {site.operation.results[0]}, None))


@means("nvws.aref.create")
def _create(site: Site) -> Compute:
    owners, first = _owners(site), site.operation.operands[0].type
    depth = 1 if "tensor_memory_scales_encoding" in first.text else first.shape[0]
    return lambda task, *buffers: _Channel(site, depth, buffers, owners)


@means("nvws.aref.put.enter", "nvws.aref.get.enter")
def _enter(site: Site) -> Compute:
    state = "empty" if ".put." in site.name else "full"

    def compute(task: Task, channel: _Channel, *given: Tensor) -> Steps:
        """Until a pass gives it a stage and a phase, it takes the next. The ring starts empty."""
        lap, stage = channel.next_turn(site.operation, state)
        stage, parity = [task.number(each, "a stage") for each in given] or (stage, lap + (state == "empty"))
        yield from channel.barrier(task, state, stage).wait(task, parity)
        return [*channel.views(task, stage, site.operation.results[:-1]), _Entered(stage)]

    return compute


def _stage(task: Task, token: Any, given: Sequence[Tensor]) -> int:
    if given:
        return task.number(given[0], "a stage")
    if not isinstance(token, _Entered):
        raise task.undefined("the token is not from entering an aref")
    return token.stage


@means("nvws.aref.buffer")
def _buffer(site: Site) -> Compute:
    return lambda task, channel, token, *stage: channel.views(
        task, _stage(task, token, stage), site.operation.results
    )


@means("nvws.aref.put.exit", "nvws.aref.get.exit")
def _exit(site: Site) -> Compute:
    state = _SIGNALLED[site.name]
    kinds = {kind for each in site.attribute("async_ops") for kind in each.fields} - {
        "none",
        "tma_load",
        "clc",
    }
    if unknown := kinds.difference(_QUEUES):
        raise site.lacks(f"after `{min(unknown)}`")

    def compute(task: Task, channel: _Channel, token: Any, *stage: Tensor) -> None:
        queues = [getattr(strand_of(task), _QUEUES[kind]) for kind in kinds]
        channel.barrier(task, state, _stage(task, token, stage)).arrive(task, 1, *queues)

    return compute


@means("nvws.create_token", ignoring="loadType")
def _create_token(site: Site) -> Compute:
    depth, owners = site.attribute("numBuffers"), _owners(site)
    return lambda task: _Channel(site, depth, (), owners)


@means("nvws.producer_acquire", "nvws.consumer_wait")
def _acquire(site: Site) -> Compute:
    state = "empty" if "producer" in site.name else "full"

    def compute(task: Task, channel: _Channel, stage: Tensor, phase: Tensor) -> Steps:
        barrier = channel.barrier(task, state, task.number(stage, "a stage"))
        yield from barrier.wait(task, task.number(phase, "a stage") + (state == "empty"))

    return compute


@means("nvws.producer_commit", "nvws.consumer_release")
def _release(site: Site) -> Compute:
    state = _SIGNALLED[site.name]
    return lambda task, channel, stage: channel.barrier(task, state, task.number(stage, "a stage")).arrive(
        task, 1
    )
