"""Compare the emulator with a GPU on random kernels. See docs/evidence.md."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from tools.evidence.hardware.gpu import in_children
from tools.evidence.random_kernels.compare import EXPLAINED, judge, record
from tools.evidence.random_kernels.generate import write_test


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.evidence.random_kernels", description=__doc__)
    parser.add_argument(
        "action",
        choices=("write", "record", "compare"),
        help="write the test files; also run them on the GPU; or emulate what was recorded, on any machine",
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("-j", "--jobs", type=int, default=4)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    if arguments.action == "write":
        for seed in seeds:
            write_test(seed, arguments.folder)
        return 0

    work, good = (record, ("recorded",)) if arguments.action == "record" else (judge, EXPLAINED)
    done = in_children(partial(work, folder=arguments.folder), seeds, arguments.jobs)
    tally: Counter[str] = Counter()
    for seed in seeds:
        outcome = done[seed] or "recorded"
        tally[outcome if outcome in good else "failed"] += 1
        if outcome not in good:
            print(f"seed {seed}: {outcome}")
    for outcome, count in tally.most_common():
        print(f"{count:6} {outcome}")
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
