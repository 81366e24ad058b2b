"""Examines specimens in child processes, since some make Triton crash."""

from __future__ import annotations

import multiprocessing
import os
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

from tools.evidence.census.examine import Finding, compile_or_explain, examine
from tools.evidence.census.specimen import Specimen
from ttlit.base.targets import TARGETS
from ttlit.devices.device import Device
from ttlit.workers.session import session_folder

Job = tuple[Specimen, int]


def _work(jobs: list[Job], device: type[Device] | None, results: Connection) -> None:
    for descriptor in (1, 2):  # Triton prints whole modules when a pass fails, and kernels print too
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    for specimen, target in jobs:
        kernel = compile_or_explain(specimen, target)
        if isinstance(kernel, str):
            results.send(Finding(not_compiled=kernel))
            continue
        results.send(None)  # a crash from here on is not Triton's
        try:
            finding = examine(specimen, kernel, device and device(TARGETS[f"sm_{target}"]))
        except Exception:
            finding = Finding(wrong=[traceback.format_exc()])
        results.send(finding)


def findings(jobs: list[Job], device: type[Device] | None, processes: int) -> Iterator[tuple[Job, Finding]]:
    left: dict[Any, list[Job]] = {}
    compiled = set()

    def start(share: list[Job]) -> None:
        if share:
            ours, theirs = multiprocessing.Pipe(duplex=False)
            multiprocessing.get_context("fork").Process(
                target=_work, args=(share, device, theirs), daemon=True
            ).start()
            theirs.close()
            left[ours] = share

    if device and device.is_hardware:
        session_folder()  # so that the children share the GPU's workers
    for first in range(processes):
        start(jobs[first::processes])
    while left:
        child: Any = wait(list(left))[0]
        share = left[child]
        try:
            finding = child.recv()
        except EOFError:
            finding = (
                Finding(wrong=["the process died"]) if child in compiled else Finding(not_compiled="a crash")
            )
            start(left.pop(child)[1:])
        if finding is None:
            compiled.add(child)
            continue
        compiled.discard(child)
        yield share.pop(0), finding
        if not share:
            left.pop(child, None)
