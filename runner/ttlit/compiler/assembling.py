"""Assembles PTX that was edited after its compile."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

from ttlit.base.errors import CannotJudge


def assemble(ptx: str, ptxas: str, *flags: str) -> bytes:
    target = re.findall(r"^\.target\s+(\w+)", ptx, re.M)[0]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx, encoding="utf-8")
        command = [ptxas, f"--gpu-name={target}", *flags, "kernel.ptx", "-o", "kernel.cubin"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise CannotJudge(f"ptxas refuses the edited PTX: {done.stderr.strip()}")
        return Path(folder, "kernel.cubin").read_bytes()
