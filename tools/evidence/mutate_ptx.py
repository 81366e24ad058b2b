"""Drop each barrier, wait, commit and fence from real kernels in turn, and count what the emulator catches.

python -m tools.evidence.mutate_ptx                    # a cross-section of the census
python -m tools.evidence.mutate_ptx -v 'attention-*'   # these kernels, and each survivor with its neighbours
"""

from __future__ import annotations

import argparse
import fnmatch
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ttlit.base.errors import Failure
from ttlit.compiler.releases import cache_folder, find_triton
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate
from ttlit.devices.emulator.ptx.parser import parse
from ttlit.devices.emulator.ptx.syntax import Instruction, Name
from ttlit.launch.abi import lower
from ttlit.launch.ptx_launch import PtxLaunch

KINDS = {
    "warp barrier": r"bar\.warp",
    "cluster barrier": r"barrier\.cluster",
    "barrier": r"bar(rier)?\.",
    "mbarrier wait": r"mbarrier\.(try|test)_wait",
    "mbarrier arrive": r"mbarrier\.(arrive|expect_tx)|cp\.async\.mbarrier",
    "cp.async commit": r"cp\.async\.commit",
    "cp.async wait": r"cp\.async\.wait",
    "bulk commit": r"cp\.async\.bulk\.commit",
    "bulk wait": r"cp\.async\.bulk\.wait",
    "wgmma commit": r"wgmma\.commit",
    "wgmma wait": r"wgmma\.wait",
    "wgmma fence": r"wgmma\.fence",
    "tcgen05 commit": r"tcgen05\.commit",
    "tcgen05 wait::ld": r"tcgen05\.wait::ld",
    "tcgen05 wait::st": r"tcgen05\.wait::st",
    "proxy fence": r"fence\.proxy\.async",
    "tensor map fence": r"fence\.proxy\.tensormap|tensormap\.cp_fenceproxy",
    "other fence": r"fence|membar|tcgen05\.fence",
}
_CROSS_SECTION = [
    *("reduce-fp32", "reduce-fp32-num_ctas2", "scan-i32", "histogram-128", "lock", "pipelined-fp32-512"),
    *("dot-fp16-fp32-128x64x64-nn", "dot-fp16-fp32-128x64x32-nt-doubled", "dot-chained-fp16-64"),
    *("tma-reduce-i32", "tma-matmul-fp16-128x128x64", "tma-matmul-fp16-128x128x64-specialized-persistent"),
    *("tma-matmul-fp16-128x128x64-specialized-device", "attention-64", "gluon-copy-async*"),
    *("gluon-specialized-swizzle128", "gluon-multicast-ctas2", "gluon-pair-fp16-128-pairs1"),
]
_SEEDS = (1, 2)
_SYNCHRONIZING = re.compile("|".join(KINDS.values()) + r"|.*(shared|global)|wgmma|tcgen05|bra")

Outcome = Literal["caught", "missed", "never runs", "survived"]


@dataclass(frozen=True)
class Mutant:
    kind: str
    dropped: Instruction
    outcome: Outcome
    neighbours: str  # the nearest instructions that synchronize, branch or touch memory


def _outputs(launch: PtxLaunch, ptx: str, schedule: int | None = None) -> list[bytes]:
    allocations = tuple(replace(each, data=each.data.copy()) for each in launch.allocations)
    emulate(replace(launch, ptx=ptx, allocations=allocations), Conditions(schedule=schedule))
    return [each.data.tobytes() for each in allocations]


def _replaced(ptx: str, instruction: Instruction, text: str) -> str:
    start, end = instruction.span
    guard = instruction.guard
    prefix = f"@{'!' * guard.negated}{guard.text} " if guard and text else ""
    return ptx[:start] + prefix + text + ptx[end:]


