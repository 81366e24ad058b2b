"""The steps that keep every operation, and lower a number: a side, trips, warps or stages."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ttlit.triage.reduce import layouts, loops, shapes
from ttlit.triage.reduce.draft import DEFAULT_WARPS, Draft
from ttlit.triage.reduce.steps import Step, on_module

# Fewer warps on a large tile mean more code for each thread, which is no reduction.
_MOST_ELEMENTS_A_WARP = 512


def leaps(draft: Draft) -> Iterator[Step]:
    """Straight to the smallest, or most of the way. They make every later candidate quicker to judge."""
    for side, least in shapes.least_sides(draft.module).items():
        between = 1 << (side.bit_length() + least.bit_length() - 2) // 2
        for shorter in dict.fromkeys((least, between)):
            yield Step("shrink-shapes", on_module(partial(shapes.with_side, side, shorter)))
    for loop in loops.constant_indices(draft.module):
        for trips in (1, 4):
            yield Step("fewer-trips", on_module(partial(loops.with_trips, loop, trips)))


def fewer_threads_and_stages(draft: Draft) -> Iterator[Step]:
    """Leaps too, but they save no time, and have a better chance once the kernel is small."""
    if not draft.has_layouts:
        yield Step("fewer-warps", partial(_with_warps, _fewest_warps(draft)))
    yield Step("fewer-stages", partial(_with_stages, 1))


def notches(draft: Draft) -> Iterator[Step]:
    """Each number to the next below it."""
    for side in shapes.least_sides(draft.module):
        yield Step("shrink-shapes", on_module(partial(shapes.with_side, side, side // 2)))
    for loop, indices in loops.constant_indices(draft.module).items():
        yield Step("fewer-trips", on_module(partial(loops.with_trips, loop, _fewer(len(indices)))))
    bounds = loops.behind_the_ends(draft.module)
    for argument, group in zip(draft.header.arguments, draft.parameter_groups(), strict=False):
        if group[0] in bounds and argument.text.isdecimal() and int(argument.text) > 1:
            yield Step("fewer-trips", partial(_with_number, argument.name, _fewer(int(argument.text))))
    for end in (0, -1) if draft.has_layouts else (0,):
        yield Step("fewer-warps", partial(_with_warps, draft.warps // 2, end=end))
    yield Step("fewer-stages", partial(_with_stages, draft.stages - 1))
    for operation in draft.module.body():
        if stages := operation.attribute(loops.STAGES):
            yield Step("fewer-stages", on_module(partial(loops.with_stages, operation.id, stages - 1)))


def _fewer(number: int) -> int:
    return number // 2 if number > 4 else number - 1


def _fewest_warps(draft: Draft) -> int:
    if layouts.needs_warpgroups(draft.module):
        return layouts.WARPGROUP
    return min(DEFAULT_WARPS, 1 << (max(draft.largest_tensor // _MOST_ELEMENTS_A_WARP, 1).bit_length() - 1))


def _with_warps(warps: int, draft: Draft, end: int = 0) -> Draft | None:
    if not _fewest_warps(draft) <= warps < draft.warps:
        return None
    if draft.has_layouts:
        return Draft(
            draft.header.with_option("num_warps", None), layouts.with_half_the_warps(end, draft.module)
        )
    return replace(draft, header=draft.header.with_option("num_warps", str(warps)))


def _with_stages(stages: int, draft: Draft) -> Draft | None:
    if not 0 < stages < draft.stages:
        return None
    return replace(draft, header=draft.header.with_option("num_stages", str(stages)))


def _with_number(name: str, number: int, draft: Draft) -> Draft:
    return replace(draft, header=draft.header.with_definition(name, text=str(number)))
