"""Decides whether a candidate still shows the failure. What it runs is the very text that would be saved."""

from __future__ import annotations

import shlex
import textwrap
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from ttlit.base.errors import CannotJudge, Problem
from ttlit.base.files import write_atomically
from ttlit.compiler import stages
from ttlit.compiler.model import Stop
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.registry import NONE
from ttlit.header.model import Case
from ttlit.header.parse import parse_test
from ttlit.ir.model import Module
from ttlit.running.options import Options
from ttlit.running.result import Result
from ttlit.running.run import host_for
from ttlit.triage.journal import ask_or_recall, run_or_recall
from ttlit.triage.reduce import definedness
from ttlit.triage.reduce.draft import Draft
from ttlit.triage.reduce.good_configuration import Good
from ttlit.triage.reduce.header import Header
from ttlit.triage.symptom import WRONG_NUMBERS, Symptom, shows, symptoms, why_not_judged
from ttlit.workers.service import WorkerDied


@dataclass(frozen=True)
class Confirmed:
    draft: Draft
    text: str
    symptom: Symptom
    data: dict[str, bytes] = field(default_factory=dict)  # the files that its derived EXPECT lines load


class Rejected(Exception):
    """The message completes "the candidate ..."."""


class Oracle:
    def __init__(self, path: Path, symptom: Symptom, bad: Options, good: Good | None, preface: str) -> None:
        """`path` is in a scratch folder that has the test's data files."""
        self.path, self.symptom, self.bad, self.good, self.preface = path, symptom, bad, good, preface
        self.interprets = bool(good and good.interprets)
        self.run_flags = replace(bad, triton=None).flags()
        self.timeout = bad.timeout
        self.slack = 0.0
        self.until: Stop | None = None  # the place of a compiler's failure, past which no candidate need go
        self.screens = False  # whether the fault shows in TTGIR, so that only those that keep it are lowered
        self.hazards: tuple[str, ...] = ()
        self.left_to_layouts = self.endless_loops = 0
        self.vets_in_emulator = False
        self.tried = self.verified = 0
        self._compiler = host_for(bad).compiler
        self._data: dict[str, bytes] = {}
        self._counting = threading.Lock()

    @property
    def sees_only_live_code(self) -> bool:
        """A crash may need an operation that nothing uses, and a hang a loop that gives nothing."""
        return self.bad.device != NONE and self.symptom.kind != "timeout"

    def judge(self, draft: Draft) -> Confirmed | None:
        if self.bad.device != NONE and definedness.left_to_layouts(draft.module) > self.left_to_layouts:
            return None
        if definedness.endless_loops(draft.module) > self.endless_loops:
            return None
        ir = self._tidy(draft.module)
        with self._counting:
            self.tried += 1
            self.verified += ir is not None
        try:
            return self.confirm(draft, ir) if ir else None
        except Rejected:
            return None

    def confirm(self, draft: Draft, ir: str | None = None) -> Confirmed:
        ir = ir or self._tidy(draft.module)
        if ir is None:
            raise Rejected("does not verify")
        header, good, holds = draft.header, None if self.interprets else self.good, False
        launches = self.bad.device != NONE
        if self.screens and self._as_ttgir(header, ir).status not in ("failed", "cannot judge"):
            raise Rejected("has no such fault in its TTGIR")
        if self.vets_in_emulator:  # first, so that the GPU is not given a kernel that hangs
            self._require_defined(header, ir)
        if good and launches:
            header, holds = self._described(header, ir, good)

        result = self._run(header, ir, self.bad)
        if not shows(result, self.symptom):
            raise Rejected(_outcome(result, "does not fail"))
        # Wrong numbers that were held to the interpreter have already had its word.
        is_settled = holds or (self.interprets and self.symptom.kind in WRONG_NUMBERS)
        if self.good and not is_settled and (right := self._run(header, ir, self.good.options)).exit_status:
            raise Rejected(f"{self.good.phrase}, {_outcome(right, '')}")
        if launches and (guarded := definedness.guarded(draft.module, self.hazards)):
            self._require_defined(header, self._tidy(guarded))
        text = self.text(header, ir)
        symptom = next(found for found in symptoms(result) if self.symptom.matches(found))
        data = {name: content for name, content in self._data.copy().items() if name in text}
        return Confirmed(replace(draft, header=header), text, symptom, data)

    def shows_in_ttgir(self, draft: Draft) -> bool:
        kinds = WRONG_NUMBERS if self.symptom.kind in WRONG_NUMBERS else (self.symptom.kind,)
        return any(
            kind in kinds for kind in self._as_ttgir(draft.header, self._tidy(draft.module) or "").kinds
        )

    def _as_ttgir(self, header: Header, ir: str) -> Result:
        case = self._case(replace(header, references=()), ir)
        options = replace(self.bad, timeout=self.timeout, respell=False)
        try:
            return cast("Result", ask_or_recall("ttlit.triage.interpretation:judge_ttgir", case, options))
        except (WorkerDied, Problem) as problem:
            return Result.of(self.path, CannotJudge(str(problem)))

    def is_defined(self, draft: Draft, hazards: tuple[str, ...]) -> bool:
        """Whether the emulator runs the draft, with assertions against these hazards, and finds no fault."""
        try:
            self._require_defined(
                draft.header, self._tidy(definedness.guarded(draft.module, hazards) or draft.module)
            )
        except Rejected:
            return False
        return True

    def _require_defined(self, header: Header, ir: str | None) -> None:
        if ir is None:
            raise Rejected("does not verify with its assertions")
        options = replace(
            self.good.options if self.good else self.bad, device=Emulator.name, save=True, repeat=1
        )
        # Only the emulator's own checks count here, and not the numbers.
        result = self._run(replace(header, references=()), ir, options)
        if result.exit_status:
            raise Rejected(f"is undefined: it {_outcome(result, '')}")

    def _described(self, header: Header, ir: str, good: Good) -> tuple[Header, bool]:
        """The header with EXPECT lines that fit the good run, and whether that run has checked them."""
        options = replace(good.options, timeout=self.timeout, locate_pass=False)
        stem = "".join(letter if letter.isalnum() else "_" for letter in self.path.stem)
        try:
            seen = ask_or_recall(
                "ttlit.triage.reduce.values:observe", self._case(header, ir), options, self.slack, stem
            )
        except (WorkerDied, Problem) as problem:
            raise Rejected(f"{good.phrase}, cannot be run: {problem}") from None
        if seen.result.status == "passed":
            return header, True
        if seen.result.status == "bad test" and header.references:  # they no longer fit the arguments
            return self._described(replace(header, references=()).pruned(), ir, good)
        if not seen.references:
            raise Rejected(f"{good.phrase}, {_outcome(seen.result, 'writes no output')}")
        for name, content in seen.data.items():
            write_atomically(self.path.parent / name, content)
            self._data[name] = content
        return replace(header, references=seen.references).pruned(), False

    def _run(self, header: Header, ir: str, options: Options) -> Result:
        changed = replace(options, timeout=self.timeout, locate_pass=False)
        if options is self.bad:  # whose Triton has just printed this IR
            changed = replace(changed, until=self.until, respell=False)
        return run_or_recall(self._case(header, ir), changed)

    def _case(self, header: Header, ir: str) -> Case:
        try:
            return Case(parse_test(self.text(header, ir), self.path), header.target)
        except Problem as problem:
            raise Rejected(f"is no valid test: {problem}") from None

    def case_for(self, draft: Draft) -> Case:
        return self._case(draft.header, self._tidy(draft.module) or "")

    def case_of(self, confirmed: Confirmed) -> Case:
        return Case(parse_test(confirmed.text, self.path), confirmed.draft.header.target)

    def text(self, header: Header, ir: str) -> str:
        preface = self.preface
        if any(reference.derived for reference in header.references):
            preface += " The expected values are what it gives there."
        lines = [*textwrap.wrap(preface, 97, break_on_hyphens=False, break_long_words=False), ""]
        lines += [shlex.join(["RUN:", "ttlit", "run", "%s", *self.run_flags]), *header.lines()]
        return "".join(f"// {line}".rstrip() + "\n" for line in lines) + f"\n{ir}"

    def _tidy(self, module: Module) -> str | None:
        printed = self._compiler.reprint(module.text())
        return printed and stages.clean("ttgir", printed)


def _outcome(result: Result, otherwise: str) -> str:
    if result.status == "failed":
        return f"fails with {symptoms(result)[0]}"
    return f"cannot be judged: {why_not_judged(result)}" if result.exit_status else otherwise
