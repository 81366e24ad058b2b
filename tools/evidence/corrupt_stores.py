"""Shows that every test file can fail: with what its kernel stored corrupted, it must go red.

Each file's first passing variant is launched once in the emulator, and judged again after each corruption.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ttlit.base.arrays import Array, numeric
from ttlit.base.errors import Problem
from ttlit.compiler.model import Kernel
from ttlit.header import features
from ttlit.header.model import Case
from ttlit.header.parse import SUFFIXES, read_test
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.launch.ptx_launch import Bytes
from ttlit.running.options import Options
from ttlit.running.pool import in_worker
from ttlit.running.run import compile_request, host_for
from ttlit.running.trial import Trial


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


class CorruptibleTrial(Trial):
    corruption: str | None = None
    is_corrupted = False  # moving equal values about, for one, changes nothing
    launched: list[Bytes] | None = None

    def _execute(self, kernel: Kernel, contents: Sequence[Bytes], repetition: int = 0) -> list[Bytes]:
        self.launched = self.launched or super()._execute(kernel, contents, repetition)
        after = [data.copy() for data in self.launched]
        for view in (a.view for a in self.workload.arguments if a.role == "OUTPUT" and a.view):
            bits, before = view.bits(self.launched[view.storage]).copy(), view.bits(contents[view.storage])
            # Infinities and NaNs are left alone: a NaN with one bit flipped is still the same value.
            written = (bits != before) & np.isfinite(numeric(bits.view(view.dtype.to_numpy())))
            if self.corruption and written.any():
                bits[written] = CORRUPTIONS[self.corruption](bits[written], before[written])
                view.write_bits(after[view.storage], bits)
        self.is_corrupted = not all(map(np.array_equal, after, self.launched))
        return after


def survivors(case: Case, options: Options) -> list[str] | None:
    """The corruptions that still pass, or None if the variant does not launch and pass to begin with."""
    host = host_for(options)

    def compiled(scope: Scope) -> Kernel:
        return host.compiler.compile(compile_request(scope, options), options.timeout, locate=False)

    scope = Scope(case, host)
    if features.obstacle(scope) or scope.expected_errors():
        return None
    try:
        kernel, trial = compiled(scope), CorruptibleTrial(scope, options)
        trial.bind(kernel.signature)
        for twin in trial.workload.twins:
            trial.expect_same(twin, Scope(twin.case, host), compiled(Scope(twin.case, host)))
        if trial.judge(kernel):
            return None
    except Problem:
        return None
    passing, tried = [], 0
    for trial.corruption in CORRUPTIONS:
        if not trial.judge(kernel) and trial.is_corrupted:
            passing.append(trial.corruption)
        tried += trial.is_corrupted
    return passing if tried else None


def examine(path: Path, releases: Sequence[str | None]) -> str:
    for release in releases:
        options = Options(device="emu", triton=release)
        for case in list_cases(read_test(path), host_for(options)):
            passing = in_worker("tools.evidence.corrupt_stores:survivors", case, options)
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
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join(
        [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    )
    os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].rstrip(os.pathsep)
    found = [file for path in arguments.paths for file in (path.rglob("*") if path.is_dir() else [path])]
    files = sorted(file for file in found if file.suffix in SUFFIXES and "Output" not in file.parts)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        verdicts = Counter(pool.map(lambda file: examine(file, arguments.triton), files))
    print(f"{len(files)} files: " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return int(bool(verdicts["stayed green"] or verdicts["could not be tried"] or not files))


if __name__ == "__main__":
    sys.exit(main())
