"""The floor: `triton.compile` of each variant in a pool of processes, and nothing else."""

from __future__ import annotations

import json
import multiprocessing
import sys
import warnings
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget


def compile_entry(entry: dict[str, Any]) -> Any:
    warnings.simplefilter("ignore")
    target = GPUTarget("cuda", int(entry["target"][3:]), 32)
    return triton.compile(entry["ir"], target=target, options=entry["options"])


def _compile_only(entry: dict[str, Any]) -> None:
    compile_entry(entry)


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(int(sys.argv[2])) as pool:
        pool.map(_compile_only, json.loads(Path(sys.argv[1]).read_text()), chunksize=1)
