"""Chooses check lines that hold for every variant's assembly."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from ttlit.authoring.block import WHEN_PREFIX
from ttlit.header.model import Case

# In the order of the lines. A mnemonic has no operands, so it has no register numbers.
_FAMILIES = (
    r"(?:mma|wgmma\.mma_async|tcgen05\.mma)",
    r"(?:cp\.(?:reduce\.)?async\.bulk(?!\.commit_group|\.wait_group)|cp\.async\.c[ag])",
    r"tcgen05\.(?:alloc|ld|st|cp|commit)",
    r"(?:mbarrier\.(?:init|arrive|expect_tx|try_wait|test_wait)|bar\.(?:sync|arrive)|barrier|fence\.proxy)",
    r"(?:(?:ld|st|atom|red)(?:\.[\w:]+)*?\.global|ldmatrix|stmatrix)",
)
_MNEMONICS = [re.compile(rf"(?<![\w.%$:]){family}(?=[.\s;])(?:\.[\w:]+)*(?<=\w)") for family in _FAMILIES]
_AMD_FAMILIES = (
    r"v_(?:s?mfmac?|wmma)_",
    r"tensor_(?:load|store)_",
    r"s_barrier",
    r"(?:(?:global|buffer|flat)_(?:load|store|atomic)|ds_(?:read|write|load|store))",
)
_MNEMONICS += [re.compile(rf"(?<=^\t){family}\w*", re.M) for family in _AMD_FAMILIES]
_NAME_LENGTH = 32

Setting = tuple[tuple[str, str], ...]  # names with their values


@dataclass(frozen=True)
class _Line:
    settings: tuple[Setting, ...]  # the variants that have one of these
    count: int | None  # None: at least one
    pattern: str


def mnemonics(ptx: str) -> list[str]:
    found = (sorted(set(family.findall(ptx))) for family in _MNEMONICS)
    return [mnemonic for mnemonic in itertools.chain.from_iterable(found) if re.search("[._]", mnemonic)]


def check_lines(compiled: Mapping[Case, str], taken: Collection[str]) -> list[str]:
    """`compiled` has each variant's cleaned assembly. The WHEN names that this makes avoid those `taken`."""
    whens: dict[str, str] = {}
    lines = []
    for target in dict.fromkeys(case.target for case in compiled):
        variants = {case.values: ptx for case, ptx in compiled.items() if case.target == target}
        groups: dict[tuple[Setting, ...], list[_Line]] = {((),): []}
        for line in _lines(variants):
            groups.setdefault(line.settings, []).append(line)
        for group in groups.values():
            for line in _in_order(group):
                # A -DAG line needs a prefix of its own, or it would join the file's ordered lines.
                needs_name = line.settings != ((),) or line.count is None
                names = [_when(line.settings, whens, taken)] if needs_name else []
                kind = "DAG" if line.count is None else f"TOTAL-{line.count}"
                prefix = "-".join([target.backend.assembly.upper(), target.suffix, *names, kind])
                lines.append(f"{prefix}: {line.pattern}")
    return [f"WHEN: {name} = {condition}" for condition, name in whens.items()] + lines


def _lines(variants: Mapping[Setting, str]) -> Iterator[_Line]:
    present = {values: mnemonics(ptx) for values, ptx in variants.items()}
    stems = []
    for mnemonic in mnemonics("\n".join(variants.values())):
        # FileCheck counts a mnemonic inside a longer one too.
        counts = _explained({values: ptx.count(mnemonic) for values, ptx in variants.items()}, 1)
        if counts is not None:
            yield from (_Line(settings, count, mnemonic) for count, settings in counts.items() if count)
        elif (
            seen := _explained({values: mnemonic in present[values] for values in variants}, 2)
        ) is not None:
            yield _Line(seen[True], None, mnemonic)
        else:
            joint = "." if "." in mnemonic else "_"
            stems.append(joint.join(mnemonic.split(joint)[:2]))
    # What depends on too many parameters to spell out is still checked by its first two words.
    for stem in dict.fromkeys(stems):
        has_stem = {values: any(m.startswith(stem) for m in found) for values, found in present.items()}
        if (seen := _explained(has_stem, 2)) is not None:
            yield _Line(seen[True], None, stem)


def _explained(results: Mapping[Setting, int], most_names: int) -> dict[int, tuple[Setting, ...]] | None:
    """For each result, the values that give it, of the fewest names that decide all results."""
    width = len(next(iter(results)))
    for size in range(most_names + 1):
        for columns in itertools.combinations(range(width), size):
            decided: dict[Setting, int] = {}
            if all(decided.setdefault(tuple(v[c] for c in columns), r) == r for v, r in results.items()):
                return {
                    result: tuple(setting for setting in decided if decided[setting] == result)
                    for result in dict.fromkeys(decided.values())
                }
    return None


def _in_order(group: list[_Line]) -> list[_Line]:
    """-DAG lines cannot share a match, so a pattern that is part of another's is left out."""
    loose = list(dict.fromkeys(line for line in group if line.count is None))
    return [line for line in group if line.count is not None] + [
        line for line in loose if not any(line != other and line.pattern in other.pattern for other in loose)
    ]


def _when(settings: tuple[Setting, ...], whens: dict[str, str], taken: Collection[str]) -> str:
    terms = [" and ".join(f"{name} == {value}" for name, value in setting) for setting in settings]
    condition = " or ".join(terms) or "True"
    if condition not in whens:
        words = [name for name, _ in settings[0]] + [value for setting in settings for _, value in setting]
        stem = WHEN_PREFIX + ("_".join(re.findall(r"[A-Za-z0-9]+", " ".join(words))) or "ALL")
        names = (stem[:_NAME_LENGTH] + (f"_{n}" if n > 1 else "") for n in itertools.count(1))
        whens[condition] = next(name for name in names if name not in taken and name not in whens.values())
    return whens[condition]
