"""Shows that every test file can fail: with what its kernel stored corrupted, it must go red.

Each file's first passing variant is launched once, in the emulator or for AMD as interpreted TTGIR, and
judged again after each corruption.
"""

from __future__ import annotations

import argparse
import itertools
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tools.evidence import corpus
from ttlit.base.arrays import Array, numeric
from ttlit.base.targets import Target
from ttlit.devices.device import Conditions, Device, Outcome
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.interpreter.device import TtgirInterpreter
from ttlit.header.model import Case
from ttlit.header.parse import read_test
from ttlit.header.variants import list_cases
from ttlit.launch.arguments import Argument
from ttlit.launch.launch import Launch
from ttlit.launch.memory import Bytes
from ttlit.running.options import Options
from ttlit.running.pool import in_worker
from ttlit.running.run import host_for, run_case


def _flip_largest(stored: Array, _: Array) -> Array:
    """One element gets a high bit of its significand, or of its value, flipped."""
    top = 8 * stored.itemsize - 1
    changed = stored.copy()
    changed[np.argmax(stored & ((1 << top) - 1))] ^= 1 << {1: 2, 2: 6, 4: 22, 8: 51}[stored.itemsize]
    return changed


# Each takes the bits that were stored and the bits that they replaced.
CORRUPTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "stores dropped": lambda _, replaced: replaced,
    "one value wrong": _flip_largest,
    "addresses off by one": lambda stored, _: np.roll(stored, 1),
}


class Corrupting(Device):
    """Runs a variant's launches once. Later runs get the same results, with the last one's corrupted."""

    run_faithfully: Callable[..., Outcome]
    corruption: str | None = None
    is_corrupted = False  # moving equal values about, for one, changes nothing

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._results: list[tuple[list[Bytes], Outcome]] = []  # those of `same` come first
        self._launches = itertools.count()

    def run_all(self, launches: Sequence[Launch], conditions: Conditions) -> Outcome:
        launch = launches[0]  # whose memory all share
        if not self.corruption:
            outcome = self.run_faithfully(launches, conditions)
            self._results.append(([allocation.data.copy() for allocation in launch.allocations], outcome))
            return outcome
        results, outcome = self._results[next(self._launches) % len(self._results)]
        after = [data.copy() for data in results]
        arguments = [b.value for each in launches for b in each.arguments if isinstance(b.value, Argument)]
        outputs = [a.view for a in arguments if a.role == "OUTPUT" and a.view]
        for view in outputs if results is self._results[-1][0] else ():
            bits = view.bits(results[view.storage]).copy()
            before = view.bits(launch.allocations[view.storage].data)
            # Infinities and NaNs are left alone: a NaN with one bit flipped is still the same value.
            written = (bits != before) & np.isfinite(numeric(bits.view(view.dtype.to_numpy())))
            if written.any():
                bits[written] = CORRUPTIONS[self.corruption](bits[written], before[written])
                view.write_bits(after[view.storage], bits)
        self.is_corrupted = not all(map(np.array_equal, after, results))
        for allocation, data in zip(launch.allocations, after, strict=True):
            allocation.data[:] = data
        return outcome


class _CorruptingEmulator(Corrupting, Emulator):
    run_faithfully = Emulator.run_all


class _CorruptingInterpreter(Corrupting, TtgirInterpreter):
    run_faithfully = TtgirInterpreter.run_all


def survivors(case: Case, options: Options) -> list[str] | None:
    """The corruptions that still pass, or None if the variant does not launch and pass to begin with."""
    kind = _CorruptingEmulator if options.device == Emulator.name else _CorruptingInterpreter
    host, device = host_for(options), kind(case.target)

    def passes() -> bool:
        result = run_case(case, options, host, device)
        return result.status == "passed" and not result.refused

    if not passes():
        return None
    passing, tried = [], 0
    for device.corruption in CORRUPTIONS:
        if passes() and device.is_corrupted:
            passing.append(device.corruption)
        tried += device.is_corrupted
    return passing if tried else None


def examine(path: Path, releases: Sequence[str | None], *, by_interpreter: bool) -> str:
    for release in releases:
        options = Options(device=Emulator.name, triton=release, locate_pass=False)
        for case in list_cases(read_test(path), host_for(options)):
            judged = corpus.interpreted(case) if by_interpreter else case
            passing = in_worker(
                "tools.evidence.corrupt_stores:survivors", judged, corpus.on_its_device(options, case)
            )
            if passing:
                print(f"{path} [{case.label}] still passes with: {', '.join(passing)}", flush=True)
            if passing is not None:
                return "stayed green" if passing else "went red"
    file = read_test(path)
    if file.xfails or file.expect_errors:
        print(f"{path} has no passing launch: it expects a refusal or a known failure", flush=True)
        return "are red already"
    print(f"{path} has no variant that passes", flush=True)
    return "could not be tried"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--triton", nargs="+", default=[None], help="releases to try, until a variant passes")
    parser.add_argument(
        "--interpreted", action="store_true", help="put `interpreted(...)` for each reference"
    )
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    corpus.share_with_workers()
    files = corpus.files_under(arguments.paths)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        verdicts = Counter(
            pool.map(
                lambda file: examine(file, arguments.triton, by_interpreter=arguments.interpreted), files
            )
        )
    print(f"{len(files)} files: " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return int(bool(verdicts["stayed green"] or verdicts["could not be tried"] or not files))


if __name__ == "__main__":
    sys.exit(main())
