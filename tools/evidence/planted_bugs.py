"""Plants lowering bugs in a copy of Triton, and counts how often `ttlit explain` names the right operation.

A bug rewrites the PTX or the LLVM IR by a pattern, in every match or only the first, and knows nothing of
lines. The right answer is the operation, in the last TTGIR of the unchanged Triton, at the line that the
rewritten instructions have. What is inside a combiner counts as its reduction.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tools.evidence.editable import editable_triton
from ttlit.base.targets import parse_target
from ttlit.header.model import Case
from ttlit.header.parse import SUFFIXES, read_test
from ttlit.header.scope import Scope
from ttlit.header.variants import NoVariantChosen, list_cases
from ttlit.ir.model import Operation
from ttlit.running.options import Options
from ttlit.running.pool import run_isolated, runner_service
from ttlit.running.run import compile_request, host_for
from ttlit.workers.session import session_folder
from ttlit.workers.wire import SESSION_VARIABLE

SUITE = Path(__file__).resolve().parents[2] / "ir_tests"
_LOADS, _STORES = "ttg.local_load", "ttg.local_store ttg.local_alloc"
_MOVES, _COMBINES = "ttg.convert_layout tt.reduce tt.scan", "tt.reduce tt.scan"
_PAIR = r"(%\w+), (%\w+)"
# The stage, the pattern, its replacement, and the operations whose lowering can hold it.
KINDS = {
    "sum": ("ptx", r"\badd((?:\.rn)?\.f32\b)", r"sub\1", f"arith.addf {_COMBINES}"),
    "product": ("ptx", r"\bmul((?:\.rn)?\.f32\b)", r"add\1", f"arith.mulf math.exp {_COMBINES}"),
    "fused product": (
        "ptx",
        rf"(\bfma\.rn\.f32\s+%\w+, ){_PAIR}, (%\w+)",
        r"\1\4, \3, \2",
        "arith.addf arith.subf",
    ),
    "extreme": ("ptx", r"\bmax(\.(?:NaN\.)?[fsu]32)", r"min\1", f"arith.maxnumf arith.maximumf {_COMBINES}"),
    "exponential": ("ptx", r"\bex2\.approx(\.ftz)?\.f32", r"lg2.approx.f32", "math.exp math.exp2"),
    "quotient": ("ptx", rf"(\bdiv\.\w+\.f32\s+%\w+, ){_PAIR}", r"\1\3, \2", "arith.divf"),
    "comparison": ("ptx", r"\bsetp\.lt\.s32", "setp.ge.s32", "arith.cmpi scf.for"),
    "choice": ("ptx", rf"(\bselp\.[bf]32\s+%\w+, ){_PAIR}", r"\1\3, \2", f"arith.select {_MOVES}"),
    "packed cast": ("ptx", rf"(\bcvt\.rn\.b?f16x2\.f32\s+%\w+, ){_PAIR}", r"\1\3, \2", "arith.truncf"),
    "widening cast": ("ptx", r"\bcvt\.f32\.f16", "cvt.rn.f32.s16", "arith.extf"),
    "butterfly": ("ptx", r"(shfl\.sync\.bfly\.b32\s+%\w+, %\w+, )(2|4|8|16),", r"\g<1>1,", _MOVES),
    "scan step": ("ptx", r"shfl\.sync\.up", "shfl.sync.down", "tt.scan"),
    "loaded lanes": ("ptx", rf"(ld\.global\.v[24]\.b32 \{{ ){_PAIR}", r"\1\3, \2", "tt.load"),
    "stored lanes": ("ptx", rf"(st\.global\.v[24]\.b32 \[[^\]]*\], \{{ ){_PAIR}", r"\1\3, \2", "tt.store"),
    "atomic": ("ptx", r"(\b(?:atom|red)\.[\w.]*)\.add\.([us]32)", r"\1.max.\2", "tt.atomic_rmw"),
    "shared store": (
        "ptx",
        rf"(st\.shared[\w:]*\.v[24]\.b32\s+\[[^\]]*\], \{{ ?){_PAIR}",
        r"\1\3, \2",
        f"{_STORES} {_MOVES}",
    ),
    "shared load": (
        "ptx",
        rf"(ld\.shared[\w:]*\.v[24]\.b32\s+\{{ ?){_PAIR}",
        r"\1\3, \2",
        f"{_LOADS} {_MOVES}",
    ),
    "matrix load": ("ptx", rf"(ldmatrix[\w.]*\.x4[\w.]* \{{){_PAIR}", r"\1\3, \2", f"{_LOADS} {_MOVES}"),
    "matrix store": (
        "ptx",
        rf"(stmatrix[\w.]*\.x4[\w.]* \[[^\]]*\], \{{){_PAIR}",
        r"\1\3, \2",
        f"{_STORES} {_MOVES}",
    ),
    "wgmma sign": (
        "ptx",
        r"(wgmma\.mma_async[^;]*?), 1, 1(, [01](?:, [01])?;)",
        r"\1, -1, 1\2",
        "ttng.warp_group_dot",
    ),
    "mma.sync operands": ("ptx", rf"(mma\.sync[\w.]* \{{[^}}]*\}}, \{{ ?){_PAIR}", r"\1\3, \2", "tt.dot"),
    "tcgen05 operands": (
        "ptx",
        r"(tcgen05\.mma\S* \[[^\]]*\], )(%rd\d+), (%rd\d+)",
        r"\1\3, \2",
        "ttng.tc_gen5_mma ttng.tc_gen5_mma_scaled",
    ),
    "tmem load": ("ptx", rf"(tcgen05\.ld\S* \{{){_PAIR}", r"\1\3, \2", "ttng.tmem_load"),
    "tmem store": (
        "ptx",
        rf"(tcgen05\.st\S* \[[^\]]*\],(?: \d+,)? \{{){_PAIR}",
        r"\1\3, \2",
        "ttng.tmem_store ttng.tmem_alloc",
    ),
    "TMA load": (
        "ptx",
        rf"(tensor\.2d\.shared[^;]*\{{){_PAIR}\}}",
        r"\1\3, \2}",
        "ttng.async_tma_copy_global_to_local",
    ),
    "TMA store": (
        "ptx",
        rf"(tensor\.2d\.global[^;]*\{{){_PAIR}\}}",
        r"\1\3, \2}",
        "ttng.async_tma_copy_local_to_global",
    ),
    "short copy": ("ptx", r"(cp\.async\.cg[^;]*, 0x10), \S+;", r"\1, 8;", "ttg.async_copy_global_to_local"),
    "no copy wait": ("ptx", r"cp\.async\.wait_group\s+\d+;", "", "ttg.async_wait"),
    "late wgmma wait": (
        "ptx",
        r"(wgmma\.wait_group\.sync\.aligned) 0;",
        r"\1 3;",
        "ttng.warp_group_dot_wait",
    ),
    "no proxy fence": ("ptx", r"fence\.proxy\.async\.shared::cta;", "", "ttng.fence_async_shared"),
    "no barrier": ("ptx", r"bar\.sync\s+0;", "", _MOVES),
    "LLVM sum": ("llir", r"= fadd (\w+ )?float", "= fsub float", f"arith.addf {_COMBINES}"),
    "LLVM difference": ("llir", r"= fsub (\w+ )?float", "= fadd float", "arith.subf"),
    "LLVM division": ("llir", r"= sdiv i32", "= srem i32", "arith.divsi"),
    "LLVM product": ("llir", r"= mul (?:nuw |nsw )*i32", "= add i32", "arith.muli"),
    "LLVM swizzle": ("llir", r"= xor i32", "= or i32", f"arith.xori {_LOADS} {_STORES} {_MOVES}"),
}
PLANTER = """

