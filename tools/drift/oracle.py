"""Asks one Triton to reprint a module, or to lower it to PTX. That Triton runs in a process of its own."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn


def environment(triton_folder: Path | None) -> dict[str, str]:
    """For a child that imports this package, and the Triton in that folder or else the installed one."""
    folders = [*([triton_folder] if triton_folder else []), Path(__file__).parents[2]]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders)), "TRITON_DISABLE_LINE_INFO": "1"}


class Refused(Exception):
    """Triton's diagnostics."""


class Oracle:
    def __init__(self, triton_folder: Path | None) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tools.drift.oracle"],
            env=environment(triton_folder),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self) -> None:
        self._process.communicate()

    def reprint(self, text: str) -> str:
        """Equal for two spellings of one module."""
        return self._ask(text, None)

    def parse_error(self, text: str) -> str | None:
        try:
            self.reprint(text)
        except Refused as refusal:
            return str(refusal)
        return None

    def ptx(self, text: str, target: int) -> list[str]:
        """The lines of PTX for a TTGIR module, without comments."""
        lines = re.sub(r"//.*", "", self._ask(text, target)).splitlines()
        return [" ".join(line.split()) for line in lines if line.strip()]

    def _ask(self, text: str, target: int | None) -> str:
        assert self._process.stdin and self._process.stdout
        print(json.dumps([text, target]), file=self._process.stdin, flush=True)
        accepted, answer = json.loads(self._process.stdout.readline())
        if not accepted:
            raise Refused(answer or "Triton crashed")
        return str(answer)


def skip_cache_key() -> None:
    """Hashing all of Triton for a cache key would cost each forked child more than its compile."""
    for name, module in sys.modules.copy().items():
        if name.startswith("triton") and "triton_key" in vars(module):
            vars(module)["triton_key"] = lambda: "uncached"


def without_locations(module: Any) -> str:
    return str(module.str_nodebug() if hasattr(module, "str_nodebug") else module)


def _answer(context: Any, path: Path, target: int | None, output: Path) -> NoReturn:
    """Runs in a forked child, since bad IR can abort Triton."""
    import triton
    from triton._C.libtriton import ir

    def finish(text: str) -> NoReturn:
        output.write_text(text)
        os._exit(0)

    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    os.dup2(2, 1)
    try:
        if target is None:
            finish(without_locations(ir.parse_mlir_module(str(path), context)))
        triton.backends.backends["nvidia"].compiler.make_cubin = lambda _, ptx, *rest: finish(ptx)
        ctas = re.search(r'num-ctas" = (\d+)', path.read_text())
        gpu = triton.backends.compiler.GPUTarget("cuda", target, 32)
        triton.compile(str(path), gpu, {"num_ctas": int(ctas[1]) if ctas else 1})
    except Exception as error:
        os.write(2, str(error).encode())
    os._exit(1)


def _serve(folder: Path) -> None:
    os.environ["TRITON_CACHE_DIR"] = str(folder)
    from triton._C.libtriton import amd, ir, nvidia

    skip_cache_key()
    context = ir.context()
    ir.load_dialects(context)
    nvidia.load_dialects(context)
    amd.load_dialects(context)
    path, output = folder / "module.ttgir", folder / "answer"
    for request in sys.stdin:
        text, target = json.loads(request)
        path.write_text(text)
        if (child := os.fork()) == 0:
            _answer(context, path, target, output)
        accepted = os.waitpid(child, 0)[1] == 0
        print(json.dumps([accepted, output.read_text(errors="replace")]), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _serve(Path(scratch))
