"""Mutations of the header alone, which any test can take."""

from __future__ import annotations

from dataclasses import replace

from ttlit.fuzz.dice import Dice
from ttlit.triage.reduce import layouts
from ttlit.triage.reduce.draft import Draft

FRONTEND_PASSES = "FRONTEND-PASSES: on"
_WARPS, _STAGES, _CTAS = (1, 2, 4, 8), (1, 2, 3, 4, 5), (1, 2)


def _with_another(dice: Dice, draft: Draft, option: str, now: int, counts: tuple[int, ...]) -> Draft | None:
    is_written_out = any(option.replace("_", "-") in line for line in draft.header.switches)
    if draft.has_layouts or is_written_out:
        return None
    count = dice.pick([each for each in counts if each != now])
    return replace(draft, header=draft.header.with_option(option, str(count)))


def warps(dice: Dice, draft: Draft) -> Draft | None:
    fewest = layouts.WARPGROUP if layouts.needs_warpgroups(draft.module) else 1
    return _with_another(dice, draft, "num_warps", draft.warps, tuple(n for n in _WARPS if n >= fewest))


def stages(dice: Dice, draft: Draft) -> Draft | None:
    return _with_another(dice, draft, "num_stages", draft.stages, _STAGES) if draft.stages else None


def ctas(dice: Dice, draft: Draft) -> Draft | None:
    if not 90 <= draft.header.target.capability < 120:
        return None
    return _with_another(dice, draft, "num_ctas", draft.header.count("num_ctas", 1), _CTAS)


def frontend_passes(dice: Dice, draft: Draft) -> Draft | None:
    """Only on, since a test that has them may need them."""
    if draft.has_layouts or FRONTEND_PASSES in draft.header.switches:
        return None
    return replace(draft, header=replace(draft.header, switches=(FRONTEND_PASSES, *draft.header.switches)))
