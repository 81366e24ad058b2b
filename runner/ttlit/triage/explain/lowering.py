"""The third question: the last TTGIR is right, so which of its operations is lowered wrongly?"""

from __future__ import annotations

import bisect
import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ttlit.base.errors import CannotJudge, Failure
from ttlit.devices.interpreter import doubts
from ttlit.ir.flow import Flow
from ttlit.ir.model import Operation, Value
from ttlit.triage.explain import origins, signals
from ttlit.triage.explain.damage import Damage, stores_of
from ttlit.triage.observe.bench import Bench
from ttlit.triage.observe.samples import Sample
from ttlit.triage.observe.sites import Site, in_flight, memory_sites, reads_memory, register_sites
from ttlit.triage.observe.watching import Watch, interpreted, watched

_REARRANGING = ("tt.splat", "tt.broadcast", "tt.expand_dims", "tt.addptr", "tt.make_range", "tt.bitcast")
_WINDOWS = 3  # of programs, that are watched in search of a wrong value
_VANISHES = "With probes on every value, the kernel no longer fails in the same way."


@dataclass
class Suspect:
    operation: Operation | None
    sample: Sample | None = None  # the first wrong value
    reasons: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why it may be another
    others: list[Operation] = field(default_factory=list)


class Search:
    def __init__(self, bench: Bench, damage: Damage) -> None:
        self.bench, self.damage, self.module = bench, damage, bench.lowered
        self.flow, self.makers = Flow(self.module), origins.makers(self.module)
        self.stores, program = stores_of(bench, damage)
        self.knows_program, self.program = program is not None, min(program or 0, bench.program_count - 1)

    def suspect(self) -> Suspect:
        executed = interpreted(self.bench, self.module, (), self.program).executed
        ptx, failure = self.bench.kernel.stages["ptx"], self.damage.failure
        if broken := list(signals.broken(executed, ptx, self.bench.kernel.num_ctas)):
            return Suspect(broken[0][0], reasons=[broken[0][1]], others=[each for each, _ in broken[1:]])
        if failure and self.damage.wrong is None and failure.kind in ("race", "leak", "timeout"):
            return self._at_fault(failure)
        suspect = self._by_values(register_sites(self.module))
        if suspect.operation and suspect.operation.name == "tt.call":
            suspect.doubts.append("The function that it calls could not be watched.")
            with suppress(CannotJudge):
                suspect = self._by_values(register_sites(self.module, in_callees=True))
        if failure and failure.kind == "race" and suspect.operation:
            suspect.others += self._reported(failure)
        if any(_depends_on_timing(operation) for operation in self.module.body()):
            suspect.doubts.append("What the kernel does depends on the order in which its programs run.")
        return suspect

    def _reported(self, failure: Failure) -> list[Operation]:
        lines = dict.fromkeys([failure.line, *origins.reported_lines(failure.message)])
        return list(filter(None, (origins.at_line(self.module, line, failure.message) for line in lines)))

    def _at_fault(self, failure: Failure) -> Suspect:
        suspect = Suspect(origins.at_line(self.module, failure.line, failure.message))
        if failure.kind in ("out of bounds", "misaligned", "fault"):
            suspect.reasons.append("Every value before the fault is right, and this is where it is reported.")
        else:
            suspect.others = self._reported(failure) if failure.kind == "race" else []
            suspect.doubts.append(
                "The IR orders all that it must, and no value was found wrong. This is where the fault is "
                "reported; a barrier or a fence may be missing before it."
            )
        return suspect

    def _by_values(self, every: Sequence[Site]) -> Suspect:
        sites = every
        if not self.damage.recurs_in(watch := self._watch(every)):
            # Fewer probes leave LLVM free to combine arithmetic as it did.
            sites = [site for site in every if not self._is_inner_arithmetic(site.value)]
            if not self.damage.recurs_in(watch := self._watch(sites)):
                return self._by_vanishing(every)
        return self._with_memory(self._from(watch, sites), watch, sites)

    def _by_vanishing(self, every: Sequence[Site]) -> Suspect:
        """The first probe that hides the failure keeps the faulty code from being made."""
        watch = functools.cache(lambda count: self._watch(every[:count]))
        count = bisect.bisect_left(range(len(every)), True, key=lambda n: not self.damage.recurs_in(watch(n)))
        if not count:
            suspect = Suspect(None)
        elif any(sample.is_wrong for sample in watch(count - 1).samples):
            suspect = self._from(watch(count - 1), every[: count - 1])
        else:
            reason = "All before it is right, and a probe on its result hides the failure."
            suspect = Suspect(every[count - 1].operation, reasons=[reason])
        suspect.doubts.append(_VANISHES)
        return suspect

    def _is_inner_arithmetic(self, value: Value) -> bool:
        if value not in self.makers or value not in self.flow.users:
            return False
        chain = [self.makers[value], *self.flow.users[value]]
        return all(op.name.startswith(("arith.", "math.")) or op.name in _REARRANGING for op in chain)

    def _watch(self, sites: Sequence[Site]) -> Watch:
        first, total = self.program, self.bench.program_count
        for _ in range(_WINDOWS):
            watch = watched(self.bench, sites, first)
            if self.knows_program or watch.programs.stop == total or any(s.is_wrong for s in watch.samples):
                break
            first = watch.programs.stop
        return watch

    def _from(self, watch: Watch, sites: Sequence[Site]) -> Suspect:
        wrong, is_whole = self._first_wrong(watch), not watch.is_cut_short and not watch.failure
        missed = next((s for s in watch.samples if is_whole and s.held is None and not s.site.reader), None)
        if missed and (not wrong or missed.step < wrong.step):
            return self._around(missed)
        if wrong:
            return _writer_of(wrong, watch) if wrong.view else self._behind(wrong, watch, sites)
        if self.damage.failure and self.damage.wrong is None:
            return self._at_fault(self.damage.failure)
        suspect = Suspect(next(reversed(self.stores), None), others=self.stores[:-1])
        suspect.reasons.append("Every value that was watched is right, up to what is stored.")
        if watch.is_cut_short:
            suspect.doubts.append("There was no room to watch the kernel to its end.")
        if any((s.reading.doubts == doubts.TOO_WIDE.at(None)).mean() > 0.5 for s in watch.samples):
            suspect.doubts.append("The bounds of some values are too wide to tell right from wrong.")
        if len(watch.programs) < self.bench.program_count and not self.knows_program:
            suspect.doubts.append("There was no room to watch every program.")
        return suspect

    def _around(self, missed: Sample) -> Suspect:
        maker = missed.site.operation
        owners = [op for op in self.module.body() if op.regions and any(each is maker for each in op.walk())]
        suspect = Suspect(next(reversed(owners), maker))
        where = f"line {missed.site.value.line} at {missed.moment}"
        suspect.reasons.append(f"Every value is right so far, but the device never comes to {where}.")
        suspect.doubts.append("Control flow is only seen through the values that it leads to.")
        return suspect

    def _first_wrong(self, watch: Watch) -> Sample | None:
        """Preferably one that passes its error on: LLVM may compute a value for its probe alone."""
        wrong = [sample for sample in watch.samples if sample.is_wrong]
        values, probed = {s.site.value for s in wrong}, {s.site.value for s in watch.samples}

        def spreads(sample: Sample) -> bool:
            reached = self.flow.reach([sample.site.value], lambda *_: ())
            results = [user.results for each in reached for user in self.flow.users.get(each, ())]
            is_absorbed = all(
                each and probed.issuperset(each) and values.isdisjoint(each) for each in results
            )
            return bool(sample.view) or not results or not is_absorbed

        return next(filter(spreads, wrong), next(iter(wrong), None))

    def _behind(self, sample: Sample, watch: Watch, sites: Sequence[Site]) -> Suspect:
        """The operation that made a wrong value, where that is not simply the one that gives it."""
        operation = sample.site.operation
        suspect, is_wait = Suspect(operation, sample), operation.name == "ttng.warp_group_dot_wait"
        given = (
            [operation.operands[operation.results.index(sample.site.value)]]
            if is_wait
            else operation.operands
        )
        if types := {value.type for value in in_flight(self.module).intersection(given)}:
            feeding = origins.ancestors(self.module, [operation])
            dots = [op for op in watch.executed[: sample.step] if op.name == "ttng.warp_group_dot"]
            pending = [op for op in dict.fromkeys(dots) if op.id in feeding and op.results[0].type in types]
            suspect.operation, suspect.others = next(reversed(pending), operation), pending[:-1]
            suspect.others += [] if is_wait else [operation]
            suspect.reasons.append(
                f"The product can first be seen on line {operation.line}, and is wrong there."
            )
        unseen = self.flow.sources(operation.operands) - {site.value for site in sites}
        suspect.others += [
            self.makers[each]
            for each in unseen
            if self._is_inner_arithmetic(each) and self.makers[each].name != "arith.constant"
        ]
        return suspect

    def _with_memory(self, suspect: Suspect, watch: Watch, sites: Sequence[Site]) -> Suspect:
        """If the suspect reads shared or tensor memory, what is there may have been wrong already."""
        if not suspect.operation or not reads_memory(suspect.operation):
            return suspect
        sample = suspect.sample
        first = self.bench.program_number(sample.moment.program) if sample else watch.programs.start
        with suppress(CannotJudge, Failure):
            second = watched(self.bench, [*sites, *memory_sites(self.module)], first)
            if self.damage.recurs_in(second):
                found = self._from(second, sites)
                own = [
                    s
                    for s in second.samples
                    if s.site.reader and found.operation and s.site.reader.id == found.operation.id
                ]
                if own and all(sample.held for sample in own):
                    found.reasons.append("What it reads from memory is right.")
                elif own:
                    found.doubts.append("Not all that it reads from memory could be watched.")
                return found
        suspect.doubts.append("What it reads from memory could not be watched.")
        return suspect


def _writer_of(sample: Sample, watch: Watch) -> Suspect:
    """The last to write a wrong element of memory."""
    view, reader = sample.view, sample.site.reader
    assert view
    assert reader
    byte = int(view.window.indices[0][sample.wrong][0]) * view.window.element.size
    writers = [
        operation
        for step, operation, written in watch.writes
        if step <= sample.step
        and written.allocation is view.allocation
        and written.window.footprint >> byte & 1
    ]
    reason = f"Its memory is already wrong when line {reader.line} reads it."
    return Suspect(next(reversed(writers), reader), sample, [reason])


def _depends_on_timing(operation: Operation) -> bool:
    polls = any(
        each.name.startswith("tt.atomic") or each.attribute("isVolatile") for each in operation.walk()
    )
    return (operation.name == "scf.while" and polls) or operation.name.startswith("ttng.clc")
