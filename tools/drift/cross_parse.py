"""Prints IR with each Triton release and gives it to every other: as written, then respelled.

Run it on a new release to find what has drifted. It prints the figures for docs/evidence.md, then
each file that could not be translated, with the reason.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from tools.drift.oracle import Oracle, Refused, environment
from tools.drift.releases import RELEASES, folder_of
from ttlit.ir.respell import Untranslatable, adapt

# From 3.9 every module says this, and it is the default.
_NOT_PAIRED = ', "ttng.two-ctas" = false'


def print_corpus(release: str, folder: Path, names: list[str]) -> None:
    command = [sys.executable, "-m", "tools.drift.print_ir", str(folder), *names]
    subprocess.run(command, env=environment(folder_of(release)), check=True, capture_output=True)


def likeness(name: str, respelled: str, own: str, oracle: Oracle, *, lower: bool) -> str:
    """How a respelled file compares with what the release itself prints for that kernel."""
    try:
        if len({oracle.reprint(text).replace(_NOT_PAIRED, "") for text in (respelled, own)}) == 1:
            return "same IR"
        target = re.search(r"sm_(\d+)", name)
        if lower and target and oracle.ptx(respelled, int(target[1])) == oracle.ptx(own, int(target[1])):
            return "same PTX"
    except Refused:
        pass
    return "different"


def round_trip(name: str, text: str, respelled: str, home: Oracle, *, lower: bool) -> str:
    back = adapt(respelled, home.parse_error)
    return (
        "refused" if isinstance(back, Untranslatable) else likeness(name, back.text, text, home, lower=lower)
    )


def first_error(refusal: Untranslatable) -> str:
    error = re.search(r"error: (.*)", refusal.error)
    return (error[1] if error else refusal.error.splitlines()[0])[:120]


def cross_parse(corpus: Path, oracles: dict[str, Oracle], *, lower: bool) -> None:
    print(f"| Printed by | Files | {' | '.join(oracles)} |\n|---|---|{'---|' * len(oracles)}")
    totals: Counter[str] = Counter()
    notes = []
    for origin, home in oracles.items():
        files, cells = sorted((corpus / origin).iterdir()), []
        for release, oracle in oracles.items():
            counts: Counter[str] = Counter()
            for file in files:
                text, own = file.read_text(), corpus / release / file.name
                counts["parse as written"] += oracle.parse_error(text) is None
                result = adapt(text, oracle.parse_error)
                if isinstance(result, Untranslatable):
                    notes.append(f"{origin} -> {release} {file.name}: {first_error(result)}")
                    continue
                counts["accepted"] += 1
                if not result.changes or release == origin:
                    continue
                counts["respelled"] += 1
                if own.exists():
                    alike = likeness(file.name, result.text, own.read_text(), oracle, lower=lower)
                    counts[f"against the release's own print: {alike}"] += 1
                if home.parse_error(text) is None:
                    back = round_trip(file.name, text, result.text, home, lower=lower)
                    counts[f"round trip: {back}"] += 1
                    if back == "refused" or (lower and back == "different"):
                        notes.append(f"{origin} -> {release} {file.name}: round trip {back}")
            cells.append(f"{counts['parse as written']} / {counts['accepted']}")
            if release != origin:
                totals.update(counts, pairs=len(files))
        print(f"| {origin} | {len(files)} | {' | '.join(cells)} |", flush=True)
    print("", *(f"{name}: {count}" for name, count in sorted(totals.items())), "", *notes, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpus", type=Path, help="a folder for the printed IR, which is reused if it is there"
    )
    parser.add_argument("releases", nargs="*", default=RELEASES[1:])
    parser.add_argument("--kernel", action="append", default=[], help="print only this kernel")
    parser.add_argument("--ptx", action="store_true", help="also compare PTX where the IR differs (slow)")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        oracles = {}
        for release in arguments.releases:
            if not (arguments.corpus / release).exists():
                print_corpus(release, arguments.corpus / release, arguments.kernel)
            oracles[release] = stack.enter_context(closing(Oracle(folder_of(release))))
        cross_parse(arguments.corpus, oracles, lower=arguments.ptx)


if __name__ == "__main__":
    main()
