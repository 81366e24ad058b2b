"""Finds the IR in what Triton printed, and what the pipeline printed after it says of the compile."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ttlit.base.errors import BadTest
from ttlit.base.targets import TARGETS, Target, parse_target
from ttlit.compiler import diagnostics, suitability
from ttlit.ir import scanner
from ttlit.ir.pipelines import Pass, parse_pipeline

_MODULE = re.compile(r'(module\s*(@\S+\s*)?(attributes\b|\{)|"builtin\.module"\()')
_ALIAS = re.compile(r"[#!][\w$.-]+\s*=.*|\s*")
_ONLY_ON = {
    "sm_100": r"ttng\.(tensor_memory|tc_gen5|clc_|async_tma_(gather|scatter))",
    "sm_90": r"versionMajor = 3",
    "gfx1250": r"amd_wmma<\{version = 3|\.async_tdm_",
    "gfx950": r"amd_mfma<\{version = 4",
    "gfx942": r"#ttg\.amd_mfma|\bamdg(pu)?\.|\"ttg.threads-per-warp\" = 64",
}
_OPTIONS = ("num_warps", "num_ctas", "num_stages")
_AMD_OPTIONS = {"matrix_instr_nonkdim": "matrix-instruction-size", "kpack": "kPack"}
_BRACE = re.compile(rf"{scanner.STRING}|//.*|[{{}}()]")
_PIPELINE = re.compile(r'\{-#(?=(?:(?!#-\}).)*?\bpipeline:\s*"([^"]*))', re.S)


@dataclass(frozen=True)
class Dump:
    ir: str  # all other lines are empty, so that each keeps its number
    pipeline: str = ""
    complaint: str = ""  # the assertion or the first error

    def _setting(self, name: str) -> int | None:
        found = re.search(rf"(?<![\w-]){name}=(\d+)", self.pipeline)
        return int(found[1]) if found else None

    def stage(self, suffix: str) -> str:
        stage = scanner.stage_of(scanner.without_comments(self.ir))
        is_named = suffix in (".glir", ".source") and not self.pipeline
        return (
            "glir" if stage == "ttgir" and (is_named or "resolve-auto-encodings" in self.pipeline) else stage
        )

    @property
    def target(self) -> Target | None:
        if found := re.search(r"(?:target=hip:|arch(?:-generation-name)?=)(gfx\w+)", self.pipeline):
            if found[1] not in TARGETS:
                raise BadTest(f"the pipeline is for {found[1]}, which ttlit does not know; give --target", 1)
            return TARGETS[found[1]]
        if found := re.search(r"(?:target=cuda:|compute-capability=)(\d+)", self.pipeline):
            return parse_target(f"sm_{found[1]}", 1)
        # Triton adds this pass only for targets that have no TMA.
        if "rewrite-tensor-descriptor-to-pointer" in self.pipeline:
            return TARGETS["sm_80"]
        return next((TARGETS[name] for name, sign in _ONLY_ON.items() if re.search(sign, self.ir)), None)

    @property
    def options(self) -> dict[str, int]:
        """Those of a compile from TTIR. Later stages have theirs in the module."""
        settings = {name: self._setting(name.replace("_", "[-_]")) for name in _OPTIONS}
        settings |= {name: self._setting(spelt) or None for name, spelt in _AMD_OPTIONS.items()}
        return {name: value for name, value in settings.items() if value is not None}

    @property
    def passes_on_ttgir(self) -> list[Pass]:
        """Those of a pipeline that starts from TTGIR and stops before the lowering, as AMD's second does."""
        if "to-llvm" in self.pipeline or self.stage("") != "ttgir":
            return []
        passes = parse_pipeline(self.pipeline, 1)
        # The options of MLIR's own passes are at their defaults, and differ between releases.
        return [Pass(p.name, tuple(o for o in p.options if o[1] and "triton" in p.name)) for p in passes]

    def needs_frontend_passes(self, target: Target, suffix: str) -> bool:
        if self.pipeline:
            return "convert-triton-to-tritongpu" not in self.pipeline
        is_inlined_there = bool(re.search(r"tt\.func private(?!.*noinline = true)", self.ir))
        return suffix == ".source" or is_inlined_there or suitability.needs_frontend_passes(self.ir, target)


def has_pipeline(text: str) -> bool:
    return bool(_PIPELINE.search(text))


def extract(text: str) -> Dump | None:
    """The module before the first pipeline, or else the first module. None if the text shows no module."""
    pipeline = _PIPELINE.search(text)
    lines = text[: pipeline.start() if pipeline else None].split("\n")
    # A log or a quotation puts the same margin before every line.
    margins = [lines[-1]] if pipeline else []
    margins += ["", *(line[: found.start()] for line in lines if (found := _MODULE.search(line)))]
    for margin in dict.fromkeys(margins):
        bare = [line.removeprefix(margin) if line.strip() != margin.strip() else "" for line in lines]
        starts = [number for number, line in enumerate(bare) if _MODULE.match(line)]
        if starts and not margin.lstrip().startswith("//"):
            ir = _module_at(bare, starts[-1 if pipeline else 0])
            return Dump(ir, pipeline[1] if pipeline else "", _complaint("\n".join(bare)) or _complaint(text))
    return None


def _complaint(log: str) -> str:
    reading = diagnostics.read(log)
    return " ".join(reading.fatal[:2]) or (reading.first_error.text if reading.first_error else "")


def _module_at(lines: list[str], first: int) -> str:
    """The module that starts on that line, with the aliases around it."""
    depth, last = 0, first
    for last in range(first, len(lines)):
        tokens = _BRACE.findall(lines[last])
        depth += sum((token in ("{", "(")) - (token in ("}", ")")) for token in tokens)
        if depth <= 0:
            break
    else:
        raise BadTest("this module is cut off before its closing `}`; paste all of it", first + 1)
    while first and _ALIAS.fullmatch(lines[first - 1]):
        first -= 1
    # Only locations are defined after a module. Any other alias belongs to the next one.
    defined = {line.split()[0] for line in lines[first : last + 1] if line.startswith("#")}
    for line in lines[last + 1 :]:
        if line.strip() and (not re.match(r"#\w+ = loc\(", line) or line.split()[0] in defined):
            break
        last += 1
    return "\n" * first + "\n".join(lines[first : last + 1]) + "\n"
