"""What goes to the compiler, and what comes back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ttlit.base.errors import BadTest, CannotJudge, Failure, Kind
from ttlit.base.targets import Target
from ttlit.ir.pipelines import Pass
from ttlit.ir.types import Type

# The name under which every file is compiled, so that a path never reaches the cache or the code.
SOURCE_STEM = "kernel"
GIVEN_UP = "the compile got past the point at which it was asked to stop"


@dataclass(frozen=True)
class Stop:
    """A compile that gets past this point is given up."""

    stage: str
    pass_name: str = ""  # or else the stage's end
    runs: int = 1  # of that pass, in that stage


@dataclass(frozen=True)
class Edit:
    """A stage that the user has edited, from which the compile goes on."""

    stage: str
    text: str
    path: str


@dataclass(frozen=True)
class Request:
    ir: str  # with no comments or locations
    stage: str
    target: Target
    options: tuple[tuple[str, Any], ...] = ()
    frontend_passes: bool = False
    skip_passes: frozenset[str] = frozenset()  # "name" for every run of a pass, "name#2" for its second
    want_sass: bool = False
    trace: bool = False  # list the passes, with the IR after each
    respell: bool = True
    until: Stop | None = None
    passes: tuple[Pass, ...] = ()  # that the test chose
    edit: Edit | None = None
    shared_cubins: Path | None = None  # a folder, in which other Tritons may have assembled the same PTX


@dataclass(frozen=True)
class KernelParameter:
    type: Type
    divisibility: int = 1
    name: str = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.type}" if self.name else self.type.text


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[KernelParameter, ...]
    line: int
    returns_values: bool = False

    def __str__(self) -> str:
        return f"@{self.name}({', '.join(map(str, self.parameters))})"

    def why_no_kernel(self) -> str:
        """Empty if it is one."""
        for parameter in self.parameters:
            if parameter.type.kind in ("tensor", "!ttg.memdesc"):
                return f"takes a `{parameter.type.kind}`, and not only pointers, descriptors and scalars"
        return "returns a value, but a kernel can only store its results" if self.returns_values else ""


@dataclass(frozen=True)
class PassRun:
    stage: str  # the stage that the pass helps to make
    name: str
    occurrence: int  # from 1
    skipped: bool = False
    ir_before: str = ""  # only with Request.trace
    ir_after: str = ""  # only with Request.trace, and not for a pass that failed

    @property
    def id(self) -> str:
        return f"{self.name}#{self.occurrence}"


@dataclass(frozen=True)
class Toolchain:
    """What compiled a kernel. A version alone does not tell a patched build from its release."""

    version: str
    folder: str
    is_release: bool  # as its wheel installed it
    ptxas: str = ""  # the one for this target, if it is NVIDIA's
    ptxas_version: str = ""

    def __str__(self) -> str:
        """Names what differs from the published wheel."""
        triton = self.version if self.is_release else f"{self.version} (in {self.folder})"
        if not self.ptxas or (self.is_release and self.ptxas.startswith(f"{self.folder}/")):
            return triton
        return f"{triton} with ptxas {self.ptxas_version} ({self.ptxas})"

    def to_json(self) -> dict[str, Any]:
        ptxas = {"path": self.ptxas, "version": self.ptxas_version} if self.ptxas else None
        return {"triton_folder": self.folder, "triton_is_release": self.is_release, "ptxas": ptxas}


@dataclass(frozen=True)
class Kernel:
    signature: Signature
    entry: str
    stages: Mapping[str, str]  # those of the target's back end, as Triton wrote them
    cubin: bytes  # empty for AMD, whose binary nothing here can run
    triton: str
    num_warps: int  # with those of every partition
    num_ctas: int
    shared_bytes: int
    tensor_memory_columns: int
    scratch_bytes: tuple[int, int]  # for each CTA: global scratch, then profile scratch
    cooperative: bool
    descriptors: tuple[Mapping[str, Any], ...]  # Triton's facts on each; none where they became pointers
    passes: tuple[PassRun, ...] = ()
    respelled: tuple[str, ...] = ()
    toolchain: Toolchain | None = None  # None where another program compiled it
    log: str = ""
    cached: bool = False
    seconds: float = field(default=0.0, compare=False)  # when it was compiled, even if now from the cache
    cpu_seconds: float = field(default=0.0, compare=False)
    after_passes: str = ""  # the IR that the test's own passes left
    edit: Edit | None = None

    def shown(self, stage: str) -> str:
        """What check lines and `--emit` read."""
        return self.after_passes if stage == "ttgir" and self.after_passes else self.stages[stage]

    @staticmethod
    def joined(kernels: Sequence[Kernel]) -> Kernel:
        """For reading the code of several as one. It cannot be launched."""
        kernels = distinct(kernels)
        first = kernels[0]
        if len(kernels) == 1:
            return first
        runs = {run.id: [r for k in kernels for r in k.passes if r.id == run.id] for run in first.passes}
        return replace(
            first,
            stages={stage: "".join(kernel.stages[stage] for kernel in kernels) for stage in first.stages},
            after_passes="".join(kernel.after_passes for kernel in kernels),
            cubin=b"".join(kernel.cubin for kernel in kernels),
            passes=tuple(
                replace(
                    own[0],
                    ir_before="".join(r.ir_before for r in own),
                    ir_after="".join(r.ir_after for r in own),
                )
                for own in runs.values()
            ),
            respelled=tuple(dict.fromkeys(change for kernel in kernels for change in kernel.respelled)),
            log="".join(kernel.log for kernel in kernels),
            seconds=sum(kernel.seconds for kernel in kernels),
            cpu_seconds=sum(kernel.cpu_seconds for kernel in kernels),
        )

    @staticmethod
    def uncompiled(signature: Signature) -> Kernel:
        """Enough for the interpreter, which can run what the compiler crashes on."""
        return Kernel(signature, signature.name, {}, b"", "", 0, 0, 0, 0, (0, 0), False, ())


def distinct(kernels: Sequence[Kernel]) -> list[Kernel]:
    """Of those of a test's launches, in the order of the file."""
    return sorted(
        {id(kernel): kernel for kernel in kernels}.values(), key=lambda kernel: kernel.signature.line
    )


