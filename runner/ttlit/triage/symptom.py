"""What makes two failures the same one."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from ttlit.compiler import diagnostics
from ttlit.running.result import Finding, Result

Blame = Literal["test", "pass", "lowering", "llvm", "ptxas"]
WRONG_NUMBERS = ("mismatch", "unwritten")

_SOURCE_LINE = re.compile(r"(\w\.(?:cpp|cc|h|hpp|inc|py)):\d+")
_QUOTED_TYPE = re.compile(r"'(?:tensor<|[!#(]|[a-z]{1,2}\d)[^']*'|(?:tensor|[!#][\w.]+)<.*>")
_NUMBERS = re.compile(r"0x[\da-f]+|\d+(?:\s*[-,x]\s*\d+)*")
# A report names a place in several ways, and either side of a race may come first.
_OF_PLACES = re.findall(
    r"\w+", "at from in of or the PTX line CTA byte lane column buffer initialized read reads write writes"
)


@dataclass(frozen=True)
class Symptom:
    kind: str
    gist: str  # the message, less what changes with the kernel's sizes, lines and names
    headline: str
    stage: str = ""  # these three only where the compiler failed
    pass_name: str = ""
    pass_classes: tuple[str, ...] = ()  # from the outermost to the one that failed
    line: int | None = None

    @property
    def in_compiler(self) -> bool:
        return bool(self.stage)

    @property
    def is_check(self) -> bool:
        return self.kind == "check failed"

    def matches(self, other: Symptom) -> bool:
        """For two runs of one Triton, where even an assertion's line must agree."""
        mine, theirs = ((s.kind, s.gist, s.stage, s.pass_name, s.pass_classes[-1:]) for s in (self, other))
        return mine == theirs

    def resembles(self, other: Symptom) -> bool:
        """For runs of different Tritons, between which source lines move."""
        mine, theirs = ((s.kind, _SOURCE_LINE.sub(r"\1", s.gist), s.pass_name) for s in (self, other))
        return mine == theirs

    def __str__(self) -> str:
        return f"{self.kind}{f' in {self.pass_name}' * bool(self.pass_name)}: {self.headline}"

    def to_json(self) -> dict[str, object]:
        return {
            "kind": self.kind,
            "message": self.headline,
            "line": self.line,
            "stage": self.stage or None,
            "pass": self.pass_name or None,
        }


def symptoms(result: Result) -> list[Symptom]:
    """A result's failures. Check lines come last, because what the kernel does matters more."""
    found = [_symptom(finding, result) for finding in result.findings if finding.status == "failed"]
    return sorted(found, key=lambda symptom: symptom.is_check)


def shows(result: Result, wanted: Symptom) -> bool:
    return result.status == "failed" and any(wanted.matches(symptom) for symptom in symptoms(result))


def why_not_judged(result: Result) -> str:
    reasons = [finding.message for finding in result.findings if finding.status != "failed"]
    return reasons[0].split("\n")[0] if reasons else ""


def _symptom(finding: Finding, result: Result) -> Symptom:
    headline = finding.message.split("\n")[0].replace(f"{result.file}:", "line ")
    if diagnosis := result.diagnosis:
        summary = " ".join(diagnosis.summary.split("\n")[0].split())
        is_assertion = summary.startswith("Assertion") or "UNREACHABLE" in summary
        gist = summary if is_assertion else _NUMBERS.sub("N", _QUOTED_TYPE.sub("T", summary))
        gist = re.sub(r"^killed by .*", "killed by a signal", gist)  # MLIR catches some, not others
        classes = diagnostics.read(diagnosis.log).pass_classes
        return Symptom(
            finding.kind, gist, summary, diagnosis.stage, diagnosis.pass_name, classes, finding.line
        )
    if finding.kind in WRONG_NUMBERS:
        buffer = re.search(r"`(?:checked part of |\()?(\w+)", headline)
        gist = buffer[1] if buffer else ""
    elif finding.kind == "check failed":
        # Without the suffixes, which a reduction drops along with the variants that they choose.
        gist = re.sub(r"^(`[A-Z]+)\S*:", r"\1:", headline.rpartition("`: ")[0] or headline)
    elif finding.kind == "timeout":
        gist = ""
    else:
        words = re.findall(r"[A-Za-z]{2,}", _NUMBERS.sub("", re.sub(r"`.*?`", "", headline)))
        gist = " ".join("warp" if word == "warps" else word for word in words if word not in _OF_PLACES)
    return Symptom(finding.kind, gist, headline, line=finding.line)
