"""The grammar of `EXPECT` and `EXPECT-ERROR`."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import cast

from ttlit.base.errors import BadTest, did_you_mean
from ttlit.header.expressions import syntax
from ttlit.header.model import Definition, Directive, Expect, ExpectError, Form
from ttlit.ir import scanner

TOLERANCES = ("atol", "rtol", "ulp")
_USAGE = (
    "write `y == reference`, `close(y, reference, atol=..., rtol=...)`, `interpreted(y)` "
    "or `same(y, NAME=value)`"
)
_OPERANDS = {"close": 2, "interpreted": 1, "same": 1}
_JOINT = re.compile(r"==|#|\b(?:and|or|if|else)\b")


def parse_expects(directive: Directive, definitions: Sequence[Definition]) -> list[Expect]:
    """One for each of the claims that `and` joins."""
    return [_expect(text, directive.line, definitions) for text in _claims(directive.text, directive.line)]


def _joints(text: str) -> Iterator[re.Match[str]]:
    """Those outside all brackets and conditions, so that `y == a if n == 1 else b` means what it says."""
    outside, open_conditions = set(syntax.top_level(text)), 0
    for found in (found for found in _JOINT.finditer(text) if found.start() in outside):
        if found[0] == "#":
            return
        if found[0] in ("if", "else"):
            open_conditions += 1 if found[0] == "if" else -1
        elif not open_conditions:
            yield found


def _claims(text: str, line: int) -> Iterator[str]:
    text = text.strip()
    while text[:1] == "(" and text[-1] == ")" and not list(syntax.top_level(text)):
        syntax.parse_expression(text, line)  # which bounds the depth
        text = text[1:-1].strip()
    cuts = [joint.span() for joint in _joints(text) if joint[0] == "and"]
    if not cuts:
        yield text
        return
    for (_, start), (end, _) in itertools.pairwise([(0, 0), *cuts, (len(text), 0)]):
        yield from _claims(text[start:end], line)


def _expect(text: str, line: int, definitions: Sequence[Definition]) -> Expect:
    joints = list(_joints(text))
    if any(joint[0] == "or" for joint in joints):
        raise BadTest(
            "an EXPECT has one right answer, so it takes no `or`; choose with `a if CONDITION else b`", line
        )
    if len(joints) > 1:
        raise BadTest(
            "a second `==` would only be part of the reference; join claims with `and`, "
            "or write `y == (a == b)`",
            line,
        )
    if joints:
        # Split first, so that `y == x > 0` means what it says.
        subject = syntax.parse_expression(text[: joints[0].start()], line)
        reference = text[joints[0].end() :].strip()
        blank = getattr(syntax.parse_expression(reference, line), "value", None) is Ellipsis
        output = _output(subject, definitions, line)
        return Expect("blank" if blank else "equal", ast.unparse(subject), output, reference, (), text, line)

    if re.match(r"[\w\[\]:, ]+=(?!=)", text):
        raise BadTest(f"`EXPECT` compares with `==`: {_USAGE}", line)
    call = syntax.parse_expression(text, line)
    if not isinstance(call, ast.Call):
        raise BadTest(_USAGE, line)
    keywords = tuple((str(keyword.arg), ast.unparse(keyword.value)) for keyword in call.keywords)
    name = ast.unparse(call.func)
    if len(call.args) != _OPERANDS.get(name) or (name == "same" and not keywords):
        raise BadTest(_USAGE, line)
    for key, _ in keywords if name != "same" else ():
        if key not in TOLERANCES:
            raise BadTest(
                f"`{name}` takes atol, rtol and ulp, not `{key}`{did_you_mean(key, TOLERANCES)}", line
            )
    subject, reference = call.args[0], "".join(map(ast.unparse, call.args[1:]))
    output = _output(subject, definitions, line)
    return Expect(cast(Form, name), ast.unparse(subject), output, reference, keywords, text, line)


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
