"""A test that the fuzzer has made, and not yet judged."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from ttlit.compiler.client import Compiler
from ttlit.ir import scanner
from ttlit.ir.model import Module

_NOTABLE = re.compile(
    r"scf\.(for|if|while)|ttng\.\w+|ttg\.(convert_layout|local_alloc|memdesc_subslice|warp_specialize)"
    r"|tt\.(reduce|scan|dot\w*|gather|histogram|join|split|reshape|trans|atomic\w+|\w*descriptor\w*|fp_to_fp)"
)


@dataclass(frozen=True)
class Specimen:
    text: str  # a whole test, for one target, in the syntax of the Triton in use
    stage: str  # "ttir" or "ttgir"
    traits: frozenset[str]  # the features that it contains, and its notable operations and options
    beside: Path | None = None  # for a mutant, the corpus file, beside which its `load(...)` data lies


def notable_operations(module: Module) -> set[str]:
    return {op.name for op in module.root.walk() if _NOTABLE.fullmatch(op.name)}


def printed(generic: str, compiler: Compiler) -> str | None:
    """In the custom syntax, with no locations. None if this Triton does not verify it."""
    if (text := compiler.reprint(generic)) is None:
        return None
    lines = map(str.rstrip, scanner.bare(text).split("\n"))
    return "".join(f"{line}\n" for line in lines if line)
