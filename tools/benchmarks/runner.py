"""Times `lit` on the suite against its rivals: the same variants, the same jobs, cold Triton caches."""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from tools.evidence.editable import editable_triton
from ttlit.base.targets import CUDA, TARGETS, Target
from ttlit.header import features
from ttlit.header.model import Case
from ttlit.header.parse import SUFFIXES, read_test
from ttlit.header.scope import Scope
from ttlit.header.variants import NoVariantChosen, list_cases
from ttlit.ir.respell import Respelled
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.run import compile_request

REPOSITORY = Path(__file__).resolve().parents[2]
SUITE = REPOSITORY / "ir_tests"
PARTS = ("floor", "cold", "xdist", "trivial", "scale", "diff")
ROUNDS = 3


def comparable_cases(host: Host, target: Target | None) -> list[Case]:
    """Variants that pass, that bare `triton.compile` can compile, and that are not full-size."""
    small = Host("emu")
    cases = []
    for path in sorted(SUITE.rglob("*")):
        file = read_test(path) if path.suffix in SUFFIXES and "Output" not in path.parts else None
        if not file or file.frontend_passes or file.passes or file.calls:
            continue
        if any(expect.form == "same" for expect in file.expects):
            continue
        try:
            listed = list_cases(file, host, target)
        except NoVariantChosen:
            continue
        for case in (case for case in listed if case.target.backend == CUDA):
            scopes = [Scope(case, host), Scope(case, small)]
            fails = any(features.holds(x, features.available(scopes[0])) for x in file.xfails)
            if not (fails or scopes[0].expected_errors() or any(map(features.obstacle, scopes))):
                cases.append(case)
    return cases


class Bench:
    def __init__(self, folder: Path, device: str, jobs: int) -> None:
        self.folder, self.device, self.jobs = folder, device, jobs
        self.host = Host(device)
        self.peak_megabytes = 0.0

    def timed(
        self, command: list[Any], *, cache: Path | None = None, watch: bool = False, **env: str
    ) -> float:
        cache = cache or Path(tempfile.mkdtemp(dir=self.folder))
        environment = {**os.environ, "TRITON_CACHE_DIR": str(cache), **env}
        with tempfile.TemporaryFile("w+") as log:
            started = time.perf_counter()
            run = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)
            self.peak_megabytes = 0.0
            while watch and run.poll() is None:
                self.peak_megabytes = max(self.peak_megabytes, _workers_megabytes(run))
                time.sleep(0.5)
            status, seconds = run.wait(), time.perf_counter() - started
            if status:
                log.seek(0)
                print(f"this run FAILED, so its time means little:\n{log.read()[-3000:]}")
        return seconds

    def medians(self, sides: dict[str, list[Any]], **env: str) -> list[float]:
        """The sides take turns, so that a busy spell of the machine slows all of them."""
        rounds = [[self.timed(command, **env) for command in sides.values()] for _ in range(ROUNDS)]
        by_side = list(zip(*rounds, strict=True))
        for name, times in zip(sides, by_side, strict=True):
            listed = ", ".join(f"{seconds:.1f}" for seconds in times)
            print(f"{name}: {statistics.median(times):.1f} s, the median of {listed}", flush=True)
        return [statistics.median(times) for times in by_side]

    def suite(self, cases: list[Case], name: str, copies: int = 1) -> list[Any]:
        """A lit command for a fresh suite that has these variants alone."""
        root = self.folder / name
        for copy in range(copies):
            for path in {case.file.path for case in cases}:
                (root / str(copy) / path.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, root / str(copy) / path.parent.name)
        shutil.copy(REPOSITORY / "lit.cfg.py", root)
        names = [f"{case.file.path.parent.name}/{case.file.path.name}[{case.label}]" for case in cases]
        flags = ["--skip-test-time-recording", f"--filter=/({'|'.join(map(re.escape, names))})$"]
        targets = {case.target for case in cases}
        flags += [f"-Dtarget={targets.pop()}"] if len(targets) == 1 else []
        return ["lit", "-sv", f"-j{self.jobs}", f"-Ddevice={self.device}", *flags, root]

    def manifest(self, cases: list[Case], name: str) -> Path:
        """Plain IR for the rivals, respelled beforehand, which ttlit has to do on the clock."""
        entries, translated = [], {}
        for index, case in enumerate(cases):
            request = compile_request(Scope(case, self.host), Options())
            if request.ir not in translated:
                translated[request.ir] = self.host.compiler.translate(request.ir)
            result = translated[request.ir]
            assert isinstance(result, Respelled), case.file.path
            path = self.folder / f"{name}-{index}.{request.stage}"
            path.write_text(result.text)
            entry = {"ir": str(path), "target": case.target.name, "options": dict(request.options)}
            entries.append(entry | {"file": str(case.file.path), "values": case.values})
        (self.folder / name).write_text(json.dumps(entries))
        return self.folder / name


def _workers_megabytes(run: psutil.Process) -> float:
    """The largest process under lit."""
    largest = 0
    for process in run.children(recursive=True):
        try:
            largest = max(largest, process.memory_info().rss)
        except psutil.Error:
            continue
    return largest / 2**20