def _planted(stage, make):
    def plant(*arguments, **keywords):
        import json, os, re
        text = make(*arguments, **keywords)
        where, pattern, replacement, count = json.loads(os.environ["PLANTED_BUG"])
        return re.sub(pattern, replacement, text, count=count) if where == stage else text
    return plant


CUDABackend.make_llir = _planted("llir", CUDABackend.make_llir)
CUDABackend.make_ptx = _planted("ptx", CUDABackend.make_ptx)
"""


@dataclass(frozen=True)
class Bug:
    kind: str
    case: Case
    count: int  # of the matches that are rewritten; 0 for all
    line: int
    operations: frozenset[str]  # of that line, which can hold the pattern

    @property
    def environment(self):
        bug = json.dumps([*KINDS[self.kind][:3], self.count])
        # Triton's cache knows nothing of the bug.
        cache = session_folder() / f"planted-{abs(hash(bug))}"
        return {"PLANTED_BUG": bug, "TRITON_CACHE_DIR": str(cache)}


def plantable_triton(folder: Path, release: str | None = None) -> Path:
    """Links to a Triton's files, and a backend that rewrites its code as `PLANTED_BUG` says."""
    pipeline = editable_triton(folder, release)
    pipeline.write_text(pipeline.read_text() + PLANTER)
    return folder


def lines_of(stage: str, pattern: str, text: str) -> list[int]:
    """The user's line of each match."""
    if stage == "ptx":
        # Within inline assembly, `.loc` counts the lines of the assembly.
        text = re.sub(r"(?s)// begin inline asm.*?// end", lambda found: found[0].replace(".loc", ""), text)
        before = (text[: match.start()].rpartition(".loc")[2] for match in re.finditer(pattern, text))
        return [int(each.split()[1]) for each in before]
    lines = dict(re.findall(r"^!(\d+) = !DILocation\(line: (\d+)", text, re.M))
    nodes = [re.search(r"!dbg !(\d+)|$", line)[1] for line in text.split("\n") if re.search(pattern, line)]
    return [int(lines.get(node, 0)) for node in nodes]


