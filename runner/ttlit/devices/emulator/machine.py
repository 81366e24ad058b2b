"""The state of a launch: the machine, its running clusters, and their CTAs."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from ttlit.base.errors import Failure, Kind
from ttlit.devices.emulator import reports
from ttlit.devices.emulator.decoder import Blocked
from ttlit.devices.emulator.lanes import WARP, Array, Lanes, lanes_of, mask_of
from ttlit.devices.emulator.memory import addresses
from ttlit.devices.emulator.memory.buffer import Buffer
from ttlit.devices.emulator.memory.overtaken import Overtakers
from ttlit.devices.emulator.memory.shadow import Stamps
from ttlit.devices.emulator.memory.shared import SharedMemory, span
from ttlit.devices.emulator.memory.spaces import Place
from ttlit.devices.emulator.memory.tensor_memory import TensorMemory
from ttlit.devices.emulator.order.clocks import Actor, Clocks, Columns, Party, Stream, Timeline, party_of
from ttlit.devices.emulator.order.mbarrier import Mbarrier
from ttlit.devices.emulator.order.releases import Release, Releases
from ttlit.devices.emulator.program import Program
from ttlit.devices.emulator.registers import Origin, Registers
from ttlit.devices.emulator.settings import Settings
from ttlit.devices.emulator.special import special_value
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import PtxLaunch


class Machine(Timeline):
    launch: PtxLaunch
    cluster_grid: tuple[int, int, int]

    def __init__(
        self, launch: PtxLaunch, settings: Settings, program: Program, overtakers: Overtakers
    ) -> None:
        self.launch = launch
        self.settings = settings
        self.program = program
        self.overtakers = overtakers
        self.cluster_grid = (launch.grid[0] // launch.cluster, launch.grid[1], launch.grid[2])
        self.columns = Columns(launch.cluster, launch.threads // WARP)
        self.stamps = Stamps(self)
        self.buffers: dict[int, Buffer] = {}  # by region
        self.releases: dict[int, Release] = {}  # by global address
        self.shared_places: dict[Hashable, Place] = {}
        self.spare_registers: list[Registers] = []
        self.stores = 0  # counts changes to global memory, which may end another CTA's spin
        self.unstarted: Iterator[int] = iter(range(math.prod(self.cluster_grid)))  # clusters
        self.cancelled = 0  # clusters whose work a running one took over
        self.early_read: int | None = None  # the step whose uninitialized value was reported
        self.racing: set[int] = set()  # the steps that were found in races
        self.printed: list[str] = []
        self.state: dict[Hashable, Any] = {}  # for instruction modules, under keys of their own

    def map(self, region: int, allocation: Allocation) -> int:
        self.buffers[region] = Buffer(self, allocation, addresses.region_base(region))
        return addresses.region_base(region)

    def position_of(self, cluster: int, rank: int) -> tuple[int, int, int]:
        width, height, _ = self.cluster_grid
        return (
            cluster % width * self.launch.cluster + rank,
            cluster // width % height,
            cluster // width // height,
        )

    def place(self, pc: int) -> str:
        line = self.program.instructions[pc].line
        return f"{self.launch.source}:{line}" if line else self.launch.source

    def line(self, pc: int) -> str:
        """For the first line of a report, which the file's name already leads."""
        line = self.program.instructions[pc].line
        return f"line {line}" if line else "an unknown line"

    def spelling(self, pc: int) -> str:
        return self.program.instructions[pc].name

    def report(self, kind: Kind, message: str, pc: int) -> None:
        if kind not in self.settings.allow:
            raise Failure(kind, message, self.program.instructions[pc].line)


class Cluster:
    number: int

    def __init__(self, machine: Machine, number: int) -> None:
        self.number = number
        self.clocks = Clocks(machine, machine.columns)
        self.releases = Releases(number, self.clocks)
        self.doubtful_wait: int | None = None  # the last step that may have waited for the wrong phase
        self.polls = 0  # in this turn
        self.has_news = False  # something happened that may end a spin within the cluster
        self.state: dict[Hashable, Any] = {}
        self.ctas = [Cta(machine, self, rank) for rank in range(machine.launch.cluster)]


