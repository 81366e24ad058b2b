"""The state of a launch: the machine, its running clusters, and their CTAs."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np

from ttlit.devices.device import Conditions
from ttlit.devices.emulator.batches.batch import Batch, Unbatchable, settled
from ttlit.devices.emulator.batches.global_memory import GlobalMemory
from ttlit.devices.emulator.batches.ownership import SpareReads
from ttlit.devices.emulator.decoder import Blocked
from ttlit.devices.emulator.detours import Detour
from ttlit.devices.emulator.lanes import WARP, Array, Lanes, mask_of
from ttlit.devices.emulator.memory import addresses
from ttlit.devices.emulator.memory.access_log import Mode
from ttlit.devices.emulator.memory.buffer import Buffer
from ttlit.devices.emulator.memory.overtaken import Overtakers
from ttlit.devices.emulator.memory.scratchpad import Scratchpad
from ttlit.devices.emulator.memory.shadow import Stamps
from ttlit.devices.emulator.memory.shared import SharedMemory, span
from ttlit.devices.emulator.memory.spaces import Memories, Place
from ttlit.devices.emulator.memory.tensor_memory import TensorMemory
from ttlit.devices.emulator.order.actors import Actor, Issuer
from ttlit.devices.emulator.order.barriers import ClusterBarrier, NamedBarriers
from ttlit.devices.emulator.order.clocks import Clocks, Columns, Stream, Timeline
from ttlit.devices.emulator.order.mbarrier import Mbarrier
from ttlit.devices.emulator.order.releases import Release, Releases
from ttlit.devices.emulator.program import Program
from ttlit.devices.emulator.registers import Registers
from ttlit.devices.emulator.reports import Position, Reporter
from ttlit.devices.emulator.special import special_value
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import PtxLaunch


class Machine:
    def __init__(
        self,
        launch: PtxLaunch,
        conditions: Conditions,
        program: Program,
        overtakers: Overtakers,
        spare: SpareReads | None = None,
    ):
        """With `spare`, it is for batches, which have their own check of global memory."""
        self.launch: PtxLaunch = launch
        self.conditions: Conditions = conditions
        self.program = program
        self.overtakers = overtakers
        self.steps = list(program.steps)  # this run may put a watch on some
        self.reporter = Reporter(launch.source, program.instructions, conditions, launch.grid != (1, 1, 1))
        self.detour_ends: set[int] = set()  # the steps that watch for the end of a detour
        self.checks_races = "race" not in conditions.allow
        self.cluster_grid: Position = (launch.grid[0] // launch.cluster, launch.grid[1], launch.grid[2])
        self.timeline = Timeline()
        self.columns = Columns(launch.cluster, launch.threads // WARP, program.has_weak_barriers)
        self.stamps = Stamps(self.timeline, self.position_of)
        self.buffers: dict[int, Buffer] = {}  # by region
        self.batched = GlobalMemory(self.buffers, spare) if spare else None
        self.check_time: Callable[[], None] = lambda: None  # for a step that runs a whole loop
        self.releases: dict[int, Release] = {}  # by global address
        self.shared_places: dict[Hashable, Place] = {}
        self.spare_registers: list[Registers] = []
        self.unstarted: Iterator[int] = iter(range(math.prod(self.cluster_grid)))  # clusters
        self.cancellable: Iterator[int] | None = None  # those of them that a running one can take over
        self.cancelled = 0
        self.tensor_maps: dict[int, PublishedMap] = {}  # by address
        self.nanoseconds = 0  # what the timers last read
        self.printed: list[str] = []

    def map(self, region: int, allocation: Allocation) -> int:
        base = addresses.region_base(region)
        stamps = self.stamps if self.checks_races and not self.batched else None
        self.buffers[region] = Buffer(allocation, base, stamps, self.overtakers)
        return base

    def position_of(self, cluster: int, rank: int) -> Position:
        width, height, _ = self.cluster_grid
        rows, x = divmod(cluster, width)
        return x * self.launch.cluster + rank, rows % height, rows // height


@dataclass(eq=False)
class PublishedMap:
    """One writing of a tensor map by the kernel."""

    pc: int


class Cluster:
    def __init__(self, machine: Machine, number: int, batch: Batch | None) -> None:
        self.number: int = number  # in a batch, of the first member
        self.batch = batch
        self.releases = Releases(number, Clocks(machine.timeline, machine.columns))
        self.shared: list[SharedMemory] = []  # by rank
        self.shared_releases: dict[int, Release] = {}  # by address
        self.polls = 0  # in this turn
        self.has_news = False  # something happened that may end a spin within the cluster
        self.ctas: list[Cta] = [Cta(machine, self, rank) for rank in range(machine.launch.cluster)]
        self.barrier = ClusterBarrier(self.ctas)

    def narrow(self, places: Array) -> None:
        """Keeps these members of its batch, with copies of their data."""
        assert self.batch is not None
        self.batch.narrow(places)
        self.number = int(self.batch.numbers[0])
        for cta in self.ctas:
            cta.narrow(places)


class Cta(Issuer):
    def __init__(self, machine: Machine, cluster: Cluster, rank: int) -> None:
        program, launch, threads = machine.program, machine.launch, machine.launch.threads
        position = machine.position_of(cluster.number, rank)
        super().__init__(machine.reporter, cluster.releases, rank, position, threads)
        self.machine: Machine = machine
        self.cluster: Cluster = cluster
        self.batch = cluster.batch
        if program.dispatches:
            self.partitions = (None,) * (threads // WARP)
        end = program.dynamic_start + launch.shared_bytes
        self.shared: SharedMemory = SharedMemory(
            end, machine.checks_races, position, launch.cluster > 1, program.tensor_memory_columns > 0
        )
        cluster.shared.append(self.shared)
        self.memories = Memories(
            machine.buffers,
            cluster.shared,
            machine.shared_places,
            threads,
            program.local_end,
            program.flow,
            machine.batched,
        )
        self.barriers = NamedBarriers()
        self.register_counts: list[int] = []  # by warp, once `setmaxnreg` has run
        # By a warpgroup's first thread: the registers of its `wgmma`s, and the values that those left there.
        self.since_wgmma_fence: dict[int, dict[frozenset[int], Array]] = {}
        self.pair_requests: list[str] = []  # the instructions that it has run together with its peer
        self.detours: list[Detour] = []
        self.acquired_maps: dict[tuple[int, int], PublishedMap | None] = {}  # by cluster and address
        self.spinning = False  # the step that just ran polled memory, and saw nothing new
        self._polls: dict[tuple[int, int], Hashable] = {}  # by step and lanes: what was last seen

        spare = machine.spare_registers
        self.registers: Registers = spare.pop() if spare else Registers(program.layout, threads)
        self.registers.reset(self.batch)
        for slot, name in program.layout.specials.items():
            row, value = self.registers.rows[slot.number], special_value(self, name)
            if isinstance(value, np.ndarray) and (value := settled(value)).ndim > 1:
                self.registers.put(
                    slot.number, self.everyone, value.astype(row.dtype).repeat(threads, axis=1)
                )
            else:
                row[:] = value
        for slot, address in program.layout.shared_addresses.items():
            self.registers.rows[slot.number][:] = address + (rank << addresses.RANK_SHIFT)

    @cached_property
    def tmem(self) -> TensorMemory:
        return TensorMemory(self.machine.program.tensor_memory_columns, self.machine.checks_races)

    @property
    def scratchpads(self) -> list[Scratchpad]:
        return [self.shared, self.tmem] if "tmem" in vars(self) else [self.shared]

    def narrow(self, places: Array) -> None:
        assert self.registers.varying is not None
        self.position = self.shared.position = self.machine.position_of(self.cluster.number, self.rank)
        self.registers.varying.narrow(places)
        self.memories.narrow(places)
        for memory in self.scratchpads:
            memory.narrow(places)
        for left in self.since_wgmma_fence.values():
            left.update({numbers: values[places] for numbers, values in left.items() if values.ndim > 2})

    def needs_own_turn(self) -> None:
        """For an instruction whose effect shows the order of CTAs."""
        if self.batch:
            raise Unbatchable(f"`{self.reporter.instructions[self.pc].name}` needs a turn of its own")

    def converge(self, lanes: Lanes, threads: int = WARP) -> None:
        """Blocks until whole warps, or whole warpgroups (128), are at this step together."""
        if lanes.mask == self.live or (threads == WARP and lanes.whole_warps):
            return
        unit = (1 << threads) - 1
        parts = lanes.split(threads)
        partial = [part for part in parts if self.live & unit << part.first // threads * threads != part.mask]
        if partial:
            others = "lanes of the warp" if threads == WARP else "warps of the warpgroup"
            self.wait_for_lanes(mask_of(warp for part in partial for warp in part.warps), others)

    def converge_whole(self, lanes: Lanes) -> None:
        """For an instruction in which every lane of a warp has a part."""
        self.converge(lanes)
        if not lanes.whole_warps:
            self.fail("fault", "needs all 32 threads of a warp, but some have ended", lanes)

    def wait_for_lanes(self, warps: int, others: str) -> NoReturn:
        live = self.live
        raise Blocked(warps, lambda: self.live != live, lambda: f"the other {others}", for_lanes=True)

    def poll(self, lanes: Lanes, seen: Hashable) -> None:
        """Notes a read that may be part of a spin: it is, if it sees what it saw the last time."""
        key = self.pc, lanes.mask
        self.cluster.polls += 1
        if seen is not None and self._polls.pop(key, None) == seen:
            self.spinning = True
        else:
            self.cluster.has_news = True
        self._polls[key] = seen

    def last_poll(self, lanes: Lanes) -> int | None:
        return next((pc for pc, mask in reversed(self._polls) if mask & lanes.mask), None)

    def commit(self, lanes: Lanes, stream: Stream) -> None:
        """Closes a group of the operations that these warps have issued."""
        self.clocks.commit(self.party(lanes), stream)

    def wait(self, lanes: Lanes, stream: Stream, pending: int = 0) -> None:
        """Completes all but the newest `pending` groups."""
        self.clocks.wait(self.party(lanes), stream, pending)
        if self.registers.holds:
            self.registers.release(lanes)

    def owner(self, address: int, lanes: Lanes) -> tuple[Cta, int]:
        """The CTA that a shared::cluster address is in, and the cell there."""
        rank = address >> addresses.RANK_SHIFT
        if not 0 <= rank < len(self.cluster.ctas):
            self.fail("out of bounds", f"reaches the shared address {address:#x}, which is in no CTA", lanes)
        return self.cluster.ctas[rank], address & addresses.OFFSET_MASK

    def touch_mbarrier(self, address: int, lanes: Lanes, mode: Mode) -> tuple[Cta, int]:
        owner, cell = self.owner(address, lanes)
        if cell % 8:
            self.fail("misaligned", "needs an mbarrier at a multiple of 8 bytes", lanes)
        owner.shared.note(Actor(self, lanes), span(cell, 8), mode)
        return owner, cell

    def mbarrier(self, address: int, lanes: Lanes) -> Mbarrier:
        """The mbarrier at a shared::cluster address, for these lanes to use."""
        owner, cell = self.touch_mbarrier(address, lanes, "poll")
        barrier = owner.shared.mbarriers.get(cell)
        if barrier is None:
            where = owner.shared.name_cell(cell)
            self.fail("uninitialized", f"uses {where} as an mbarrier, but none is initialized there", lanes)
        if barrier.is_hidden and owner is not self:
            problem = "only a relaxed barrier, with no `fence.mbarrier_init`, has published"
            self.report("race", f"uses the mbarrier initialized at {barrier.made_at}, which {problem}", lanes)
        return barrier
