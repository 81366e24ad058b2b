"""Keeps the runs of an investigation until it ends, so that one that is interrupted can resume."""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import os
import pickle
import platform
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import ttlit
from ttlit.base import patching
from ttlit.base.errors import Problem
from ttlit.base.files import write_atomically
from ttlit.compiler.model import GIVEN_UP
from ttlit.compiler.releases import cache_folder, find_triton
from ttlit.devices.cuda.gpus import find_gpus
from ttlit.header.model import Case
from ttlit.running.options import Options
from ttlit.running.pool import in_worker, run_isolated
from ttlit.running.result import Result
from ttlit.workers import job
from ttlit.workers.service import stable_environment

_LARGEST_ENTRY = 16 * 2**20
_KEPT_SECONDS = 30 * 24 * 3600
# These differ in a new terminal, and a lost connection is a common way to be interrupted.
_OF_THE_TERMINAL = re.compile(
    r"(SSH|TMUX|TERM|XDG_SESSION|DBUS|VSCODE)\w*|STY|WINDOW(ID)?|DISPLAY|COLUMNS|LINES|GPG_TTY"
)


@dataclass(frozen=True)
class _Entry:
    answer: Any
    loaded: Mapping[str, str]  # the digest of each data file, under the name that `load` was given
    seconds: float


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reused = 0
        self.saved = threading.local()
        # Within one investigation a run that is asked for again is made again, for it may be flaky.
        self._earlier = {path.name for path in folder.glob("*")}
        self._counting = threading.Lock()
        self._triton = functools.cache(_state_of_triton)

    def answer(self, function: job.Function, case: Case, options: Options, *more: object) -> Any:
        path = self.folder / self._key(function, case, options, more)
        if path.name in self._earlier and (entry := _still_true(path, case.file.path.parent)):
            with self._counting:
                self.reused += 1
            self.saved.seconds = getattr(self.saved, "seconds", 0.0) + entry.seconds
            return entry.answer
        entry = cast("_Entry", in_worker(_make_entry, function, case, options, *more))
        content = pickle.dumps(entry)
        if _is_lasting(getattr(entry.answer, "result", entry.answer)) and len(content) <= _LARGEST_ENTRY:
            with suppress(Problem):  # it only saves time
                write_atomically(path, content)
        return entry.answer

    def _key(self, function: job.Function, case: Case, options: Options, more: object) -> str:
        # A reduction has a new scratch folder each time, and sets each run's time limit by the clock.
        variables = tuple(pair for pair in options.compiler_environment if pair[0] != "TRITON_CACHE_DIR")
        file = replace(case.file, path=Path(case.file.path.name), allow=frozenset())
        return _digest(
            self._surroundings,
            self._triton(options.triton, variables),
            getattr(function, "__name__", function),
            replace(case, file=file),
            sorted(case.file.allow),
            replace(options, compiler_environment=variables, timeout=0),
            options.compare and _content(options.compare),
            more,
        )

    @functools.cached_property
    def _surroundings(self) -> str:
        variables = sorted(
            pair for pair in stable_environment().items() if not _OF_THE_TERMINAL.fullmatch(pair[0])
        )
        sources = [
            (path, path.stat().st_mtime_ns) for path in sorted(Path(ttlit.__file__).parent.rglob("*.py"))
        ]
        libraries = [importlib.metadata.version(name) for name in ("torch", "numpy")]
        return _digest(os.getcwd(), variables, sources, libraries, platform.node(), find_gpus())

    def forget(self) -> None:
        """Also clears away the journals that nobody came back for."""
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            for other in self.folder.parent.iterdir():
                if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                    shutil.rmtree(other)


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _content(path: Path) -> str:
    try:
        status = path.stat()
        return _content_when(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return ""


@functools.lru_cache(maxsize=256)
def _content_when(path: Path, *_stamp: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _state_of_triton(choice: str | None, variables: tuple[tuple[str, str], ...]) -> str:
    return find_triton(choice).fingerprint({**stable_environment(), **dict(variables)})


def _make_entry(function: job.Function, case: Case, *more: object) -> _Entry:
    """In a worker. A data file's name can be computed, so only the run itself knows which it reads."""
    from ttlit.header.expressions import datafiles

    loaded, started = dict[str, str](), time.perf_counter()

    def noted(load: Callable[..., Any], test: Path, file: str, *rest: Any, **keywords: Any) -> Any:
        tensor = load(test, file, *rest, **keywords)
        loaded[file] = _content(test.parent / file)
        return tensor

    with patching.wrapped(datafiles, "load", noted):
        return _Entry(job.resolve(function)(case, *more), loaded, time.perf_counter() - started)


def _still_true(path: Path, folder: Path) -> _Entry | None:
    try:
        entry: _Entry = pickle.loads(path.read_bytes())
    except Exception:  # a damaged pickle can raise anything
        return None
    return entry if all(_content(folder / name) == was for name, was in entry.loaded.items()) else None


def _is_lasting(result: Result) -> bool:
    """A busy or troubled machine may do better next time, and a missing file may be there."""
    return all(
        finding.kind not in ("timeout", "error", "cannot judge") or finding.message == GIVEN_UP
        for finding in result.findings
    )


_current: Journal | None = None


@contextmanager
def kept(test: Path, flags: object) -> Iterator[Journal]:
    """The journal stays on disk until its `forget` is called."""
    global _current
    _current = Journal(cache_folder() / "journals" / _digest(os.path.abspath(test), flags))
    try:
        yield _current
    finally:
        _current = None


def ask_or_recall(function: job.Function, case: Case, options: Options, *more: object) -> Any:
    """Like `in_worker`, for a function that gives a Result, or something that has one as its `result`."""
    return (
        _current.answer(function, case, options, *more)
        if _current
        else in_worker(function, case, options, *more)
    )


def run_or_recall(case: Case, options: Options) -> Result:
    return run_isolated(case, options, ask_or_recall)


def clock() -> float:
    """Counts a recalled run as long as it first took, so that it sets no time limit too short."""
    return time.perf_counter() + (getattr(_current.saved, "seconds", 0.0) if _current else 0.0)
