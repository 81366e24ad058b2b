"""Asks a Triton which spellings it has, so that source builds need no version number."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

# Parses and verifies a module. Gives the diagnostics, or None if it is accepted.
ParseError = Callable[[str], "str | None"]

_MODULE = """\
module attributes {{"ttg.num-warps" = 4 : i32, "ttg.num-ctas" = {ctas} : i32,
                   "ttg.threads-per-warp" = 32 : i32}} {{
  tt.func public @probe({parameters}) {{
    {body}
    tt.return
  }}
}}
"""


class Probe(Protocol):
    def holds(self, parse_error: ParseError) -> bool: ...


@lru_cache(maxsize=1024)
def _answer(parse_error: ParseError, body: str, parameters: str = "", ctas: int = 1) -> str | None:
    return parse_error(_MODULE.format(body=body, parameters=parameters, ctas=ctas))


@dataclass(frozen=True)
class Accepts:
    """A kernel with this body and these parameters parses."""

    body: str = ""
    parameters: str = ""
    ctas: int = 1

    def holds(self, parse_error: ParseError) -> bool:
        return _answer(parse_error, self.body, self.parameters, self.ctas) is None


def accepts_attribute(attribute: str) -> Accepts:
    return Accepts(f"%zero = arith.constant {{probe = {attribute}}} 0 : i32")


@dataclass(frozen=True)
class Declares:
    """The operation has this attribute.

    MLIR lets any operation carry any attribute, but checks the type of a declared one before
    anything else. So the probe needs no valid operands, whose types would drift too.
    """

    operation: str
    attribute: str

    def holds(self, parse_error: ParseError) -> bool:
        error = _answer(parse_error, f'"{self.operation}"() {{{self.attribute} = "wrong"}} : () -> ()') or ""
        return f"'{self.attribute}'" in error or f"`{self.attribute}`" in error
