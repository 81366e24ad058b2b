"""A variant as pytest would run it: `triton.compile`, Triton's own launcher and `assert_close`."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import pytest
import torch
import triton

from tools.benchmarks.floor import compile_entry
from ttlit.base.arrays import to_tensor
from ttlit.base.targets import TARGETS
from ttlit.header.model import Case
from ttlit.header.parse import read_test
from ttlit.header.scope import Scope
from ttlit.launch.arguments import View
from ttlit.running.host import Host
from ttlit.workload.evaluate import Workload, evaluate_workload

_MANIFEST = os.environ.get("BENCHMARK_MANIFEST")


def on_device(view: View, storages: list[torch.Tensor]) -> torch.Tensor:
    typed = storages[view.storage].view(view.dtype.to_torch())
    return typed.as_strided(view.shape, view.strides, view.offset)


def launch(kernel: Any, workload: Workload) -> list[torch.Tensor]:
    """The storages, on the GPU, after Triton has launched the kernel on them."""
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    storages = [torch.from_numpy(storage.data).cuda() for storage in workload.storages]
    kernel[workload.grid](*(on_device(a.view, storages) if a.view else a.scalar for a in workload.arguments))
    torch.cuda.synchronize()
    return storages


@pytest.mark.parametrize("entry", json.loads(Path(_MANIFEST).read_text()) if _MANIFEST else [])
def test_variant(entry: dict[str, Any]) -> None:
    case = Case(read_test(entry["file"]), TARGETS[entry["target"]], tuple(map(tuple, entry["values"])))
    workload = evaluate_workload(Scope(case, Host("cuda")))
    storages = [storage.cpu().numpy() for storage in launch(compile_entry(entry), workload)]
    for expected in workload.expectations:
        actual = to_tensor(expected.view.values(storages[expected.view.storage])).double()
        wanted = to_tensor(expected.reference).double().expand_as(actual)
        tolerance = expected.tolerance
        rtol = tolerance.rtol + (tolerance.ulp or 0) * 2.0 ** (5 - 7 * expected.view.dtype.size)
        torch.testing.assert_close(actual, wanted, atol=tolerance.atol, rtol=rtol, equal_nan=True)
