"""Holds `ttlit bisect` to the known history of each bug in ir_tests/regressions, and measures `ttlit reduce`.

Prints the figures for docs/evidence.md, and exits 1 if an answer is not the known one. Needs no GPU.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ttlit.workers.session import session_folder
from ttlit.workers.wire import SESSION_VARIABLE

REGRESSIONS = Path(__file__).parents[2] / "ir_tests" / "regressions"
RELEASES = "3.3.1..3.9.0"
FAILING_RELEASE = "3.6.0"  # it has every one of these bugs
ROUNDS = 3  # one compile is so short that its time, and with it a ratio, varies much

# For each release in order: X is bad, a dot is good, and ? is not known. Then the pass, and the device.
KNOWN = {
    "flatten_assume": ("...XXX.", "tritongpu-fuse-nested-loops", "emu"),
    "axis_load_other": ("XXXXXX.", "tritongpu-coalesce", "emu"),
    "combine_wrong_axis": ("XXXXX..", "triton-combine", "emu"),
    "locality_mixed_op": ("XXXXXXX", "tritongpu-optimize-thread-locality", "emu"),
    "wgmma_rs_no_wait": (".XXXX..", "tritongpu-pipeline", "emu"),
    "ws_pointer_dot": (".XXXXXX", "nvgpu-warp-specialization", "none"),
    "scan_times_dot": ("XXXX...", "convert-triton-gpu-to-llvm", "none"),
    "flatten_dup_yield": ("XXXXXX.", "tritongpu-fuse-nested-loops", "none"),
    "ws_persistent_sm100": ("?..X.??", "tritongpu-automatic-warp-specialization", "none"),
}
# The most operations that may be left of each.
REDUCED = {
    "ws_pointer_dot": 12,
    "scan_times_dot": 10,
    "flatten_dup_yield": 9,
    "ws_persistent_sm100": 12,
    "flatten_assume": 15,
    "locality_mixed_op": 13,
    "chunked_state_four_dots": 30,
}
# In its other releases, another race comes first.
OF_A_LATER_RELEASE = {"chunked_state_four_dots": "3.9.0"}


def ttlit(folder: Path, name: str, command: list[str], *flags: str) -> dict[str, Any]:
    report = folder / f"{name}.{command[-1]}.json"
    device = KNOWN[name][2] if name in KNOWN else "emu"
    words = [*command, str(REGRESSIONS / f"{name}.ttir"), *flags, "--device", device, "-j1"]
    done = subprocess.run(
        [sys.executable, "-m", "ttlit", *words, "--json", str(report)],
        cwd=folder,
        env={**os.environ, SESSION_VARIABLE: str(session_folder())},
        capture_output=True,
        text=True,
        check=False,
    )
    report.with_suffix(".txt").write_text(done.stderr + done.stdout)
    if done.returncode:
        sys.exit(f"ttlit {' '.join(words)} exited {done.returncode}\n{done.stderr}")
    facts: dict[str, Any] = json.loads(report.read_text())
    return facts


def releases(folder: Path, name: str) -> tuple[bool, list[object]]:
    rows = ttlit(folder, name, ["bisect", "releases"], RELEASES)["results"]
    marks = [{"good": ".", "bad": "X", "skip": "?"}[row["verdict"]] for row in rows]
    right = all(known in ("?", mark) for known, mark in zip(KNOWN[name][0], marks, strict=True))
    return right, [row.get("failure", mark) for row, mark in zip(rows, marks, strict=True)]


def passes(folder: Path, name: str) -> tuple[bool, list[object]]:
    facts = ttlit(folder, name, ["bisect", "passes"], "--triton", FAILING_RELEASE)
    right = facts["pass"] == KNOWN[name][1] and facts["confirmed"]
    return right, [facts["pass"], " ".join(facts["hidden_by"]), facts["runs"]]


def reduce(folder: Path, name: str, *flags: str) -> tuple[bool, list[object]]:
    release = OF_A_LATER_RELEASE.get(name, FAILING_RELEASE)
    rounds = [ttlit(folder, name, ["reduce"], "--triton", release, *flags) for _ in range(ROUNDS)]
    facts, times = rounds[-1], sorted(each["seconds"] / each["compile_seconds"] for each in rounds)
    sizes = [f"{facts[key]['before']} to {facts[key]['after']}" for key in ("operations", "arguments")]
    right = facts["finished"] and facts["operations"]["after"] <= REDUCED.get(name, math.inf)
    time = f"{statistics.median(times):.0f} ({times[0]:.0f} to {times[-1]:.0f})"
    return right, [*sizes, facts["candidates"], time]


def reduce_with_good(folder: Path, name: str) -> tuple[bool, list[object]]:
    return reduce(folder, name, "--good", KNOWN[name][1])


def main() -> int:
    parts = {"releases": releases, "passes": passes, "reduce": reduce, "reduce-good": reduce_with_good}
    launched = [name for name in REDUCED if name in KNOWN and KNOWN[name][2] == "emu"]
    usual = {"reduce": list(REDUCED), "reduce-good": launched}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*", help="default: every bug")
    parser.add_argument("-o", dest="folder", type=Path, help="keep every report and reduced file here")
    arguments = parser.parse_args()
    wrong = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.names or usual.get(arguments.part, KNOWN):
            right, cells = parts[arguments.part](folder, name)
            wrong += not right
            print(f"| `{name}` | {' | '.join(map(str, cells))} |{' WRONG' * (not right)}", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