def _judge(launch: PtxLaunch, instruction: Instruction, kind: str, expected: list[list[bytes]]) -> Outcome:
    # A dropped wait reports success at once, since its loop would never end otherwise.
    done = instruction.operands[0] if kind == "mbarrier wait" else None
    ptx = _replaced(launch.ptx, instruction, f"mov.pred {done.text}, 1;" if isinstance(done, Name) else "")
    try:
        if _outputs(launch, ptx) != expected[0]:
            return "missed"
    except Failure:
        return "caught"
    try:
        _outputs(launch, _replaced(launch.ptx, instruction, "trap;"))
    except Failure:
        pass
    else:
        return "never runs"
    # What only another order of the warps shows was missed, however that order fails.
    try:
        same = all(
            _outputs(launch, ptx, seed) == each for seed, each in zip(_SEEDS, expected[1:], strict=False)
        )
    except Failure:
        same = False
    return "survived" if same else "missed"


def mutants(launch: PtxLaunch) -> Iterator[Mutant]:
    """The launch must pass as it is. If its result depends on the order of warps, only one is run."""
    expected = [_outputs(launch, launch.ptx, seed) for seed in (None, *_SEEDS)]
    if expected.count(expected[0]) != len(expected):
        del expected[1:]
    for function in parse(launch.ptx).functions.values():
        relevant = [each for each in function.body or () if _SYNCHRONIZING.match(each.name)]
        for position, instruction in enumerate(relevant):
            kind = next(
                (kind for kind, pattern in KINDS.items() if re.match(pattern, instruction.name)), None
            )
            if kind:
                nearby = relevant[max(position - 2, 0) : position + 3]
                names = (f"[{each.name}]" if each is instruction else each.name for each in nearby)
                yield Mutant(kind, instruction, _judge(launch, instruction, kind, expected), " ".join(names))


def table(counts: dict[str, Counter[Outcome]]) -> str:
    rows = [
        "| Dropped | Mutants that run | Caught | Share | Missed | Survived |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    total = sum(counts.values(), Counter[Outcome]())
    for kind, count in [*((kind, counts[kind]) for kind in KINDS if kind in counts), ("all", total)]:
        if run := count.total() - count["never runs"]:
            caught = f"{count['caught']} | {count['caught'] / run:.0%}"
            rows.append(f"| {kind} | {run} | {caught} | {count['missed']} | {count['survived']} |")
    return "\n".join(rows)


def _launches(patterns: list[str]) -> Iterator[PtxLaunch]:
    from tools.evidence.census.build import make_launch
    from tools.evidence.census.examine import compile_or_explain
    from tools.evidence.census.kernels import all_specimens

    for specimen in all_specimens():
        if any(fnmatch.fnmatch(specimen.name, pattern) for pattern in patterns):
            for target in specimen.targets:
                kernel = compile_or_explain(specimen, target)
                if not isinstance(kernel, str):
                    yield replace(
                        lower(make_launch(specimen, kernel)[0]), source=f"{specimen.name}.sm_{target}"
                    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", metavar="GLOB", help="names of the census's kernels")
    parser.add_argument("--triton", metavar="VERSION|DIR", help="default: the installed one")
    parser.add_argument("-v", "--verbose", action="store_true", help="list the mutants that were not caught")
    arguments = parser.parse_args()
    if arguments.triton:
        sys.path.insert(1, str(find_triton(arguments.triton).package.parent))
    os.environ["TRITON_CACHE_DIR"] = str(cache_folder() / "census")
    counts: dict[str, Counter[Outcome]] = defaultdict(Counter)
    kernels = 0
    for launch in _launches(arguments.patterns or _CROSS_SECTION):
        kernels += 1
        for mutant in mutants(launch):
            counts[mutant.kind][mutant.outcome] += 1
            if mutant.outcome == "missed" or (arguments.verbose and mutant.outcome == "survived"):
                place = f"{launch.source}:{mutant.dropped.line}"
                print(f"{mutant.kind}: {mutant.outcome}: {place}: {mutant.neighbours}", flush=True)
    print(f"{kernels} kernels\n{table(counts)}")
    return int(not kernels or any(count["missed"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
