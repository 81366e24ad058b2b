"""The wording of what the checks find."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from ttlit.devices.emulator.lanes import Lanes, members

if TYPE_CHECKING:
    from ttlit.devices.emulator.machine import Cta, Machine
    from ttlit.devices.emulator.order.clocks import Actor, Stream
    from ttlit.devices.emulator.registers import Hold, Undefined

# Each warp's partition, or None for the default region. Empty without warp specialization.
Partitions = tuple[int | None, ...]


@dataclass(frozen=True)
class Side:
    """One of the two accesses of a race."""

    verb: str
    pc: int
    position: tuple[int, int, int]
    warps: Sequence[int]
    partitions: Partitions
    stream: Stream | None

    @staticmethod
    def of(actor: Actor, verb: str, warps: Sequence[int]) -> Side:
        return Side(verb, actor.pc, actor.cta.position, warps, actor.partitions, actor.stream)

    def describe(self, machine: Machine) -> str:
        who = name_warps(machine, self.position, self.warps, self.partitions)
        return f"  {machine.place(self.pc)}: {self.verb} by {who}, in `{machine.spelling(self.pc)}`"


def ranges(numbers: Iterable[int]) -> str:
    """As in "0-3, 6"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda at: at[1] - at[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def name_warps(
    machine: Machine, position: tuple[int, int, int], warps: Iterable[int], partitions: Partitions
) -> str:
    parts = []
    for partition, group in groupby(sorted(set(warps)), lambda warp: partitions[warp] if partitions else 0):
        numbers = list(group)
        text = f"warp{'s' * (len(numbers) > 1)} {ranges(numbers)}"
        if partitions:
            text += " (default partition)" if partition is None else f" (partition {partition})"
        parts.append(text)
    return " and ".join(parts) + (f" of CTA {position}" if machine.launch.grid != (1, 1, 1) else "")


def race_message(machine: Machine, where: str, earlier: Side, later: Side, unfenced: bool = False) -> str:
    machine.racing.update((earlier.pc, later.pc))
    first, second = machine.line(earlier.pc), machine.line(later.pc)
    if unfenced:
        problem = f"follows the {earlier.verb} at {first} with no proxy fence"
        advice = "An ordinary write reaches an asynchronous operation only through `fence.proxy.async`."
    elif earlier.stream is not None:
        problem = f"does not wait for the asynchronous {earlier.verb} at {first}"
        advice = (
            f"That {earlier.verb} is in flight until {earlier.stream.wait}, and no such wait comes between."
        )
    else:
        problem = f"is not ordered with the {earlier.verb} at {first}"
        advice = "No barrier, wait, or release and acquire comes between them."
    lines = (earlier.describe(machine), later.describe(machine), f"  {advice}")
    return "\n".join((f"the {later.verb} of {where} at {second} {problem}", *lines))


def race(cta: Cta, where: str, earlier: Side, later: Side, unfenced: bool = False) -> None:
    message = race_message(cta.machine, where, earlier, later, unfenced)
    if (wait := cta.cluster.doubtful_wait) is not None and not unfenced:
        message += (
            f"\n  {cta.machine.place(wait)}: this wait can pass on an earlier phase of the same parity, "
            "since its warps are not ordered after the phase in between."
        )
    cta.machine.report("race", message, later.pc)


def register_in_flight(cta: Cta, lanes: Lanes, hold: Hold, verb: str, pc: int) -> None:
    warps = members(hold.warps & lanes.warp_mask)
    earlier = Side.of(hold.actor, "write" if hold.written else "read", warps)
    later = Side(verb, pc, cta.position, warps, cta.partitions, None)
    race(cta, "an accumulator register" if hold.written else "an operand register", earlier, later)


def undefined_use(cta: Cta, lanes: Lanes, undefined: Undefined, use: str) -> None:
    """`undefined.bits` has a row per lane, unless it belongs to a whole tile."""
    if len(undefined.bits) == lanes.count:
        lanes = lanes.where(np.any(undefined.bits.reshape(lanes.count, -1), axis=1)) or lanes
    origin = undefined.origin
    if origin.kind == "race":
        used = f"  {cta.machine.place(cta.pc)}: the value that was read is used as {use}."
        cta.machine.report("race", f"{origin.text}\n{used}", origin.pc or cta.pc)
    elif origin.kind not in cta.machine.settings.allow:
        cta.machine.early_read = origin.pc
        cta.fail(origin.kind, f"uses an uninitialized value as {use}\n  The value {origin.text}.", lanes)


def disagreement(actor: Actor, where: str, warps: Sequence[int]) -> None:
    machine = actor.cta.machine
    headline = f"threads write different values to {where} in one instruction"
    machine.report("race", f"{headline}\n{Side.of(actor, 'write', warps).describe(machine)}", actor.pc)


def missed_phase(waiter: Actor, warps: Sequence[int], signal: Actor, made_at: str) -> None:
    machine = waiter.cta.machine
    lines = (
        f"the wait at {machine.line(waiter.pc)} can miss its phase and hang: "
        f"nothing keeps {machine.line(signal.pc)} from completing the next phase first",
        Side.of(waiter, "wait", warps).describe(machine),
        Side.of(signal, "last signal of the next phase", signal.lanes.warps).describe(machine),
        f"  The mbarrier was initialized at {made_at}. A wait sees only the parity of its phase.",
    )
    machine.report("race", "\n".join(lines), waiter.pc)
