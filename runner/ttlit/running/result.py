"""What became of a case, and how that is shown to people and to programs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from ttlit.base.errors import BadTest, Failure, NotApplicable, Problem
from ttlit.compiler.model import Kernel
from ttlit.devices.interpreter.device import TtgirInterpreter
from ttlit.devices.registry import DEVICES, NONE
from ttlit.running.claims import Claim

if TYPE_CHECKING:
    from ttlit.base.arrays import Array
    from ttlit.compiler.model import Diagnosis, PassRun, Toolchain

Status = Literal[
    "passed", "compiled", "interpreted", "saved", "failed", "bad test", "unsupported", "cannot judge"
]
JSON_FORMAT = 1

_EXIT: dict[Status, int] = {"bad test": 2, "failed": 1, "cannot judge": 125, "unsupported": 125}
_RANK = (2, 1, 125)


@dataclass(frozen=True)
class Finding:
    status: Status
    kind: str  # a failure's kind, or else "error", "unsupported" or "cannot judge"
    message: str
    line: int | None = None
    file: str = ""  # that the line is in, if not the test

    @staticmethod
    def of(problem: Problem) -> Finding:
        if isinstance(problem, Failure):
            return Finding("failed", problem.kind, problem.message, problem.line, problem.file)
        if isinstance(problem, BadTest):
            return Finding("bad test", "error", problem.message, problem.line, problem.file)
        status: Status = "unsupported" if isinstance(problem, NotApplicable) else "cannot judge"
        return Finding(status, status, problem.message, problem.line)

    def render(self, file: str) -> str:
        place = f"{self.file or file}:{self.line}" if self.line else file
        return printable(f"{place}: {self.kind}: {self.message}".rstrip().replace("\n", "\n  "))


@dataclass(frozen=True)
class Result:
    file: str
    variant: str = ""
    findings: tuple[Finding, ...] = ()
    device: str = NONE  # the one that ran the kernel
    device_model: str = ""
    triton: str = ""
    toolchain: Toolchain | None = None  # once a compile has begun
    elements: int = 0  # compared, in each launch
    validated: int = 0  # of those, also held to the interpreter
    undetermined: int = 0  # left open by the IR, and so not compared with the interpreter's
    check_lines: int = 0
    claims: tuple[Claim, ...] = ()
    refused: bool = False  # by the compiler, as EXPECT-ERROR asks
    unchecked: bool = False  # some output was only saved
    notes: tuple[str, ...] = ()
    printed: str = ""  # by the compiler and the kernel
    metrics: Mapping[str, float] = field(default_factory=dict)
    rerun: str = ""

    emitted: str | None = None
    diagnosis: Diagnosis | None = None
    kernels: tuple[Kernel, ...] = ()  # one for each launch, where the options ask for them
    buffers: Mapping[str, Array] | None = None  # with Options.save or Options.keep, as `--save` names them
    expected: Mapping[str, Array] | None = None  # with Options.keep, under "LINE:SUBJECT"

    @staticmethod
    def of(file: object, problem: Problem) -> Result:
        """For a problem that came before any variant ran."""
        return Result(str(file), findings=(Finding.of(problem),))

    @property
    def kernel(self) -> Kernel | None:
        return Kernel.joined(self.kernels) if self.kernels else None

    @property
    def passes(self) -> tuple[PassRun, ...]:
        """As far as the compile got."""
        source = self.kernel or self.diagnosis
        return source.passes if source else ()

    @property
    def on_hardware(self) -> bool:
        return self.device != NONE and DEVICES[self.device].is_hardware

    @property
    def status(self) -> Status:
        for status in _EXIT:
            if any(finding.status == status for finding in self.findings):
                return status
        if self.device == NONE:
            return "passed" if self.refused else "compiled"
        return "saved" if self.unchecked else "passed" if self.elements else "interpreted"

    @property
    def tally_name(self) -> str:
        """The status, with passes kept apart if only their TTGIR was run."""
        is_partial = self.status == "passed" and self.device == TtgirInterpreter.name
        return f"passed {TtgirInterpreter.place}" if is_partial else self.status

    @property
    def exit_status(self) -> int:
        return _EXIT.get(self.status, 0)

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(finding.kind for finding in self.findings if finding.status == "failed"))

    def render(self) -> str:
        lines = [self.printed.rstrip("\n")] if self.printed.strip() else []
        lines += map(self._placed, self.notes)
        lines += [finding.render(self.file) for finding in self.findings]
        if self.variant:
            lines.append(f"{self.file} [{self.variant}]: {self._summary()}")
        if self.status in ("failed", "cannot judge") and self.rerun:
            if self.status == "failed" and " --override " not in self.rerun:
                lines.append("`ttlit explain`, with the same arguments, says whose fault this is")
            lines.append(f"rerun: {self.rerun}")
        return printable("\n".join(lines))

    def _placed(self, note: str) -> str:
        found = re.fullmatch(r"line (\d+): (.*)", note, re.S)
        return f"{self.file}:{found[1]}: note: {found[2]}" if found else f"{self.file}: note: {note}"

    def _summary(self) -> str:
        details = ", ".join(filter(None, (self.device, self.device_model)))
        place = f" {DEVICES[self.device].place} ({details})" if self.device != NONE else ""
        facts = [f"Triton {self.toolchain or self.triton}"] if self.triton else []
        if self.findings:
            return ", ".join([self.status + place, *facts])
        if self.check_lines:
            facts.insert(0, count(self.check_lines, "check line"))
        if self.refused:
            return ", ".join(["passed with no launch (none): the compiler refused it as expected", *facts])
        if self.device == NONE:
            return ", ".join(["compiled only (none): no numbers were checked", *facts])
        if not DEVICES[self.device].runs_passes:
            facts.insert(0, "the lowering was not tested")
        elif not DEVICES[self.device].runs_lowered_code:
            facts.insert(0, "the machine code was not run")
        if self.status == "interpreted":
            return ", ".join(
                [f"interpreted only ({details}): the IR is defined, but no numbers were checked", *facts]
            )
        counts = [f"{count(self.elements, 'element')} checked"]
        counts += [f"{self.validated} also against the interpreter"] if self.validated else []
        counts += [f"{self.undetermined} undetermined"] if self.undetermined else []
        return ", ".join([f"{self.status}{place}: {', '.join(counts)}", *facts])

    def to_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "variant": self.variant,
            "status": self.status,
            "exit": self.exit_status,
            "device": self.device,
            "triton": self.triton,
            **(self.toolchain.to_json() if self.toolchain else {}),
            "elements": self.elements,
            "validated": self.validated,
            "undetermined": self.undetermined,
            "check_lines": self.check_lines,
            "claims": [asdict(claim) for claim in self.claims],
            "findings": [
                {"kind": f.kind, "line": f.line, "message": f.message, **({"file": f.file} if f.file else {})}
                for f in self.findings
            ],
            "notes": list(self.notes),
            "metrics": dict(self.metrics),
            "rerun": self.rerun,
        }


def worst_exit(statuses: Iterable[int]) -> int:
    seen = set(statuses)
    return next((status for status in _RANK if status in seen), 0)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """A stranger's file must not be able to drive the terminal through a report."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)
