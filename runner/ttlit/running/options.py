"""How to run a case: everything that is not in the test file."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path

from ttlit.compiler.model import Stop
from ttlit.devices.registry import AUTO


@dataclass(frozen=True)
class Options:
    device: str = AUTO
    triton: str | None = None  # a release or a folder; None is the installed one
    seed: int = 0
    repeat: int = 1
    timeout: float = 120.0  # seconds, for the header, for the compile and for each launch
    filecheck: str = "auto"
    respell: bool = True
    exact_mma: bool = False
    schedule: int | None = None
    strict: bool = False
    validate: bool = False
    skip_passes: tuple[str, ...] = ()
    override: Path | None = None  # an edited stage, from which the compile goes on
    ptxas: str | None = None
    suite_features: tuple[str, ...] = ()  # which a test may name, and only lit judges
    compare: Path | None = None
    atol: float | None = None  # these three are the tolerance of `compare`
    rtol: float | None = None
    ulp: float | None = None
    until: Stop | None = None  # where to give up a compile, which then cannot be judged

    # These change what the result carries, not the verdict.
    emit: str | None = None
    save: bool = False
    trace: bool = False  # the passes, with the IR after each
    keep: bool = False  # the kernel, and the actual and expected buffers
    is_one_side: bool = False  # of `diff`: the kernels alone, each assembled once for both sides
    locate_pass: bool = True  # on a failure, compile again to name the pass, or ask the interpreter

    compiler_environment: tuple[tuple[str, str], ...] = ()  # variables added for the compiler alone

    def flags(self) -> list[str]:
        """The flags of `ttlit run` that give this verdict."""
        flags = []
        valued = ("device", "triton", "seed", "repeat", "timeout", "filecheck", "schedule", "compare")
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in (*valued, "override", "ptxas", "atol", "rtol", "ulp") and value != field.default:
                flags += [f"--{field.name}", str(value)]
        switches = {"--no-respell": not self.respell, "--exact-mma": self.exact_mma}
        switches |= {"--strict": self.strict, "--validate": self.validate}
        flags += [flag for flag, is_set in switches.items() if is_set]
        flags += [word for name in self.suite_features for word in ("--suite-feature", name)]
        return flags + [word for name in self.skip_passes for word in ("--skip-pass", name)]

    def variables(self) -> dict[str, str]:
        """Those that the compiler gets on top of the environment."""
        assemblers = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
        return (dict.fromkeys(assemblers, self.ptxas) if self.ptxas else {}) | dict(self.compiler_environment)
