"""The Markdown that ends each command. Whatever came from a user or a compiler stays text in it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ttlit.base.files import as_argument
from ttlit.devices.registry import DEVICES, NONE
from ttlit.header.expressions.syntax import shorten
from ttlit.running.result import Result
from ttlit.triage.subject import Failing

_MESSAGE_WIDTH = 240


@dataclass(frozen=True)
class Report:
    summary: Sequence[str]  # paragraphs of Markdown
    facts: dict[str, Any]  # for --json
    details: str = ""  # shown before the summary
    files: dict[Path, str] = field(default_factory=dict)
    status: int = 0

    @property
    def markdown(self) -> str:
        return "\n\n".join(paragraph for paragraph in self.summary if paragraph) + "\n"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(value: object) -> str:
    text = shorten(" ".join(str(value).split()), _MESSAGE_WIDTH)
    fence, padding = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def codes(values: Iterable[object]) -> str:
    return ", ".join(map(code, values))


def listing(language: str, text: str) -> str:
    return f"{_fence(text, 3)}{language}\n{text.rstrip()}\n{_fence(text, 3)}"


def commands(*lines: str) -> str:
    return listing("sh", "\n".join(lines))


def command(*words: object) -> str:
    return shlex.join(as_argument(word) if isinstance(word, Path) else str(word) for word in words)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items if item)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[cell.replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header) - 1)]
    cells.insert(1, ["-" * width for width in (*widths, len(header[-1]))])
    return "\n".join(f"| {' | '.join([*map(str.ljust, row, widths), row[-1]])} |" for row in cells)


def device_of(result: Result) -> str:
    if result.device == NONE:
        return "with no launch"
    return f"on {result.device_model}" if result.device_model else DEVICES[result.device].place


def failure_line(failing: Failing) -> str:
    result = failing.result
    where = f"{result.toolchain or result.triton}, {code(failing.case.label)}, {device_of(result)}"
    return f"Failure with Triton {where}: {code(failing.symptom)}"