def triton_can_launch(case: Case, host: Host) -> bool:
    signature = re.search(r"tt\.func public [^{]*", Scope(case, host).ir())
    has_descriptor = any("desc(" in definition.text for definition in case.file.definitions)
    return not has_descriptor and not re.search(r": (f16|f64|bf16)\b", signature[0] if signature else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "emu"), default="emu")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--sample", type=int, help="use a seeded sample of this many variants")
    parser.add_argument("--cold-sample", type=int, help="time only this many in a process each, and scale")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.device, arguments.jobs)
        host, parts = bench.host, arguments.parts
        cases = comparable_cases(host, host.default_target() if arguments.device == "cuda" else None)
        if arguments.sample:
            cases = random.Random(0).sample(cases, arguments.sample)
        print(f"{len(cases)} variants, {bench.jobs} jobs, {bench.device}, Triton {host.triton.version}")
        some = random.Random(1).sample(cases, min(arguments.cold_sample or len(cases), len(cases)))
        if "diff" in parts:
            _self_diff(bench, some)
        if set(parts) == {"diff"}:
            return
        manifest, lit = bench.manifest(cases, "all"), bench.suite(cases, "suite")
        cache = Path(folder, "cache")
        # Fills the page cache and Python's bytecode caches, and the Triton cache for the `scale` part.
        print(f"lit, first run: {bench.timed(lit, cache=cache):.1f} s", flush=True)
        sides = {"lit": lit}
        if "floor" in parts:
            sides["bare triton.compile"] = [
                sys.executable,
                "-m",
                "tools.benchmarks.floor",
                manifest,
                bench.jobs,
            ]
        warm, *floor = bench.medians(sides)
        if floor:
            print(f"lit takes {warm / floor[0]:.2f} times the floor", flush=True)
        if "cold" in parts:
            cold = bench.timed([*bench.suite(some, "cold"), "-Dwarm=off"])
            ratio = cold / len(some) * len(cases) / warm
            print(f"lit, a process per test, on {len(some)}: {cold:.1f} s; warm is {ratio:.1f} times faster")
        if "xdist" in parts and bench.device == "cuda":
            _against_xdist(bench, [case for case in cases if triton_can_launch(case, host)])
        if "trivial" in parts:
            _trivial(bench)
        if "scale" in parts:
            for copies in (1, 10):
                seconds = bench.timed(bench.suite(cases, f"x{copies}", copies), cache=cache, watch=True)
                each = 1000 * seconds / (copies * len(cases))
                largest = f"largest worker {bench.peak_megabytes:.0f} MiB"
                print(f"{copies}x, warm cache: {seconds:.1f} s, {each:.1f} ms a test, {largest}", flush=True)


def _against_xdist(bench: Bench, cases: list[Case]) -> None:
    manifest = bench.manifest(cases, "launchable")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        f"-n{bench.jobs}",
        Path(__file__).with_name("in_process.py"),
    ]
    sides = {"lit": bench.suite(cases, "subset"), "pytest-xdist": [*command, "--tb=line"]}
    ours, theirs = bench.medians(sides, BENCHMARK_MANIFEST=str(manifest), OMP_NUM_THREADS="1")
    print(f"on {len(cases)} variants, lit is {theirs / ours:.2f} times faster than pytest-xdist", flush=True)


def _self_diff(bench: Bench, cases: list[Case]) -> None:
    """Over every variant of those cases' files."""
    lit = [word for word in bench.suite(cases, "compared") if not str(word).startswith("--filter")]
    builds = [bench.folder / name for name in ("old", "new")]
    for build in builds:
        editable_triton(build)
    diff = ["ttlit", "diff", *builds, lit[-1], "-o", bench.folder / "diffs", f"-j{bench.jobs}"]
    diff += [f"--{word[2:]}" for word in map(str, lit) if word.startswith("-D")]
    once, compared = bench.medians({"lit": lit, "ttlit diff": diff})
    files = len({case.file.path for case in cases})
    print(f"on {files} files, a diff against a copy takes {compared / once:.2f} times one run", flush=True)


def _trivial(bench: Bench) -> None:
    """What one more small test adds to a run of one job, against the same test in a process of its own."""
    source, cache = SUITE / "examples" / "row_sums.ttir", bench.folder / "trivial-cache"
    case = list_cases(read_test(source), bench.host, TARGETS["sm_90"])[0]
    alone = ["ttlit", "run", source, *case.flags, "--device", bench.device]
    few, many = ([*bench.suite([case], f"trivial{n}", n), "-j1"] for n in (10, 210))
    bench.timed(alone, cache=cache)  # fills the cache
    cold = bench.timed(alone, cache=cache)
    each = (bench.timed(many, cache=cache) - bench.timed(few, cache=cache)) / 200
    print(
        f"a trivial test: {1000 * each:.0f} ms warm, {cold:.2f} s cold, 1/{cold / each:.0f} of it", flush=True
    )


if __name__ == "__main__":
    main()
