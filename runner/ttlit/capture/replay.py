"""Runs a launch on copies of its memory, to learn what one run cannot show."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ttlit.base.errors import CannotJudge, NotApplicable, Problem
from ttlit.base.targets import Target
from ttlit.base.waivers import WAIVABLE
from ttlit.capture.argument_lines import Observation
from ttlit.capture.call import Call, regions_of
from ttlit.capture.code import Compiled
from ttlit.capture.plan import Plan
from ttlit.capture.rounding import may_depend_on_order, spread_of
from ttlit.devices.cuda.device import Cuda
from ttlit.devices.device import Conditions
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.interpreter.device import Interpreter
from ttlit.devices.interpreter.meaning import Meaning
from ttlit.launch.launch import Launch, prepare_launch
from ttlit.launch.memory import Allocation, Bytes

_CIRCUMSTANCES = re.compile(r"%(?:n?smid|clock|globaltimer)")
_OTHER_ORDERS = (1, 2, 3)
_SECONDS_FOR_A_GUESS = 10.0
_SECONDS_TO_INTERPRET = 30.0


def make_launch(compiled: Compiled, call: Call, contents: Sequence[Bytes]) -> Launch:
    """Its allocations are copies of `contents`."""
    code, writable = compiled.code, regions_of(call.writers)
    allocations = [
        Allocation(region.name, data.copy() if index in writable else data, index in writable)
        for index, (region, data) in enumerate(zip(call.regions, contents, strict=True))
    ]
    source = str(code.origin[0]) if code.origin else compiled.name
    return prepare_launch(compiled.kernel, call.arguments, allocations, call.grid, source)


def contents_of(launch: Launch) -> list[Bytes]:
    return [allocation.data for allocation in launch.allocations]


def interpret(
    plan: Plan, compiled: Compiled, call: Call, before: Sequence[Bytes], empty: Collection[int] = ()
) -> Meaning:
    """Raises a Problem if the interpreter cannot judge. The regions in `empty` start undefined."""
    code, launch = compiled.code, make_launch(compiled, call, before)
    if not code.module:
        raise CannotJudge("Triton cannot read back the IR that it printed")
    if "fpsan" in code.options.get("instrumentation_mode", ""):
        raise CannotJudge("FpSan changes what floats mean")
    allocations = tuple(
        Allocation(each.name, each.data, each.writable, index not in empty)
        for index, each in enumerate(launch.allocations)
    )
    conditions = Conditions(min(plan.timeout, _SECONDS_TO_INTERPRET), frozenset(plan.allow))
    launch = replace(launch, allocations=allocations, module=code.module)
    return Interpreter(code.target).run(launch, conditions).meaning


def may_be_wrong(
    plan: Plan, compiled: Compiled, call: Call, before: Sequence[Bytes], after: Sequence[Bytes]
) -> bool:
    """A first look, which costs no second launch."""
    try:
        meaning = interpret(plan, compiled, call, before)
    except Problem:
        return False
    views = (argument.view for argument in call.writers if argument.view)
    return any(meaning.read(view).wrong(np.array(view.values(after[view.storage]))).any() for view in views)


def observe(
    plan: Plan, compiled: Compiled, call: Call, before: Sequence[Bytes], after: Sequence[Bytes]
) -> Observation:
    flow, ptx = compiled.code.flow, compiled.kernel.stages["ptx"]
    is_racy = may_depend_on_order(flow, ptx)
    reordered = []
    for seed in _OTHER_ORDERS if is_racy else ():
        launch = make_launch(compiled, call, before)
        try:
            Emulator(compiled.code.target).run(
                launch, Conditions(_SECONDS_FOR_A_GUESS, frozenset(WAIVABLE), schedule=seed)
            )
        except Problem:
            break
        reordered.append(contents_of(launch))
    written = _written_bytes(plan, compiled, call, before, after)
    start = _without_stale_answers(plan, compiled, call, before, after)
    caveats = ["uses what its atomics return"] if is_racy else []
    if _CIRCUMSTANCES.search(ptx):
        caveats.append("reads a clock, or which SM it runs on")
    meaning = functools.partial(interpret, plan, compiled, call, start) if plan.interprets else None
    return Observation(start, after, spread_of(flow, ptx), written, reordered, caveats, meaning)


def _written_bytes(
    plan: Plan, compiled: Compiled, call: Call, before: Sequence[Bytes], after: Sequence[Bytes]
) -> dict[int, Bytes]:
    """A fresh buffer often holds the right answer already, left there by an earlier launch.

    So a byte that did not change may still have been written. A second run tells, with every bit inverted.
    """
    unread = regions_of(call.writers) - regions_of(call.readers)
    changed = {index: before[index] != after[index] for index in unread}
    if not all(mask.all() for mask in changed.values()):
        inverted = [~data if index in unread else data for index, data in enumerate(before)]
        launch = make_launch(compiled, call, inverted)
        _run(plan, launch, compiled.code.target)
        for index in unread:
            changed[index] |= launch.allocations[index].data != inverted[index]
    return {index: mask.view(np.uint8) * np.uint8(0xFF) for index, mask in changed.items()}


def _without_stale_answers(
    plan: Plan, compiled: Compiled, call: Call, before: Sequence[Bytes], after: Sequence[Bytes]
) -> list[Bytes]:
    """The same for outputs in memory that the kernel also reads, which cannot be `empty`.

    Their first contents are inverted, if a run shows that the results do not depend on them.
    """
    trial = list(before)
    if "atom." in compiled.kernel.stages["ptx"]:  # an inverted lock would never be free
        return trial
    for view in (a.view for a in call.writers if a.view and a.view.storage in regions_of(call.readers)):
        old, new = view.bits(before[view.storage]), view.bits(after[view.storage])
        if 2 * np.count_nonzero(old == new) > old.size:
            trial[view.storage] = trial[view.storage].copy()
            view.write_bits(trial[view.storage], ~old)
    if all(ours is theirs for ours, theirs in zip(trial, before, strict=True)):
        return trial
    launch = make_launch(compiled, call, trial)
    try:
        _run(replace(plan, timeout=min(plan.timeout, _SECONDS_FOR_A_GUESS)), launch, compiled.code.target)
    except Problem:
        return list(before)
    starts = []
    for old, tried, new, got in zip(before, trial, after, contents_of(launch), strict=True):
        is_untouched = (got == tried) & (new == old)
        if not (is_untouched | (got == new)).all():
            return list(before)
        starts.append(np.where(is_untouched, old, tried))
    return starts


def _run(plan: Plan, launch: Launch, target: Target) -> None:
    """On a GPU this is in another process, so that the program sees neither its prints nor its faults."""
    try:
        device = Emulator(target) if plan.emulated_target else Cuda(target)
    except NotApplicable:
        device = Emulator(target)
    device.run(launch, Conditions(plan.timeout, frozenset(WAIVABLE), plan.exact_mma))
