"""Runs the cases that `record` kept, and lists those on which the emulator and ConSan's tests differ."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from tools.evidence.consan.case import Case
from ttlit.base.errors import CannotJudge, Failure
from ttlit.base.waivers import Waiver
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate

# By the start of ConSan's complaint. All others are about a race.
_KINDS = {"Deadlock": "deadlock", "Barrier used before": "uninitialized", "Barrier arrive underflow": "fault"}


def _expected(case: Case) -> str:
    if case.complaint is None:
        return "quiet"
    return next((kind for start, kind in _KINDS.items() if case.complaint.startswith(start)), "race")


def _judge(case: Case, allow: frozenset[Waiver] = frozenset()) -> tuple[str, str]:
    try:
        outcomes = [emulate(launch, Conditions(300, allow)) for launch in case.launches]
    except Failure as failure:
        return failure.kind, failure.message
    except CannotJudge as refusal:
        return "cannot judge", refusal.message
    notes = [text for outcome in outcomes for _, text in outcome.notes]
    return ("note", notes[0]) if notes else ("quiet", "")


def main() -> None:
    parser = argparse.ArgumentParser("consan", description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="the files that `record` kept")
    parser.add_argument("-v", "--verbose", action="store_true", help="also list the cases that agree")
    arguments = parser.parse_args()
    counts, waived = Counter[tuple[str, str]](), 0
    for case in map(Case.load, arguments.cases):
        expected, (found, message) = _expected(case), _judge(case)
        if found == "uninitialized" != expected:  # many store what nothing wrote, which ConSan lets pass
            found, message = _judge(case, frozenset({"uninitialized"}))
            waived += 1
        counts[expected, found] += 1
        if arguments.verbose or found != expected:
            print(case.name, expected, found, message.partition("\n")[0], sep="\t", flush=True)
    for (expected, found), count in sorted(counts.items()):
        print(f"{count:4} expected: {expected}; found: {found}")
    print(f"{waived:4} of these ran with `uninitialized` waived")


if __name__ == "__main__":
    main()
