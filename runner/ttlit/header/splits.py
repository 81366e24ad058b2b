"""Parts a file into its tests at `// -----`. Every line keeps its number."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass

from ttlit.header import keywords, run_lines
from ttlit.header.model import STAGES
from ttlit.ir import scanner

_MARKER = re.compile(r"\s*// -----\s*")


@dataclass(frozen=True)
class Split:
    number: int  # from 1, or 0 for a file that is one test
    lines: range  # its own, from 0
    text: str  # with the lines that serve all, and the others empty

    @property
    def first_line(self) -> int:
        own = self.text.split("\n")[self.lines.start : self.lines.stop]
        return self.lines.start + 1 + next((n for n, line in enumerate(own) if line.strip()), 0)


def splits_of(text: str) -> list[Split]:
    """In a file with one kernel, the marker is only a rule between paragraphs."""
    lines = text.split("\n")
    cuts = [number for number, line in enumerate(lines) if _MARKER.fullmatch(line)]
    parts = [range(start + 1, end) for start, end in itertools.pairwise([-1, *cuts, len(lines)])]
    codes = [scanner.without_comments("\n".join(lines[p.start : p.stop])) for p in parts] if cuts else []
    if sum(bool(scanner.KERNEL.search(code)) for code in codes) < 2:
        return [Split(0, range(len(lines)), text)]

    def starting(part: range, words: tuple[str, ...]) -> set[int]:
        return {n for n in part if re.match(rf"\s*/+\s*({'|'.join(words)})[\w{{}}-]*:", lines[n])}

    own_keywords = (*keywords.KEYWORDS, *keywords.LATER_KEYWORDS, *STAGES)
    tests = [p for p, code in zip(parts, codes, strict=True) if code.strip() or starting(p, own_keywords)]
    shared = starting(parts[0], run_lines.KEYWORDS if parts[0] in tests else keywords.LIT_KEYWORDS)
    return [
        Split(number, part, "\n".join(line * (n in part or n in shared) for n, line in enumerate(lines)))
        for number, part in enumerate(tests, 1)
    ]