def _can_hold(operation: Operation, names: str, line: int) -> bool:
    inside = list(operation.walk())[1:] if operation.name in _COMBINES.split() else []
    return (operation.name in names.split() and operation.line == line) or any(
        op.line == line for op in inside
    )


def bugs(options: Options, target: str | None, seed: int, each: int) -> Iterator[Bug]:
    """At most `each` of a kind and two in a file, in a seeded order of the suite's files."""
    chance, host, planted = random.Random(seed), host_for(options), Counter()
    paths = sorted(p for p in SUITE.rglob("*") if p.suffix in SUFFIXES and "regressions" not in p.parts)
    for path in chance.sample(paths, len(paths)):
        try:
            case = chance.choice(list_cases(read_test(path), host, target and parse_target(target)))
        except NoVariantChosen:
            continue
        clean = run_isolated(case, Options(options.device, options.triton, keep=True))
        if (
            clean.status != "passed"
            or len(clean.kernels) != 1
            or clean.metrics.get("run_seconds", 9) > 0.5
            or clean.elements > 2**18
        ):
            continue
        source = compile_request(Scope(case, host, 0), options).ir
        module, found = host.compiler.read_module(clean.kernel.stages["ttgir"], source=source), []
        for kind in sorted(chance.sample(list(KINDS), len(KINDS)), key=planted.__getitem__):
            stage, pattern, _, names = KINDS[kind]
            lines = lines_of(stage, pattern, clean.kernel.stages[stage])
            holders = [op for op in module.body() if lines and _can_hold(op, names, lines[0])]
            if holders and planted[kind] < each and len(found) < 2:
                own = frozenset(op.name for op in holders if op.line == holders[0].line)
                found.append(Bug(kind, case, int(len(set(lines)) > 1), holders[0].line, own))
        for bug in found:
            if (yield bug):
                planted[bug.kind] += 1


def explained(bug: Bug, triton: Path, device: str) -> tuple[dict, float] | None:
    """The report, and its time in uncached runs. None if the bug does not show."""
    report = session_folder() / "explained.json"
    flags = [
        str(bug.case.file.path),
        *bug.case.flags,
        "--device",
        device,
        "--triton",
        str(triton),
        "--timeout",
        "20",
    ]
    environment = {**os.environ, **bug.environment, SESSION_VARIABLE: str(session_folder())}

    def timed(*words: str) -> tuple[subprocess.CompletedProcess, float]:
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "ttlit", *words, *flags],
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        return done, time.perf_counter() - started

    ran, once = timed("run")
    if ran.returncode != 1 or re.search(r": (crash|compile error|check failed|timeout):", ran.stderr):
        return None
    report.unlink(missing_ok=True)
    done, seconds = timed("explain", "--json", str(report))
    return json.loads(report.read_text()) if report.exists() else {"error": done.stderr}, seconds / once


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=48, help="of bugs that show")
    parser.add_argument("--each", type=int, default=2, help="of one kind, at most")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=("emu", "cuda"), default="emu")
    parser.add_argument("--target")
    parser.add_argument("--triton")
    arguments = parser.parse_args()
    runner_service().start()
    outcomes, ratios, kinds, shown = Counter(), [], set(), None
    candidates = bugs(
        Options(arguments.device, arguments.triton), arguments.target, arguments.seed, arguments.each
    )
    with tempfile.TemporaryDirectory() as folder, suppress(StopIteration):
        triton = plantable_triton(Path(folder), arguments.triton)
        while outcomes.total() < arguments.count:
            bug = candidates.send(shown)
            if shown := explained(bug, triton, arguments.device):
                facts, ratio = shown
                is_right = facts.get("line") == bug.line and facts.get("operation") in bug.operations
                outcome = "right" if is_right else "wrong" if facts.get("operation") else "none"
                outcome += "" if facts.get("confident") else ", with doubt"
                outcomes[outcome] += 1
                ratios.append(ratio)
                kinds.add(bug.kind)
                said = facts.get("error") or f"{facts['blame']}, {facts['operation']} on {facts['line']}"
                place = f"{bug.case.file.path.relative_to(SUITE)}:{bug.line} [{bug.case.label}]"
                print(
                    f"{outcome:18} {bug.kind}{' (first)' * bug.count}, {place}: {said}; {ratio:.1f} runs",
                    flush=True,
                )
    print(f"{outcomes.total()} bugs of {len(kinds)} kinds: {dict(outcomes)}")
    middle = statistics.median(ratios)
    print(f"explain takes {middle:.1f} uncached runs at the median, and {max(ratios):.1f} at most")


if __name__ == "__main__":
    main()
