"""Lets two Tritons that give one `ptxas` the same PTX and flags run it once."""

from __future__ import annotations

import functools
import hashlib
import pickle
import subprocess
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ttlit.base import patching
from ttlit.base.clock import processor_seconds
from ttlit.base.files import write_atomically
from ttlit.compiler import stages


@functools.cache
def _digest(program: str) -> str:
    return hashlib.sha256(Path(program).read_bytes()).hexdigest()


def sharing(folder: Path, on_reuse: Callable[[float], None]) -> AbstractContextManager[None]:
    """`on_reuse` is told the seconds that were saved."""

    def run(real: Callable[..., Any], command: Any, **given: Any) -> Any:
        sources = [word for word in command if word.endswith(".ptx")] if isinstance(command, list) else []
        if len(sources) != 1 or "-o" not in command:
            return real(command, **given)
        output = command[command.index("-o") + 1]
        flags = [word for word in command[1:] if word not in (sources[0], output)]
        key = repr((_digest(command[0]), flags, stages.clean("ptx", Path(sources[0]).read_text())))
        kept = folder / f"cubin-{hashlib.sha256(key.encode()).hexdigest()}"
        if kept.exists():
            cubin, seconds = pickle.loads(kept.read_bytes())
            Path(output).write_bytes(cubin)
            on_reuse(seconds)
            return subprocess.CompletedProcess(command, 0)
        started = processor_seconds()
        done = real(command, **given)
        if not done.returncode:
            write_atomically(kept, pickle.dumps((Path(output).read_bytes(), processor_seconds() - started)))
        return done

    return patching.wrapped(subprocess, "run", run)
