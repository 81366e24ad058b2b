"""The grammar of `EXPECT` and `EXPECT-ERROR`."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from ttlit.base.errors import BadTest, did_you_mean
from ttlit.header.expressions import syntax
from ttlit.header.model import Definition, Directive, Expect, ExpectError
from ttlit.ir import scanner

TOLERANCES = ("atol", "rtol", "ulp")
_USAGE = "write `y == reference`, `close(y, reference, atol=..., rtol=...)` or `same(y, NAME=value)`"


def parse_expect(directive: Directive, definitions: Sequence[Definition]) -> Expect:
    text, line = directive.text, directive.line
    # Split first, so that `y == a if c else b` and `y == x > 0` mean what they say.
    equals = next((index for index in syntax.top_level(text) if text.startswith("==", index)), None)
    if equals is not None:
        subject = syntax.parse_expression(text[:equals], line)
        reference = text[equals + 2 :].strip()
        blank = getattr(syntax.parse_expression(reference, line), "value", None) is Ellipsis
        output = _output(subject, definitions, line)
        return Expect("blank" if blank else "equal", ast.unparse(subject), output, reference, (), text, line)

    if re.match(r"[\w\[\]:, ]+=(?!=)", text):
        raise BadTest(f"`EXPECT` compares with `==`: {_USAGE}", line)
    call = syntax.parse_expression(text, line)
    if not isinstance(call, ast.Call):
        raise BadTest(_USAGE, line)
    name = ast.unparse(call.func)
    keywords = tuple((str(keyword.arg), ast.unparse(keyword.value)) for keyword in call.keywords)
    if name == "same" and len(call.args) == 1 and keywords:
        output = _output(call.args[0], definitions, line)
        return Expect("same", ast.unparse(call.args[0]), output, "", keywords, text, line)
    if name != "close" or len(call.args) != 2:
        raise BadTest(_USAGE, line)
    for key, _ in keywords:
        if key not in TOLERANCES:
            raise BadTest(
                f"`close` takes atol, rtol and ulp, not `{key}`{did_you_mean(key, TOLERANCES)}", line
            )
    output = _output(call.args[0], definitions, line)
    return Expect("close", ast.unparse(call.args[0]), output, ast.unparse(call.args[1]), keywords, text, line)


def _output(subject: ast.expr, definitions: Sequence[Definition], line: int) -> str:
    node = subject
    while isinstance(node, ast.Subscript) or (isinstance(node, ast.Attribute) and node.attr in ("T", "mT")):
        node = node.value
    roles = {definition.name: definition.role for definition in definitions}
    outputs = [name for name, role in roles.items() if role == "OUTPUT"]
    if isinstance(node, ast.Name) and node.id in outputs:
        return node.id
    if isinstance(node, ast.Name) and node.id not in roles:
        raise BadTest(f"unknown name `{node.id}`{did_you_mean(node.id, outputs)}", line)
    raise BadTest(
        f"the left side of an EXPECT is an OUTPUT or a slice of one, not `{ast.unparse(subject)}`; "
        + (f"the outputs are {', '.join(outputs)}" if outputs else "declare the buffer with OUTPUT"),
        line,
    )


def parse_expect_error(directive: Directive) -> ExpectError:
    found = re.fullmatch(rf"({scanner.STRING}|'[^']*')(?:\s*if\s+(.+))?", directive.text)
    message = getattr(syntax.parse_expression(found[1], directive.line), "value", "") if found else ""
    if not found or not message.strip():
        raise BadTest('write `EXPECT-ERROR: "text"` or `EXPECT-ERROR: "text" if CONDITION`', directive.line)
    return ExpectError(message, found[2] or "True", directive.line)
