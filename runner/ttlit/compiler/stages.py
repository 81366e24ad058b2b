"""A stage's text as checks and `--emit` see it: no locations, debug data or comments."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ttlit.ir import scanner

_PTX_DEBUG = re.compile(
    r"^\s*\.section\s+\.debug\w*\s*\{.*?\}"
    r"|^[ \t]*(?:\.(?:loc|file)\s[^\n]*|\$L__(?:tmp|func_begin|func_end)\d+:)",
    re.M | re.S,
)
_AMDGCN_DEBUG = re.compile(
    r"^[ \t]*\.section\s+\.debug.*?(?=^[ \t]*\.(?:ident|section\s+(?!\.debug)|amdgpu_metadata)|\Z)"
    r"|^[ \t]*(?:\.(?:loc|file|cfi_\w+|ident)\b[^\n]*|\.L(?:tmp|func_begin)\d+:)",
    re.M | re.S,
)
_LLIR_DEBUG = re.compile(
    r",? !dbg !\d+|^source_filename.*|^!llvm\.dbg.*|^!\d+ = (?:distinct )?!DI.*|^[ \t]*#dbg_.*"
    r'|^!\d+ = !\{i32 \d+, !"(?:Debug Info|Dwarf) Version".*',
    re.M,
)


def _without(comment: str, text: str) -> str:
    return re.sub(rf"{scanner.STRING}|{comment}", lambda found: found[0] if found[0][0] == '"' else "", text)


def llir_without_debug(text: str) -> str:
    """Every line keeps its number."""
    return _LLIR_DEBUG.sub("", _without(";.*", text))


def clean(stage: str, text: str) -> str:
    if stage == "ptx":
        text = _PTX_DEBUG.sub("", _without(r"//.*|/\*[\s\S]*?\*/", text))
    elif stage == "amdgcn":
        text = _AMDGCN_DEBUG.sub("", _without(";.*", text))
    elif stage == "llir":
        text = llir_without_debug(text)
    elif stage != "sass":
        text = scanner.without_locations(scanner.without_comments(text))
    return "".join(f"{line.rstrip()}\n" for line in text.split("\n") if line.strip())


def ptx_lines(ptx: str) -> Iterator[tuple[int, str]]:
    """Each instruction, after its line in the source."""
    line, is_inline = 0, False
    for text in ptx.partition(".section")[0].split("\n"):
        # Within inline assembly, newer LLVMs count the lines of the assembly as lines of the source.
        is_inline = "// begin inline asm" in text or (is_inline and "// end inline asm" not in text)
        if location := re.match(r"\s*\.loc\s+\d+\s+(\d+)", text):
            line = line if is_inline else int(location[1])
        elif instruction := " ".join(clean("ptx", text).split()):
            yield line, instruction
