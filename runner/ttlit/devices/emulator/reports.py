"""The wording of what the checks find."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from ttlit.base.errors import Failure, Kind
from ttlit.base.waivers import HAZARDS, Hazard
from ttlit.devices.device import Conditions
from ttlit.devices.emulator.batches.batch import Unbatchable
from ttlit.devices.emulator.lanes import Lanes, members
from ttlit.devices.emulator.ptx.syntax import Instruction

if TYPE_CHECKING:
    from ttlit.devices.emulator.order.actors import Actor, Issuer
    from ttlit.devices.emulator.order.clocks import Stream
    from ttlit.devices.emulator.registers import Hold, Undefined

Position = tuple[int, int, int]  # of a CTA in the grid
# Each warp's partition, or None for the default region. Empty without warp specialization.
Partitions = tuple[int | None, ...]


@dataclass(frozen=True)
class Side:
    """One of the two accesses of a race."""

    verb: str
    pc: int
    position: Position
    warps: Sequence[int]
    partitions: Partitions
    stream: Stream | None

    @staticmethod
    def of(actor: Actor, verb: str, warps: Sequence[int]) -> Side:
        return Side(verb, actor.pc, actor.cta.position, warps, actor.partitions, actor.stream)


def ranges(numbers: Iterable[int]) -> str:
    """As in "0-3, 6"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda at: at[1] - at[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


@dataclass
class Reporter:
    """Names the steps and warps of one run, and raises what is not waived."""

    source: str
    instructions: Sequence[Instruction]  # of each step
    conditions: Conditions
    names_ctas: bool  # there are several
    early_read: int | None = None  # the step whose uninitialized value was reported
    racing: set[int] = field(default_factory=set)  # the steps that were found in races
    notes: dict[tuple[Hazard, int | None], str] = field(default_factory=dict)  # one for each line
    # Batches end in any order, but a note belongs to the first cluster that has it.
    cluster: int = 0
    is_vague: bool = False  # some accesses were logged as larger than they are
    noted_by: dict[tuple[Hazard, int | None], int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.allow = self.conditions.allow
        self._watched = {name for name, kind in HAZARDS.items() if self.allow.isdisjoint((name, kind))}

    def place(self, pc: int) -> str:
        line = self.instructions[pc].line
        return f"{self.source}:{line}" if line else self.source

    def line(self, pc: int) -> str:
        """For the first line of a report, which the file's name already leads."""
        line = self.instructions[pc].line
        return f"line {line}" if line else "an unknown line"

    def name_warps(self, position: Position, warps: Iterable[int], partitions: Partitions) -> str:
        parts = []
        for partition, group in groupby(sorted(set(warps)), lambda at: partitions[at] if partitions else 0):
            numbers = list(group)
            text = f"{'warps' if len(numbers) > 1 else 'warp'} {ranges(numbers)}"
            if partitions:
                text += " (default partition)" if partition is None else f" (partition {partition})"
            parts.append(text)
        return " and ".join(parts) + (f" of CTA {position}" if self.names_ctas else "")

    def describe(self, side: Side) -> str:
        who = self.name_warps(side.position, side.warps, side.partitions)
        return f"  {self.place(side.pc)}: {side.verb} by {who}, in `{self.instructions[side.pc].name}`"

    def report(self, kind: Kind, message: str, pc: int) -> None:
        if kind not in self.allow:
            raise Failure(kind, message, self.instructions[pc].line)

    def watches(self, hazard: Hazard, pc: int) -> bool:
        """Whether a breach at this step would be news."""
        key = hazard, self.instructions[pc].line
        return hazard in self._watched and (key not in self.notes or self.noted_by[key] > self.cluster)

    def breach(self, hazard: Hazard, message: str, pc: int, harmful: bool = False) -> None:
        """`harmful` is for what has gone wrong on hardware, or what Triton has fixed as a bug."""
        if hazard not in self._watched:
            return
        line, waiver = self.instructions[pc].line, f'`ALLOW: {hazard} "reason"` waives this rule alone.'
        if harmful or self.conditions.strict:
            raise Failure(HAZARDS[hazard], f"{message}\n  {waiver}", line)
        if self.watches(hazard, pc):
            if self.is_vague:
                raise Unbatchable("a note may be unfounded")
            self.notes.pop((hazard, line), None)
            self.notes[hazard, line] = f"{message}\n  With --strict, this fails. {waiver}"
            self.noted_by[hazard, line] = self.cluster

    def notes_by_line(self) -> tuple[tuple[int | None, str], ...]:
        return tuple((key[1], self.notes[key]) for key in sorted(self.notes, key=self.noted_by.__getitem__))


def _two_sides(reporter: Reporter, where: str, earlier: Side, later: Side, problem: str, advice: str) -> str:
    headline = f"the {later.verb} of {where} at {reporter.line(later.pc)} {problem}"
    return "\n".join((headline, reporter.describe(earlier), reporter.describe(later), f"  {advice}"))


def race_message(reporter: Reporter, where: str, earlier: Side, later: Side) -> str:
    reporter.racing.update((earlier.pc, later.pc))
    first = reporter.line(earlier.pc)
    if earlier.stream is None:
        problem = f"is not ordered with the {earlier.verb} at {first}"
        advice = "No barrier, wait, or release and acquire comes between them."
    else:
        problem = f"does not wait for the asynchronous {earlier.verb} at {first}"
        advice = (
            f"That {earlier.verb} is in flight until {earlier.stream.wait}, and no such wait comes between."
        )
    return _two_sides(reporter, where, earlier, later, problem, advice)


def race(cta: Issuer, where: str, earlier: Side, later: Side) -> None:
    message = race_message(cta.reporter, where, earlier, later)
    if (wait := cta.clocks.doubtful_wait) is not None:
        message += (
            f"\n  {cta.reporter.place(wait)}: this wait can pass on an earlier phase of the same parity, "
            "since its warps are not ordered after the phase in between."
        )
    cta.reporter.report("race", message, later.pc)


# For a hazard between two accesses: what they lack, and the rule.
_RULES: dict[Hazard, tuple[str, str]] = {
    "proxy fence": (
        "no proxy fence",
        "An ordinary write reaches an asynchronous operation only through `fence.proxy.async`.",
    ),
    "cp.async fence": (
        "no proxy fence",
        "What `cp.async` wrote reaches TMA or a tensor core only by `fence.proxy.async`, after its wait.",
    ),
    "refill fence": (
        "no proxy fence",
        "TMA can overtake an ordinary load unless `fence.proxy.async` comes between them.",
    ),
    "overwrite fence": (
        "no proxy fence",
        "TMA is ordered after an ordinary write only by `fence.proxy.async`.",
    ),
    "global proxy fence": (
        "no proxy fence",
        "TMA is ordered after an ordinary write only by a `fence.proxy.async` that covers global memory.",
    ),
    "barrier order": (
        "only a weak barrier",
        "A `.relaxed` barrier orders no memory, and an arrival of `.cta` scope orders none for another CTA.",
    ),
    "atomic scope": (
        "too narrow a scope",
        "Two accesses are atomic to each other only if the scope of each holds both threads.",
    ),
    "warp sync": ("no barrier", "Even the lanes of one warp pass values only through `bar.warp.sync`."),
    "tcgen05 order": (
        "no commit and wait",
        "An MMA is in order only after a copy, or after an MMA of the same shape and accumulator.",
    ),
}


def breach(
    cta: Issuer, hazard: Hazard, where: str, earlier: Side, later: Side, harmful: bool = False
) -> None:
    lack, rule = _RULES[hazard]
    problem = f"follows the {earlier.verb} at {cta.reporter.line(earlier.pc)} with {lack}"
    message = _two_sides(cta.reporter, where, earlier, later, problem, rule)
    cta.reporter.breach(hazard, message, later.pc, harmful)


def register_in_flight(cta: Issuer, lanes: Lanes, hold: Hold, verb: str) -> None:
    warps = members(hold.warps & lanes.warp_mask)
    earlier = Side.of(hold.actor, "write" if hold.written else "read", warps)
    later = Side(verb, cta.pc, cta.position, warps, cta.partitions, None)
    if hold.written:
        race(cta, "an accumulator register", earlier, later)
    elif cta.reporter.watches("wgmma operand", cta.pc):
        message = race_message(cta.reporter, "an operand register", earlier, later)
        cta.reporter.breach("wgmma operand", message, cta.pc, harmful=True)


def undefined_use(cta: Issuer, lanes: Lanes, undefined: Undefined, use: str) -> None:
    """`undefined.bits` has a row per lane, unless it belongs to a whole tile."""
    if cta.batch:
        if undefined.origin.kind in cta.reporter.allow:
            return
        raise Unbatchable(f"what may be undefined is used as {use}")
    if len(undefined.bits) == lanes.count:
        lanes = lanes.where(np.any(undefined.bits.reshape(lanes.count, -1), axis=1)) or lanes
    origin = undefined.origin
    if origin.kind == "race":
        used = f"  {cta.reporter.place(cta.pc)}: the value that was read is used as {use}."
        cta.reporter.report("race", f"{origin.text}\n{used}", origin.pc or cta.pc)
    elif origin.kind not in cta.reporter.allow:
        cta.reporter.early_read = origin.pc
        cta.fail(origin.kind, f"uses an uninitialized value as {use}\n  The value {origin.text}.", lanes)


def disagreement(actor: Actor, where: str, warps: Sequence[int]) -> None:
    reporter = actor.cta.reporter
    headline = f"threads write different values to {where} in one instruction"
    reporter.report("race", f"{headline}\n{reporter.describe(Side.of(actor, 'write', warps))}", actor.pc)


def missed_phase(waiter: Actor, warps: Sequence[int], signal: Actor, made_at: str) -> None:
    reporter = waiter.cta.reporter
    lines = (
        f"the wait at {reporter.line(waiter.pc)} can miss its phase and hang: "
        f"nothing keeps {reporter.line(signal.pc)} from completing the next phase first",
        reporter.describe(Side.of(waiter, "wait", warps)),
        reporter.describe(Side.of(signal, "last signal of the next phase", signal.lanes.warps)),
        f"  The mbarrier was initialized at {made_at}. A wait sees only the parity of its phase.",
    )
    reporter.report("race", "\n".join(lines), waiter.pc)
