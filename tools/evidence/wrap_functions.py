"""The share of a folder's MLIR chunks that `ttlit new` makes into numeric tests, and what those show.

    python -m tools.evidence.wrap_functions TRITON/test -o DIR --triton 3.8.0 --sample 200

A chunk counts if one of its functions gives a test that is launched and compared with the interpreter.
Chunks for AMD, and those with no `tt.func`, are not drawn. The tests stay in DIR, with a line for each.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ttlit.authoring import functions
from ttlit.authoring.new import new_test
from ttlit.base.errors import Problem
from ttlit.base.files import write_atomically
from ttlit.header.parse import read_test
from ttlit.header.variants import list_cases
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.run import host_for, run_case

_AMD = re.compile(r"amd|hip:|gfx\d|rocdl", re.I)
# From the best that a chunk can reach.
_OUTCOMES = ("passed", "failed", "not compiled", "cannot judge", "no numbers", "left out")


def chunks(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.rglob("*.mlir")):
        for number, chunk in enumerate(re.split(r"^// -----.*$", path.read_text(), flags=re.M)):
            name = f"{path.relative_to(folder).with_suffix('')}-{number}".replace("/", "-")
            if "tt.func" in chunk and not _AMD.search(name + re.sub("//.*", "", chunk)):
                yield name, chunk


def outcome(piece: functions.Piece, stem: Path, options: Options, host: Host) -> tuple[str, str]:
    try:
        test = new_test(piece, stem.with_name(f"{stem.name}.mlir"), None, host)
        write_atomically(path := stem.with_name(f"{stem.name}.{test.stage}"), test.content)
        if not test.is_numeric:
            return "no numbers", test.remarks[-1]
        (case,) = list_cases(read_test(path), host)
    except Problem as problem:
        return "left out", problem.message
    result = run_case(case, options, host)
    reason = "".join(f"{finding.kind}: {finding.message}" for finding in result.findings[:1])
    if result.status == "passed" or (result.status == "failed" and result.device != "none"):
        return result.status, reason
    return "not compiled" if result.status == "failed" else "cannot judge", reason


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a run resumes from what is there")
    parser.add_argument("--triton")
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--functions", type=int, default=4, help="the most that are tried in one chunk")
    arguments = parser.parse_args()
    options = Options("emu", arguments.triton, timeout=60)
    host, log = host_for(options), arguments.output / "outcomes.jsonl"
    arguments.output.mkdir(parents=True, exist_ok=True)
    log.touch()

    everything = dict(chunks(arguments.folder))
    order = sorted(everything, key=lambda name: hashlib.sha256(f"{arguments.seed}:{name}".encode()).digest())
    done = {entry["chunk"]: entry for entry in map(json.loads, log.read_text().splitlines())}
    tally = Counter[str]()
    for name in order[: arguments.sample]:
        if name not in done:
            tests = {}
            for number, piece in enumerate(functions.pieces(everything[name])[: arguments.functions]):
                tests[f"{name}-{number}"] = outcome(
                    piece, arguments.output / f"{name}-{number}", options, host
                )
            done[name] = {"chunk": name, "tests": tests}
            with open(log, "a") as file:
                print(json.dumps(done[name]), file=file)
        reached = (status for status, _ in done[name]["tests"].values())
        tally[min(reached, key=_OUTCOMES.index, default="left out")] += 1
    numeric, drawn = tally["passed"] + tally["failed"], sum(tally.values())
    print(f"{numeric} of {drawn} chunks, from {len(everything)}, are numeric tests ({numeric / drawn:.0%})")
    print(", ".join(f"{tally[each]} {each}" for each in _OUTCOMES))


if __name__ == "__main__":
    main()
