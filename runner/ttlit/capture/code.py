"""A kernel's IR as a test holds it, and what Triton's compiled kernels say about themselves."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ttlit.base.targets import Target, parse_target
from ttlit.capture.effects import Effects, effects_of
from ttlit.compiler import signature, stages
from ttlit.compiler.model import Kernel, Signature, launch_facts
from ttlit.ir import scanner
from ttlit.ir.flow import Flow
from ttlit.ir.model import Module
from ttlit.ir.reader import read_generic

# Defaults differ between releases, so these are written even when they are the default.
_ALWAYS_WRITTEN = ("num_warps", "num_stages", "enable_fp_fusion")
_IN_TTGIR = ("num_warps", "num_ctas", "num_stages", "maxnreg")
_NOT_WRITTEN = (
    *("arch", "backend_name", "warp_size", "ir_override", "extern_libs"),
    # Only the front end reads these.
    *("debug", "sanitize_overflow", "supported_fp8_dtypes", "deprecated_fp8_dot_operand_dtypes"),
    *("default_dot_input_precision", "allowed_dot_input_precisions", "max_num_imprecise_acc_default"),
)
_OWN_LIBRARIES = ("libdevice", "ocml", "ockl")
_READ_BY_LIT = re.compile(r"\$(?=\{)|(?<=END)\.|(?<=[A-Z]{3}):")


def escape_strings(text: str) -> str:
    """The same IR, with no string that lit or ttlit would take for a directive or a substitution."""

    def escape(string: re.Match[str]) -> str:
        return _READ_BY_LIT.sub(lambda found: f"\\{ord(found[0]):02X}", string[0])

    return re.sub(scanner.STRING, escape, text)


@dataclass(frozen=True, eq=False)
class Code:
    printed: str  # by Triton, with locations
    stage: str  # "source" is what the front end made, before any pass
    backend: Any
    settings: Mapping[str, Any]  # Triton's options, and the environment variables that it compiled under

    @functools.cached_property
    def text(self) -> str:
        return escape_strings(stages.clean(self.stage, self.printed))

    @functools.cached_property
    def suffix(self) -> str:
        if self.stage != "source":
            return self.stage
        return "glir" if scanner.module_attribute(self.text, "ttg.num-warps") else "ttir"

    @functools.cached_property
    def signature(self) -> Signature:
        return signature.kernels(self.text)[0]

    @property
    def target(self) -> Target:
        return parse_target(self.settings["arch"])

    @functools.cached_property
    def origin(self) -> tuple[Path, int] | None:
        """Where the kernel is defined."""
        found = re.search(r'^#loc\d* = loc\("([^"\n]+)":(\d+)', self.printed, re.M)
        return (Path(found[1]), int(found[2])) if found else None

    @functools.cached_property
    def options(self) -> dict[str, Any]:
        defaults = dataclasses.asdict(self.backend.parse_options({"enable_fp_fusion": True}))
        hidden = _NOT_WRITTEN + (_IN_TTGIR if self.suffix != "ttir" else ())
        return {
            name: value
            for name, default in defaults.items()
            if name not in hidden and isinstance(value := self.settings.get(name), bool | int | str)
            if name in _ALWAYS_WRITTEN or value != default
        }

    @property
    def environment(self) -> dict[str, str]:
        named = {name: str(value) for name, value in self.settings.items() if name.isupper()}
        return {name: value for name, value in named.items() if name != "TRITON_DEFAULT_FP_FUSION"}

    @property
    def libraries(self) -> list[str]:
        return [name for name, _ in self.settings.get("extern_libs") or () if name not in _OWN_LIBRARIES]

    @functools.cached_property
    def identity(self) -> str:
        facts = (self.text, self.target.name, self.options, self.environment)
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    @functools.cached_property
    def module(self) -> Module | None:
        """None if Triton cannot read back what it printed."""
        return _read(self.text)

    @functools.cached_property
    def flow(self) -> Flow | None:
        return Flow(self.module) if self.module else None

    @functools.cached_property
    def effects(self) -> Effects:
        return effects_of(self.flow, len(self.signature.parameters))


def _read(text: str) -> Module | None:
    from ttlit.compiler.inside.printing import reprint

    printed = reprint(text, True)
    return read_generic(printed) if printed else None


class Compiled:
    """One of Triton's `CompiledKernel`s, with no reference to it, so that it can still be freed."""

    def __init__(self, kernel: Any, stage: str) -> None:
        from triton.compiler.compiler import make_backend

        self.types: Mapping[str | int, Any] = kernel.src.signature
        self.metadata = kernel.metadata
        self.name: str = self.metadata.name
        self._stages, self._stage = kernel.asm, stage
        self._backend = make_backend(self.metadata.target)

    def _code(self, stage: str) -> Code:
        settings = self.metadata._asdict()
        # The metadata counts the warps of every partition.
        if warps := scanner.module_attribute(self._stages["ttgir"], "ttg.num-warps"):
            settings["num_warps"] = int(warps[0])
        return Code(self._stages[stage], stage, self._backend, settings)

    @property
    def has_ir(self) -> bool:
        return "ttgir" in self._stages

    @functools.cached_property
    def code(self) -> Code:
        """In the stage that was asked for, or else the nearest that this kernel has."""
        return self._code(next(stage for stage in (self._stage, "ttir", "ttgir") if stage in self._stages))

    @functools.cached_property
    def last_ttgir(self) -> Module | None:
        """With the lines of the Python source."""
        return _read(self._stages["ttgir"])

    @functools.cached_property
    def assembly(self) -> str:
        stage = self.code.target.backend.assembly
        return _in_first_file(self._stages[stage]) if stage == "ptx" else str(self._stages[stage])

    @functools.cached_property
    def kernel(self) -> Kernel:
        import triton

        facts = self.metadata._asdict()
        return Kernel(
            signature=self.code.signature,
            entry=self.name,
            stages={"ttgir": self._stages["ttgir"], self.code.target.backend.assembly: self.assembly},
            cubin=self._stages.get("cubin", b""),
            triton=triton.__version__,
            **launch_facts(facts),
        )


def _in_first_file(ptx: str) -> str:
    """Gives code that was inlined from other files the line of its call, since reports name one file."""

    def relocate(found: re.Match[str]) -> str:
        call = re.search(r":(\d+)(?::\d+)?[ \]]*\]\s*$", found[0])
        return f"\t.loc\t1 {call[1] if call else 0} 0"

    return re.sub(r"^\s*\.loc\s+(?!1\s)\d+.*", relocate, ptx, flags=re.M)
