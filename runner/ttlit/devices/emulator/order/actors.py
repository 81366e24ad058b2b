"""Who makes an access. This is all that memories and barriers know of a CTA."""

from __future__ import annotations

from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any, NoReturn

from ttlit.base.errors import Failure, Kind
from ttlit.base.waivers import Hazard
from ttlit.devices.emulator.lanes import WARP, Lanes, lanes_of, mask_of
from ttlit.devices.emulator.order.clocks import Party, Stream, party_of
from ttlit.devices.emulator.order.releases import Releases
from ttlit.devices.emulator.reports import Partitions, Position, Reporter

if TYPE_CHECKING:
    from ttlit.devices.emulator.batches.batch import Batch
    from ttlit.devices.emulator.memory.spaces import Memories


class Issuer:
    """A CTA's warps: where they stand in the launch and in its order, and how to blame them."""

    memories: Memories
    batch: Batch | None  # with one, it stands for a CTA of each member, and is named after the first

    def __init__(self, reporter: Reporter, releases: Releases, rank: int, position: Position, threads: int):
        self.reporter = reporter
        self.releases = releases
        self.clocks = releases.clocks
        self.rank: int = rank  # in the cluster
        self.position: Position = position
        self.first_row = rank * threads // WARP
        self.everyone: Lanes = lanes_of((1 << threads) - 1)
        self.live = self.everyone.mask  # the threads that have not ended
        self.pc = 0  # of the step that is running
        self.partitions: Partitions = ()

    @property
    def line(self) -> int | None:
        return self.reporter.instructions[self.pc].line

    @property
    def place(self) -> str:
        return self.reporter.place(self.pc)

    def describe(self, problem: str, lanes: Lanes) -> str:
        """`problem` completes a sentence about the running instruction; it may have more lines."""
        headline, newline, rest = problem.partition("\n")
        who = self.reporter.name_warps(self.position, lanes.warps, self.partitions)
        threads = "" if lanes.whole_warps else f", first in thread {lanes.first}"
        name = self.reporter.instructions[self.pc].name
        return f"`{name}` {headline}\n  {self.place}: in {who}{threads}{newline}{rest}"

    def report(self, kind: Kind, problem: str, lanes: Lanes) -> None:
        """Fails the test, unless it waives this kind of check."""
        if kind not in self.reporter.allow:
            self.fail(kind, problem, lanes)

    def breach(self, hazard: Hazard, problem: str, lanes: Lanes, harmful: bool = False) -> None:
        self.reporter.breach(hazard, self.describe(problem, lanes), self.pc, harmful)

    def fail(self, kind: Kind, problem: str, lanes: Lanes) -> NoReturn:
        raise Failure(kind, self.describe(problem, lanes), self.line)

    def party(self, lanes: Lanes) -> Party:
        return party_of(self.first_row, lanes.warp_mask)


class Actor:
    """Who makes an access, and when: some lanes at an instruction, or the operation that they issued."""

    __slots__ = ("columns", "cta", "lanes", "partitions", "party", "pc", "stream", "time")

    def __init__(self, cta: Issuer, lanes: Lanes, stream: Stream | None = None, barrier: int | None = None):
        self.cta = cta
        self.lanes = lanes
        self.stream = stream
        self.pc = cta.pc
        self.partitions = cta.partitions
        self.party = party = party_of(cta.first_row, lanes.warp_mask)
        self.time = cta.clocks.timeline.time
        self.columns = party.rows if stream is None else cta.clocks.columns_of(stream, party, barrier)

    def __deepcopy__(self, memo: dict[int, Any]) -> Actor:
        twin = memo[id(self)] = copy(self)
        twin.cta = deepcopy(self.cta, memo)
        return twin

    def finished_for(self) -> int:
        """A bit for each of the issuing warps that has waited for this operation."""
        known = self.cta.clocks.known
        each = zip(self.lanes.warps, self.party.rows, self.columns, strict=True)
        return mask_of(warp for warp, row, column in each if known[row, column] >= self.time)
