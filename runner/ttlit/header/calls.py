"""The grammar of `LAUNCH`."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from ttlit.base.errors import BadTest, did_you_mean
from ttlit.header.expressions import syntax
from ttlit.header.model import Call, Directive, Located
from ttlit.ir import scanner


def parse_calls(directives: Sequence[Directive], text: str, grid: Located | None) -> tuple[Call, ...]:
    calls = tuple(map(_call, directives))
    code = scanner.without_comments(text) if calls else ""
    kernels = scanner.kernel_names(code)
    for call in (call for call in calls if call.kernel not in kernels):
        listed = f"; it has {', '.join(kernels)}" if kernels else "; it needs a `tt.func public`"
        hint = did_you_mean(call.kernel, kernels) or listed
        raise BadTest(f"the test has no kernel `{call.kernel}`{hint}", call.line)
    for found in scanner.KERNEL.finditer(code):
        if (name := found[1].strip('"')) not in {call.kernel for call in calls}:
            raise BadTest(
                f"no LAUNCH runs @{name}, so it would not be checked; add one, or make it `tt.func private`",
                scanner.line_at(code, found.start()),
            )
    if grid and calls and all(call.grid for call in calls):
        raise BadTest("every LAUNCH has its own `grid=`, so this line does nothing; remove it", grid.line)
    return calls


def _call(directive: Directive) -> Call:
    line = directive.line
    usage = BadTest("write `LAUNCH: kernel(argument, ...)`, then any of `, grid=(4, 2), num_warps=8`", line)
    found = re.fullmatch(r"@?([\w$.-]+)\s*(\(.*)", directive.text)
    try:
        whole = syntax.parse_expression(f"launch(kernel{found[2]}\n)", line) if found else None
    except BadTest:
        raise usage from None
    if not found or not isinstance(whole, ast.Call) or len(whole.args) != 1:
        raise usage
    inner = whole.args[0]
    if not isinstance(inner, ast.Call) or not isinstance(inner.func, ast.Name) or inner.keywords:
        raise usage
    settings = {str(keyword.arg): Located(ast.unparse(keyword.value), line) for keyword in whole.keywords}
    if len(settings) < len(whole.keywords) or any(isinstance(each, ast.Starred) for each in inner.args):
        raise usage
    grid = settings.pop("grid", None)
    return Call(found[1], tuple(map(ast.unparse, inner.args)), grid, tuple(settings.items()), line)
