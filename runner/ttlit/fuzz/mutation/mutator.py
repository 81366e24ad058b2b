"""Picks the mutations for a seed, and writes the mutant as a test that the interpreter judges."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from ttlit.base.errors import Problem
from ttlit.fuzz.dice import Dice
from ttlit.fuzz.mutation import edits, options, values
from ttlit.fuzz.specimen import Specimen, notable_operations, printed
from ttlit.header.model import Case
from ttlit.header.scope import Scope
from ttlit.ir.model import Module
from ttlit.running.host import Host
from ttlit.triage.reduce import shapes
from ttlit.triage.reduce.draft import Draft
from ttlit.triage.reduce.header import Reference, definitions_of, flattened


@dataclass(frozen=True)
class Mutation:
    name: str
    weight: float
    apply: Callable[[Dice, Draft], Draft | None]
    suits_launches: bool = False  # it does not take the module for one kernel with the header's arguments


MUTATIONS = (
    Mutation("warps", 3, options.warps, suits_launches=True),
    Mutation("stages", 3, options.stages, suits_launches=True),
    Mutation("ctas", 0.7, options.ctas, suits_launches=True),
    Mutation("frontend_passes", 1, options.frontend_passes, suits_launches=True),
    Mutation("shape", 3, edits.shape),
    Mutation("dtype", 1.5, edits.dtype),
    Mutation("layout", 4, edits.layout),
    Mutation("warps", 1.5, edits.written_warps),
    Mutation("loop_attribute", 4, edits.loop_attribute),
    Mutation("trips", 2, edits.trips),
)
_WITH_ANOTHER_VALUE = 0.4  # of the mutants
_AT_ONCE = (1, 1, 2, 2, 3)
_ATTEMPTS = 4
_LOOP_TRAITS = {
    "tt.flatten": "flatten",
    "tt.warp_specialize": "auto_warp_specialize",
    "tt.loop_unroll_factor": "unrolling",
}


def _draft(scope: Scope, host: Host) -> Draft | None:
    """None for a variant that has no numbers to judge."""
    file = scope.case.file
    outputs = [argument.name for argument in file.arguments if argument.role == "OUTPUT"]
    if (
        not outputs
        or scope.expected_errors()
        or any(scope.holds(skip.text, skip.line) for skip in file.skips)
    ):
        return None
    # A WHEN may name what is defined after it, and a LET may not.
    settled = {when.name: str(scope.holds(when.text, when.line)) for when in file.whens}
    definitions = (replace(d, text=settled.get(d.name, d.text)) for d in definitions_of(scope.case))
    header = replace(
        flattened(scope, launches=True),
        definitions=tuple(definitions),  # all of them, since LAUNCH lines may name any
        grid=file.grid.text if file.grid else "",
        references=tuple(Reference(name, f"interpreted({name})") for name in outputs),
        checks=(),
    )
    module = host.compiler.read_module(scope.ir())
    return Draft(header, module) if module else None


def _too_short(module: Module) -> int:
    return sum(side < least for side, least in shapes.side_limits(module))


def _with_another_value(dice: Dice, scope: Scope, original: Draft, host: Host) -> Draft | None:
    with suppress(Problem):  # the header was not written for that value
        if not (case := values.with_another_value(dice, scope.case)):
            return None
        changed = Scope(case, host, scope.seed)
        # Written layouts, tiles and counts of bytes hold for the listed values, and not all are verified.
        if case.file.stage != "ttir" and changed.ir() != scope.ir():
            return None
        for argument in case.file.arguments:
            changed.defined(argument.name)
        draft = _draft(changed, host)
        return draft if draft and _too_short(draft.module) <= _too_short(original.module) else None
    return None


def _mutated(dice: Dice, draft: Draft, count: int, has_launches: bool) -> tuple[Draft, list[str]]:
    weights = {each: each.weight for each in MUTATIONS if each.suits_launches or not has_launches}
    applied: list[str] = []
    while weights and len(applied) < count:
        mutation = dice.weighted(weights)
        del weights[mutation]
        if changed := mutation.apply(dice, draft):
            draft = changed
            applied.append(mutation.name)
    return draft, applied


def _traits(draft: Draft, applied: list[str], stage: str) -> frozenset[str]:
    attributes = {key for op in draft.module.body() for key in op.attributes}
    traits = {stage, *notable_operations(draft.module), *(f"mutation={name}" for name in applied)}
    traits |= {trait for key, trait in _LOOP_TRAITS.items() if key in attributes}
    traits |= {f"{name}={text}" for name, text in draft.header.options}
    traits |= {"several_ctas"} if draft.header.count("num_ctas", 1) > 1 else set()
    traits |= {"frontend_passes"} if options.FRONTEND_PASSES in draft.header.switches else set()
    return frozenset(traits)


def mutate(seed: int, case: Case, host: Host) -> Specimen | None:
    """None if no mutation applies, or if Triton verifies none of those that were tried."""
    dice, scope, file = Dice(seed), Scope(case, host), case.file
    if not (original := _draft(scope, host)):
        return None
    for _ in range(_ATTEMPTS):
        revalued = (
            _with_another_value(dice, scope, original, host) if dice.chance(_WITH_ANOTHER_VALUE) else None
        )
        count = dice.pick(_AT_ONCE) - bool(revalued)
        draft, applied = _mutated(dice, revalued or original, count, bool(file.calls))
        applied = ["value", *applied] if revalued else applied
        if applied and (ir := printed(draft.module.text(), host.compiler)):
            launches = [f"LAUNCH: {each.text}" for each in file.directives if each.keyword == "LAUNCH"]
            title = f"Mutated from seed {seed}, by a change of {', '.join(applied).replace('_', ' ')}."
            lines = [title, "", "RUN: ttlit run %s", *draft.header.lines(), *launches]
            header = "".join(f"// {line}".rstrip() + "\n" for line in lines)
            return Specimen(
                f"{header}\n{ir}",
                file.stage,
                _traits(draft, applied, file.stage),
                file.data_beside or file.path,
            )
    return None
