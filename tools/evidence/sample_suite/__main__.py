"""Samples outside suites with no GPU, with every launch validated, and prints the table.

    python -m tools.evidence.sample_suite OUTSIDE -o LOGS [--suite liger] [--sample 100] [--cap 60] [--cut 15]

OUTSIDE has the checkouts that `suites.py` names, and in `packages/` what else they import. A run resumes from
LOGS, so `--sample 0` only prints the table. With `--cut`, a case is ended early and left open, and a later
run with a longer cut, or none, takes the open cases again.
"""

from __future__ import annotations

import argparse
import math
import os
import subprocess
import sys
from pathlib import Path

from tools.evidence.sample_suite.outcomes import Log, table
from tools.evidence.sample_suite.suites import SUITES

_REPOSITORY = Path(__file__).parents[3]


def _sample(name: str, log: Path, arguments: argparse.Namespace) -> None:
    suite, outside = SUITES[name], arguments.outside.absolute()
    capture = f"--triton {suite.triton} --target {suite.target} --timeout {arguments.cap}"
    capture += " --device emu --validate --max-tests 0 -m pytest -q -p no:cacheprovider -o log_cli=false"
    sample = f"--sample {arguments.sample} --sample-seed {arguments.seed} --sample-cap {arguments.cap}"
    sample += f" --sample-cut {arguments.cut}"
    sample += " -p tools.evidence.sample_suite --continue-on-collection-errors --disable-warnings"
    command = [sys.executable, "-m", "ttlit", "capture", "-o", str(log.with_suffix("")), *capture.split()]
    command += [*sample.split(), f"--sample-log={log}", *suite.arguments.split()]
    environment = {
        **os.environ,
        **suite.environment,
        "PYTHONPATH": os.pathsep.join(map(str, (_REPOSITORY, outside / "packages"))),
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        # Compiles count, unless an earlier case of this sample made the same.
        "TRITON_CACHE_DIR": str(log.with_name("cache") / name),
    }
    subprocess.run(command, cwd=outside / suite.folder, env=environment, check=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("outside", type=Path)
    parser.add_argument("-o", "--logs", type=Path, required=True)
    parser.add_argument("--suite", choices=SUITES, action="append", help="default: all")
    parser.add_argument("--sample", type=int, default=100, help="cases that apply, for each suite")
    parser.add_argument("--cap", type=float, default=60, help="CPU seconds for each case")
    parser.add_argument("--cut", type=float, default=math.inf, help="CPU seconds, if short of time")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logs = {name: arguments.logs.absolute() / f"{name}.jsonl" for name in arguments.suite or SUITES}
    for name, log in logs.items():
        known = Log(log)
        has_open = len(known.settled(arguments.cut)) < len(known.entries)
        if len(known.applying) < arguments.sample or (has_open and arguments.sample):
            if not (folder := arguments.outside / SUITES[name].folder).is_dir():
                parser.error(f"there is no folder {folder}; check {name} out there")
            _sample(name, log, arguments)
    print("\n".join(table({name: Log(log) for name, log in logs.items()})))


if __name__ == "__main__":
    main()
