"""Look for bugs in Triton with random kernels, and file each as a small test."""

from __future__ import annotations

import argparse
import hashlib
import json
import math
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from ttlit.base.errors import BadTest, CannotJudge
from ttlit.base.files import as_argument, write_atomically
from ttlit.base.targets import parse_target
from ttlit.commands import common, investigation
from ttlit.devices.cuda.device import Cuda
from ttlit.devices.registry import AUTO, DEVICES, NONE
from ttlit.fuzz import corpus
from ttlit.fuzz.campaign import TIMEOUT, UNSORTED, Campaign, fuzzing_options
from ttlit.fuzz.marks import Trials
from ttlit.fuzz.merging import merge
from ttlit.fuzz.plan import Plan
from ttlit.fuzz.sorting import Sorter
from ttlit.fuzz.state import Progress, State, total
from ttlit.fuzz.summary import summary, tally
from ttlit.running import flags
from ttlit.running.options import Options
from ttlit.running.pool import runner_service
from ttlit.running.result import JSON_FORMAT, printable
from ttlit.running.run import host_for
from ttlit.triage import tritons
from ttlit.triage.report import Report

INTERMIXED = True
_INTERRUPTED = 130
_QUIET_SECONDS = 30


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"write `2/8` for the second of eight shards, not `{text}`")
    return int(found[1]) - 1, int(found[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", nargs="*", type=Path, metavar="CORPUS", help="tests to mutate, or folders of them")
    add(
        "-o",
        dest="folder",
        type=Path,
        required=True,
        metavar="DIR",
        help="for the findings, and to resume from",
    )
    limit = parser.add_mutually_exclusive_group().add_argument
    limit("--count", type=flags.at_least(1), metavar="N", help="stop after N kernels, over all shards")
    limit(
        "--seconds",
        type=flags.at_least(0, float),
        metavar="S",
        help="stop after this long (default: at Ctrl-C)",
    )
    add("--seed", type=flags.at_least(0), default=0, metavar="N", help="chooses the kernels (default 0)")
    add(
        "--first",
        type=flags.at_least(0),
        default=0,
        metavar="N",
        help="start with the Nth kernel of the seed",
    )
    add("--shard", type=_shard, default=(0, 1), metavar="I/N", help="take every Nth kernel, from the Ith")
    add("--merge", action="store_true", help="run nothing, and join the folders that are named into DIR")
    add(
        "--known",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="tests whose XFAILs mark known bugs",
    )
    add("--releases", default="3.6.0..", metavar="LIST", help="to try findings on, or `none` (%(default)s)")
    add(
        "--target", type=parse_target, metavar="sm_90", help="the architecture (default: the GPU's, or sm_90)"
    )
    add("--triton", metavar="VERSION|DIR", help="the release or the folder to fuzz")
    launching = [name for name, kind in DEVICES.items() if kind.runs_passes]
    add(
        "--device",
        choices=(AUTO, *launching, NONE),
        default=AUTO,
        help="as for `ttlit run`; a GPU follows the emulator",
    )
    flags.add_timeout_flag(parser, "seconds for a compile or a launch")
    flags.add_jobs_flag(parser)
    add("--json", type=Path, metavar="FILE", help="write the findings for a program to read")
    parser.set_defaults(timeout=TIMEOUT)


def main(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder
    investigation.require_no_test("--json", arguments.json, folder)
    if folder.exists() and not folder.is_dir():
        raise BadTest(f"-o takes a folder, and {folder} is a file; name another")
    with _alone_in(folder):
        state = State.read(folder)
        if arguments.merge:
            merge(state, arguments.corpus)
            report = summary(state, total(list(state.runs.values())), "Merged")
        else:
            report = _fuzz(arguments, state)
    common.write_out(printable(report.markdown))
    if arguments.json:
        write_atomically(arguments.json, json.dumps({"format": JSON_FORMAT, **report.facts}, indent=2) + "\n")
    return report.status


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    try:
        with FileLock(folder / ".lock", timeout=0):
            yield
    except Timeout:
        raise BadTest(
            f"another `ttlit fuzz` is using {folder}; give each shard a folder of its own"
        ) from None
    except PermissionError as error:
        raise BadTest(f"cannot write in {folder}: {error.strerror}") from None


def _fuzz(arguments: argparse.Namespace, state: State) -> Report:
    options = fuzzing_options(arguments.device, arguments.triton, arguments.timeout)
    host = host_for(options)
    target = arguments.target or host.default_target()
    host.triton.require_target(target)
    host.require_device(target)
    releases = [] if arguments.releases == "none" else tritons.expand(arguments.releases.split(","))
    runner_service().start()
    host.warm_up(arguments.jobs)
    parents = corpus.to_mutate(arguments.corpus, host, target)
    marked = corpus.marked([*arguments.corpus, *arguments.known], host, target)
    if arguments.corpus and not parents and not marked:
        raise BadTest(
            f"no test of the corpus has an OUTPUT and runs for {target}; name others, or a --target"
        )

    shard, shards = arguments.shard
    plan = Plan(arguments.seed, target, options, shard, shards, arguments.first)
    origin = ["ttlit", "fuzz", "-o", "again", *map(as_argument, arguments.corpus), "--target", target.name]
    origin += ["--seed", str(plan.seed), *replace(options, timeout=Options.timeout).flags()]
    identity = (origin, arguments.shard, plan.first, arguments.known, host.triton.fingerprint(os.environ))
    progress = state.runs.setdefault(hashlib.sha256(ascii(identity).encode()).hexdigest()[:16], Progress())
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # as a scheduler ends a job
    with _status() as show:
        trials = Trials(releases, on_card=host.device_name(target) == Cuda.name)
        sorter = Sorter(state, progress, marked, trials, arguments.jobs, lambda text: show(text, True))
        campaign = Campaign(plan, sorter, parents, origin, lambda: show(tally(state, progress), False))
        finished = campaign.run(arguments.count, math.inf if arguments.seconds is None else arguments.seconds)

    report = summary(state, progress, f"Triton {host.triton.version} for {target}")
    if not finished:
        unsorted = state.folder / UNSORTED
        kept = f"failures that have no cause yet are in {unsorted}, and " if unsorted.exists() else ""
        print(printable(f"interrupted; {kept}the same command goes on from here"), file=sys.stderr)
        return replace(report, status=report.status or _INTERRUPTED)
    if (
        progress.tried
        and set(progress.outcomes) <= {"not judged", "invalid", "skipped"}
        and progress.tried > 3
    ):
        raise CannotJudge(
            f"no kernel could be judged: {max(progress.reasons, key=progress.reasons.__getitem__)}"
        )
    return report


@contextmanager
def _status() -> Iterator[Callable[[str, bool], None]]:
    """Gives a function that shows a line, and is told whether it is news. What triage says is dropped."""
    screen, last = sys.stderr, time.monotonic()

    def show(text: str, is_news: bool) -> None:
        nonlocal last
        if screen.isatty():
            print(f"\r{printable(text)}\033[K", end="\n" if is_news else "", file=screen, flush=True)
        elif is_news or time.monotonic() - last > _QUIET_SECONDS:
            last = time.monotonic()
            print(printable(text), file=screen, flush=True)

    with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
        yield show
    print("\r\033[K" * screen.isatty(), end="", file=screen)
