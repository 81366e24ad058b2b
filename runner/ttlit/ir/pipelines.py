"""Lists of passes, in the syntax of MLIR's `--pass-pipeline`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ttlit.base.errors import BadTest
from ttlit.ir import scanner

_NESTED = re.compile(r"(?:builtin\.module|tt\.func|any)\((.*)\)")
_PASS = re.compile(r"([A-Za-z][\w-]*)\s*(?:\{([^{}]*)\})?")


@dataclass(frozen=True)
class Pass:
    name: str
    options: tuple[tuple[str, str], ...] = ()
    line: int | None = None

    def __str__(self) -> str:
        options = " ".join(f"{name}={value}" for name, value in self.options)
        return f"{self.name}{{{options}}}" if options else self.name


def parse_pipeline(text: str, line: int | None = None) -> list[Pass]:
    """Each pass knows the operation that it runs on, so any nesting is dropped."""
    passes = []
    for part in scanner.split_commas(text):
        if nested := _NESTED.fullmatch(part):
            passes += parse_pipeline(nested[1], line)
        elif found := _PASS.fullmatch(part):
            settings = [word.partition("=") for word in re.findall(r'(?:[^\s,"]|"[^"]*")+', found[2] or "")]
            options = {name: value.strip('"') if sign else "true" for name, sign, value in settings}
            if len(options) < len(settings):
                raise BadTest(f"an option of `{found[1]}` is given twice; keep one", line)
            passes.append(Pass(found[1], tuple(options.items()), line))
        else:
            raise BadTest(
                f"cannot read the pass `{part[:80]}`; write names with commas between them, and options in "
                "braces, as in `tritongpu-pipeline{num-stages=3}, canonicalize`",
                line,
            )
    return passes
