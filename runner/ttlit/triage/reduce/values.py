"""The part of a reduction that looks at tensors. It runs in a warm worker, which has torch."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, field, replace

import numpy as np
import safetensors.torch

from ttlit.base.arrays import Array, as_bits, dtype_of, numeric, to_tensor
from ttlit.capture.values import progression, reshaping, sizes
from ttlit.devices.registry import NONE
from ttlit.header.model import Case
from ttlit.header.scope import Scope
from ttlit.launch.arguments import Argument
from ttlit.running.options import Options
from ttlit.running.result import Result
from ttlit.running.run import host_for, run_case
from ttlit.triage.reduce.header import Header, Reference, flattened
from ttlit.verdict.poison import poisoned
from ttlit.workload.evaluate import Workload, evaluate_workload

_MOST_LISTED = 1024
# One step of these types is more than a tolerance of a few per cent allows.
_STEPS = {"f8E5M2": 0.25, "f8E4M3FN": 0.125, "bf16": 0.008, "f16": 0.001}
_STEPS |= {"f8E5M2FNUZ": 0.25, "f8E4M3FNUZ": 0.125}


@dataclass(frozen=True)
class Start:
    header: Header
    ir: str
    plainer: dict[str, tuple[str, ...]]


def start(case: Case, options: Options) -> Start:
    scope, launches = Scope(case, host_for(options), options.seed), options.device != NONE
    workload = evaluate_workload(scope) if launches else None
    plainer = {a.name: _plainer(a, workload) for a in workload.arguments} if workload else {}
    return Start(flattened(scope, launches=launches), scope.ir(), plainer)


def _plainer(argument: Argument, workload: Workload) -> tuple[str, ...]:
    view = argument.view
    if view is None:
        return (
            ()
            if argument.scalar is None
            else tuple(dict.fromkeys(("0", "1", "2", "3", repr(argument.scalar))))
        )
    storage = workload.storages[view.storage]
    shares = sum(bool(other.view and other.view.storage == view.storage) for other in workload.arguments) > 1
    whole = view.bits(storage.data)
    if (
        shares
        or storage.is_empty
        or not view.shape
        or not whole.flags.c_contiguous
        or argument.padding == "nan"
    ):
        return ()
    typed = sizes(view.shape) + ("" if view.dtype.name == "f32" else f", dtype={view.dtype}")
    makers = ("zeros", "ones", "randn") if view.dtype.is_float else ("zeros", "ones")
    texts = [f"{maker}({typed})" for maker in makers]
    texts.append(f"arange({math.prod(view.shape)}, dtype={view.dtype}){reshaping(view.shape)}")
    return tuple(f"desc({text})" if argument.padding else text for text in texts)


@dataclass(frozen=True)
class Observed:
    """A run in the good configuration, and EXPECT lines that describe it if the test's own do not."""

    result: Result
    references: tuple[Reference, ...] | None = None
    data: dict[str, bytes] = field(default_factory=dict)


def observe(case: Case, options: Options, slack: float, stem: str) -> Observed:
    """`slack` is the share of a float output's size by which two right results may differ."""
    result = run_case(case, replace(options, save=True))
    buffers, result = result.buffers, replace(result, buffers=None)
    expects = {expect.line for expect in case.file.expects}
    outputs = {a.line for a in case.file.arguments if a.role == "OUTPUT"}
    only_numbers = all(
        finding.kind in ("mismatch", "unwritten") and finding.line in expects | outputs
        for finding in result.findings
    )
    if result.status == "passed" or buffers is None or not only_numbers:
        return Observed(result)

    workload = evaluate_workload(Scope(case, host_for(options), options.seed))
    before = poisoned(workload.storages, workload.arguments, workload.expectations)
    references, data = [], dict[str, bytes]()
    for argument in workload.arguments:
        if argument.role != "OUTPUT" or not (view := argument.view):
            continue
        values, subject = buffers[argument.name], argument.name
        if workload.storages[view.storage].is_empty:
            written = as_bits(values) != view.bits(before[view.storage])
            if not written.any():
                return Observed(result)
            box = tuple(slice(int(at.min()), int(at.max()) + 1) for at in np.nonzero(np.atleast_1d(written)))
            if values.ndim and values[box].shape != values.shape:
                values, subject = values[box], f"{subject}[{', '.join(f'{s.start}:{s.stop}' for s in box)}]"
        references.append(Reference(argument.name, expectation(subject, values, slack, stem, data), True))
    return Observed(result, tuple(references), data)


def expectation(subject: str, values: Array, slack: float, stem: str, data: dict[str, bytes]) -> str:
    """Values that are too many to list go into `data`, as a file."""
    dtype, numbers = dtype_of(values), numeric(values)
    is_close = dtype.is_float and slack > 0
    reference = _written_out(numbers, dtype.name, 2 + math.ceil(-math.log10(slack)) if is_close else 0)
    if reference is None:
        content = safetensors.torch.save({"expected": to_tensor(values)})
        name = f"{stem}-{hashlib.sha256(content).hexdigest()[:8]}.safetensors"
        data[name], reference = content, f'load("{name}")'
    if not is_close:
        return f"{subject} == {reference}"
    share = max(slack, 2 * _STEPS.get(dtype.name, 0))
    finite = np.abs(numbers[np.isfinite(numbers)].astype(np.float64))
    scale = float(np.median(finite[finite > 0])) if finite.any() else 0.0
    return f"close({subject}, {reference}, atol={share * scale:.2g}, rtol={share:g})"


def _written_out(numbers: Array, dtype: str, digits: int) -> str | None:
    def show(number: float) -> str:
        if isinstance(number, int) or not math.isfinite(number):
            return str(number)
        return repr(float(f"{number:.{digits}g}") if digits else number).removesuffix(".0")

    flat, reshaped = numbers.reshape(-1), reshaping(numbers.shape)
    bits = as_bits(flat)
    if (bits == bits[0]).all():
        return show(flat[0].item())
    if flat.size > 8 and (steps := progression(flat)):
        return f"arange({sizes(steps)}){reshaped}"

    periods = [size for size in range(1, _MOST_LISTED + 1) if flat.size % size == 0]
    if flat.size <= 8:
        periods = [flat.size]
    runs = np.flatnonzero(np.concatenate([[True], bits[1:] != bits[:-1]]))
    period = next((size for size in periods if (bits.reshape(-1, size) == bits[:size]).all()), None)
    if runs.size <= _MOST_LISTED // 2 and 2 * runs.size < (period or flat.size):
        lengths = np.diff([*runs, flat.size]).tolist()
        counts = lengths[0] if len(set(lengths)) == 1 else f"tensor({lengths})"
        chosen, spread = flat[runs], f".repeat_interleave({counts})"
    elif period:
        chosen, spread = flat[:period], f".repeat({flat.size // period})" if period < flat.size else ""
    else:
        return None
    listed = f"[{', '.join(map(show, chosen.tolist()))}]"
    if not spread and not reshaped:
        return listed
    if numbers.dtype == np.uint64 and (flat >= 2**63).any():
        return None
    # These types hold every value of the narrower ones, and torch can repeat them.
    wide = ", dtype=f64" if dtype == "f64" else ", dtype=f32" if numbers.dtype.kind == "f" else ""
    return f"tensor({listed}{wide}){spread}{reshaped}"
