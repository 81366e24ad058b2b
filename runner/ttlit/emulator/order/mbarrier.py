"""An mbarrier object. Asynchronous operations take effect when they are issued, and signal at once."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ttlit.emulator.lanes import Array, Lanes
from ttlit.emulator.order.clocks import Actor, Stream, join

if TYPE_CHECKING:
    from ttlit.emulator.machine import Cta

MAX_COUNT = (1 << 20) - 1


class Mbarrier:
    def __init__(self, address: int, count: int, made_at: str) -> None:
        self.address = address  # in the cluster's shared memory
        self.made_at = made_at
        self.expected = count
        self.pending = count
        self.bytes_pending = 0
        self.phase = 0  # how many have completed
        self.completed: Array | None = None  # what those phases published
        self._gathered: Array | None = None

    def issue(self, cta: Cta, lanes: Lanes, stream: Stream) -> Actor:
        """An operation that will signal this barrier."""
        return Actor(cta, lanes, stream, self.address)

    def complete(self, operation: Actor, size: int) -> None:
        """Counts the bytes of an operation that `issue` made, once its accesses are done."""
        self.bytes_pending -= size
        self._advance(operation.cta.clocks.release_with(operation.party, operation.columns))

    def arrive(self, cta: Cta, lanes: Lanes, count: int = 1, after: Stream | None = None) -> None:
        """With `after`, the arrival stands for all that these warps have issued in that stream."""
        actor = Actor(cta, lanes, after)
        if count > self.pending:
            cta.fail("fault", f"arrives {count} time(s), more than is pending on {self.describe()}", lanes)
        self.pending -= count
        self._advance(cta.clocks.release_with(actor.party, actor.columns if after else ()))

    def expect(self, size: int) -> None:
        """Adds to the bytes that are awaited, or takes from them."""
        self.bytes_pending += size
        self._advance(None)

    def _advance(self, clock: Array | None) -> None:
        if clock is not None:
            self._gathered = join(self._gathered, clock)
        if not self.pending and not self.bytes_pending:
            self.phase += 1
            self.pending = self.expected
            self.completed = self._gathered

    def has_completed(self, parity: int) -> bool:
        return self.phase & 1 != parity & 1

    def describe(self) -> str:
        return (
            f"the mbarrier initialized at {self.made_at} (phase {self.phase}: {self.pending} of "
            f"{self.expected} arrivals and {self.bytes_pending} bytes pending)"
        )
