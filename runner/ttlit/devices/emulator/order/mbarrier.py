"""An mbarrier object. Asynchronous operations take effect when they are issued, and signal at once.

A wait names only the parity of its phase. It is therefore right only if the barrier cannot be a phase
behind when the wait begins, or a phase ahead before it ends; both are checked by happens-before.
"""

from __future__ import annotations

from typing import NamedTuple

from ttlit.devices.emulator import reports
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.order.actors import Actor, Issuer
from ttlit.devices.emulator.order.clocks import Stream, join

MAX_COUNT = (1 << 20) - 1


class _Phase(NamedTuple):
    clock: Array | None  # what it and all earlier phases published
    signals: dict[int, int]  # by column: the time of its last arrival or operation in this phase


class Mbarrier:
    def __init__(self, address: int, count: int, made_at: str) -> None:
        self.address = address  # in the cluster's shared memory
        self.made_at = made_at
        self.expected = count
        self.pending = count
        self.bytes_pending = 0
        self.phase = 0  # how many have completed
        self.is_fenced = False  # a fence has followed its initialization
        self.is_hidden = False  # from other CTAs: only a relaxed barrier has followed, with no fence
        self._completed = [_Phase(None, {})] * 3  # the last three, newest first
        self._gathered: Array | None = None
        self._signals: dict[int, int] = {}
        self._waits: dict[int, Actor] = {}  # by party: who has waited for the newest complete phase

    def complete(self, operation: Actor, size: int) -> None:
        """Counts the bytes of an operation in this barrier's column, once its accesses are done."""
        self.bytes_pending -= size
        self._signal(operation)

    def arrive(
        self, cta: Issuer, lanes: Lanes, count: int = 1, after: Stream | None = None, is_weak: bool = False
    ) -> None:
        """With `after`, the arrival stands for all that these warps have issued in that stream."""
        if count > self.pending:
            cta.fail("fault", f"arrives {count} time(s), more than is pending on {self.describe()}", lanes)
        self.pending -= count
        self._signal(Actor(cta, lanes, after), is_weak)

    def expect(self, cta: Issuer, lanes: Lanes, size: int) -> None:
        """Adds to the bytes that are awaited, or takes from them."""
        self.bytes_pending += size
        if not self.pending and not self.bytes_pending:
            self._end_phase(Actor(cta, lanes))

    def _signal(self, actor: Actor, is_weak: bool = False) -> None:
        clock = actor.cta.clocks.release_with(actor.party, actor.columns if actor.stream else ())
        self._gathered = join(self._gathered, actor.cta.clocks.weakened(clock) if is_weak else clock)
        self._signals.update(dict.fromkeys(actor.columns, actor.time))
        if not self.pending and not self.bytes_pending:
            self._end_phase(actor)

    def _end_phase(self, last: Actor) -> None:
        for waiter in self._waits.values():
            if late := _not_covered(waiter, self._gathered, last):
                reports.missed_phase(waiter, late, last, self.made_at)
        self.phase += 1
        self.pending = self.expected
        self._completed = [_Phase(self._gathered, self._signals), *self._completed[:2]]
        self._signals, self._waits = {}, {}

    def has_completed(self, parity: int) -> bool:
        return self.phase & 1 != parity & 1

    def pass_wait(self, cta: Issuer, lanes: Lanes, insists: bool, is_weak: bool) -> None:
        """A wait has succeeded. One that `insists` would have gone on for ever, had it failed."""
        waiter = Actor(cta, lanes)
        newest, previous, older = self._completed
        floor = cta.clocks.floor(waiter.party)
        if all(floor[column] >= time for column, time in previous.signals.items()):
            choices = [(waiter.party, newest)]
        else:
            parties = (cta.party(warp) for warp in lanes.split(32))
            choices = [(each, newest if _follows(cta, each.rows[0], previous) else older) for each in parties]
        for party, phase in choices:
            if phase is not newest:
                cta.clocks.doubtful_wait = waiter.pc
            if phase.clock is not None:
                cta.clocks.acquire(party, cta.clocks.weakened(phase.clock) if is_weak else phase.clock)
        if insists:
            self._waits[waiter.party.mask] = waiter

    def describe(self) -> str:
        return (
            f"the mbarrier initialized at {self.made_at} (phase {self.phase}: {self.pending} of "
            f"{self.expected} arrivals and {self.bytes_pending} bytes pending)"
        )


def _follows(cta: Issuer, row: int, phase: _Phase) -> bool:
    return all(cta.releases.orders(row, *signal) for signal in phase.signals.items())


def _not_covered(waiter: Actor, clock: Array | None, last: Actor) -> list[int]:
    """The waiter's warps whose wait may come after all the signals of the next phase."""
    return [
        warp
        for warp, row in zip(waiter.lanes.warps, waiter.party.rows, strict=True)
        if (clock is None or clock[row] < waiter.time)
        and not any(last.cta.releases.orders(own, row, waiter.time) for own in last.party.rows)
    ]
