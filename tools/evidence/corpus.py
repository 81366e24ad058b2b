"""What the tools share that go through a folder of tests."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ttlit.base.targets import CUDA
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.interpreter.device import TtgirInterpreter
from ttlit.header import files
from ttlit.header.model import Case
from ttlit.running.options import Options


def files_under(paths: Sequence[Path]) -> list[Path]:
    return sorted(file for path in paths for file in files.files_under(path))


def share_with_workers() -> None:
    """Lets the warm workers import `tools`."""
    folders = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


def on_its_device(options: Options, case: Case) -> Options:
    """The one that needs no GPU."""
    return replace(options, device=(Emulator if case.target.backend == CUDA else TtgirInterpreter).name)


def interpreted(case: Case) -> Case:
    """With `interpreted(...)` in place of each reference."""
    expects = tuple(
        replace(each, form="interpreted", reference="", keywords=(), text=f"interpreted({each.subject})")
        for each in case.file.expects
    )
    return replace(case, file=replace(case.file, expects=expects))
