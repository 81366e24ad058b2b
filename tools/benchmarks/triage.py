"""Holds `ttlit bisect` to the known history of each bug in ir_tests/regressions, and measures `ttlit reduce`.

Prints the figures for docs/evidence.md, and exits 1 if an answer is not the known one. Needs no GPU.
"""

from __future__ import annotations

import argparse
import json
import os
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
REDUCED = [*(name for name in KNOWN if KNOWN[name][2] == "none"), "flatten_assume", "locality_mixed_op"]


def ttlit(folder: Path, name: str, command: list[str], *flags: str) -> dict[str, Any]:
    report = folder / f"{name}.{command[-1]}.json"
    words = [*command, str(REGRESSIONS / f"{name}.ttir"), *flags, "--device", KNOWN[name][2], "-j1"]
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


def reduce(folder: Path, name: str) -> tuple[bool, list[object]]:
    good = ["--good", KNOWN[name][1]] if KNOWN[name][2] == "emu" else []
    facts = ttlit(folder, name, ["reduce"], "--triton", FAILING_RELEASE, *good)
    sizes = [f"{facts[key]['before']} to {facts[key]['after']}" for key in ("operations", "arguments")]
    return facts["finished"], [
        *sizes,
        facts["candidates"],
        round(facts["seconds"] / facts["compile_seconds"]),
    ]


def main() -> int:
    parts = {"releases": releases, "passes": passes, "reduce": reduce}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*", help="default: every bug")
    parser.add_argument("-o", dest="folder", type=Path, help="keep every report and reduced file here")
    arguments = parser.parse_args()
    wrong = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.names or (REDUCED if arguments.part == "reduce" else KNOWN):
            right, cells = parts[arguments.part](folder, name)
            wrong += not right
            print(f"| `{name}` | {' | '.join(map(str, cells))} |{' WRONG' * (not right)}", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
