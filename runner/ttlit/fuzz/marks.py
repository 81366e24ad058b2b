"""Finds where else a finding fails, and says so in its header."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ttlit.devices.cuda.device import Cuda
from ttlit.devices.emulator.device import Emulator
from ttlit.fuzz.causes import Cause
from ttlit.header.comments import quotation
from ttlit.running.options import Options
from ttlit.running.pool import run_isolated
from ttlit.triage import tritons
from ttlit.triage.probe import narrowed
from ttlit.triage.subject import Failing
from ttlit.triage.symptom import WRONG_NUMBERS

FAILS, PASSES = "fails", "passes"


@dataclass(frozen=True)
class Trials:
    """Where each finding is tried."""

    releases: Sequence[str] = ()
    on_card: bool = False


@dataclass(frozen=True)
class Verdicts:
    releases: dict[str, str]
    card: str | None  # of what the emulator found

    @property
    def bad(self) -> list[str]:
        return [name for name, verdict in self.releases.items() if verdict == FAILS]


def try_elsewhere(failing: Failing, trials: Trials) -> Verdicts:
    options = replace(narrowed(failing)[1], locate_pass=False)
    releases = {
        name: _verdict(failing, replace(options, triton=tritons.choice_for(name))) for name in trials.releases
    }
    asks_card = trials.on_card and options.device == Emulator.name
    return Verdicts(releases, _verdict(failing, replace(options, device=Cuda.name)) if asks_card else None)


def _verdict(failing: Failing, options: Options) -> str:
    result = run_isolated(failing.case, options)
    if result.status != "failed":
        return "cannot be judged" if result.exit_status else PASSES
    is_alike = result.kinds == [failing.symptom.kind]
    return FAILS if is_alike else f"fails otherwise ({', '.join(result.kinds)})"


def condition(chosen: Sequence[str], every: Sequence[str]) -> str:
    """A lit condition that holds for the chosen releases, and past either end of those that were tried."""
    spans = []
    for is_chosen, group in itertools.groupby(every, lambda name: name in chosen):
        names = list(group)
        after = every[every.index(names[-1]) + 1 :]
        ends = [f"triton-ge-{names[0].rpartition('.')[0]}"] if names[0] != every[0] else []
        ends += [f"triton-lt-{after[0].rpartition('.')[0]}"] if after else []
        spans += [" && ".join(ends) or "*"] if is_chosen else []
    return ", ".join(spans)


def marked_text(failing: Failing, cause: Cause, verdicts: Verdicts) -> str:
    result, bad, every = failing.result, verdicts.bad, list(verdicts.releases)
    # No feature tells a build from the release whose number it has.
    is_release = result.triton in bad
    where = f"Triton {', '.join(bad)}" if is_release else f"Triton {result.triton}"
    prose = textwrap.wrap(f"With {where}, for {failing.case.target}, {cause}.", 105, break_on_hyphens=False)
    if cause.kind not in WRONG_NUMBERS:
        prose += quotation(re.sub(r"(?:at |from )?line \d+ ?", "", failing.symptom.headline))

    marks = [_run_line(failing, verdicts), f"XFAIL: {condition(bad, every) if is_release else '*'}"]
    marks.append(f"FAILS-WITH: {cause.kind}")
    if is_release and (odd := [name for name in every if verdicts.releases[name] not in (FAILS, PASSES)]):
        marks.append(f"UNSUPPORTED: {condition(odd, every)}")
    if result.on_hardware:
        marks.append("REQUIRES: cuda")
    _, _, rest = re.split(r"(?m)^(// RUN: .*\n)", failing.case.file.text, maxsplit=1)
    return "".join(f"// {line}".rstrip() + "\n" for line in (*prose, "", *marks)) + rest


def _run_line(failing: Failing, verdicts: Verdicts) -> str:
    """It names a device only where others would give another verdict."""
    options, kind = narrowed(failing)[1], failing.symptom.kind
    shows_on_a_card = verdicts.card == FAILS if verdicts.card else kind in WRONG_NUMBERS
    is_bound = failing.symptom.in_compiler or (options.device == Emulator.name and not shows_on_a_card)
    flags = [f"--device {options.device}"] if is_bound else []
    flags += [f"--timeout {options.timeout:g}"] if kind == "timeout" else []
    return " ".join(["RUN: ttlit run %s", *flags])
