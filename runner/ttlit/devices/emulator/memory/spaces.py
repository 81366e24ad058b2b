"""The state spaces as instructions see them: addresses in, bytes out.

An access is a list of addresses, with `size` bytes at each; values are bytes, a row per address.
There is one address per lane, or any number for a tile that the actor moves as a whole. In a batch, values
and global addresses may have an axis for the members in front.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ttlit.base.errors import Kind
from ttlit.devices.emulator import reports
from ttlit.devices.emulator.batches.batch import Diverged, Unbatchable
from ttlit.devices.emulator.batches.global_memory import GlobalMemory, InLanes
from ttlit.devices.emulator.batches.look_ups import LookUps
from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.memory import addresses as layout
from ttlit.devices.emulator.memory.access_log import Mode
from ttlit.devices.emulator.memory.buffer import Buffer, span_of
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.memory.shared import SharedMemory
from ttlit.devices.emulator.order.actors import Actor, Issuer
from ttlit.devices.emulator.ptx.dataflow import Dataflow
from ttlit.devices.emulator.registers import Data, Origin, Undefined

_KEPT_FOOTPRINTS = 8192


@dataclass(eq=False)
class Memories:
    """What the addresses of one CTA can reach."""

    buffers: dict[int, Buffer]  # by region
    shared: list[SharedMemory]  # by rank
    shared_places: dict[Hashable, Place]  # kept for the launch: loops and later CTAs repeat their addresses
    threads: int
    local_end: int
    flow: Dataflow  # of the program, which tells copies of one value from different values
    batched: GlobalMemory | None
    local_origin: Origin | None = None

    @cached_property
    def local(self) -> Array:
        """Each thread's bytes, and then which of their bits are undefined."""
        return np.full((2, self.threads, -(-self.local_end // 32) * 32), 0xFF, np.uint8)

    def narrow(self, places: Array) -> None:
        if "local" in vars(self) and self.local.ndim > 3:
            self.local = self.local[places]


class Place(Protocol):
    """Where a list of addresses leads, once they are known to be valid."""

    def read(self, actor: Actor, mode: Mode) -> Data: ...

    def write(self, actor: Actor, values: Array, undefined: Undefined | None, mode: Mode) -> None: ...


class Space(ABC):
    @abstractmethod
    def locate(self, actor: Actor, addresses: Array, size: int, threads: Array) -> Place | None:
        """None unless all the addresses are valid and in one memory. `threads` says whose each is."""

    @abstractmethod
    def memory_of(self, addresses: Array) -> Array:
        """A number for each address that tells the memories apart."""

    @abstractmethod
    def extent(self, cta: Issuer, address: int) -> tuple[str, int, int] | None:
        """The name, start and end of the memory that the address is meant for."""

    def load(self, actor: Actor, addresses: Array, size: int, mode: Mode = "read") -> Data:
        return self.find(actor, addresses, size).read(actor, mode)

    def store(
        self,
        actor: Actor,
        addresses: Array,
        values: Array,
        undefined: Undefined | None = None,
        mode: Mode = "write",
    ) -> None:
        self.find(actor, addresses, values.shape[-1]).write(actor, values, undefined, mode)

    def find(self, actor: Actor, addresses: Array, size: int) -> Place:
        if addresses.ndim > 1:
            raise Diverged(addresses)
        lanes = actor.lanes
        threads = lanes.ids if len(addresses) == lanes.count else np.full(len(addresses), lanes.first)
        return self.locate(actor, addresses, size, threads) or self._sort_out(actor, addresses, size, threads)

    def _sort_out(self, actor: Actor, addresses: Array, size: int, threads: Array) -> Place:
        """The slow way, for addresses that are invalid or lead to several memories."""

        def report(kind: Kind, wrong: Array, problem: str) -> None:
            culprits = np.isin(actor.lanes.ids, threads[wrong])
            actor.cta.report(kind, problem, actor.lanes.where(culprits) or actor.lanes)

        parts = []
        memories = self.memory_of(addresses)
        for memory in np.unique(memories):
            chosen = np.flatnonzero(memories == memory)
            extent = self.extent(actor.cta, int(addresses[chosen[0]]))
            if extent is None:
                address = int(addresses[chosen[0]]) % (1 << 64)
                report("out of bounds", chosen, f"reaches the address {address:#x}, where there is no memory")
                continue
            name, start, end = extent
            outside = (addresses[chosen] < start) | (addresses[chosen] > end - size)
            if outside.any():
                first = int(addresses[chosen[outside][0]]) - start
                problem = (
                    f"reaches bytes {first} to {first + size - 1} of {name}, which has {end - start} bytes"
                )
                report("out of bounds", chosen[outside], problem)
            askew = addresses[chosen] % size != 0
            if askew.any():
                first = int(addresses[chosen[askew][0]]) - start
                problem = f"needs a multiple of {size}, but is at byte {first} of {name}"
                report("misaligned", chosen[askew], problem)
            # After a waived fault, go on with the bytes that do exist.
            unit = 1 if outside.any() or askew.any() else size
            cells = (chosen[:, None] * (size // unit) + np.arange(size // unit)).ravel()
            pieces = (addresses[chosen, None] + np.arange(0, size, unit)).ravel()
            inside = (pieces >= start) & (pieces < end)
            if inside.any():
                place = self.locate(actor, pieces[inside], unit, threads[cells[inside] * unit // size])
                assert place is not None
                parts.append((place, cells[inside], unit))
        return _Scattered(parts, (len(addresses), size))


@dataclass
class _Scattered:
    parts: list[tuple[Place, Array, int]]  # each with its cells among the values, and their size
    shape: tuple[int, int]

    def read(self, actor: Actor, mode: Mode) -> Data:
        members = (actor.cta.batch.size,) if actor.cta.batch else ()
        values, bits, origin = np.zeros(members + self.shape, np.uint8), np.zeros(self.shape, np.uint8), None
        for place, cells, unit in self.parts:
            values.reshape(*members, -1, unit)[..., cells, :], undefined = place.read(actor, mode)
            if undefined is not None:
                bits.reshape(-1, unit)[cells], origin = undefined
        return values, Undefined(bits, origin) if origin else None

    def write(self, actor: Actor, values: Array, undefined: Undefined | None, mode: Mode) -> None:
        for place, cells, unit in self.parts:
            part = None
            if undefined is not None and (bits := undefined.bits.reshape(-1, unit)[cells]).any():
                part = Undefined(bits, undefined.origin)
            place.write(actor, values.reshape(*values.shape[:-2], -1, unit).take(cells, axis=-2), part, mode)


@dataclass(slots=True)
class _InBuffer:
    buffer: Buffer
    runs: Array
    size: int
    warp_of: Array

    def read(self, actor: Actor, mode: Mode) -> Data:
        return self.buffer.read(actor, self.runs, self.size, self.warp_of, mode)

    def write(self, actor: Actor, values: Array, undefined: Undefined | None, mode: Mode) -> None:
        if undefined is not None:
            reports.undefined_use(actor.cta, actor.lanes, undefined, f"data for `{self.buffer.name}`")
        self.buffer.write(actor, self.runs, values, self.warp_of, mode)


class _Global(Space):
    def find(self, actor: Actor, addresses: Array, size: int) -> Place:
        batch, batched = actor.cta.batch, actor.cta.memories.batched
        if batch and batched:
            return InLanes(batched, actor, batch, addresses, size)
        return super().find(actor, addresses, size)

    def locate(self, actor: Actor, addresses: Array, size: int, threads: Array) -> Place | None:
        span = span_of(addresses, size)
        buffer = span and actor.cta.memories.buffers.get(span[0] >> layout.REGION_BITS)
        if not span or not buffer or span[0] < buffer.base or span[1] > buffer.end:
            return None
        warp_of = actor.lanes.warp_of if threads is actor.lanes.ids else threads >> 5
        return _InBuffer(buffer, addresses - buffer.base >> size.bit_length() - 1, size, warp_of)

    def memory_of(self, addresses: Array) -> Array:
        return addresses >> layout.REGION_BITS

    def extent(self, cta: Issuer, address: int) -> tuple[str, int, int] | None:
        buffer = cta.memories.buffers.get(address >> layout.REGION_BITS)
        return (f"`{buffer.name}`", buffer.base, buffer.end) if buffer else None


@dataclass(slots=True)
class _InShared:
    rank: int
    footprint: Footprint

    def read(self, actor: Actor, mode: Mode) -> Data:
        return actor.cta.memories.shared[self.rank].read(actor, self.footprint, mode)

    def write(self, actor: Actor, values: Array, undefined: Undefined | None, mode: Mode) -> None:
        actor.cta.memories.shared[self.rank].write(actor, self.footprint, values, undefined, mode)


class _Shared(Space):
    def __init__(self, whole_cluster: bool) -> None:
        self.whole_cluster = whole_cluster

    def find(self, actor: Actor, addresses: Array, size: int) -> Place:
        batch = None if addresses.ndim == 1 or self.whole_cluster else actor.cta.batch
        # Two kinds of members, such as at different stages of a pipeline, do better apart.
        if batch and len(Diverged(addresses).parts()) > 2:
            return LookUps(actor, batch, addresses, size)
        return super().find(actor, addresses, size)

    def locate(self, actor: Actor, addresses: Array, size: int, threads: Array) -> Place | None:
        cta, lanes = actor.cta, actor.lanes
        kept = cta.memories.shared_places
        whose = lanes.mask if threads is lanes.ids else threads.tobytes()
        key: Hashable = (addresses.tobytes(), size, whose, self.whole_cluster or cta.rank + 2)
        place = kept.get(key)
        if place is None:
            span = span_of(addresses, size)
            extent = span and self.extent(cta, span[0])
            if not span or not extent or span[0] < extent[1] or span[1] > extent[2]:
                return None
            if len(kept) >= _KEPT_FOOTPRINTS:
                kept.clear()
            footprint = Footprint(addresses & layout.OFFSET_MASK, size, threads)
            place = kept[key] = _InShared(span[0] >> layout.RANK_SHIFT, footprint)
        return place

    def memory_of(self, addresses: Array) -> Array:
        return addresses >> layout.RANK_SHIFT

    def extent(self, cta: Issuer, address: int) -> tuple[str, int, int] | None:
        rank = address >> layout.RANK_SHIFT
        if not (0 <= rank < len(cta.memories.shared) if self.whole_cluster else rank == cta.rank):
            return None
        window, shared = rank << layout.RANK_SHIFT, cta.memories.shared[rank]
        return "shared memory", window + shared.start, window + shared.end


class _InLocal:
    def __init__(self, threads: Array, slots: Array, size: int) -> None:
        self.index, self.size = (..., threads, slots, slice(None)), size

    def _views(self, cta: Issuer) -> Array:
        local = cta.memories.local
        return local.reshape(*local.shape[:-1], -1, self.size).swapaxes(0, -4)

    def read(self, actor: Actor, mode: Mode) -> Data:
        cta = actor.cta
        values, bits = (np.ascontiguousarray(view[self.index]) for view in self._views(cta))
        if not np.count_nonzero(bits):
            return values, None
        origin = cta.memories.local_origin or Origin.unwritten(actor, "local memory")
        return values, Undefined(cta.batch.merged(bits, 2) if cta.batch else bits, origin)

    def write(self, actor: Actor, values: Array, undefined: Undefined | None, mode: Mode) -> None:
        if values.ndim > 2 and actor.cta.batch:
            actor.cta.memories.local = actor.cta.batch.widened(actor.cta.memories.local, 3)
        data, bits = self._views(actor.cta)
        data[self.index] = values
        bits[self.index] = 0 if undefined is None else undefined.bits
        if undefined is not None:
            actor.cta.memories.local_origin = undefined.origin


class _Local(Space):
    def locate(self, actor: Actor, addresses: Array, size: int, threads: Array) -> Place | None:
        span = span_of(addresses, size)
        if not span or span[0] < layout.LOCAL_START or span[1] > actor.cta.memories.local_end:
            return None
        return _InLocal(threads, addresses // size, size)

    def memory_of(self, addresses: Array) -> Array:
        return np.zeros_like(addresses)

    def extent(self, cta: Issuer, address: int) -> tuple[str, int, int] | None:
        return "local memory", layout.LOCAL_START, cta.memories.local_end


class _Generic(Space):
    def resolve(self, address: int) -> tuple[Space, int]:
        """The space that a generic address is in, and the start of its window."""
        region = address >> layout.REGION_BITS
        if region == layout.SHARED_REGION:
            return CLUSTER, layout.SHARED_WINDOW
        return (LOCAL, layout.LOCAL_WINDOW) if region == layout.LOCAL_REGION else (GLOBAL, 0)

    def find(self, actor: Actor, addresses: Array, size: int) -> Place:
        if actor.cta.batch is None:
            return super().find(actor, addresses, size)
        first = int(addresses.flat[0])
        space, window = self.resolve(first)
        if space is not GLOBAL and (addresses >> layout.REGION_BITS != first >> layout.REGION_BITS).any():
            raise Unbatchable("one access reaches several spaces")
        return space.find(actor, addresses - window, size)

    def locate(self, actor: Actor, addresses: Array, size: int, threads: Array) -> Place | None:
        space, window = self.resolve(int(addresses[0]))
        return space.locate(actor, addresses - window, size, threads)

    def memory_of(self, addresses: Array) -> Array:
        regions = addresses >> layout.REGION_BITS
        return np.where(regions == layout.SHARED_REGION, ~(addresses >> layout.RANK_SHIFT), regions)

    def extent(self, cta: Issuer, address: int) -> tuple[str, int, int] | None:
        space, window = self.resolve(address)
        extent = space.extent(cta, address - window)
        return extent and (extent[0], extent[1] + window, extent[2] + window)


class _Constant(_Generic):
    """The kernel's parameters and `.const` variables."""

    def resolve(self, address: int) -> tuple[Space, int]:
        return GLOBAL, -layout.PARAMETER_WINDOW


GLOBAL: Space = _Global()
CONSTANT: Space = _Constant()
SHARED: Space = _Shared(whole_cluster=False)
CLUSTER: Space = _Shared(whole_cluster=True)
LOCAL: Space = _Local()
GENERIC = _Generic()
SPACES = {
    "global": GLOBAL,
    "const": CONSTANT,
    "shared": SHARED,
    "shared::cta": SHARED,
    "shared::cluster": CLUSTER,
    "local": LOCAL,
}
