"""Puts a test file together: what it says of itself, its header, and its IR."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import triton

from ttlit.base.waivers import Waiver
from ttlit.capture.argument_lines import BufferLines
from ttlit.capture.call import Call
from ttlit.capture.code import Code
from ttlit.capture.rounding import Spread

_WIDTH = 107
_PLAIN_VALUE = re.compile(r"[\w.,=+/-]*")


def compose(
    code: Code,
    call: Call | None,
    lines: BufferLines | None,
    notes: Sequence[str],
    allow: Sequence[Waiver] = (),
) -> str:
    place = f" at {code.origin[0].name} line {code.origin[1]}" if code.origin else ""
    constants = (
        ", ".join(f"{name}={_constant(value)}" for name, value in call.constants.items()) if call else ""
    )
    given = f", with {constants}" if constants else ""
    sentences = [
        f"Captured from the kernel `{code.signature.name}`{place}{given}.",
        *notes,
    ]
    if code.libraries:
        sentences.append(f"It was linked with {', '.join(code.libraries)}, which a test cannot name.")
    variables = [
        f"{name}={value}" for name, value in code.environment.items() if _PLAIN_VALUE.fullmatch(value)
    ]
    if variables:
        sentences.append("Outside lit, set the variables that the command below sets.")
    run = "ttlit run %s --device none" if lines is None else "ttlit run %s"
    command = ["env", *variables, run] if variables else [run]

    header = [f"RUN: {' '.join(command)}", f"TARGETS: {code.target}"]
    if code.options:
        header.append(f"OPTIONS: {', '.join(f'{name}={value!r}' for name, value in code.options.items())}")
    if code.stage == "source" and code.suffix == "ttir":
        header.append("FRONTEND-PASSES: on")
    header += [f'ALLOW: {kind} "waived when this was captured"' for kind in allow]
    if call and lines:
        grid = list(call.grid)
        while grid[1:] and grid[-1] == 1:
            grid.pop()
        header += [f"GRID: {', '.join(map(str, grid))}", *lines.definitions, *lines.expectations]

    comments = [*prose(" ".join(sentences)), "", *(part for line in header for part in _continued(line))]
    return "".join(f"// {line}".rstrip() + "\n" for line in comments) + "\n" + code.text


def observed_notes(device: str, lines: BufferLines, spread: Spread, caveats: Sequence[str]) -> list[str]:
    run, notes = f"{device} with Triton {triton.__version__}", []
    if lines.wrong:
        notes.append(f"When it ran {run}, {wrong_numbers(lines.wrong)}.")
    if lines.spare:
        spare = " and ".join(f"`{claim}`" for claim in lines.spare)
        notes.append(f"It expects what its IR means. To expect the values observed {run}, write {spare}.")
    if lines.gap:
        notes.append(f"The interpreter cannot judge {'all of ' * bool(lines.spare)}it ({lines.gap}).")
    if lines.observed:
        names = ", ".join(f"`{name}`" for name in lines.observed)
        notes.append(
            f"The expected values{f' of {names}' * bool(lines.spare)} were observed {run}. "
            "They show what that run gave, and not that it was right."
        )
    if not lines.is_exact:
        notes.append(f"The tolerance allows for {spread.cause}; atol is rtol times the median magnitude.")
    if lines.unordered:
        names = ", ".join(f"`{name}`" for name in lines.unordered)
        notes.append(f"Nothing checks {names}, which changed with the order of the kernel's atomics.")
    return notes + [
        f"The kernel {caveat}, so another run may rightly differ." for caveat in caveats if lines.observed
    ]


def wrong_numbers(wrong: Sequence[str]) -> str:
    return f"{' and '.join(wrong)} differed from what the IR means" if wrong else ""


def trouble_notes(trouble: str, device: str, lines: BufferLines | None, has_data: bool) -> list[str]:
    summary = trouble[:1].upper() + trouble[1:].rstrip(".")
    notes = [f"{summary} ({device}Triton {triton.__version__})."]
    if lines is None:
        return [*notes, "Its arguments were not recorded, so this only compiles it."]
    if not has_data:
        notes.append("Its buffers were over the size cap, so their contents here are made up.")
    return [*notes, "No values were observed, so the test cannot pass until each `...` is filled in."]


def _constant(value: Any) -> str:
    value = getattr(value, "value", value) if type(value).__name__ == "constexpr" else value
    is_plain = value is None or isinstance(value, bool | int | float | str)
    text = repr(value) if is_plain else getattr(value, "__name__", None) or str(value)
    return text if len(text) <= 40 else f"{text[:37]}..."


def prose(text: str) -> list[str]:
    """A program's own words must not become directives, so they lose their colons and control characters."""
    text = re.sub(r"[^ -~]", "?", " ".join(text.split())).replace("END.", "END .").replace("${", "$ {")
    text = re.sub(r"(?<=[A-Z]):+|(?<!:):(?![:\d,\]])", ";", text).replace("\\", "/")
    lines = textwrap.wrap(text, _WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    # Nor may a line start with what looks like a directive that lacks its colon.
    return [re.sub(r"^([A-Z][A-Z-]+)(?= )", r"`\1`", line) for line in lines]


def _continued(line: str) -> list[str]:
    if len(line) <= _WIDTH or not line.startswith(("LET", "INPUT", "OUTPUT", "SCRATCH", "EXPECT")):
        return [line]
    parts = textwrap.wrap(
        line, _WIDTH - 2, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [f"{part} \\" for part in parts[:-1]] + parts[-1:]
