"""The account of a file's claims. A result is no pass while one of them is still untested."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ttlit.header.model import TestFile

Standing = Literal["held", "failed", "not applicable", "untested"]


@dataclass(frozen=True)
class Claim:
    line: int
    keyword: str
    standing: Standing = "untested"
    reason: str = ""  # why it is not applicable


class Ledger:
    def __init__(self, file: TestFile) -> None:
        # Not taken from the directives, since bisection adds and drops check lines.
        claims = [Claim(expect.line, "EXPECT") for expect in file.expects]
        claims += [Claim(error.line, "EXPECT-ERROR") for error in file.expect_errors]
        claims += [Claim(check.line, check.prefix) for check in file.checks]
        taken = {claim.line for claim in claims}
        classic = [line for line in file.classic_checks if line.line not in taken]
        claims += [
            Claim(line.line, line.keyword, "not applicable", "only lit runs its FileCheck")
            for line in classic
        ]
        self._claims = {claim.line: claim for claim in sorted(claims, key=lambda claim: claim.line)}

    @property
    def claims(self) -> tuple[Claim, ...]:
        return tuple(self._claims.values())

    def enter(self, lines: Iterable[int | None], standing: Standing, reason: str = "") -> None:
        """The first entry for a line stands."""
        for line in lines:
            if line in self._claims and self._claims[line].standing == "untested":
                self._claims[line] = replace(self._claims[line], standing=standing, reason=reason)

    def excuse(self, lines: Iterable[int | None], reason: str) -> None:
        self.enter(lines, "not applicable", reason)
