"""Compile the census and list what the emulator cannot decode. Exits with 1 if there is any.

python -m tools.evidence.census --triton 3.9.0            # gaps only
python -m tools.evidence.census --run emu 'tma-*'         # also run these kernels, and check their numbers
"""

from __future__ import annotations

import argparse
import fnmatch
import os
import sys
from collections import defaultdict
from pathlib import Path

from ttlit.base.errors import Problem
from ttlit.compiler.releases import cache_folder, find_triton
from ttlit.devices.registry import DEVICES

# Each target takes the kernels of the one that it is most like. Those of its own kind are the default.
_LIKE = {80: 80, 86: 80, 89: 80, 90: 90, 100: 100, 103: 100, 107: 100, 120: 90}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "census", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", metavar="GLOB", help="names of kernels; default: all")
    parser.add_argument("--triton", metavar="VERSION|DIR", help="default: the installed one")
    targets = [f"sm_{target}" for target in _LIKE]
    parser.add_argument("--target", action="append", choices=targets, help="default: sm_80, sm_90 and sm_100")
    parser.add_argument("--run", choices=DEVICES, help="also run each kernel, against NumPy's results")
    parser.add_argument("--ptx", type=Path, metavar="DIR", help="keep each kernel's PTX there")
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="list what Triton did not compile, and why"
    )
    parser.add_argument("-j", "--jobs", type=int, default=1)
    return parser.parse_args()


def main() -> int:
    arguments = _arguments()
    try:
        triton = find_triton(arguments.triton)
    except Problem as problem:
        print(problem, file=sys.stderr)
        return 2
    if arguments.triton:
        sys.path.insert(1, str(triton.package.parent))
    # A cache of its own, since these entries have no cubin.
    os.environ["TRITON_CACHE_DIR"] = str(cache_folder() / "census")
    from tools.evidence.census.kernels import all_specimens
    from tools.evidence.census.workers import findings

    jobs = [
        (specimen, target)
        for specimen in all_specimens()
        if any(fnmatch.fnmatch(specimen.name, pattern) for pattern in arguments.patterns or ["*"])
        for target, like in _LIKE.items()
        if like in specimen.targets
        and (f"sm_{target}" in arguments.target if arguments.target else target == like)
    ]
    compiled, wrong, noted, spellings, gaps = 0, 0, 0, set(), defaultdict(list)
    for (specimen, target), finding in findings(jobs, DEVICES.get(arguments.run), arguments.jobs):
        name = f"{specimen.name}.sm_{target}"
        if finding.not_compiled:
            if arguments.verbose:
                print(f"{name}: not compiled: {finding.not_compiled}", flush=True)
            continue
        compiled += 1
        wrong += bool(finding.wrong)
        noted += bool(finding.notes)
        spellings |= finding.spellings
        for gap in finding.gaps:
            gaps[gap].append(name)
        for message in (*finding.wrong, *(f"note: {text}" for text in finding.notes)):
            print(f"{name}: {message}", flush=True)
        if arguments.ptx:
            arguments.ptx.mkdir(parents=True, exist_ok=True)
            (arguments.ptx / f"{name}.ptx").write_text(finding.ptx)
    for gap, names in sorted(gaps.items()):
        print(f"{gap} ({len(names)} kernels, such as {names[0]})")
    ran = f"; {wrong} failed on {arguments.run}, and {noted} have notes" if arguments.run else ""
    counts = f"{compiled} of {len(jobs)} kernels, to {len(spellings)} spellings"
    print(f"Triton {triton.version} compiled {counts}: {len(gaps)} gaps{ran}")
    return 1 if gaps or wrong or not compiled else 0


if __name__ == "__main__":
    sys.exit(main())
