"""Refuses a comparison whose sides can never be equal. It would silently choose one branch for ever."""

from __future__ import annotations

import ast
import difflib
import itertools

from ttlit.base.dtypes import DTYPES_BY_ANY_NAME, OTHER_SPELLINGS, DType
from ttlit.base.errors import BadTest
from ttlit.base.targets import TARGETS, target_hint
from ttlit.header.expressions import syntax
from ttlit.header.model import TestFile

_EQUALITIES = (ast.Eq, ast.NotEq, ast.Is, ast.IsNot)
_NAMES = {DType: "a dtype", str: "a string", float: "a number", tuple: "a tuple", list: "a list"}


def require_possible(expression: ast.expr, file: TestFile, line: int) -> None:
    nodes = list(ast.walk(expression))
    loop_names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for node in (node for node in nodes if isinstance(node, ast.Compare)):
        for test, (left, right) in zip(
            node.ops, itertools.pairwise([node.left, *node.comparators]), strict=True
        ):
            is_search = isinstance(test, ast.In | ast.NotIn) and isinstance(right, ast.Tuple | ast.List)
            if not is_search and not isinstance(test, _EQUALITIES):
                continue
            others = getattr(right, "elts", ()) if is_search else [right]
            for pair in (pair for other in others for pair in ((left, other), (other, left))):
                if loop_names.isdisjoint(map(ast.unparse, pair)) and (reason := _why_unequal(file, *pair)):
                    sides = " can never equal ".join(
                        f"`{syntax.shorten(ast.unparse(side))}`" for side in pair
                    )
                    raise BadTest(f"{sides}: {reason}", line)


def _why_unequal(file: TestFile, one: ast.expr, other: ast.expr) -> str:
    name, constant = getattr(one, "id", ""), other.value if isinstance(other, ast.Constant) else None
    if name == "target" and isinstance(constant, str) and constant not in TARGETS:
        return f"there is no such target{target_hint(constant)}"
    if name == "triton_version" and isinstance(other, ast.Tuple) and len(other.elts) != 3:
        return "it has three numbers; write `triton_version[:2]`"
    ours, theirs = _types(one, file), _types(other, file)
    if ours and theirs and ours.isdisjoint(theirs):
        first, second = (" or ".join(sorted(_NAMES[each] for each in side)) for side in (ours, theirs))
        fix = "write both in the same way"
        if DType in ours and isinstance(constant, str):
            meant = DTYPES_BY_ANY_NAME.get(constant.removeprefix("torch.")) or OTHER_SPELLINGS.get(constant)
            fix = f"write `{meant}`, with no quotes" if meant else fix
        return f"one is {first}, and the other {second}; {fix}"
    # A value that is merely not listed may be meant for `-D`, so only a near miss is refused.
    listed = [ast.literal_eval(text) for text in file.listed_values(name) if text[0] in "\"'"]
    if isinstance(constant, str) and constant not in listed:
        for close in difflib.get_close_matches(constant.lower(), listed, n=1, cutoff=0.75):
            return f'no variant has that value; did you mean "{close}"?'
    return ""


def _types(node: ast.expr, file: TestFile) -> set[type]:
    """Those that its value can have. Empty where that is not plain to see."""
    match node:
        case ast.Constant(value) if value is not None and value is not Ellipsis:
            return {str if isinstance(value, str) else float}
        case ast.Tuple() | ast.Name("triton_version") | ast.Attribute(attr="shape"):
            return {tuple}
        case ast.List():
            return {list}
        case ast.Name("target"):
            return {str}
        case ast.Name("num_sms" | "true" | "false") | ast.UnaryOp(operand=ast.Constant()):
            return {float}
        case ast.Attribute(attr="dtype"):
            return {DType}
        case ast.Attribute(ast.Name("torch"), name) if name in DTYPES_BY_ANY_NAME:
            return {DType}
        case ast.Subscript(ast.Name("target" | "triton_version") as whole, ast.Slice()):
            return _types(whole, file)
        case ast.Name(name):
            texts = file.listed_values(name) or {d.text for d in file.definitions if d.name == name}
            if not texts:
                return {DType} if name in DTYPES_BY_ANY_NAME else set()
            # A value that is only another of the file's names is not followed, so this ends.
            values = [syntax.parse_expression(text, None) for text in texts]
            own = {*file.overridable, *(definition.name for definition in file.definitions)}
            each = [set() if getattr(value, "id", "") in own else _types(value, file) for value in values]
            return set().union(*each) if all(each) else set()
    return set()
