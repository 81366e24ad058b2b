"""Picks out of the compiler's output what a user needs: no module dumps, and no echo of the source."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ttlit.compiler.model import SOURCE_STEM

_DIAGNOSTIC = re.compile(
    r'^(?:loc\(.*?"?(?P<named>[^"(]+)"?:(?P<row>\d+):\d+.*?\): |loc\(.*?\): '
    r"|(?P<file>\S+?):(?P<line>\d+):\d+: |<unknown>:0: )?"
    r"(?P<severity>error|note|warning): (?P<text>.*)"
)
_FATAL = re.compile(
    r"Assertion `.*' failed|^LLVM ERROR|UNREACHABLE executed|^terminate called|^\s+what\(\):"
    r"|^Fatal Python error|^cannot allocate memory"
    r"|^(double free|free\(\)|malloc\(\)|corrupted |munmap_chunk)|stack smashing|^Unsupported conversion"
)
_RECOVERY = (
    "Failures have been detected",
    "A signal was caught",
    "Pipeline failed while",
    "see current operation",
)
_FAILED_PASS = re.compile(r"Pipeline failed while executing \[(.*?)\]:")
_PTXAS = re.compile(r"^ptxas.*(error|fatal)\s*: .*", re.M)


@dataclass(frozen=True)
class Message:
    severity: str
    text: str
    line: int | None


@dataclass(frozen=True)
class Reading:
    fatal: tuple[str, ...]
    messages: tuple[Message, ...]
    signalled: bool
    pass_classes: tuple[str, ...]
    from_ptxas: tuple[str, ...]

    @property
    def first_error(self) -> Message | None:
        return next((message for message in self.messages if message.severity == "error"), None)


def read(log: str, exception: str = "") -> Reading:
    lines = log.splitlines()
    fatal, messages = [], []
    for index, line in enumerate(lines):
        if index + 1 < len(lines) and lines[index + 1].strip() == "^":
            continue  # the user's own line, echoed
        if found := _DIAGNOSTIC.match(line):
            if not found["text"].startswith(_RECOVERY):
                ours = (found["file"] or found["named"] or "").startswith(f"{SOURCE_STEM}.")
                number = int(found["line"] or found["row"]) if ours else None
                messages.append(Message(found["severity"], found["text"], number))
        elif (not line.startswith("  ") or "what():" in line[:12]) and _FATAL.search(line):
            if line.startswith("UNREACHABLE") and index and len(lines[index - 1]) < 200:
                fatal.append(lines[index - 1])  # llvm_unreachable prints its reason first
            fatal.append(_brief(line))
    from_ptxas = tuple(re.sub(r" \S+\.ptx,", "", found[0]) for found in _PTXAS.finditer(exception))
    messages += [Message("error", text, None) for text in from_ptxas]
    classes = [name for found in _FAILED_PASS.findall(log) for name in re.findall(r"`(.*?)`", found)]
    return Reading(
        tuple(dict.fromkeys(fatal)),
        tuple(dict.fromkeys(messages)),
        "error: A signal was caught" in log,
        tuple(dict.fromkeys(classes)),
        from_ptxas,
    )


def _brief(line: str) -> str:
    """An assertion with its file's name, but not the build's paths or the function's C++ type."""
    found = re.match(r".*?([\w.+-]+:\d+): .*?(Assertion `.*' failed)", line)
    return f"{found[2]} ({found[1]})" if found else re.sub(r"(?<= )/\S*/", "", line.strip())