def launch_facts(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a Kernel that come from Triton's metadata, of which older releases have less."""
    return {
        "num_warps": metadata["num_warps"],
        "num_ctas": metadata["num_ctas"],
        "shared_bytes": metadata["shared"] or 0,
        "tensor_memory_columns": metadata.get("tmem_size") or 0,
        "scratch_bytes": tuple(metadata.get(f"{kind}_scratch_size") or 0 for kind in ("global", "profile")),
        "cooperative": bool(metadata.get("launch_cooperative_grid")),
        "descriptors": tuple(metadata.get("tensordesc_meta") or ()),
    }


@dataclass(frozen=True)
class Time:
    stage: str  # that was being made
    pass_id: str  # empty for all that the stage does outside MLIR's passes
    seconds: float


@dataclass(frozen=True)
class Diagnosis:
    """Where and why a compile stopped."""

    stage: str  # "parse", or the stage being made
    summary: str  # the assertion or the first error, with no path in it
    diagnostics: str  # every error and note, with no echo of the source
    log: str  # all that the compiler printed
    pass_name: str = ""
    passes: tuple[PassRun, ...] = ()  # those reached; the last one failed, if `pass_name` is set
    signature: Signature | None = None
    respelled: tuple[str, ...] = ()
    toolchain: Toolchain | None = None
    times: tuple[Time, ...] = ()  # of a compile that timed out


class CompileFailure(Failure):
    def __init__(self, kind: Kind, message: str, line: int | None, diagnosis: Diagnosis) -> None:
        super().__init__(kind, message, line)
        self.args = (kind, message, line, diagnosis)
        self.diagnosis = diagnosis


class Unparsable(BadTest):
    """This Triton cannot parse or verify the IR, even after respelling, or refuses what is no kernel."""

    def __init__(self, message: str, line: int | None, diagnosis: Diagnosis) -> None:
        super().__init__(message, line)
        self.args = (message, line, diagnosis)
        self.diagnosis = diagnosis


class GivenUp(CannotJudge):
    def __init__(self, ir: str = "") -> None:
        super().__init__(GIVEN_UP)
        self.args = (ir,)
        self.ir = ir  # what the stage made, if it ran to its end


class BadOption(BadTest):
    def __init__(self, message: str, option: str) -> None:
        super().__init__(message)
        self.args = (message, option)
        self.option = option


@dataclass(frozen=True)
class Stopped:
    """A worker's answer when Triton raised an exception."""

    exception: str
    log: str
