"""Runs a launch on copies of its memory, to learn what one run cannot show."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ttlit.base.arrays import Array
from ttlit.base.errors import CannotJudge, NotApplicable, Problem
from ttlit.base.waivers import WAIVABLE
from ttlit.capture.argument_lines import Observation
from ttlit.capture.call import Call, regions_of
from ttlit.capture.code import Compiled
from ttlit.capture.plan import Plan
from ttlit.capture.rounding import may_depend_on_order, spread_of
from ttlit.devices.device import Conditions, Device
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.interpreter.device import Interpreted, Interpreter
from ttlit.devices.interpreter.meaning import Meaning
from ttlit.devices.registry import DEVICES
from ttlit.launch.arguments import View
from ttlit.launch.launch import Launch, prepare_launch
from ttlit.launch.memory import Allocation, Bytes

_CIRCUMSTANCES = re.compile(r"%(?:n?smid|clock|globaltimer)")
_UNREADABLE = "Triton cannot read back the IR that it printed"
_OTHER_ORDERS = (1, 2, 3)
_SECONDS_FOR_A_GUESS = 10.0


def make_launch(compiled: Compiled, call: Call, contents: Sequence[Bytes]) -> Launch:
    """Its allocations are copies of `contents`."""
    code, writable = compiled.code, regions_of(call.writers)
    allocations = [
        Allocation(region.name, data.copy() if index in writable else data, index in writable)
        for index, (region, data) in enumerate(zip(call.regions, contents, strict=True))
    ]
    source = str(code.origin[0]) if code.origin else compiled.name
    return prepare_launch(compiled.kernel, call.arguments, allocations, call.grid, source)


def conditions_of(plan: Plan) -> Conditions:
    return Conditions(plan.timeout, frozenset(plan.allow), plan.exact_mma, sms=plan.sms)


def run(device: Device, compiled: Compiled, launch: Launch, conditions: Conditions) -> str:
    """Returns what the kernel printed."""
    if not device.runs_lowered_code:
        if not compiled.last_ttgir:
            raise CannotJudge(_UNREADABLE)
        launch = replace(launch, module=compiled.last_ttgir)
    outcome = device.run(launch, conditions)
    if isinstance(outcome, Interpreted) and (cause := outcome.meaning.cut_short):
        raise CannotJudge(f"the interpreter cannot go on past {cause[0]}", cause[1])
    return outcome.printed


def contents_of(launch: Launch) -> list[Bytes]:
    return [allocation.data for allocation in launch.allocations]


def interpret(
    plan: Plan, compiled: Compiled, call: Call, before: Sequence[Bytes], empty: Collection[int] = ()
) -> Meaning:
    """Raises a Problem if the interpreter cannot judge. The regions in `empty` start undefined."""
    code, launch = compiled.code, make_launch(compiled, call, before)
    if not code.module:
        raise CannotJudge(_UNREADABLE)
    if any(argument.pixels for argument in call.arguments):
        raise CannotJudge("the interpreter lacks im2col descriptors")
    if "fpsan" in code.options.get("instrumentation_mode", ""):
        raise CannotJudge("FpSan changes what floats mean")
    allocations = tuple(
        Allocation(each.name, each.data, each.writable, index not in empty)
        for index, each in enumerate(launch.allocations)
    )
    conditions = Conditions(plan.timeout / 2, frozenset(plan.allow), patience=plan.timeout / 4)
    launch = replace(launch, allocations=allocations, module=code.module)
    return Interpreter(code.target).run(launch, conditions).meaning


def differences(
    plan: Plan, compiled: Compiled, call: Call, before: Sequence[Bytes], after: Sequence[Bytes]
) -> list[str]:
    """From what the IR means. Raises a Problem if nothing could be compared."""
    meaning = interpret(plan, compiled, call, before)
    found, gap, has_compared = [], "", False
    for name, view in ((argument.name, argument.view) for argument in call.writers if argument.view):
        changed = before[view.storage] != after[view.storage]
        if not call.holds(view) or _is_outside(view, changed):
            view = call.whole_region(view)  # a kernel knows only where a tensor starts
        reading = meaning.read(view)
        if (wrong := reading.wrong(np.array(view.values(after[view.storage])))).any():
            found.append(f"{np.count_nonzero(wrong):,} of {wrong.size:,} elements of `{name}`")
        written = view.bits(changed.view(np.uint8)) != 0
        has_compared |= bool((written & ~reading.undetermined).any())
        if written.any() and reading.undetermined.any():
            gap = f"it determines nothing that was written, for {reading.causes()[0][1]}"
    if gap and not has_compared and not found:
        raise CannotJudge(gap)
    return found


def _is_outside(view: View, changed: Array) -> bool:
    rest = changed.view(np.uint8).copy()
    view.write_bits(rest, 0)
    return bool(rest.any())


def observe(
    plan: Plan, compiled: Compiled, call: Call, before: Sequence[Bytes], after: Sequence[Bytes]
) -> Observation:
    flow, ptx = compiled.code.flow, compiled.assembly
    is_racy = may_depend_on_order(flow, ptx)
    reordered = []
    for seed in _OTHER_ORDERS if is_racy and "ptx" in compiled.kernel.stages else ():
        launch = make_launch(compiled, call, before)
        try:
            conditions = Conditions(_SECONDS_FOR_A_GUESS, frozenset(WAIVABLE), schedule=seed, sms=plan.sms)
            Emulator(compiled.code.target).run(launch, conditions)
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
        _run_again(plan, compiled, launch)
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
    if re.search(r"\batom\.|_atomic_", compiled.assembly):  # an inverted lock would never be free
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
        _run_again(replace(plan, timeout=min(plan.timeout, _SECONDS_FOR_A_GUESS)), compiled, launch)
    except Problem:
        return list(before)
    starts = []
    for old, tried, new, got in zip(before, trial, after, contents_of(launch), strict=True):
        is_untouched = (got == tried) & (new == old)
        if not (is_untouched | (got == new)).all():
            return list(before)
        starts.append(np.where(is_untouched, old, tried))
    return starts


def _run_again(plan: Plan, compiled: Compiled, launch: Launch) -> None:
    """On a GPU this is in another process, so that the program sees neither its prints nor its faults."""
    try:
        device = DEVICES[plan.device](compiled.code.target)
    except NotApplicable:
        device = Emulator(compiled.code.target)
    run(device, compiled, launch, replace(conditions_of(plan), allow=frozenset(WAIVABLE)))
