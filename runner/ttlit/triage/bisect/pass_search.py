"""Finds, by trying, which passes a pipeline can do without, and the first that brings a failure in."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ttlit.compiler.model import PassRun
from ttlit.triage.probe import Observation


class PassSearch:
    """`observe` runs the test, traced, without the passes that it is given as "name#occurrence"."""

    def __init__(self, baseline: Observation, observe: Callable[[Sequence[str]], Observation]) -> None:
        self.baseline = baseline
        self.order = [run.id for run in baseline.passes if not run.skipped]
        last_stage = {run.id for run in baseline.passes if run.stage == baseline.passes[-1].stage}
        self.lowering = [name for name in self.order if name in last_stage]
        self.required: set[str] = set()
        self._observe = observe
        self._seen: dict[frozenset[str], Observation] = {frozenset(): baseline}

    @property
    def optional(self) -> list[PassRun]:
        """Of the passes that change this kernel, those not found to be required."""
        return [run for run in self.baseline.active if run.id not in self.required]

    def without(self, passes: Sequence[str]) -> Observation:
        key = frozenset(passes)
        if key not in self._seen:
            self._seen[key] = self._observe(passes)
        return self._seen[key]

    def all_off(self) -> Observation:
        """The test with every pass off that can be. Its verdict is good or bad."""
        # Most required passes are in the lowering. They are found first, while the code is still
        # optimized: a dot without its tensor cores takes many times longer to compile.
        if len(self.lowering) < len(self.order):
            self._shed(self.lowering)
        return self._shed([name for name in self.order if name not in self.required])

    def first_to_fail(self) -> PassRun | None:
        """Turns the optional passes on again one by one, in order. Call it once `all_off` was good."""
        for run in self.optional:
            if run.id in self.required:
                continue
            later = [name for name in self.order[self.order.index(run.id) + 1 :] if name not in self.required]
            observation = self.without(later)
            if observation.verdict not in ("good", "bad"):  # this pass makes work for a later one
                observation = self._shed(later)
            if observation.verdict != "bad":
                continue
            # On a GPU, a missing barrier gives wrong numbers too. That is our doing, and not this pass's.
            if self.without([name for name in later if name not in self.lowering]).verdict != "good":
                return run
        return None

    def _shed(self, pending: Sequence[str]) -> Observation:
        """Leaves out as many of `pending` as the test bears, from the first on, in ever longer strides.

        In this order, a pass that guards the code, as by adding barriers, is tried on the code as it
        finally is. One that leaves the IR as it found it goes with no run of its own.
        """
        current, off, stride = self.baseline, list[str](), 1
        while True:
            active = {run.id for run in current.active}
            places = [place for place, name in enumerate(pending) if name in active][:stride]
            if not places:
                return current
            chunk, rest = pending[: places[-1] + 1], pending[places[-1] + 1 :]
            trial = self.without([*off, *chunk])
            # Once the test passes, a pass without which it fails is needed, however the failure looks.
            if trial.verdict in ("good", current.verdict):
                current, off, pending, stride = trial, [*off, *chunk], rest, stride * 2
            elif len(places) > 1:
                stride = 1
            else:
                self.required.add(chunk[-1])
                off, pending, stride = [*off, *chunk[:-1]], rest, 1
