"""`--override`: hands an edited stage to the compiles of a test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.base.targets import Target
from ttlit.compiler import edits
from ttlit.compiler.model import Edit, Request
from ttlit.devices.registry import DEVICES
from ttlit.header.parse import read_text
from ttlit.ir import scanner


def _read(path: Path, target: Target, device: str) -> Edit:
    stage = "ttgir" if path.suffix == ".mlir" else path.suffix[1:]
    stages = [name for name in edits.STAGES if name in target.backend.stages]
    if stage not in stages:
        raise BadTest(f"--override {path}: for {target}, name a file that ends in .{' or .'.join(stages)}")
    if (kind := DEVICES.get(device)) and not (
        kind.runs_passes if stage == "ttgir" else kind.runs_lowered_code
    ):
        raise BadTest(f"--override {path}: the device `{device}` would not run it; choose another, or `none`")
    try:
        return Edit(stage, read_text(path), str(path))
    except BadTest as error:
        error.file, error.line = str(path), error.line or 1
        raise


def overridden(requests: Sequence[Request], path: Path, device: str) -> list[Request]:
    distinct = list(dict.fromkeys(requests))
    edit = _read(path, distinct[0].target, device)
    names = [next(iter(scanner.kernel_names(request.ir)), "") for request in distinct]
    parts = dict(zip(distinct, edits.shared_out(edit, names), strict=True))
    return [replace(request, edit=parts[request]) for request in requests]
