"""Reads a kernel's parameters from IR text."""

from __future__ import annotations

import re
from dataclasses import replace

from ttlit.base.errors import BadTest
from ttlit.compiler.model import KernelParameter, Signature
from ttlit.ir import scanner
from ttlit.ir.types import Type


def kernels(text: str) -> list[Signature]:
    """Every public function, in order. The text has no comments or locations."""
    found = []
    for match in scanner.KERNEL.finditer(text):
        end = scanner.closing_bracket(text, match.end() - 1)
        parameters = tuple(map(_parameter, scanner.split_commas(text[match.end() : end])))
        returns = bool(end and re.compile(r"\s*->(?!\s*\(\s*\))").match(text, end + 1))
        found.append(
            Signature(match[1].strip('"'), parameters, scanner.line_at(text, match.start()), returns)
        )
    return found


def _parameter(text: str) -> KernelParameter:
    name, _, rest = text.partition(":") if text.startswith("%") else ("", "", text)
    # Braces inside the type, as in a layout, are not the attributes.
    starts = (found.start() for found in re.finditer(r"\{", rest))
    start = next((at for at in starts if scanner.closing_bracket(rest, at) == len(rest) - 1), len(rest))
    divisibility = re.search(r"tt\.divisibility\s*=\s*(\d+)", rest[start:])
    type_ = Type(rest[:start].strip())
    return KernelParameter(type_, int(divisibility[1]) if divisibility else 1, name.strip())


def the_kernel(printed: str, written: str) -> Signature:
    """Types come from Triton's print, where aliases are resolved. Names and lines are the user's."""
    found, as_written = kernels(printed), kernels(written)
    if not found:
        raise BadTest("the file has no kernel; it needs one `tt.func public @name(...)`", 1)
    if len(found) > 1:
        raise BadTest(
            f"the file has {len(found)} kernels ({', '.join('@' + k.name for k in found)}), and Triton "
            "compiles one; run each with a LAUNCH line, part the tests with `// -----`, "
            "or mark functions that are only called as `tt.func private`",
            as_written[1].line if len(as_written) > 1 else 1,
        )
    kernel = found[0]
    if len(as_written) != 1 or len(as_written[0].parameters) != len(kernel.parameters):
        return replace(kernel, line=1)
    pairs = zip(kernel.parameters, as_written[0].parameters, strict=True)
    return replace(
        kernel, parameters=tuple(replace(p, name=w.name) for p, w in pairs), line=as_written[0].line
    )


def parameter_widths(ptx: str, entry: str) -> list[int]:
    declared = re.search(rf"\.entry\s+{re.escape(entry)}\s*\(([^)]*)\)", ptx)
    widths = []
    for parameter in re.findall(r"\.param\b[^,]*", declared[1] if declared else ""):
        bits, count = re.search(r"\.[bsuf](\d+)\b", parameter), re.search(r"\[(\d+)\]", parameter)
        widths.append(-(-int(bits[1]) // 8) * (int(count[1]) if count else 1) if bits else 0)
    return widths
