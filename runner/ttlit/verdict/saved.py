"""The files of `--save` and `--compare`. docs/reference.md gives their format."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch

from ttlit.base.arrays import Array, as_bits, to_tensor
from ttlit.base.errors import BadTest
from ttlit.base.files import write_atomically
from ttlit.launch.memory import Bytes
from ttlit.workload.evaluate import Workload, as_array, is_all_nan
from ttlit.workload.expectation import Expectation, Tolerance

FORMAT = 1


def given(workload: Workload) -> dict[str, Array]:
    """All that a run's outputs depend on, besides the kernel."""
    values: dict[str, Array] = {}
    for argument in workload.arguments:
        view = argument.view
        if view and not workload.storages[view.storage].is_empty:
            name = argument.name if argument.role == "INPUT" else f"{argument.name}.before"
            values[name] = view.values(workload.storages[view.storage].data)
        elif isinstance(argument.scalar, int):
            values[argument.name] = np.array(
                argument.scalar, np.uint64 if argument.scalar >= 2**63 else np.int64
            )
        elif argument.scalar is not None:
            values[argument.name] = np.array(argument.scalar, np.float64)
    return values


def buffers(workload: Workload, after: Sequence[Bytes]) -> dict[str, Array]:
    outputs = {
        a.name: a.view.values(after[a.view.storage])
        for a in workload.arguments
        if a.role == "OUTPUT" and a.view
    }
    return {name: np.array(values, order="C") for name, values in (given(workload) | outputs).items()}


def write(path: Path, runs: Mapping[str, Mapping[str, Array]]) -> None:
    """`runs` maps each variant's label to its buffers."""
    tensors = {}
    for label, values in runs.items():
        for name, array in values.items():
            tensors[f"{label}/{name}" if len(runs) > 1 else name] = to_tensor(array)
    metadata = {"ttlit": json.dumps({"format": FORMAT, "variants": list(runs)})}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def read(path: Path, label: str) -> dict[str, Array]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {}).get("ttlit", "{}"))
            if facts.get("format", FORMAT) > FORMAT:
                raise BadTest(f"--compare {path}: a newer ttlit wrote this file; upgrade ttlit")
            variants = facts.get("variants", [])
            if len(variants) > 1 and label not in variants:
                raise BadTest(f"--compare {path}: it has no run of {label}, only of {'; '.join(variants)}")
            prefix = f"{label}/" if len(variants) > 1 else ""
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            return {name[len(prefix) :]: as_array(file.get_tensor(name).clone(), 1) for name in names}
    except (OSError, ValueError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise BadTest(f"--compare {path}: cannot read it ({error}); make it with --save") from None


def expectations(
    saved: Mapping[str, Array],
    workload: Workload,
    unnamed: Collection[str],
    tolerance: Tolerance,
    source: Path,
) -> list[Expectation]:
    """What `--compare` requires of each output, once the inputs are known to be the same."""
    lines = {argument.name: argument.line for argument in workload.arguments}
    current = given(workload)
    outputs = {a.name: a.view for a in workload.arguments if a.role == "OUTPUT" and a.view}
    for name in sorted((set(saved) | set(current)) - set(outputs)):
        ours, theirs = current.get(name), saved.get(name)
        if (
            ours is None
            or theirs is None
            or ours.dtype != theirs.dtype
            or not np.array_equal(as_bits(ours), as_bits(theirs))
        ):
            raise BadTest(
                f"the input `{name}` differs from that of the run in {source}, so the outputs cannot be "
                "compared; use the same variant and --seed, or save again",
                lines.get(name.removesuffix(".before")),
            )
    for name, view in outputs.items():
        if name not in saved or (saved[name].shape, saved[name].dtype) != (view.shape, view.dtype.to_numpy()):
            raise BadTest(
                f"{source} has no `{name}` of type {view.dtype}{list(view.shape)}; save again", lines[name]
            )
        if name in unnamed and is_all_nan(saved[name]):
            raise BadTest(
                f"`{name}` is all NaN in {source}, which checks almost nothing; "
                f"save a run that computes numbers, or write `EXPECT: {name} == nan`",
                lines[name],
            )
    wholes = [Expectation(name, lines[name], view, saved[name], tolerance) for name, view in outputs.items()]
    return [
        _within(workload, whole)
        if workload.storages[whole.view.storage].is_empty and whole.subject not in unnamed
        else whole
        for whole in wholes
    ]


def _within(workload: Workload, whole: Expectation) -> Expectation:
    """The part of an `empty` output that its EXPECTs cover. The rest is never written, in either run."""
    data = workload.storages[whole.view.storage].data
    covered = np.zeros_like(data)
    for view in workload.subjects:
        if view.storage == whole.view.storage:
            view.mark(covered)
    chosen = whole.view.bits(covered) != 0
    if chosen.all():
        return whole
    steps = zip(np.nonzero(chosen), whole.view.strides, strict=True)
    positions = np.array([index * stride for index, stride in steps], np.int64).sum(0) + whole.view.offset
    view = replace(whole.view, shape=positions.shape, positions=positions)
    return replace(
        whole, subject=f"checked part of {whole.subject}", view=view, reference=whole.reference[chosen]
    )
