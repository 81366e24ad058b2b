"""Parses expressions, and refuses the parts of Python that a header has no use for."""

from __future__ import annotations

import ast
import functools
import warnings
from collections.abc import Iterator

from ttlit.base import limits
from ttlit.base.errors import BadTest

_ALLOWED = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Call, ast.keyword, ast.Starred, ast.Subscript, ast.Slice),
    *(ast.Tuple, ast.List, ast.ListComp, ast.GeneratorExp, ast.comprehension, ast.IfExp),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)


def parse_expression(text: str, line: int | None) -> ast.expr:
    try:
        return _parse(text.strip())
    except BadTest as error:
        raise BadTest(error.message, line) from None


def shorten(text: str, width: int = 80) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> ast.expr:
    too_deep = BadTest(f"the expression is over {limits.EXPRESSION_DEPTH} levels deep; split it with LET")
    if not text:
        raise BadTest("an expression is missing here")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text, mode="eval").body
    except (RecursionError, MemoryError):
        raise too_deep from None
    except (SyntaxError, ValueError) as error:
        reason = str(getattr(error, "msg", error))
        if "too many nested" in reason:
            raise too_deep from None
        raise BadTest(
            f"cannot read `{shorten(text)}`: {reason}; expressions are written as in Python"
        ) from None

    pending: list[tuple[ast.AST, int]] = [(tree, 1)]
    while pending:
        node, depth = pending.pop()
        if depth > limits.EXPRESSION_DEPTH:
            raise too_deep
        _check_node(node)
        pending += [(child, depth + 1) for child in ast.iter_child_nodes(node)]
    return tree


def _check_node(node: ast.AST) -> None:
    if not isinstance(node, _ALLOWED):
        raise BadTest(f"a header only computes values, and cannot use Python's {type(node).__name__} syntax")
    if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
        raise BadTest(f"`.{node.attr}` is not allowed: a header cannot use underscore attributes")
    if isinstance(node, ast.keyword) and node.arg in (None, "out"):
        raise BadTest("a header only computes values, and cannot use `out=` or `**`")
    if isinstance(node, ast.Constant) and isinstance(node.value, bytes | complex):
        raise BadTest(f"`{node.value!r}` is not a real number or a string")


def free_names(node: ast.AST, bound: frozenset[str] = frozenset()) -> Iterator[tuple[str, bool]]:
    """Each name that the expression reads, and whether it is called."""
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        targets = [part for loop in node.generators for part in ast.walk(loop.target)]
        bound |= {part.id for part in targets if isinstance(part, ast.Name)}
    if isinstance(node, ast.Name) and node.id not in bound:
        yield node.id, False
    for child in ast.iter_child_nodes(node):
        if isinstance(node, ast.Call) and child is node.func and isinstance(child, ast.Name):
            yield child.id, True
        else:
            yield from free_names(child, bound)


def top_level(text: str) -> Iterator[int]:
    """The indices of the characters that are outside all brackets and quotes."""
    depth, quote, escaped = 0, "", False
    for index, character in enumerate(text):
        if quote:
            quote = "" if character == quote and not escaped else quote
            escaped = character == "\\" and not escaped
        elif character in "\"'":
            quote = character
        elif character in "([{":
            depth += 1
        elif character in ")]}" and depth:
            depth -= 1
        elif not depth:
            yield index


def placeholders(text: str, line: int | None) -> Iterator[tuple[int, int, str]]:
    """Each `${expression}` in one line: its start, its end and the expression."""
    start = text.find("${")
    while start >= 0:
        end = start + 3
        if not text.startswith("${{", start):
            rest = text[start + 2 :]
            length = next((index for index in top_level(rest) if rest[index] == "}"), None)
            if length is None:
                raise BadTest("`${` is not closed; add `}`", line)
            end += length
            yield start, end, rest[:length]
        start = text.find("${", end)