class Cta:
    machine: Machine
    cluster: Cluster
    rank: int  # in the cluster
    position: tuple[int, int, int]
    everyone: Lanes

    def __init__(self, machine: Machine, cluster: Cluster, rank: int) -> None:
        program, threads = machine.program, machine.launch.threads
        self.machine = machine
        self.cluster = cluster
        self.clocks = cluster.clocks
        self.rank = rank
        self.position = machine.position_of(cluster.number, rank)
        self.first_row = rank * threads // WARP
        self.everyone = lanes_of((1 << threads) - 1)
        self.live = self.everyone.mask  # the threads that have not ended
        self.pc = 0  # of the step that is running
        self.partitions: reports.Partitions = (None,) * (threads // WARP) if program.dispatches else ()
        self.spinning = False  # the step that just ran polled memory, and saw nothing new
        self._polls: dict[tuple[int, int], Hashable] = {}  # by step and lanes: what was last seen
        self.local_origin: Origin | None = None
        self.state: dict[Hashable, Any] = {}

        spare = machine.spare_registers
        self.registers = spare.pop() if spare else Registers(program.layout, threads)
        self.registers.reset()
        for slot, name in program.layout.specials.items():
            self.registers.rows[slot.number][:] = special_value(self, name)
        for slot, address in program.layout.shared_addresses.items():
            self.registers.rows[slot.number][:] = address + (rank << addresses.RANK_SHIFT)

    @cached_property
    def shared(self) -> SharedMemory:
        return SharedMemory(self, self.machine.program.dynamic_start + self.machine.launch.shared_bytes)

    @cached_property
    def tmem(self) -> TensorMemory:
        return TensorMemory(self)

    @cached_property
    def local(self) -> Array:
        """Each thread's bytes, and then which of their bits are undefined."""
        return np.full(
            (2, self.everyone.count, -(-self.machine.program.local_end // 32) * 32), 0xFF, np.uint8
        )

    def describe(self, problem: str, lanes: Lanes) -> str:
        """`problem` completes a sentence about the running instruction; it may have more lines."""
        machine = self.machine
        headline, newline, rest = problem.partition("\n")
        who = reports.name_warps(machine, self.position, lanes.warps, self.partitions)
        threads = "" if lanes.whole_warps else f", first in thread {lanes.first}"
        detail = f"  {machine.place(self.pc)}: in {who}{threads}"
        return f"`{machine.spelling(self.pc)}` {headline}\n{detail}{newline}{rest}"

    def report(self, kind: Kind, problem: str, lanes: Lanes) -> None:
        """Fails the test, unless it waives this kind of check."""
        if kind not in self.machine.settings.allow:
            self.fail(kind, problem, lanes)

    def fail(self, kind: Kind, problem: str, lanes: Lanes) -> NoReturn:
        raise Failure(kind, self.describe(problem, lanes), self.machine.program.instructions[self.pc].line)

    def party(self, lanes: Lanes) -> Party:
        return party_of(self.first_row, lanes.warp_mask)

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

    def mbarrier(self, address: int, lanes: Lanes) -> Mbarrier:
        """The mbarrier at a shared::cluster address, for these lanes to use."""
        owner, cell = self.owner(address, lanes)
        if cell % 8:
            self.fail("misaligned", "needs an mbarrier at a multiple of 8 bytes", lanes)
        owner.shared.note(Actor(self, lanes), span(cell, 8), "poll")
        barrier = owner.shared.mbarriers.get(cell)
        if barrier is None:
            where = owner.shared.name_cell(cell)
            self.fail("uninitialized", f"uses {where} as an mbarrier, but none is initialized there", lanes)
        if barrier.is_hidden and owner is not self:
            problem = "only a relaxed barrier, with no `fence.mbarrier_init`, has published"
            self.report("race", f"uses the mbarrier initialized at {barrier.made_at}, which {problem}", lanes)
        return barrier
