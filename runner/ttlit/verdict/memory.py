"""Judges the memory that a launch left."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ttlit.base.errors import Failure
from ttlit.launch.arguments import Argument, Storage, View
from ttlit.launch.memory import Bytes
from ttlit.verdict import mismatch
from ttlit.verdict.numbers import wrong_elements
from ttlit.workload.expectation import Expectation, Tolerance


def judge(
    storages: Sequence[Storage],
    arguments: Sequence[Argument],
    expectations: Sequence[Expectation],
    unchecked: Sequence[View],
    before: Sequence[Bytes],
    after: Sequence[Bytes],
) -> list[Failure]:
    """Every byte is under an expectation, in an `unchecked` view, or must be unchanged."""
    failures: list[Failure] = []
    for expectation in expectations:
        failures += judge_expectation(expectation, storages, before, after)
    free = [*unchecked, *(expectation.view for expectation in expectations)]
    for index, storage in enumerate(storages):
        views = [view for view in free if view.storage == index]
        if any(_covers(view, storage) for view in views):
            continue
        changed = (before[index] != after[index]).view(np.uint8)
        for view in views:
            view.write_bits(changed, 0)
        if changed.any():
            sharing = [a for a in arguments if a.view and a.view.storage == index]
            failures += _judge_changes(storage, sharing, changed, before[index], after[index])
    return failures


def _covers(view: View, storage: Storage) -> bool:
    if view.positions is not None:
        return False
    bits = view.bits(storage.data)
    return bool(bits.nbytes == storage.data.size and bits.flags.c_contiguous)


def judge_expectation(
    expectation: Expectation, storages: Sequence[Storage], befores: Sequence[Bytes], afters: Sequence[Bytes]
) -> Iterator[Failure]:
    view, name, line = expectation.view, expectation.subject, expectation.line
    storage, before, after = storages[view.storage], befores[view.storage], afters[view.storage]
    actual = view.values(after)
    wrong = wrong_elements(actual, expectation.reference, expectation.tolerance)
    if expectation.uncompared is not None:
        wrong = wrong & ~expectation.uncompared
    if expectation.unstored is not None:
        stray = np.asarray(expectation.unstored & (view.bits(after) != view.bits(before)))
        if stray.any():
            head = f"the kernel wrote {mismatch.share(stray)} of `{name}` that the IR never stores to"
            yield Failure("mismatch", "\n".join([head, *mismatch.error_map(stray)]), line)
    if not wrong.any():
        return
    untouched = wrong & (view.bits(after) == view.bits(before))
    # A narrow type has few values, so among many wrong ones some equal the poison by chance.
    by_chance = 4 * np.count_nonzero(wrong) / 256**view.dtype.size
    if storage.is_empty and untouched.any() and np.count_nonzero(untouched) > by_chance:
        first = mismatch.element(name, int(np.argmax(untouched)), view.shape)
        head = f"the kernel never wrote {mismatch.share(untouched)} of `{name}`, the first being {first}"
        yield Failure("unwritten", "\n".join([head, *mismatch.error_map(untouched)]), line)
        wrong, untouched = wrong & ~untouched, np.zeros_like(wrong)
    if wrong.any():
        lines = [f"`{name}` is wrong in {mismatch.share(wrong)}; tolerance: {expectation.tolerance}"]
        if untouched.any() and not storage.is_empty:
            lines.append(
                f"{np.count_nonzero(untouched)} of them still hold their value from before the launch"
            )
        lines += mismatch.describe(name, actual, expectation.reference, wrong, expectation.tolerance)
        yield Failure("mismatch", "\n".join(lines), line)


def _judge_changes(
    storage: Storage, arguments: Sequence[Argument], changed: Bytes, before: Bytes, after: Bytes
) -> Iterator[Failure]:
    for argument in arguments:
        assert argument.view
        view, name = argument.view, argument.name
        wrong = np.asarray(view.bits(changed) != 0)
        if wrong.any():
            what = f"the INPUT `{name}`, which must come back unchanged"
            fix = "if the kernel is meant to write it, make it an OUTPUT or a SCRATCH"
            if argument.role == "OUTPUT":
                what, fix = f"`{name}` that no EXPECT covers", "if it is meant to, widen the EXPECT"
            details = mismatch.describe(name, view.values(after), view.values(before), wrong, Tolerance())
            head = f"the kernel changed {mismatch.share(wrong)} of {what}"
            yield Failure("mismatch", "\n".join([head, *details, fix]), argument.line)
            view.write_bits(changed, 0)
    offsets = np.flatnonzero(changed)
    if offsets.size:
        yield Failure(
            "out of bounds",
            f"the kernel changed {offsets.size} bytes of the storage around or between the elements of "
            f"`{storage.name}`, at byte offsets {offsets[0]} to {offsets[-1]}",
            storage.line,
        )
