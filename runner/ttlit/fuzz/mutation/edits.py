"""Mutations of the IR. The verifier has the last word on each, and the interpreter on what it then means."""

from __future__ import annotations

import ast
import math
import re
from dataclasses import replace
from functools import partial

from ttlit.fuzz.dice import Dice
from ttlit.fuzz.generation.layouts import blocked_text, swizzled_text
from ttlit.fuzz.mutation import options
from ttlit.ir.model import Module
from ttlit.triage.reduce import layouts, loops, shapes
from ttlit.triage.reduce.draft import Draft
from ttlit.triage.reduce.retyping import retyped, values_in

_LIST = r"(\[[\d, ]+\])"
_BLOCKED = re.compile(
    rf"#ttg\.blocked<{{sizePerThread = {_LIST}, threadsPerWarp = {_LIST}, "
    rf"warpsPerCTA = {_LIST}, order = {_LIST}}}>"
)
_SWIZZLED = re.compile(
    r"#ttg\.swizzled_shared<{vec = \d+, perPhase = \d+, maxPhase = \d+, order = \[(\d), (\d)\]}>"
)
# Pairs of one width, so that every stride, swizzle and count of bytes stays right. Each with torch's name.
_TWINS = (
    (("f16", "float16"), ("bf16", "bfloat16")),
    (("f8E4M3FN", "float8_e4m3fn"), ("f8E5M2", "float8_e5m2")),
)
_KNOWS_ITS_TYPES = re.compile(r"inline_asm|extern_elementwise|_scaled|upcast|tensormap")
_PRODUCTS = ("tt.dot", "ttng.warp_group_dot", "ttng.tc_gen5_mma")


def shape(dice: Dice, draft: Draft) -> Draft | None:
    """Shorter only, since strides and buffers stay."""
    if not (least := shapes.least_sides(draft.module)):
        return None
    side = dice.pick(list(least))
    module = shapes.with_side(side, max(side >> dice.between(1, 2), least[side]), draft.module)
    return replace(draft, module=module) if module else None


def dtype(dice: Dice, draft: Draft) -> Draft | None:
    body, header = draft.module.body(), "\n".join(draft.header.lines())
    if any(_KNOWS_ITS_TYPES.search(op.name) for op in body) or re.search(r"\bload\(|\.half\(", header):
        return None
    present = {value.type.element.text for value in values_in(draft.module)}
    summed = {op.operands[2].type.element.text for op in body if op.name in _PRODUCTS}
    pairs = [pair for pair in _TWINS if any(name in present for name, _ in pair)]
    pairs = [pair for pair in pairs if not any(name in summed for name, _ in pair)]  # nothing sums in bf16
    if not pairs or draft.header.target.capability in range(70, 89):
        return None
    one, other = dice.pick(pairs)
    twins = dict(zip((*one, *other), (*other, *one), strict=True))
    words = re.compile(rf"(?:(?<=\dx)|\b)(?:{'|'.join(twins)})\b")
    swap = partial(words.sub, lambda found: twins[found[0]])
    return Draft(draft.header.rewritten(swap), retyped(draft.module, swap))


def _another_layout(dice: Dice, found: re.Match[str]) -> str:
    if found.re is _SWIZZLED:
        vector, per_phase, phases = (dice.pick((1, 2, 4, 8)) for _ in range(3))
        return swizzled_text(vector, per_phase, phases, [int(axis) for axis in found.groups()])
    _, lanes, warps, order = map(ast.literal_eval, found.groups())
    totals = dice.pick((1, 2, 4, 8)), math.prod(lanes), math.prod(warps)
    each, lanes, warps = (dice.factors(total, len(order)) for total in totals)
    return blocked_text(each, lanes, warps, dice.shuffled(order))


def layout(dice: Dice, draft: Draft) -> Draft | None:
    """Another of the same kind, wherever one is used."""
    # Copies and tensor cores ask things of a layout that the verifier does not check.
    is_demanding = any(re.search("async_copy|_to_local|dot|mma", op.name) for op in draft.module.body())
    types = "\n".join(dict.fromkeys(value.type.text for value in values_in(draft.module)))
    patterns = (_BLOCKED,) if is_demanding else (_BLOCKED, _SWIZZLED)
    if not (found := {each[0]: each for pattern in patterns for each in pattern.finditer(types)}):
        return None
    old = dice.pick(list(found))
    new = _another_layout(dice, found[old])
    return (
        None
        if new == old
        else replace(draft, module=retyped(draft.module, lambda text: text.replace(old, new)))
    )


def written_warps(dice: Dice, draft: Draft) -> Draft | None:
    if not draft.has_layouts or draft.warps == 1 or layouts.needs_warpgroups(draft.module):
        return None
    module = layouts.with_half_the_warps(dice.pick((0, -1)), draft.module)
    return Draft(draft.header.with_option("num_warps", None), module)


def loop_attribute(dice: Dice, draft: Draft) -> Draft | None:
    counted = [op for op in draft.module.body() if op.name == "scf.for"]
    if draft.has_layouts or not counted:
        return None
    loop = dice.pick(counted)
    inside = [op.name for op in loop.walk()][1:]
    choices = {loops.STAGES: f"{dice.between(1, 4)} : i32"}
    if "scf.for" in inside:
        choices["tt.flatten"] = ""
    else:
        choices["tt.loop_unroll_factor"] = f"{dice.between(2, 3)} : i32"
    if "tt.dot" in inside:
        choices["tt.disallow_acc_multi_buffer"] = ""
    if "tt.descriptor_load" in inside and draft.header.target.tensor_memory_columns and draft.warps >= 4:
        choices["tt.warp_specialize"] = ""
    key = dice.pick(list(choices))
    attributes = {**loop.attributes, key: choices[key]}
    if loop.attributes.get(key) == choices[key]:
        del attributes[key]
    draft = replace(
        draft, module=Module(draft.module.root.spliced({loop.id: [replace(loop, attributes=attributes)]}))
    )
    return (key == "tt.loop_unroll_factor" and options.frontend_passes(dice, draft)) or draft


def trips(dice: Dice, draft: Draft) -> Draft | None:
    """Fewer, as a pipeline's prologue and epilogue go wrong where the trips are fewer than the stages."""
    bounds = loops.behind_the_ends(draft.module)
    for argument, group in dice.shuffled(zip(draft.header.arguments, draft.parameter_groups(), strict=False)):
        if group[0] in bounds and argument.text.isdecimal() and (number := int(argument.text)):
            unit = 1 if number % 16 else 16  # which keeps a hint true
            fewer = str(dice.between(0, number // unit - 1) * unit)
            definitions = (replace(d, text=fewer) if d is argument else d for d in draft.header.definitions)
            return replace(draft, header=replace(draft.header, definitions=tuple(definitions)))
    for loop in dice.shuffled(loops.constant_indices(draft.module)):
        if module := loops.with_trips(loop, dice.between(1, 3), draft.module):
            return replace(draft, module=module)
    return None
