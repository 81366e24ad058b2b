"""Runs one case in a process of its own, so that it can be ended at the cap, and a crash costs no other."""

from __future__ import annotations

import gc
import importlib
import json
import os
import resource
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil
import pytest
from _pytest.runner import runtestprotocol

from tools.evidence.sample_suite import outcomes
from tools.evidence.sample_suite.outcomes import Entry
from ttlit.capture.ledger import totals
from ttlit.capture.plan import Plan

_MEMORY_BYTES = 8 << 30
_OUT_OF_MEMORY = ("can't allocate memory", "MemoryError", "bad_alloc")
_WALL_SECONDS_PER_CPU_SECOND = 10  # ends a case that only waits
_POLL_SECONDS = 0.05


def warm_up() -> None:
    """What a suite pays once is no case's cost."""
    for name in ("capture.compiles", "devices.emulator.reruns", "devices.interpreter.launching"):
        importlib.import_module(f"ttlit.{name}")
    importlib.import_module("triton.runtime.cache").triton_key()
    # The first `assert_close`, launch and compile import these.
    for name in ("torch.distributed.tensor", "triton.experimental.gluon", "elftools.elf.elffile"):
        importlib.import_module(name)
    if "torch._dynamo" in sys.modules:
        importlib.import_module("torch._inductor.compile_fx")
    gc.freeze()  # or each child's first collection copies the whole heap


def run(item: pytest.Item, cap: float, cut: float) -> Entry:
    """A case that is ended at a `cut` below the cap might still have met the cap."""
    ledger = Path(Plan.from_environment().ledger)
    earlier = totals(ledger)
    with tempfile.TemporaryFile("w+") as answer:
        if not (child := os.fork()):
            _answer(item, cap, answer)
        status, seconds, was_ended = _wait(child, min(cap, cut))
        answer.seek(0)
        outcome, why = json.loads(answer.read() or "null") or ("failed", f"it ended with status {status}")
    later = totals(ledger)
    launches, validated, refusals = (
        later.details(event) - earlier.details(event) for event in ("launched", "validated", "refused")
    )
    if was_ended or seconds > cap:
        outcome, why = "slow" if cut >= cap else "cut", ""
    elif refusals or (outcome == "failed" and any(words in why for words in _OUT_OF_MEMORY)):
        outcome, why = "refused", next(iter(refusals), why)
    elif outcome == "passed" and not launches:
        outcome = "no launch"
    return Entry(item.nodeid, outcome, round(seconds, 2), why, launches.total(), validated.total())


def _answer(item: pytest.Item, cap: float, answer: IO[str]) -> None:
    try:
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (int(cap) + 5, int(cap) + 5))  # if the parent is killed
        time.monotonic = time.process_time  # so that a busy machine refuses no more than an idle one
        reports = runtestprotocol(item, log=False)
        report = next((each for each in reports if not each.passed), reports[-1])
        json.dump([report.outcome, outcomes.why(report)], answer)
        answer.flush()
    finally:
        os._exit(0)


def _wait(child: int, cap: float) -> tuple[int, float, bool]:
    """Its exit status, its CPU seconds with those of its children, and whether it was ended."""
    process, deadline = psutil.Process(child), time.monotonic() + cap * _WALL_SECONDS_PER_CPU_SECOND
    was_ended = False
    while not (ended := os.wait4(child, os.WNOHANG))[0]:
        time.sleep(_POLL_SECONDS)
        with suppress(psutil.NoSuchProcess):
            if sum(process.cpu_times()[:4]) > cap or time.monotonic() > deadline:
                was_ended = True
                for each in (*process.children(recursive=True), process):
                    each.send_signal(signal.SIGKILL)
    return os.waitstatus_to_exitcode(ended[1]), ended[2].ru_utime + ended[2].ru_stime, was_ended
