"""`ttlit run --watch`. It polls, which also sees replaced files and those on network mounts."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ttlit.base.errors import Problem
from ttlit.compiler.releases import find_triton
from ttlit.header.parse import read_text
from ttlit.running.options import Options
from ttlit.running.result import Finding

_POLL_SECONDS = 0.05
_TRITON_SECONDS = 1.0  # a look at Triton takes in hundreds of files
_DATA_FILE = re.compile(r"""["']([^"'\n]+\.(?:safetensors|npy))["']""")


def watch(tests: Sequence[Path], options: Options, run: Callable[[], object]) -> NoReturn:
    """Only Ctrl-C ends it."""
    triton = find_triton(options.triton)

    def triton_state() -> str:
        with suppress(OSError):  # a build may be replacing a folder
            return triton.fingerprint(os.environ)
        return ""

    while True:
        paths = [
            *tests,
            *(data for test in tests for data in _data_files(test)),
            *filter(None, [options.compare, options.override]),
        ]

        def files_state(paths: list[Path] = paths) -> object:
            return [_stamp(path) for path in paths]

        # Taken before the run, so that a save during it is not missed.
        files, compiler = files_state(), triton_state()
        try:
            run()
        except Problem as problem:
            print(Finding.of(problem).render("ttlit"), file=sys.stderr)
        print("ttlit: watching for changes; Ctrl-C ends", file=sys.stderr, flush=True)
        looked = time.monotonic()
        while files_state() == files:
            time.sleep(_POLL_SECONDS)
            if time.monotonic() - looked > _TRITON_SECONDS:
                looked = time.monotonic()
                if triton_state() != compiler:
                    _settle(triton_state, _TRITON_SECONDS)
                    break
        _settle(files_state, 2 * _POLL_SECONDS)
        print(file=sys.stderr)


def _settle(state: Callable[[], object], seconds: float) -> None:
    """Waits until the writing stops, so that half of a save or of a build is not run."""
    last = None
    while (now := state()) != last:
        last = now
        time.sleep(seconds)


def _data_files(test: Path) -> list[Path]:
    try:
        return [test.parent / name for name in _DATA_FILE.findall(read_text(test))]
    except Problem:  # the run reports it
        return []


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
