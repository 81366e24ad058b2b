"""Tells failures apart by the pass or the operation at fault."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass

from ttlit.base.errors import Problem
from ttlit.triage.explain.answer import explain
from ttlit.triage.explain.explanation import Explanation
from ttlit.triage.subject import Failing
from ttlit.triage.symptom import Symptom
from ttlit.workers.service import WorkerDied

_OF_ORDER = ("race", "deadlock", "leak", "timeout")
_EFFECTS = {
    "crash": "crashes",
    "compile error": "fails on valid IR",
    "mismatch": "gives wrong numbers",
    "unwritten": "loses stores",
    "race": "brings in a race",
    "deadlock": "brings in a deadlock",
    "timeout": "makes it hang",
    "out of bounds": "makes it access memory out of bounds",
    "misaligned": "makes a misaligned access",
    "uninitialized": "makes it use memory that nothing wrote",
    "leak": "makes it leak memory",
    "fault": "makes it fault",
}


@dataclass(frozen=True)
class Cause:
    kind: str
    blame: str  # as `explain` gives it, or "unknown"
    pass_name: str | None
    operation: str | None
    in_compiler: bool

    @property
    def place(self) -> str:
        """All of the lowering is one pass, so there the operation tells bugs apart."""
        own = self.pass_name if self.blame == "pass" else self.operation
        return own or self.pass_name or self.blame

    @property
    def key(self) -> str:
        """One bug often fails in several ways, so only broad kinds are kept apart."""
        family = "compile" if self.in_compiler else "order" if self.kind in _OF_ORDER else "values"
        return f"{family}:{self.blame if self.blame in ('llvm', 'ptxas') else ''}:{self.place}"

    @property
    def stem(self) -> str:
        place = re.sub(r"^(triton(gpu|amdgpu|-nvidia-gpu|-nvidia)?-|\w+\.)", "", self.place)
        return re.sub(r"\W+", "_", f"{place}_{self.kind}").lower()

    def __str__(self) -> str:
        effect = _EFFECTS.get(self.kind, f"makes it fail ({self.kind})")
        if self.blame == "pass":
            return f"the pass `{self.pass_name}` {effect}"
        who = {"llvm": "LLVM", "ptxas": "`ptxas`", "lowering": "the lowering"}.get(self.blame, "the compiler")
        joint = "of" if self.blame == "lowering" else "on"
        return f"{who} {joint} `{self.operation}` {effect}" if self.operation else f"{who} {effect}"


def plain_sign(symptom: Symptom) -> str | None:
    """What identifies a cause with no search: the pass that stops, or an assertion with its place."""
    if symptom.pass_name and "to-llvm" not in symptom.pass_name:
        return f"stops in {symptom.pass_name}"
    is_generic = re.search(r"\((Casting|SmallVector|ArrayRef|STLExtras|Optional|DenseMap)\.h", symptom.gist)
    return symptom.gist if re.search(r"\.(cpp|h):\d", symptom.gist) and not is_generic else None


def find_cause(failing: Failing, jobs: int) -> tuple[Cause, Explanation]:
    found, symptom = Explanation(), failing.symptom
    with suppress(Problem, WorkerDied):  # it is a finding all the same
        found = explain(failing, jobs)
    name = found.run.name if found.run else symptom.pass_name or None
    return Cause(symptom.kind, found.blame or "unknown", name, found.operation, symptom.in_compiler), found
